import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { verify } from "../../src/verify.ts"
import { answered, notifications, pass, promptly, type Sent, slowly, start, stores, target } from "./harness.ts"

const app = (settings: object) => notifications({}, target("app", { retry: { max_attempts: 3 }, ...settings }))
const rotated = (id = "k") => ({ change: "rotated", id }) as const
const gaps = (sent: ReadonlyArray<Sent>) => sent.slice(1).map(({ at }, index) => at - (sent[index]?.at ?? 0))
const between = (low: number, high: number) => expect.toSatisfy((value: number) => value >= low && value <= high)

describe.each(stores)("with %s", (store) => {
  it.scoped("backs off exponentially, with jitter, up to max_delay; then the event is dead and can be replayed", () =>
    Effect.gen(function* () {
      const retry = { max_attempts: 5, initial_delay: "1s", max_delay: "3s" }
      const { ledger, notifier, script, sent } = yield* start(app({ retry }), store)
      script(500)
      yield* notifier.keyChanged(rotated())
      yield* pass("10 seconds")
      expect(gaps(sent)).toEqual([between(500, 1000), between(1000, 2000), between(1500, 3000), between(1500, 3000)])
      expect(ledger()).toMatchObject({ offered: 1, dead: 1, pending: 0 })

      script(204)
      expect(yield* promptly(notifier.replay({ target: "app" }))).toEqual({ replayed: 1, skipped: 0 })
      expect(yield* promptly(notifier.flush())).toBe(true)
      expect(yield* promptly(notifier.replay())).toEqual({ replayed: 0, skipped: 0 })
      expect(new Set(sent.map(({ text }) => text)).size).toBe(1)
      expect(ledger()).toEqual({ offered: 2, delivered: 1, dead: 1, dropped: 0, abandoned: 0, pending: 0 })
    })
  )

  it.scoped.each<[string, number, number]>([
    ["2", 2000, 2000],
    ["9999999999", 20_000, 20_000],
    ["soon", 250, 500],
    ["-1", 250, 500],
    ["1.5", 1500, 1500],
    ["Wed, 31 Dec 1969 00:00:00 GMT", 250, 500],
    ["Thu, 01 Jan 1970 00:00:07 GMT", 7000, 7000]
  ])("Retry-After: %s", ([header, least, most]) =>
    Effect.gen(function* () {
      const { notifier, script, sent } = yield* start(app({ max_retry_after: "20s" }), store)
      script(answered(429, header), 200)
      yield* notifier.keyChanged(rotated())
      yield* pass(most)
      expect(gaps(sent)).toEqual([between(least, most)])
    })
  )

  it.scoped("Retry-After pauses the whole target", () =>
    Effect.gen(function* () {
      const { notifier, script, sent } = yield* start(app({}), store)
      script(answered(503, "5"), 200)
      yield* notifier.keyChanged(rotated("a"))
      yield* pass("1 second")
      yield* notifier.keyChanged(rotated("b"))
      yield* pass("5 seconds")
      expect(sent.map(({ at }) => at)).toEqual([0, 5000, 5000])
    })
  )

  it.scoped.each<[string, number, number]>([
    ["all", 400, 3],
    ["all", 302, 3],
    ["transient", 400, 1],
    ["transient", 429, 3],
    ["transient", 502, 3],
    ["all", 202, 1]
  ])("retry_on %s meets %s with %s attempts", ([retry_on, status, attempts]) =>
    Effect.gen(function* () {
      const { notifier, script, sent } = yield* start(app({ retry_on }), store)
      script(status)
      yield* notifier.keyChanged(rotated())
      yield* pass("2 seconds")
      expect(sent).toHaveLength(attempts)
    })
  )

  it.scoped("a 410 pauses a standard target until it is resumed, or reconfigured", () =>
    Effect.gen(function* () {
      const { admin, ledger, notifier, script, sent } = yield* start(app({ format: "standard" }), store)
      script(410, 410, 204)
      yield* notifier.keyChanged(rotated())
      yield* pass("10 seconds")
      expect(sent).toHaveLength(1)
      expect((yield* admin.target("app")).health).toMatchObject({ status: "paused", pause: "gone" })
      yield* promptly(admin.resume("app"))
      yield* pass("10 seconds")
      expect(sent).toHaveLength(2)

      yield* notifier.reload(app({ format: "standard", url: "https://hooks.test/new" }))
      yield* notifier.keyChanged(rotated("other"))
      yield* pass("1 second")
      expect(ledger()?.delivered).toBeGreaterThan(0)
      expect((yield* admin.target("app")).health.status).toBe("healthy")
    })
  )

  it.scoped("rate_limit spaces attempts, and concurrency bounds them", () =>
    Effect.gen(function* () {
      const config = notifications({}, target("spaced", { rate_limit: "2/s" }), target("narrow", { concurrency: 2 }))
      const { script, sent, signals } = yield* start(config, store)
      script(slowly("1 second"))
      for (const id of "abcde") signals.keyChanged(rotated(id))
      yield* pass("3 seconds")
      const starts = (name: string) => sent.filter((each) => each.target === name).map(({ at }) => at)
      expect(starts("spaced")).toEqual([0, 500, 1000, 1500, 2000])
      expect(starts("narrow")).toEqual([0, 0, 1000, 1000, 2000])
    })
  )

  it.scoped.each<[number, ReadonlyArray<string>]>([
    [500, ["a disabled", "b deleted", "a disabled", "a deleted"]],
    [400, ["a disabled", "a deleted", "b deleted", "a disabled"]]
  ])("after a %s, events about one subject go in this order: %s", ([status, order]) =>
    Effect.gen(function* () {
      const { events, script, signals } = yield* start(app({ concurrency: 1 }), store)
      script(status, 204)
      signals.keyChanged({ id: "a", change: "disabled" })
      signals.keyChanged({ id: "a", change: "deleted" })
      signals.keyChanged({ id: "b", change: "deleted" })
      yield* pass("1 second")
      expect(events().map(({ detail, subject }) => `${subject.key_id} ${detail.change}`)).toEqual(order)
    })
  )

  it.scoped("a hung target delays no other, and flush tells that it is not done", () =>
    Effect.gen(function* () {
      const { answer, ledger, notifier } = yield* start(notifications({}, target("hung"), target("well")), store)
      answer((request) => (request.target === "hung" ? slowly("5 seconds") : 204))
      yield* notifier.keyChanged(rotated())
      expect(yield* Effect.zipLeft(notifier.flush("1 second"), pass("1 second"), { concurrent: true })).toBe(false)
      expect([ledger("hung")?.pending, ledger("well")?.delivered]).toEqual([1, 1])
    })
  )

  it.scoped("an operator can give up on a pending delivery", () =>
    Effect.gen(function* () {
      const { admin, ledger, notifier, script, sent } = yield* start(app({}), store)
      script(500)
      yield* notifier.keyChanged(rotated())
      yield* pass(100)
      const [pending] = yield* admin.deliveries({ state: "pending" }, { limit: 10 })
      expect(pending).toMatchObject({ attemptCount: 1, attempts: [{ status: 500, failure: "status" }] })
      expect(yield* promptly(admin.giveUp(pending?.id ?? 0))).toBe(true)
      yield* pass("5 seconds")
      expect([sent.length, ledger()?.abandoned]).toEqual([1, 1])
    })
  )
})

it.scoped("nothing is serialised or sent before the caller's turn is over", () =>
  Effect.gen(function* () {
    const { notifier, sent } = yield* start(app({}))
    yield* pass()
    yield* notifier.keyChanged(rotated())
    expect(sent).toEqual([])
  })
)

it.scoped("a flood of refusals fills its own queue, and the budget warning goes first", () =>
  Effect.gen(function* () {
    const { events, ledger, signals } = yield* start(app({ max_queue: 3, concurrency: 1, thresholds: [80] }))
    for (let key = 0; key < 10; key++) signals.rateLimited({ keyId: `k${key}`, limitType: "rpm" })
    signals.budgetSettled({ scope: "key", id: "k", spent: 80, limit: 100 })
    yield* pass()
    expect(events().map(({ event }) => event)).toEqual(["budget.threshold", ...Array(3).fill("rate_limit_exceeded")])
    expect(ledger()).toEqual({ offered: 11, delivered: 4, dead: 0, dropped: 7, abandoned: 0, pending: 0 })
  })
)

it.scoped(
  "an event that waits to retry holds no slot but fills the queue, and a dropped once-only one can be replayed",
  () =>
    Effect.gen(function* () {
      const { events, ledger, notifier, script } = yield* start(app({ max_queue: 1, concurrency: 1 }))
      script(500, 204)
      yield* notifier.keyChanged(rotated("first"))
      yield* pass()
      yield* notifier.keyChanged(rotated("dropped"))
      yield* notifier.rateLimited({ keyId: "passes", limitType: "rpm" })
      yield* pass("1 second")
      yield* promptly(notifier.replay())
      expect(events().map(({ subject }) => subject.key_id)).toEqual(["first", "passes", "first", "dropped"])
      expect(ledger()).toMatchObject({ offered: 4, delivered: 3, dropped: 1 })
    })
)

it.scoped("attempts minutes apart have the same id and bytes, and each verifies when it is made", () =>
  Effect.gen(function* () {
    const retry = { max_attempts: 3, initial_delay: "12m", max_delay: "12m" }
    const { notifier, script, sent } = yield* start(app({ retry, signing_secret: "s3cret" }))
    script(500, 500, 200)
    yield* notifier.keyChanged({ ...rotated(), name: 'line\u2028"quoted" 🔔' })
    yield* pass("24 minutes")
    expect(gaps(sent)).toEqual(Array(2).fill(between(360_000, 720_000)))
    const ids = sent.map(
      ({ at, headers, text }) => verify({ format: "continuum", secret: "s3cret", headers, body: text, now: at }).id
    )
    expect(ids).toEqual(Array(3).fill(sent[0]?.body.id))
  })
)

it.scoped("a failing target is probed every 10 s, and a success makes all its events due", () =>
  Effect.gen(function* () {
    const retry = { max_attempts: 80, initial_delay: "1h", max_delay: "1h" }
    const { ledger, script, sent, signals } = yield* start(app({ probe_after: 2, concurrency: 1, retry }))
    script(503)
    for (const id of "abcd") signals.keyChanged(rotated(id))
    yield* pass("25 seconds")
    expect(sent.map(({ at }) => at)).toEqual([0, 0, 10_000, 20_000])
    script(204)
    yield* pass("5 seconds")
    expect(ledger()).toMatchObject({ delivered: 4 })
  })
)

it.scoped("a retry is on time in a host whose fibers yield early", () =>
  Effect.gen(function* () {
    const { ledger, notifier, script } = yield* Effect.withMaxOpsBeforeYield(start(notifications()), 10)
    script(500, 204)
    yield* notifier.keyChanged(rotated())
    for (let step = 0; step < 4; step++) yield* pass(500)
    expect(ledger()).toMatchObject({ delivered: 1 })
  })
)

it.scoped("a transport that gives no reply fails the attempt, and keeps no slot", () =>
  Effect.gen(function* () {
    const { ledger, notifier, script } = yield* start(app({ concurrency: 1, shutdown: { in_flight: "abort" } }))
    script(Effect.succeed(null as never), 204)
    yield* notifier.keyChanged(rotated())
    yield* pass("1 second")
    expect(ledger()).toMatchObject({ delivered: 1 })
  })
)
