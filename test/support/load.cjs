/** Runs a CommonJS bundle from V8's code cache. The first thread to need one under its V8 flags makes it. */
const { randomUUID } = require("node:crypto")
const { existsSync, readFileSync, renameSync, writeFileSync } = require("node:fs")
const { createRequire } = require("node:module")
const { cachedDataVersionTag, setFlagsFromString } = require("node:v8")
const { Script } = require("node:vm")

exports.load = (filename) => {
  const cache = `${filename}.${cachedDataVersionTag()}`
  const source = `(function (module, require, __filename) {${readFileSync(filename, "utf8").replace(/^#!.*/, "")}\n})`
  if (!existsSync(cache)) {
    setFlagsFromString("--no-lazy")
    const script = new Script(source, { filename })
    setFlagsFromString("--lazy")
    const draft = `${cache}.${randomUUID()}`
    writeFileSync(draft, script.createCachedData())
    renameSync(draft, cache)
  }
  const module = { exports: {} }
  const script = new Script(source, { filename, cachedData: readFileSync(cache) })
  script.runInThisContext()(module, createRequire(filename), filename)
  return module.exports
}

/** For a process that lives a second or two, which does not repay an optimising compiler or a parallel collector. */
exports.loadBriefly = (filename) => {
  setFlagsFromString("--no-turbofan --no-wasm-tier-up --no-wasm-dynamic-tiering")
  setFlagsFromString("--no-parallel-scavenge --semi-space-growth-factor=16")
  return exports.load(filename)
}
