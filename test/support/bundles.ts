/**
 * Programs from `dist` that tests start many times, each bundled, which halves its start-up. The guides' tests run
 * the same programs as they are installed.
 */
import { rmSync } from "node:fs"
import { fileURLToPath } from "node:url"
import { build } from "esbuild"

const pathOf = (path: string) => fileURLToPath(new URL(`../../${path}`, import.meta.url))

const OUT = pathOf("node_modules/.cache/tests")

const programs = {
  tollbell: pathOf("dist/cli/main.js"),
  gateway: pathOf("test/durability/gateway.mjs"),
  testing: pathOf("dist/testing.js")
}

/** Scripts and benchmarks, which share the tests' harnesses, get the program itself. */
export const program = (name: keyof typeof programs): string =>
  process.env.VITEST ? `${OUT}/${name}.mjs` : programs[name]

export const bundlePrograms = async (): Promise<void> => {
  rmSync(OUT, { recursive: true, force: true })
  await build({
    entryPoints: programs,
    outdir: OUT,
    outExtension: { ".js": ".mjs" },
    bundle: true,
    splitting: true,
    format: "esm",
    platform: "node",
    external: ["better-sqlite3"],
    banner: {
      js: `import { createRequire as makeRequire } from "node:module"; const require = makeRequire(import.meta.url);`
    },
    logLevel: "error"
  })
}
