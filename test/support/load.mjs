/** Runs a CommonJS bundle from V8's code cache, which the first process to need it makes. */
import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs"
import { createRequire } from "node:module"
import { fileURLToPath } from "node:url"
import { setFlagsFromString } from "node:v8"
import { Script } from "node:vm"

// These processes live for a second or two, which does not repay an optimising compiler or a parallel collector.
setFlagsFromString("--no-turbofan --no-wasm-tier-up --no-wasm-dynamic-tiering --no-parallel-scavenge")
setFlagsFromString("--semi-space-growth-factor=16")

export const load = (url) => {
  const filename = fileURLToPath(url)
  const cache = `${filename}.cache`
  const source = `(function (module, require, __filename) {${readFileSync(filename, "utf8").replace(/^#!.*/, "")}\n})`
  if (!existsSync(cache)) {
    setFlagsFromString("--no-lazy")
    const script = new Script(source, { filename })
    setFlagsFromString("--lazy")
    writeFileSync(`${cache}.${process.pid}`, script.createCachedData())
    renameSync(`${cache}.${process.pid}`, cache)
  }
  const module = { exports: {} }
  const script = new Script(source, { filename, cachedData: readFileSync(cache) })
  script.runInThisContext()(module, createRequire(filename), filename)
  return module.exports
}
