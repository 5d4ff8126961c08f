/** `target.failing` and `target.recovered`. */
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { makeMemoryStore } from "../../src/index.ts"
import { makeWorld, notifications, pass, promptly, start, stores, target } from "./harness.ts"

const rotated = (id: string) => ({ change: "rotated", id }) as const
const often = { retry: { max_attempts: 99, initial_delay: "1s", max_delay: "1s" } }
const watcher = (name: string, more: object = {}) => target(name, { events: ["target.*"], ...more })
const app = (more: object = {}) => target("app", { events: ["key.*", "target.*"], ...often, ...more })
const config = (...targets: ReadonlyArray<object>) => notifications({ failing_after: "5s" }, ...targets)
const notices = ({ sent }: { sent: ReturnType<typeof makeWorld>["sent"] }) =>
  sent.flatMap(({ body: { detail, event }, target }) =>
    event?.startsWith("target.") ? `${target}: ${event} ${detail.target} ${detail.reason}` : []
  )

describe.each(stores)("with %s", (store) => {
  it.scoped("a target that fails for failing_after is told of once, to unfiltered others, and so is its recovery", () =>
    Effect.gen(function* () {
      const running = yield* start(config(app(), watcher("ops"), watcher("customer", { keys: ["a"] })), store)
      running.answer(({ at, target }) => (target === "app" && at < 9000 ? 503 : 204))
      running.signals.keyChanged(rotated("a"))
      yield* pass(4900)
      expect(notices(running)).toEqual([])
      yield* pass(4000)
      expect(running.events("ops").map(({ detail }) => detail)).toEqual([
        {
          target: "app",
          reason: "failing",
          since: "1970-01-01T00:00:00.000Z",
          failure: "status",
          status: 503,
          pending: 1
        }
      ])
      yield* pass("2 seconds")
      expect(notices(running)).toEqual(["ops: target.failing app failing", "ops: target.recovered app failing"])
    })
  )

  it.scoped("a short outage, and a failing target that an operator has paused, make none", () =>
    Effect.gen(function* () {
      const running = yield* start(config(app(), watcher("ops")), store)
      running.script(503, 503, 204, 503)
      running.signals.keyChanged(rotated("a"))
      yield* pass("3 seconds")
      running.signals.keyChanged(rotated("b"))
      yield* pass("3 seconds")
      yield* promptly(running.admin.pause("app"))
      yield* pass("5 seconds")
      expect(notices(running)).toEqual([])
    })
  )

  it.scoped("a 410 is told of at once, and a second spell has new ids", () =>
    Effect.gen(function* () {
      const running = yield* start(config(app({ format: "standard" }), watcher("ops")), store)
      for (const id of "ab") {
        running.answer(({ target }) => (target === "app" ? 410 : 204))
        running.signals.keyChanged(rotated(id))
        yield* pass(500)
        running.answer(() => 204)
        yield* promptly(running.admin.resume("app"))
        yield* pass(500)
      }
      expect(notices(running)).toEqual(
        Array(2).fill(["ops: target.failing app gone", "ops: target.recovered app gone"]).flat()
      )
      expect(new Set(running.events("ops").map(({ id }) => id)).size).toBe(4)
    })
  )

  it.scoped("events that die among successes make one pair of notices, not one each", () =>
    Effect.gen(function* () {
      const running = yield* start(config(app({ retry_on: "transient" }), watcher("ops")), store)
      running.answer(({ body }) => (body.subject.key_id === "bad" ? 400 : 204))
      for (const id of ["bad", "good", "bad", "good", "bad", "good"]) {
        running.signals.keyChanged(rotated(id))
        yield* pass(500)
      }
      expect(notices(running)).toEqual(["ops: target.failing app dead", "ops: target.recovered app dead"])
    })
  )

  it.scoped.each([400, 410, 503])(
    "a notice that meets a %s leads to no other, until a real event waits there",
    (status) =>
      Effect.gen(function* () {
        const broken = app({
          name: "broken",
          format: "standard",
          keys: undefined,
          events: ["target.*", "quota_low"],
          retry_on: "transient"
        })
        const running = yield* start(
          config(app({ retry: { max_attempts: 1 }, events: ["key.*"] }), broken, watcher("ops")),
          store
        )
        running.answer(({ target }) => (target === "ops" ? 204 : status))
        running.signals.keyChanged(rotated("a"))
        yield* pass("8 seconds")
        expect(running.events("broken").length).toBeGreaterThan(0)
        expect(running.events("ops").map(({ detail }) => detail.target)).toEqual(["app"])
        running.signals.budgetSettled({ scope: "key", id: "a", spent: 95, limit: 100 })
        yield* pass("8 seconds")
        expect(running.events("ops").map(({ detail }) => detail.target)).toEqual(["app", "broken"])
      })
  )

  it.scoped("a tenant's target is told of to the operator and to that tenant, and a tenant hears of no other", () =>
    Effect.gen(function* () {
      const all = {
        ...config(app({ retry: { max_attempts: 1 } }), watcher("ops")),
        tollbell: { master_key: "k".repeat(32) }
      }
      const running = yield* start(all, store)
      const put = (tenant: string, name: string, settings: object) =>
        promptly(running.stored.tenants.put(tenant, name, { url: "https://hooks.test/", keys: ["a"], ...settings }))
      yield* put("acme", "hook", { events: ["key.*"], retry: { max_attempts: 1 } })
      yield* put("acme", "chat", { events: ["target.*"], format: "continuum" })
      yield* put("rival", "chat", { events: ["target.*"], format: "continuum", keys: ["*"] })
      running.answer(({ target }) => (target === "app" || target === "acme/hook" ? 500 : 204))
      running.signals.keyChanged(rotated("a"))
      yield* pass("1 second")
      expect(notices(running).toSorted()).toEqual([
        "acme/chat: target.failing hook dead",
        "app: target.failing hook dead",
        "ops: target.failing app dead",
        "ops: target.failing hook dead"
      ])
      expect(running.events("acme/chat")[0].detail.tenant).toBe("acme")
    })
  )

  it.scoped("a replay skips a failure that its recovery has superseded", () =>
    Effect.gen(function* () {
      const once = { retry: { max_attempts: 1 } }
      const running = yield* start(config(app(once), watcher("ops", once)), store)
      running.script(500, 500, 204)
      for (const id of "ab") {
        running.signals.keyChanged(rotated(id))
        yield* pass(500)
      }
      expect(yield* promptly(running.admin.replay({ target: "ops" }))).toEqual({ replayed: 0, skipped: 1 })
    })
  )
})

it.scoped("three replicas tell of a spell once, and a later process tells of its end", () =>
  Effect.gen(function* () {
    const [world, store] = [makeWorld(), yield* makeMemoryStore({ durable: true })]
    const replicas = yield* Effect.replicateEffect(world.start(config(app(), watcher("ops")), store), 3)
    world.answer(({ target }) => (target === "app" ? 503 : 204))
    replicas[0]?.signals.keyChanged(rotated("a"))
    yield* pass("9 seconds")
    yield* promptly(Effect.forEach(replicas, ({ close }) => close, { concurrency: 3 }))
    world.answer(() => 204)
    yield* Effect.replicateEffect(world.start(config(app(), watcher("ops")), store), 2)
    yield* pass("5 seconds")
    expect(notices(world)).toEqual(["ops: target.failing app failing", "ops: target.recovered app failing"])
  })
)

it.scoped("an event that retention ends is a death too", () =>
  Effect.gen(function* () {
    const [world, store] = [makeWorld(), yield* makeMemoryStore({ durable: true })]
    const { admin, signals } = yield* world.start(config(app(), watcher("ops")), store)
    yield* promptly(admin.pause("app"))
    signals.keyChanged(rotated("a"))
    yield* pass(200)
    yield* store.prune(0)
    yield* pass("3 seconds")
    expect(notices(world)).toEqual(["ops: target.failing app dead"])
  })
)
