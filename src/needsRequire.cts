/** undici and pg are CommonJS. An ES module bundle without a `require` would fail in them, but only at their first use. */
try {
  require("node:net")
} catch {
  throw new Error(
    "Tollbell is in an ES module bundle that has no `require`. Bundle as CommonJS, or give esbuild " +
      `--banner:js='import { createRequire as makeRequire } from "node:module"; const require = makeRequire(import.meta.url);'`
  )
}
