/** Posts once to the URL in its arguments, never closes the channel, and prints what that did to the process. */
import { createRequire } from "node:module"
import { setImmediate } from "node:timers/promises"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Redacted from "effect/Redacted"
import * as Scope from "effect/Scope"
import { Resolver } from "../../src/network/Resolver.ts"
import { layerUndici, Transport } from "../../src/destinations/webhook/Transport.ts"

const [url, proxy] = process.argv.slice(2).map((text) => Redacted.make(new URL(text)))
if (url === undefined) throw new Error("give a URL")
const addresses = { allowHttp: true, allowPrivateNetwork: true, allowedNetworks: [], confined: false }

const loaded = () => {
  const files = Object.keys(createRequire(import.meta.url).cache)
  return ["undici", "@opentelemetry"].filter((name) => files.some((file) => file.includes(`node_modules/${name}/`)))
}

const main = Effect.gen(function* () {
  const context = yield* Layer.build(Layer.provide(layerUndici, Resolver.layerStatic({})))
  const loadedEarly = loaded()
  const channel = yield* Context.get(context, Transport).open({
    name: "test",
    url,
    proxy,
    addresses,
    timeoutMs: 30_000
  })
  return { loadedEarly, reply: yield* channel.post({ headers: {}, body: Buffer.from("{}") }) }
})

const seen = await Effect.runPromise(Effect.flatMap(Scope.make(), (scope) => Scope.extend(main, scope)))
await setImmediate()
const globals = Object.getOwnPropertySymbols(globalThis)
  .map(String)
  .filter((name) => name.includes("undici"))
const holding = process.getActiveResourcesInfo().filter((kind) => /TCP|Timeout/.test(kind))
console.log(JSON.stringify({ ...seen, loaded: loaded(), globals, holding }))
