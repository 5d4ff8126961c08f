/** A receiver is down for up to a day of virtual time. That waits for SQLite, which keeps its own, real, clock. */
import { setImmediate as nextTurn } from "node:timers/promises"
import * as Arr from "effect/Array"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Logger from "effect/Logger"
import * as LogLevel from "effect/LogLevel"
import * as Record from "effect/Record"
import { expect, it } from "@effect/vitest"
import { type Channel, makeMemoryStore, Notifier, Store, type StoreService, Transport } from "../../src/index.ts"
import { Host } from "../../src/testing/Host.ts"
import { Loop } from "../../src/testing/Loop.ts"
import { sqlite, sqlitePath } from "../store/fixtures.ts"
import { factOf } from "./facts.ts"

const HOUR_MS = 3_600_000
const PROBE_MS = 10_000
const PER_HOUR = 50
const SUBJECTS = 30

/** Every setting that bears on patience is the default, but the backlog outgrows what the actor holds in memory. */
const config = {
  notifications: {
    enabled: true,
    max_queue: 100,
    // A cooldown would run on SQLite's clock.
    cooldown: 0,
    targets: [{ name: "app", url: "https://127.0.0.1/", allow_private_network: true, format: "standard" }]
  }
}

const inVirtualTime = <A, E>(program: (hold: (store: StoreService) => StoreService) => Effect.Effect<A, E>) =>
  Effect.flatten(
    Effect.promise(async () => {
      const loop = new Loop()
      const host = new Host(loop)
      const calls: Array<Promise<void>> = []
      const waitedFor = (call: Effect.Effect<unknown, unknown>) =>
        Effect.async<unknown, unknown>((resume) => void calls.push(Effect.runPromiseExit(call).then(resume)))
      const hold = (store: StoreService) => ({
        ...store,
        ...Record.map<string, unknown, unknown>({ ...store }, (member, name) => {
          if (Effect.isEffect(member)) return waitedFor(member as Effect.Effect<unknown>)
          if (typeof member !== "function" || name === "onChange") return member
          return (...args: Array<unknown>) => waitedFor(member(...args))
        })
      })
      const fiber = Effect.runFork(Effect.withClock(program(hold), host), { scheduler: host.scheduler })
      for (let steps = 1; !fiber.unsafePoll(); steps++) {
        if (calls.length > 0) await calls.shift()
        // Now and then, the test runner's messages must get through.
        else if (!loop.step(Infinity) || steps % 1000 === 0) await nextTurn()
      }
      return Effect.flatten(fiber.await)
    })
  )

const running =
  (store: StoreService, post: Channel["post"]) =>
  <A, E>(program: Effect.Effect<A, E, Notifier>) => {
    const parts = [
      Layer.succeed(Transport, { open: () => Effect.succeed({ post }) }),
      Layer.succeed(Store, store)
    ] as const
    return program.pipe(
      Effect.provide(Layer.provide(Notifier.layer({ config }), parts)),
      Logger.withMinimumLogLevel(LogLevel.None)
    )
  }

const downFor = (hours: number) => (store: StoreService) => {
  const arrived: Array<string> = []
  let failures = 0
  let isUp = false
  const post: Channel["post"] = ({ body }) =>
    Effect.sync(() => {
      if (!isUp) return (failures++, { _tag: "Failed", failure: "connect" })
      arrived.push(factOf({ body: Buffer.from(body) }))
      return { _tag: "Answered", status: 204 }
    })

  return Effect.gen(function* () {
    const notifier = yield* Notifier
    for (let hour = 0; hour < hours; hour++) {
      for (let n = hour * PER_HOUR; n < (hour + 1) * PER_HOUR; n++) {
        yield* notifier.keyChanged({ change: "rotated", id: `key-${n % SUBJECTS}`, spent: n })
      }
      yield* notifier.rateLimited({ keyId: "busy", limitType: "rpm" })
      yield* Effect.sleep(HOUR_MS)
    }
    const whileDown = (yield* notifier.stats()).targets.app
    isUp = true
    const drained = yield* notifier.flush(2 * PROBE_MS)
    return { arrived, drained, failures, whileDown, afterwards: (yield* notifier.stats()).targets.app }
  }).pipe(running(store, post))
}

const bySubject = (facts: ReadonlyArray<string>) => Arr.groupBy(facts, (fact) => fact.replace(/ \d+$/, ""))

// A day of syncs to disk is slow. Two hours already outlast both the longest backoff and 80 probes.
it.scopedLive.each([
  { kind: "memory", hours: 24 },
  { kind: "sqlite", hours: 2 }
])("$hours hours down kill nothing, and the backlog drains in order, on $kind", ({ hours, kind }) =>
  Effect.gen(function* () {
    const file = kind === "sqlite" ? yield* Effect.flatMap(sqlitePath, sqlite) : undefined
    const outcome = yield* inVirtualTime((hold) =>
      Effect.flatMap(file ? Effect.succeed(hold(file)) : makeMemoryStore({ durable: true }), downFor(hours))
    )
    const facts = [
      ...Arr.makeBy(hours * PER_HOUR, (n) => `key.rotated key-${n % SUBJECTS} ${n}`),
      ...Arr.replicate("rate_limit_exceeded busy 0", hours)
    ]
    expect(outcome.whileDown).toMatchObject({ offered: facts.length, pending: facts.length })
    expect(outcome.drained).toBe(true)
    expect(outcome.afterwards).toMatchObject({ offered: facts.length, delivered: facts.length })
    expect(bySubject(outcome.arrived)).toEqual(bySubject(facts))
    // One probe every 10 s, after the first failures.
    expect(Math.abs(outcome.failures - (hours * HOUR_MS) / PROBE_MS)).toBeLessThan(50)
  })
)

it.scopedLive("on sqlite, a threshold outlasts 10 s of 503", () =>
  Effect.gen(function* () {
    const file = yield* Effect.flatMap(sqlitePath, sqlite)
    const taken: Array<string> = []
    let wellAt: number | undefined
    const post: Channel["post"] = ({ body }) =>
      Effect.map(Clock.currentTimeMillis, (now) => {
        const isWell = now >= (wellAt ??= now + 10_000)
        if (isWell) taken.push(factOf({ body: Buffer.from(body) }))
        return { _tag: "Answered", status: isWell ? 204 : 503 } as const
      })
    yield* inVirtualTime((hold) =>
      Effect.gen(function* () {
        const notifier = yield* Notifier
        yield* notifier.budgetSettled({ scope: "key", id: "k", spent: 60, limit: 100 })
        yield* notifier.flush(HOUR_MS)
      }).pipe(running(hold(file), post))
    )
    expect(taken).toEqual(["budget.threshold k 50"])
  })
)
