/** Several notifiers on one store: shared health, leases, and settings that differ. */
import { expect, it } from "@effect/vitest"
import * as Arr from "effect/Array"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { type Admin, makeMemoryStore, StoreError, type StoreService } from "../../src/index.ts"
import { unsafePrometheusText } from "../../src/telemetry/prometheus.ts"
import { answered, makeWorld, notifications, pass, promptly, slowly, target } from "./harness.ts"

const rotated = (id: string) => ({ change: "rotated", id }) as const
const app = (settings: object = {}) => notifications({}, target("app", settings))
const at = (place: string, more: object = {}) =>
  app({ url: `https://hooks.test/${place}`, headers: { "x-place": place }, ...more })
const shared = Effect.map(makeMemoryStore({ durable: true }), (store) => ({ store, world: makeWorld() }))
const places = ({ sent }: ReturnType<typeof makeWorld>) =>
  sent.map(({ body, headers }) => `${body.subject.key_id} ${headers["x-place"]}`)

/** The store as a replica sees it that can be cut off from it. */
const severable = (store: StoreService) => {
  const down = Effect.fail(new StoreError({ reason: "unreachable", message: "The store cannot be reached." }))
  const link = { isCut: false }
  const through = <A>(call: Effect.Effect<A, StoreError>) => Effect.suspend(() => (link.isCut ? down : call))
  const cut: StoreService = {
    ...store,
    sync: (...args) => through(store.sync(...args)),
    saveProgress: (...args) => through(store.saveProgress(...args))
  }
  return { link, cut }
}

it.scoped("46 failing targets are failing on the other replica and after a restart, with their last attempt", () =>
  Effect.gen(function* () {
    const { store, world } = yield* shared
    const retry = { initial_delay: "1h" }
    const config = notifications(
      {},
      ...Arr.makeBy(46, (index) => target(`t${index}`, { retry, probe_after: index % 2 }))
    )
    const healthOn = ({ admin }: { admin: Admin["Type"] }) =>
      Effect.map(
        admin.targets,
        Arr.map(({ health }) => health)
      )
    world.script(503)
    const [first, second] = [yield* world.start(config, store), yield* world.start(config, store)]
    first.signals.keyChanged(rotated("a"))
    yield* pass("2 seconds")

    const health = yield* healthOn(first)
    const lastAttempt = { at: 0, durationMs: 0, status: 503, failure: "status" }
    const failing = { failing: true, failingSince: 0, failuresInARow: 1, lastAttempt }
    expect(health).toMatchObject(Arr.makeBy(46, (index) => ({ ...failing, status: index % 2 ? "probing" : "failing" })))
    expect(yield* healthOn(second)).toEqual(health)
    yield* promptly(Effect.all([first.close, second.close], { concurrency: 2 }))
    expect(yield* healthOn(yield* world.start(config, store))).toEqual(health)
  })
)

it.scoped("another replica shows an attempt in flight, and a Retry-After", () =>
  Effect.gen(function* () {
    const { store, world } = yield* shared
    world.script(Effect.delay(Effect.succeed(answered(429, "60")), "3 seconds"))
    const [first, second] = [yield* world.start(app(), store), yield* world.start(app(), store)]
    first.signals.keyChanged(rotated("a"))
    yield* pass("2 seconds")
    for (const { admin } of [first, second]) {
      expect(yield* admin.deliveries({}, { limit: 1 })).toMatchObject([{ state: "pending", inFlightSince: 0 }])
      expect((yield* admin.target("app")).health.inFlight).toBe(1)
    }
    yield* pass("2 seconds")
    for (const { admin } of [first, second]) {
      expect((yield* admin.target("app")).health).toMatchObject({
        status: "throttled",
        throttledUntil: 63_000,
        inFlight: 0
      })
    }
  })
)

it.scoped("a replica that is cut off ends its attempt before another takes over, within 10 s", () =>
  Effect.gen(function* () {
    const { store, world } = yield* shared
    const { cut, link } = severable(store)
    let abortedAt = Infinity
    const noteAbort = Effect.map(Effect.clock, (clock) => void (abortedAt = clock.unsafeCurrentTimeMillis()))
    world.script(
      Effect.onInterrupt(Effect.never, () => noteAbort),
      204
    )
    const first = yield* world.start(app({ format: "standard" }), cut)
    first.signals.keyChanged(rotated("a"))
    yield* pass(200)
    const second = yield* world.start(app({ format: "standard" }), store)
    link.isCut = true
    yield* pass("10 seconds")
    expect(world.sent).toHaveLength(2)
    expect(abortedAt).toBeLessThan(world.sent[1]?.at ?? 0)
    expect(second.ledger()).toMatchObject({ delivered: 1 })
    link.isCut = false
  })
)

it.scoped("a process that closes sends its event, although the target's holder is closing too", () =>
  Effect.gen(function* () {
    const { store, world } = yield* shared
    world.script(slowly("2 seconds"), 204)
    const first = yield* world.start(app({ shutdown: { drain: "0s" } }), store)
    const second = yield* world.start(app(), store)
    first.signals.keyChanged(rotated("a"))
    yield* pass(200)
    second.signals.keyChanged(rotated("b"))
    yield* Effect.all([first.close, second.close, pass("5 seconds")], { concurrency: 3 })
    expect(world.events().map(({ subject }) => subject.key_id)).toEqual(["a", "b"])
  })
)

it.scoped("a slow settlement does not cost the lease, or the attempt in flight", () =>
  Effect.gen(function* () {
    const { store, world } = yield* shared
    let delayMs = 9000
    const slow: StoreService = {
      ...store,
      saveProgress: (...args) => Effect.delay(store.saveProgress(...args), delayMs)
    }
    world.script(slowly("12 seconds"))
    const { ledger, signals } = yield* world.start(app({ timeout: "15s" }), slow)
    signals.keyChanged(rotated("a"))
    yield* pass("1 second")
    delayMs = 0
    yield* pass("12 seconds")
    expect([world.sent.length, ledger()?.delivered]).toEqual([1, 1])
  })
)

it.scoped("staging and production share a store and a target's name: each event goes to its own receiver", () =>
  Effect.gen(function* () {
    const { store, world } = yield* shared
    const [staging, production] = [yield* world.start(at("staging"), store), yield* world.start(at("prod"), store)]
    for (const round of "123") {
      staging.signals.keyChanged(rotated(`s${round}`))
      production.signals.keyChanged(rotated(`p${round}`))
      yield* pass("1 second")
    }
    yield* pass("2 seconds")
    expect(places(world).toSorted()).toEqual([
      "p1 prod",
      "p2 prod",
      "p3 prod",
      "s1 staging",
      "s2 staging",
      "s3 staging"
    ])
    expect((yield* staging.admin.target("app")).health.disputed).toBeUndefined()

    yield* pass("30 seconds")
    for (const { admin } of [staging, production]) expect((yield* admin.target("app")).health.disputed).toBe(true)
    expect(world.logs.filter((line) => line.includes("has another URL for a target"))).toHaveLength(2)
    yield* promptly(staging.close)
    yield* pass("2 seconds")
    expect((yield* production.admin.target("app")).health.disputed).toBeUndefined()
  })
)

it.scoped("a cooldown that a later version wrote is not taken for one of this version", () =>
  Effect.gen(function* () {
    const { store, world } = yield* shared
    const value = JSON.stringify({ v: 2, openedAt: 0, suppressed: 0 })
    const states = [{ key: "rate_limit_exceeded:key:k", value, version: 0 }]
    yield* store.commit({ replica: "other", number: 1, states, offers: [], shed: [] })
    const { signals } = yield* world.start(at("prod"), store)
    signals.rateLimited({ keyId: "k", limitType: "rpm" })
    yield* pass("1 second")
    expect(world.sent).toHaveLength(1)
    expect(world.logs.join()).toContain("A stored state cannot be read")
  })
)

it.scoped("a commit that lands after a shutdown gave up on it keeps its alert's event", () =>
  Effect.gen(function* () {
    const { store, world } = yield* shared
    let isDown = false
    const ailing: typeof store = {
      ...store,
      commit: (changeset) =>
        isDown ? Effect.fail(new StoreError({ reason: "unreachable", message: "Down." })) : store.commit(changeset),
      // The store comes back during the last step of the shutdown, which is slow.
      leave: () => {
        isDown = false
        return Effect.sleep(3000)
      }
    }
    const { close, signals } = yield* world.start({ ...at("prod"), alerts: { enabled: true } }, ailing)
    signals.quotaObserved({ tenant: "acme", remainingPercent: 1 })
    yield* pass(500)
    isDown = true
    yield* Effect.zipLeft(close, Effect.repeatN(pass(100), 100), { concurrent: true })
    expect(yield* store.history({}, { limit: 9 })).toMatchObject([{ event: { name: "alert.firing" } }])
  })
)

it.scoped("a holder whose own receiver is down, with a full queue, still lets the other send", () =>
  Effect.gen(function* () {
    const { store, world } = yield* shared
    const more = { max_queue: 2, retry: { initial_delay: "1h" } }
    world.answer(({ headers }) => (headers["x-place"] === "staging" ? 503 : 204))
    const [staging, production] = [
      yield* world.start(at("staging", more), store),
      yield* world.start(at("prod"), store)
    ]
    for (const id of "abcde") staging.signals.keyChanged(rotated(id))
    yield* pass(200)
    production.signals.keyChanged(rotated("p"))
    yield* pass("15 seconds")
    expect(places(world)).toEqual(["a staging", "b staging", "p prod"])
  })
)

it.scoped("after a deploy, the old URL's backlog reaches the new one a minute after its process stops, in order", () =>
  Effect.gen(function* () {
    const { store, world } = yield* shared
    world.answer(({ headers }) => (headers["x-place"] === "old" ? 503 : 204))
    const old = yield* world.start(at("old", { retry: { initial_delay: "1h" } }), store)
    old.signals.keyChanged({ id: "a", change: "disabled" })
    old.signals.keyChanged({ id: "a", change: "deleted" })
    yield* pass(200)
    const next = yield* world.start(at("new"), store)
    next.signals.keyChanged(rotated("b"))
    yield* pass("3 minutes")
    expect(places(world)).toEqual(["a old", "b new"])
    yield* promptly(old.close)
    yield* pass("55 seconds")
    expect(world.sent).toHaveLength(2)
    yield* pass("10 seconds")
    expect(places(world).slice(2)).toEqual(["a new", "a new"])
    expect(world.events().slice(2)).toMatchObject([{ event: "key.disabled" }, { event: "key.deleted" }])
  })
)

/** Staging's receiver is down, and it has an event waiting, after it has run beside production for `time`. */
const sideBySide = (time: Duration.DurationInput) =>
  Effect.gen(function* () {
    const { store, world } = yield* shared
    const start = (place: string) => world.start(at(place, { retry: { initial_delay: "1h" } }), store)
    const [staging, production] = [yield* start("staging"), yield* start("prod")]
    yield* pass(time)
    world.script(503, 204)
    staging.signals.keyChanged(rotated("k"))
    yield* pass("1 second")
    return { world, start, staging, production }
  })

it.scoped(
  "what staging leaves waits for its return, while production goes on, restarts, moves and removes the target",
  () =>
    Effect.gen(function* () {
      const { production, staging, start, world } = yield* sideBySide("11 minutes")
      yield* promptly(staging.close)
      production.signals.keyChanged(rotated("k"))
      yield* pass("6 minutes")
      yield* promptly(production.close)
      const restarted = yield* start("prod")
      yield* promptly(restarted.notifier.reload(at("prod2")))
      yield* pass("10 seconds")
      expect(places(world)).toEqual(["k staging", "k prod"])
      expect(world.logs.join()).toContain("Events wait for a process that has another URL")
      yield* promptly(restarted.admin.pause("app"))
      yield* promptly(restarted.notifier.reload(notifications({}, target("other"))))
      yield* pass("10 seconds")
      yield* promptly((yield* start("staging")).admin.resume("app"))
      yield* pass("10 seconds")
      expect(places(world)).toEqual(["k staging", "k prod", "k staging"])
    })
)

it.scoped.each(["1 second", "11 minutes"] as const)(
  "after %s side by side, a reload hands a backlog on once no other process has answered for it",
  (time) =>
    Effect.gen(function* () {
      const { staging, world } = yield* sideBySide(time)
      yield* promptly(staging.notifier.reload(at("prod")))
      yield* pass("12 seconds")
      expect(places(world)).toEqual(["k staging", "k prod"])
    })
)

it.scoped("a restart under a new URL, with no other process beside it, takes the backlog at once", () =>
  Effect.gen(function* () {
    const { store, world } = yield* shared
    world.script(503, 204)
    const old = yield* world.start(at("old", { retry: { initial_delay: "1h" } }), store)
    old.signals.keyChanged(rotated("a"))
    yield* pass(200)
    yield* promptly(old.close)
    yield* world.start(at("new"), store)
    yield* pass("1 second")
    expect(places(world)).toEqual(["a old", "a new"])
  })
)

it.scoped.each(["lives on", "has left"])("a holder whose filter lags sends the event of a replica that %s", (fate) =>
  Effect.gen(function* () {
    const { store, world } = yield* shared
    const holder = yield* world.start(app({ keys: ["a"] }), { ...store, onChange: () => Effect.void })
    holder.signals.keyChanged(rotated("a"))
    yield* pass(200)
    const ahead = yield* world.start(app({ keys: ["a", "b"], shutdown: { drain: 0 } }), store)
    ahead.signals.keyChanged(rotated("b"))
    yield* promptly(fate === "has left" ? ahead.close : ahead.notifier.persisted())
    yield* pass("3 seconds")
    expect(holder.ledger()).toMatchObject({ delivered: 2, abandoned: 0 })
  })
)

it.scoped("a reload on one replica leaves the backlog to another that still has its URL, until that reloads too", () =>
  Effect.gen(function* () {
    const { store, world } = yield* shared
    world.answer(({ headers }) => (headers["x-place"] === "old" ? 503 : 204))
    const old = at("old", { retry: { initial_delay: "1h" } })
    const [first, second] = [yield* world.start(old, store), yield* world.start(old, store)]
    first.signals.keyChanged(rotated("a"))
    yield* pass(200)
    yield* promptly(first.notifier.reload(at("new")))
    yield* pass("15 minutes")
    expect(places(world)).toEqual(["a old"])
    yield* promptly(second.notifier.reload(at("new")))
    yield* pass("12 seconds")
    expect(places(world)).toEqual(["a old", "a new"])
  })
)

it.scoped("a process that only reports keeps the events that it made for its own URL", () =>
  Effect.gen(function* () {
    const { store, world } = yield* shared
    const gateway = yield* world.start({ ...at("staging"), tollbell: { deliver: false } }, store)
    yield* world.start(at("prod"), store)
    gateway.signals.keyChanged(rotated("a"))
    yield* pass("3 minutes")
    expect(places(world)).toEqual([])
    yield* world.start(at("staging"), store)
    yield* pass("1 second")
    expect(places(world)).toEqual(["a staging"])
  })
)

it.scoped("a replay sends a dead event to the URL that it was made for, while a process has that", () =>
  Effect.gen(function* () {
    const { store, world } = yield* shared
    const start = (place: string) => world.start(at(place, { retry: { max_attempts: 1 } }), store)
    const [staging, production] = [yield* start("staging"), yield* start("prod")]
    world.script(500, 500, 204)
    staging.signals.keyChanged(rotated("a"))
    yield* pass("3 seconds")
    yield* promptly(production.notifier.replay())
    yield* pass("3 seconds")
    yield* promptly(staging.close)
    yield* pass("70 seconds")
    yield* promptly(production.notifier.replay())
    yield* pass("1 second")
    expect(places(world)).toEqual(["a staging", "a staging", "a prod"])
  })
)

it.scoped("a process without the master key routes to a stored target, and the one with it sends", () =>
  Effect.gen(function* () {
    const { store, world } = yield* shared
    const gateway = yield* world.start(app({ events: ["quota_low"] }), store)
    const server = yield* world.start({ tollbell: { master_key: "k".repeat(32) } }, store)
    yield* promptly(server.stored.put("acme", { url: "https://hooks.test/acme", keys: ["a"], events: ["key.*"] }))
    yield* pass(200)
    gateway.signals.keyChanged(rotated("a"))
    yield* pass("3 seconds")
    expect(world.sent.map((each) => each.target)).toEqual(["acme"])
    expect((yield* gateway.admin.target("acme")).health.status).toBe("healthy")
    expect(world.logs.join()).not.toContain("Events wait")
  })
)

it.scoped("events that retention ends at a target which nobody holds are counted once in the metric", () =>
  Effect.gen(function* () {
    const { store, world } = yield* shared
    world.script(503)
    const first = yield* world.start(notifications({}, target("unheld")), store)
    first.signals.keyChanged(rotated("a"))
    yield* Effect.zipLeft(first.close, pass(100), { concurrent: true })
    for (const _ of "ab") yield* world.start(app(), store)
    yield* pass(100)
    yield* store.prune(0)
    yield* pass("2 seconds")
    expect(unsafePrometheusText()).toContain('notification_dead_total{target="unheld"} 1\n')
  })
)

it.scoped("flush(0) tells whether anything is pending", () =>
  Effect.gen(function* () {
    const { store, world } = yield* shared
    world.script(slowly("1 second"))
    const { notifier, signals } = yield* world.start(app(), store)
    expect(yield* notifier.flush(0)).toBe(true)
    signals.keyChanged(rotated("a"))
    expect(yield* notifier.flush(0)).toBe(false)
    yield* promptly(notifier.persisted())
    expect(yield* notifier.flush(0)).toBe(false)
    yield* pass("2 seconds")
    expect(yield* notifier.flush(0)).toBe(true)
  })
)
