import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import type { TypedSignal } from "../../src/events/Signal.ts"
import { makeMemoryStore, type StatusReported } from "../../src/index.ts"
import { unsafePrometheusText } from "../../src/telemetry/prometheus.ts"
import { makeWorld, pass, promptly, type Sent, start, stores } from "./harness.ts"

const alerts = (section: object = {}, webhook: object = {}) => ({
  alerts: { enabled: true, webhooks: [{ name: "ops", url: "https://hooks.test/ops", ...webhook }], ...section }
})

const worker = (status: object): StatusReported => ({ workers: [{ name: "gpu-1", healthy: true, ...status }] })

const told = (events: ReadonlyArray<Sent["body"]>) => events.map(({ event }) => `${event.state} ${event.key}`)

describe.each(stores)("with %s", (store) => {
  it.scoped.each<[string, string, StatusReported, StatusReported]>([
    ["worker_down:gpu-1", "critical", worker({ healthy: false }), worker({})],
    ["oom:gpu-1", "critical", worker({ lastError: "CUDA out of memory: MARKER" }), worker({})],
    ["circuit_open:gpu-1", "warning", worker({ circuitOpen: true }), worker({ circuitOpen: false })],
    ["vram_pressure:gpu-1", "warning", worker({ vramPercent: 95 }), worker({ vramPercent: 94 })],
    ["queue_depth", "warning", { queueDepth: 100 }, { queueDepth: 99 }],
    ["queue_wait", "warning", { oldestWaitSeconds: 30 }, { oldestWaitSeconds: 0 }],
    ["storage_growth", "warning", { storageBytes: 1000 }, { storageBytes: 10 }]
  ])("%s fires and resolves", ([key, severity, bad, good]) =>
    Effect.gen(function* () {
      const { admin, events, sent, signals } = yield* start(alerts({ thresholds: { storage_bytes: 1000 } }), store)
      for (let round = 0; round < 3; round++) {
        signals.statusReported(bad)
        yield* pass("15 seconds")
      }
      expect((yield* admin.alerts).active).toMatchObject([{ key, severity }])
      signals.statusReported(good)
      yield* pass("15 seconds")
      expect(told(events())).toEqual([`firing ${key}`, `resolved ${key}`])
      expect(yield* admin.alerts).toMatchObject({ active: [], history: [{ state: "resolved" }, { state: "firing" }] })
      expect(JSON.stringify(sent)).not.toContain("MARKER")
    })
  )

  it.scoped("OOM counts at the end of a long traceback too", () =>
    Effect.gen(function* () {
      const { events, signals } = yield* start(alerts(), store)
      const report = worker({ lastError: `${"  File model.py, line 1\n".repeat(1000)}CUDA out of memory` })
      signals.statusReported(report)
      signals.statusReported(report)
      yield* pass("15 seconds")
      expect(told(events())).toEqual(["firing oom:gpu-1"])
    })
  )

  it.scoped("an alert whose condition is turned off ends without claiming a recovery", () =>
    Effect.gen(function* () {
      const { events, notifier, signals } = yield* start(alerts(), store)
      const report = { queueDepth: 150, ...worker({ circuitOpen: true }) }
      signals.statusReported(report)
      yield* pass("15 seconds")
      yield* notifier.reload(alerts({ thresholds: { queue_depth: 0, circuit_open: false } }))
      signals.statusReported(report)
      yield* pass("15 seconds")
      expect(events().slice(2)).toMatchObject([
        { event: { state: "resolved", message: "The alert queue_depth was turned off." } },
        { event: { state: "resolved", message: "The alert circuit_open:gpu-1 was turned off." } }
      ])
    })
  )

  it.scoped("a report that max_subjects pushes out before its evaluation still fires, and resolves", () =>
    Effect.gen(function* () {
      const { events, signals } = yield* start({ ...alerts(), notifications: { max_subjects: 3 } }, store)
      for (const remainingPercent of [1, 1, 90]) {
        signals.quotaObserved({ tenant: "acme", remainingPercent })
        for (let other = 0; other < 10; other++) signals.quotaObserved({ tenant: `t${other}`, remainingPercent: 90 })
        yield* pass("15 seconds")
      }
      expect(told(events())).toEqual(["firing quota_tenant:acme", "resolved quota_tenant:acme"])
    })
  )

  it.scoped("quotas fire per tenant and per actor", () =>
    Effect.gen(function* () {
      const { events, signals } = yield* start(alerts(), store)
      signals.quotaObserved({ tenant: "acme", remainingPercent: 10 })
      signals.quotaObserved({ tenant: "acme", actor: "ci", remainingPercent: 2 })
      signals.quotaObserved({ tenant: "acme", actor: "web", remainingPercent: 11 })
      yield* pass("15 seconds")
      expect(told(events())).toEqual(["firing quota_tenant:acme", "firing quota_actor:acme/ci"])
    })
  )

  it.scoped.each<[string, object, ReadonlyArray<StatusReported>]>([
    ["a model named bloom", {}, Array(3).fill(worker({ lastError: "bloom failed to load" }))],
    ["one OOM at a time", {}, [worker({ lastError: "OOM" }), worker({}), worker({ lastError: "OOM" })]],
    [
      "a worker that is back in time",
      {},
      [worker({ healthy: false }), worker({}), worker({ healthy: false }), worker({})]
    ],
    [
      "a condition that is off",
      { queue_depth: 0, circuit_open: false },
      [{ queueDepth: 1e6, ...worker({ circuitOpen: true }) }]
    ]
  ])("%s raises nothing", ([, thresholds, reports]) =>
    Effect.gen(function* () {
      const { sent, signals } = yield* start(alerts({ thresholds }), store)
      for (const report of reports) {
        signals.statusReported(report)
        yield* pass("15 seconds")
      }
      expect(sent).toEqual([])
    })
  )

  it.scoped("three sources that report 150, 0 and 0 make one alert", () =>
    Effect.gen(function* () {
      const { events, signals } = yield* start(alerts(), store)
      for (let turn = 0; turn < 9; turn++) {
        signals.statusReported({ source: `gw-${turn % 3}`, queueDepth: turn % 3 === 0 ? 150 : 0 })
        yield* pass("15 seconds")
      }
      expect(told(events())).toEqual(["firing queue_depth:gw-0"])
    })
  )

  it.scoped("fresh reports bring a reminder; silence neither reminds nor resolves, and is forgotten", () =>
    Effect.gen(function* () {
      const config = { ...alerts({ cooldown: "30s" }), tollbell: { retention: "2m" } }
      const { admin, events, sent, signals } = yield* start(config, store)
      for (let round = 0; round < 4; round++) {
        signals.statusReported({ queueDepth: 150 })
        yield* pass("15 seconds")
      }
      yield* pass("1 minute")
      expect((yield* admin.alerts).active).toHaveLength(1)
      yield* pass("1 minute")
      expect((yield* admin.alerts).active).toEqual([])
      expect(sent.map(({ at }) => at)).toEqual([15_000, 45_000])
      expect(new Set(events().map(({ event }) => event.id)).size).toBe(2)
    })
  )

  it.scoped("no reminder queues behind one that is still pending", () =>
    Effect.gen(function* () {
      const { admin, ledger, signals } = yield* start(alerts({ cooldown: "15s" }), store)
      yield* promptly(admin.pause("ops"))
      for (let round = 0; round < 4; round++) {
        signals.statusReported({ queueDepth: 150 })
        yield* pass("16 seconds")
      }
      expect(ledger("ops")).toMatchObject({ offered: 1, pending: 1 })
    })
  )

  it.scoped("history needs no target, and keeps history_limit entries", () =>
    Effect.gen(function* () {
      const { admin, signals } = yield* start(alerts({ webhooks: [], history_limit: 3 }), store)
      for (let round = 1; round <= 8; round++) {
        signals.statusReported({ queueDepth: round % 2 === 0 ? round : 100 + round })
        yield* pass("15 seconds")
      }
      expect((yield* admin.alerts).history.map(({ value }) => value)).toEqual([8, 107, 6])
    })
  )

  it.scoped("a replay skips an alert that a later event has superseded", () =>
    Effect.gen(function* () {
      const { events, notifier, script, signals } = yield* start(alerts(), store)
      script(400, 400, 204)
      for (const queueDepth of [150, 0]) {
        signals.statusReported({ queueDepth })
        yield* pass("16 seconds")
      }
      expect(yield* promptly(notifier.replay())).toEqual({ replayed: 1, skipped: 1 })
      expect(told(events())).toEqual(["firing queue_depth", "resolved queue_depth", "resolved queue_depth"])
    })
  )
})

it.scoped("a replay skips an alert that has outlasted retention, since its resolution may be pruned", () =>
  Effect.gen(function* () {
    const config = {
      ...alerts(
        { cooldown: "1d" },
        { retry_on: "all", retry: { max_attempts: 9, initial_delay: "10m", max_delay: "10m" } }
      ),
      tollbell: { retention: "2m" }
    }
    const { admin, answer, notifier, signals } = yield* start(config, "a store")
    answer(({ body }) => (body.event.state === "firing" ? 400 : 204))
    for (const queueDepth of [150, 0]) {
      signals.statusReported({ queueDepth })
      yield* pass("16 seconds")
    }
    yield* pass("160 seconds")
    expect(yield* admin.deliveries({}, { limit: 9 })).toMatchObject([{ state: "dead" }])
    expect(yield* promptly(notifier.replay())).toEqual({ replayed: 0, skipped: 1 })
  })
)

it.scoped("with a store, a recovery counts although more alerts are open than max_subjects", () =>
  Effect.gen(function* () {
    const { events, signals } = yield* start({ ...alerts(), notifications: { max_subjects: 3 } }, "a store")
    const report = (tenants: string, remainingPercent: number) => {
      for (const tenant of tenants) signals.quotaObserved({ tenant, remainingPercent })
    }
    report("abcdefg", 1)
    report("d", 90)
    report("xyz", 90)
    yield* pass("15 seconds")
    expect(told(events())).toContain("resolved quota_tenant:d")
  })
)

describe("a confirmed report", () => {
  const depth = (queueDepth: number): TypedSignal => ({ type: "statusReported", signal: { queueDepth } })
  const quota: TypedSignal = { type: "quotaObserved", signal: { tenant: "acme", remainingPercent: 1 } }

  const setUp = (thresholds: object = {}) =>
    Effect.gen(function* () {
      const [world, store] = [makeWorld(), yield* makeMemoryStore({ durable: true })]
      /** A process that confirms each report in turn, and never gets to evaluate them. */
      const confirm = (...reports: ReadonlyArray<TypedSignal>) =>
        Effect.gen(function* () {
          const { admin } = yield* world.start(alerts({ evaluation_interval: "1d" }), store)
          for (const report of reports) yield* promptly(admin.ingest([report]))
        })
      yield* world.start(alerts({ cooldown: 0, thresholds }), store)
      return { confirm, events: world.events }
    })

  it.scoped("is evaluated once, by another process if need be, to fire and to resolve", () =>
    Effect.gen(function* () {
      const { confirm, events } = yield* setUp()
      yield* confirm(depth(150), quota)
      yield* pass("1 minute")
      expect(told(events()).toSorted()).toEqual(["firing queue_depth", "firing quota_tenant:acme"])
      yield* confirm(depth(0))
      yield* pass("1 minute")
      expect(told(events()).slice(2)).toEqual(["resolved queue_depth"])
    })
  )

  it.scoped.each<[object, ReadonlyArray<object>]>([
    [{ queue_depth: 200, circuit_open: false }, []],
    [{ queue_depth: 0, circuit_open: false }, []],
    [{ queue_depth: 120, circuit_open: false }, [{ event: { value: 150, threshold: 120 } }]]
  ])("is held against the thresholds of the process that evaluates it: %j", ([thresholds, expected]) =>
    Effect.gen(function* () {
      const { confirm, events } = yield* setUp(thresholds)
      yield* confirm(depth(150), { type: "statusReported", signal: worker({ circuitOpen: true }) })
      yield* pass("1 minute")
      expect(events()).toMatchObject(expected)
    })
  )

  it.scoped("is still replaced by a later one", () =>
    Effect.gen(function* () {
      const { confirm, events } = yield* setUp()
      yield* confirm(depth(150), depth(0))
      yield* pass("1 minute")
      expect(events()).toEqual([])
    })
  )
})

describe("with two replicas", () => {
  /** They evaluate in turn: `early` at 15 s, 30 s and so on, and `late` 5 s after it. */
  const replicas = (section: object) =>
    Effect.gen(function* () {
      const [world, store] = [makeWorld(), yield* makeMemoryStore({ durable: true })]
      const early = yield* world.start(alerts(section), store)
      yield* pass("5 seconds")
      const late = yield* world.start(alerts(section), store)
      return { early: early.signals, late: late.signals, sent: world.sent }
    })

  it.scoped("one report makes one event, though both evaluate it", () =>
    Effect.gen(function* () {
      const { late, sent } = yield* replicas({ cooldown: "1s" })
      late.statusReported({ queueDepth: 150 })
      yield* pass("1 minute")
      expect(sent.map(({ at }) => at)).toEqual([15_000])
    })
  )

  it.scoped("a worker's time down counts from its last recovery, whichever of them heard of that", () =>
    Effect.gen(function* () {
      const { early, late, sent } = yield* replicas({ thresholds: { worker_down_for: "25s" } })
      late.statusReported(worker({ healthy: false }))
      yield* pass("17 seconds")
      early.statusReported(worker({}))
      yield* pass("3 seconds")
      late.statusReported(worker({ healthy: false }))
      yield* pass("1 minute")
      expect(sent.map(({ at }) => at)).toEqual([50_000])
    })
  )
})

describe.each(stores)("with %s", (store) => {
  it.scoped("a process that reports, flushes and closes has sent its alerts", () =>
    Effect.gen(function* () {
      const { close, events, notifier } = yield* start(alerts(), store)
      yield* notifier.statusReported({ queueDepth: 500 })
      expect(yield* Effect.zipLeft(notifier.flush(), pass("1 second"), { concurrent: true })).toBe(true)
      expect(told(events())).toEqual(["firing queue_depth"])
      yield* notifier.statusReported({ queueDepth: 0 })
      yield* Effect.zipLeft(close, pass("1 second"), { concurrent: true })
      expect(told(events())).toEqual(["firing queue_depth", "resolved queue_depth"])
    })
  )

  it.scoped("gateway_silent fires when signals stop, and resolves when one comes", () =>
    Effect.gen(function* () {
      const { events, signals } = yield* start(alerts({ thresholds: { silent_for: "1m" } }), store)
      const steps = []
      for (const quietFor of ["50 seconds", "50 seconds", "80 seconds", "20 seconds"] as const) {
        signals.rateLimited({ limitType: "rpm" })
        yield* pass(quietFor)
        steps.push(told(events()).length)
      }
      expect(steps).toEqual([0, 0, 1, 2])
      expect(told(events())).toEqual(["firing gateway_silent", "resolved gateway_silent"])
      expect(unsafePrometheusText()).toContain("notification_last_signal_timestamp_seconds 180\n")
    })
  )
})

it.scoped("a gateway that speaks to one replica is silent for none, and its silence is told once", () =>
  Effect.gen(function* () {
    const [world, store] = [makeWorld(), yield* makeMemoryStore({ durable: true })]
    const config = alerts({ thresholds: { silent_for: "10s" } })
    const [, busy] = [yield* world.start(config, store), yield* world.start(config, store)]
    for (let round = 0; round < 12; round++) {
      busy.signals.rateLimited({ limitType: "rpm" })
      yield* pass("4 seconds")
    }
    expect(world.events()).toEqual([])
    yield* pass("1 minute")
    expect(told(world.events())).toEqual(["firing gateway_silent"])
  })
)
