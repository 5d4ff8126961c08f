import dns from "node:dns/promises"
import { syncBuiltinESMExports } from "node:module"
import { beforeEach, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as TestClock from "effect/TestClock"
import { vi } from "vitest"
import { layerSystemResolver, Resolver } from "../../src/network/Resolver.ts"
import { eventually } from "./harness.ts"

let running: Array<{ host: string; end: (code?: string) => void }>

const lookup = (host: string) =>
  new Promise((resolve, reject) => {
    running.push({ host, end: (code) => (code ? reject({ code }) : resolve([{ address: "127.0.0.1", family: 4 }])) })
  })

// Not `vi.mock`, which misses a module that an earlier file has loaded.
beforeEach(() => {
  running = []
  const stub = vi.spyOn(dns, "lookup").mockImplementation(lookup)
  syncBuiltinESMExports()
  return () => {
    stub.mockRestore()
    syncBuiltinESMExports()
  }
})

const ask = (host: string) =>
  Effect.flatMap(Resolver, ({ resolve }) =>
    Effect.fork(Effect.merge(Effect.mapError(resolve(host), ({ reason }) => reason)))
  )
const expectRunning = (...hosts: Array<string>) =>
  eventually(() => expect(running.map(({ host }) => host)).toEqual(hosts))
const end = (code?: string) => running.shift()?.end(code)

it.effect.each([
  { code: undefined, result: ["127.0.0.1"] },
  { code: "ENOTFOUND", result: "not_found" },
  { code: "EAI_AGAIN", result: "unavailable" }
])("gives $result to all who wait on one lookup, though its first caller left", ({ code, result }) =>
  Effect.gen(function* () {
    const first = yield* ask("a.test")
    yield* expectRunning("a.test")
    yield* Fiber.interrupt(first)
    const others = [yield* ask("a.test"), yield* ask("a.test")]
    yield* TestClock.adjust("1 second")
    yield* expectRunning("a.test")
    end(code)
    expect(yield* Fiber.joinAll(others)).toEqual([result, result])
  }).pipe(Effect.provide(layerSystemResolver))
)

it.effect("takes two threads at most, and leaves one to the rest once names have proved slow", () =>
  Effect.gen(function* () {
    const askAll = Effect.forEach(["a.test", "b.test", "fast.test"], ask)
    const firstRound = yield* askAll
    yield* TestClock.adjust("10 seconds")
    yield* expectRunning("a.test", "b.test")
    end("EAI_AGAIN")
    end("EAI_AGAIN")
    yield* expectRunning("fast.test")
    end()
    yield* Fiber.joinAll(firstRound)

    yield* askAll
    yield* expectRunning("a.test", "fast.test")
  }).pipe(Effect.provide(layerSystemResolver))
)
