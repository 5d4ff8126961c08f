import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as FastCheck from "effect/FastCheck"
import { type BudgetSettled, makeMemoryStore } from "../../src/index.ts"
import { unsafePrometheusText } from "../../src/telemetry/prometheus.ts"
import { makeWorld, notifications, pass, type Sent, start, stores, target } from "./harness.ts"

type Report = Partial<BudgetSettled> & { readonly refused?: true }

const watching = (settings: object = {}, section: object = {}) =>
  notifications(section, target("app", { events: ["budget.*"], thresholds: [50, 80], ...settings }))

const short = ({ detail, event }: Sent["body"]) => detail.threshold ?? event

const january = (...reports: ReadonlyArray<Report>) => reports.map((report) => ({ period: "2027-01", ...report }))

const cases: ReadonlyArray<
  [name: string, settings: object, reports: ReadonlyArray<Report>, events: ReadonlyArray<unknown>]
> = [
  ["landing exactly on a threshold", { thresholds: [80, 100] }, [{ spent: 80 }, { spent: 100 }], [80, 100]],
  ["float error below", { thresholds: [80] }, [{ spent: 0.1 + 0.7, limit: 1 }], [80]],
  ["a micro-dollar short", { thresholds: [80] }, [{ spent: 0.799999, limit: 1 }], []],
  ["a jump", {}, [{ spent: 99 }], [50, 80]],
  ["a jump under on_jump: highest", { on_jump: "highest" }, [{ spent: 99 }, { spent: 100 }], [80]],
  ["concurrent workers", { thresholds: [80] }, [{ spent: 81 }, { spent: 79 }, { spent: 82 }], [80]],
  ["a top-up", { thresholds: [80] }, january({ spent: 85 }, { spent: 165, limit: 200 }), [80, 80]],
  [
    "a top-up that stays above a threshold",
    {},
    january({ spent: 85 }, { spent: 86, limit: 150 }, { spent: 120, limit: 150 }),
    [50, 80, 80]
  ],
  [
    "a straggler from before a top-up",
    { thresholds: [80] },
    january({ spent: 85 }, { spent: 86, limit: 200 }, { spent: 87 }, { spent: 88, limit: 200 }),
    [80]
  ],
  [
    "a straggler from the last period",
    {},
    [
      { period: "2027-02", spent: 60 },
      { period: "2027-01", spent: 99 },
      { period: "2027-02", spent: 61 },
      { period: "2027-02", spent: 80 }
    ],
    [50, 80]
  ],
  [
    "a new period",
    {},
    [
      { period: "2027-9", spent: 60 },
      { period: "2027-10", spent: 60 }
    ],
    [50, 50]
  ],
  [
    "unpadded days",
    { thresholds: [80] },
    ["2027-9-30", "2027-10-1", "2027-10-9", "2027-10-10"].map((period) => ({ period })),
    [80, 80, 80, 80]
  ],
  [
    "hexadecimal periods",
    { thresholds: [80] },
    ["0f", "10", "1a", "20"].map((period) => ({ period })),
    [80, 80, 80, 80]
  ],
  [
    "a straggler from before a cut",
    {},
    january({ spent: 10, limit: 200 }, { spent: 85 }, { spent: 20, limit: 200 }, { spent: 86, limit: 101 }),
    [50, 80]
  ],
  [
    "a straggler far behind, with no period",
    { thresholds: [80] },
    [{ spent: 85 }, { spent: 165, limit: 200 }, { spent: 85 }, { spent: 166, limit: 200 }],
    [80, 80]
  ],
  ["a great fall within a period", {}, january({ spent: 90 }, { spent: 1 }, { spent: 91 }), [50, 80]],
  ["a great fall with no period", {}, [{ spent: 90 }, { spent: 60 }, { spent: 91 }], [50, 80]],
  ["a fall of just a tenth", {}, [{ spent: 85 }, { spent: 75 }, { spent: 86 }], [50, 80]],
  [
    "a limit of 0",
    {},
    [
      { spent: 0, limit: 0 },
      { spent: 5, limit: 0, refused: true }
    ],
    ["budget.exhausted"]
  ],
  [
    "refusals around a top-up",
    { thresholds: [100] },
    january(
      { spent: 100, refused: true },
      { spent: 100, refused: true },
      { spent: 100, limit: 200 },
      { spent: 199, limit: 200, refused: true }
    ),
    [100, "budget.exhausted", "budget.exhausted"]
  ],
  [
    "prepaid credit",
    { thresholds: [{ remaining: 5 }] },
    january({ spent: 94 }, { spent: 95 }, { spent: 96 }, { spent: 97, limit: 102 }),
    [{ remaining: 5 }, { remaining: 5 }]
  ],
  [
    "budgets that differ only in scope, unit or window",
    { thresholds: [80] },
    [{}, { scope: "team" }, { scope: "group" }, { unit: "tokens" }, { window: "daily" }, { id: "other" }, {}],
    [80, 80, 80, 80, 80, 80]
  ],
  [
    "fifty keys of one team",
    { thresholds: [80] },
    Array.from({ length: 50 }, (_, key) => ({ scope: "team", spent: 80 + key / 10 })),
    [80]
  ],
  ["quota_low", { events: ["quota_low"] }, [{ spent: 89.999999 }, { spent: 90 }, { spent: 95 }], [90]]
]

describe.each(stores)("with %s", (store) => {
  it.scoped.each(cases)("%s", ([, settings, reports, expected]) =>
    Effect.gen(function* () {
      const { events, signals } = yield* start(watching(settings), store)
      for (const { refused, ...report } of reports) {
        signals[refused ? "budgetRefused" : "budgetSettled"]({
          scope: "key",
          id: "x",
          spent: 80,
          limit: 100,
          ...report
        })
      }
      yield* pass()
      expect(events().map(short)).toEqual(expected)
      expect(new Set(events().map(({ id }) => id)).size).toBe(expected.length)
    })
  )

  it.scoped("each target has its own thresholds, and recent() tells the outcome", () =>
    Effect.gen(function* () {
      const own = (name: string, thresholds: Array<number>) =>
        target(name, { events: ["budget.*"], thresholds, retry_on: "transient" })
      const { answer, events, notifier } = yield* start(notifications({}, own("a", [50]), own("b", [60, 90])), store)
      answer((request) => (request.target === "a" ? 204 : 400))
      yield* notifier.budgetSettled({ scope: "key", id: "x", spent: 70, limit: 100 })
      yield* pass("1 second")
      expect([events("a").map(short), events("b").map(short)]).toEqual([[50], [60]])
      expect(yield* notifier.recent()).toMatchObject([
        { target: "b", state: "dead" },
        { target: "a", state: "delivered" }
      ])
    })
  )

  it.scoped("holds against a plain model under shuffled and repeated reports, top-ups and new periods", () =>
    Effect.gen(function* () {
      const thresholds = [50, 80, 95]
      const move = FastCheck.record({
        cost: FastCheck.integer({ min: 1, max: 40 }),
        change: FastCheck.constantFrom("none", "none", "none", "none", "top-up", "period"),
        delays: FastCheck.array(FastCheck.nat(6), { minLength: 1, maxLength: 3 })
      })
      const { events, signals } = yield* start(watching({ thresholds }), store)
      const expected: Array<Array<unknown>> = []

      for (const [index, moves] of FastCheck.sample(FastCheck.array(move, { maxLength: 40, size: "max" }), {
        seed: 2027,
        numRuns: 300
      }).entries()) {
        let truth = { month: 10, spent: 0, limit: 100 }
        const arrivals = moves.flatMap(({ change, cost, delays }, at) => {
          truth =
            change === "period"
              ? { ...truth, month: truth.month + 1, spent: cost }
              : { ...truth, spent: truth.spent + cost }
          if (change === "top-up") truth = { ...truth, limit: truth.limit + 2 * cost }
          return delays.map((delay) => ({ ...truth, at: at + delay }))
        })

        let model = { month: 0, spent: 0, limit: 0, fired: [] as Array<number> }
        const own: Array<unknown> = (expected[index] = [])
        for (const { limit, month, spent } of arrivals.sort((a, b) => a.at - b.at)) {
          signals.budgetSettled({ scope: "key", id: `${index}`, unit: "tokens", period: `2027-${month}`, spent, limit })
          if (month < model.month || (month === model.month && spent < model.spent)) continue
          const before = model
          const fired = month > before.month ? [] : before.fired.filter((each) => before.spent * 100 >= each * limit)
          const news = thresholds.filter((each) => spent * 100 >= each * limit && !fired.includes(each))
          own.push(...news.map((each) => [`2027-${month}`, limit, each]))
          model = { month, spent, limit, fired: [...fired, ...news] }
        }
      }

      yield* pass("1 second")
      const got = expected.map((): Array<unknown> => [])
      for (const { detail, subject } of events())
        got[subject.key_id]?.push([detail.period, detail.limit, detail.threshold])
      expect(got).toEqual(expected)
      expect(events().length).toBeGreaterThan(1000)
    })
  )
})

it.scoped("days may pass within a period, and nothing is said again", () =>
  Effect.gen(function* () {
    const { events, signals } = yield* start(watching())
    signals.budgetSettled({ scope: "key", id: "x", spent: 83, limit: 100, period: "2027-01" })
    yield* pass("2 days")
    signals.budgetSettled({ scope: "key", id: "x", spent: 84, limit: 100, period: "2027-01" })
    yield* pass()
    expect(events().map(short)).toEqual([50, 80])
  })
)

it.scoped("ids repeat across restarts only with a period or an idempotency key", () =>
  Effect.gen(function* () {
    const run = Effect.gen(function* () {
      const { events, signals } = yield* start(watching({ events: ["budget.*", "key.*"] }))
      signals.budgetSettled({ scope: "key", id: "x", spent: 50, limit: 100, period: "2027-01" })
      signals.keyChanged({ change: "disabled", id: "x", idempotencyKey: "request-1" })
      signals.budgetSettled({ scope: "key", id: "x", spent: 50, limit: 100, window: "daily" })
      signals.keyChanged({ change: "deleted", id: "x" })
      yield* pass()
      return events().map(({ id }) => id)
    })
    const [first, second] = [yield* run, yield* run]
    expect(first.map((id, index) => id === second[index])).toEqual([true, true, false, false])
  })
)

it.scoped("the utilization gauge follows a team's fullest budget, and no key's", () =>
  Effect.gen(function* () {
    const { signals } = yield* start(watching())
    signals.budgetSettled({ scope: "team", id: "gauged", spent: 10, limit: 100 })
    signals.budgetSettled({ scope: "team", id: "gauged", spent: 25, limit: 100 })
    signals.budgetSettled({ scope: "team", id: "gauged", spent: 1, limit: 100, unit: "tokens" })
    signals.budgetSettled({ scope: "key", id: "ungauged", team: "gauged", spent: 40, limit: 100 })
    expect(unsafePrometheusText()).toContain('budget_utilization_ratio{team="gauged"} 0.25\n')
    expect(unsafePrometheusText()).not.toContain("ungauged")
  })
)

it.scoped.each<[string, ReadonlyArray<Report>, ReadonlyArray<unknown>]>([
  [
    "a fall under an earlier limit is a reset",
    [{ spent: 81 }, { spent: 150, limit: 200 }, { spent: 75 }, { spent: 85 }],
    [80, 80]
  ],
  [
    "a reset to the limit from before a grant is believed",
    [{ spent: 5 }, { spent: 190, limit: 200 }, { spent: 0 }, { spent: 85 }],
    [80, 80]
  ],
  [
    "a second suspension is a first refusal again",
    [{ spent: 10 }, { spent: 10, limit: 0, refused: true }, { spent: 20 }, { spent: 20, limit: 0, refused: true }],
    ["budget.exhausted", "budget.exhausted"]
  ]
])("minutes later, %s", ([, reports, expected]) =>
  Effect.gen(function* () {
    const { events, signals } = yield* start(watching({ thresholds: [80] }))
    for (const { refused, ...report } of reports) {
      signals[refused ? "budgetRefused" : "budgetSettled"]({ scope: "key", id: "x", spent: 0, limit: 100, ...report })
      yield* pass("5 minutes")
    }
    expect(events().map(short)).toEqual(expected)
  })
)

it.scoped("with no period, a replica that missed a reset still reports what follows it", () =>
  Effect.gen(function* () {
    const world = makeWorld()
    const store = yield* makeMemoryStore({ durable: true })
    const [a, b] = yield* Effect.all([world.start(watching(), store), world.start(watching(), store)])
    const steps = [
      [a, 99],
      [b, 1],
      [a, 90],
      [a, 100, true],
      [b, 1],
      [b, 40],
      [a, 100, true]
    ] as const
    for (const [{ signals }, spent, refused] of steps) {
      signals[refused ? "budgetRefused" : "budgetSettled"]({ scope: "key", id: "x", spent, limit: 100 })
      yield* pass("11 seconds")
    }
    expect(world.events().map(short)).toEqual([50, 80, 50, 80, "budget.exhausted", 50, 80, "budget.exhausted"])
  })
)

it.scoped("at max_subjects a budget that is in use outlasts idle ones", () =>
  Effect.gen(function* () {
    const { events, signals } = yield* start(watching({}, { max_subjects: 3 }))
    for (let round = 0; round < 10; round++) {
      signals.budgetSettled({ scope: "key", id: "busy", spent: 85 + round, limit: 100 })
      signals.budgetSettled({ scope: "key", id: `idle-${round}`, spent: 1, limit: 100 })
    }
    yield* pass()
    expect([events().map(short), signals.stats().evicted]).toEqual([[50, 80], 8])
  })
)

it.scoped("a level that is added later and fired by a straggler does not fire again under the present limit", () =>
  Effect.gen(function* () {
    const { events, notifier, signals } = yield* start(watching({ thresholds: [10] }))
    const settle = (spent: number, limit: number) =>
      signals.budgetSettled({ scope: "key", id: "x", spent, limit, period: "2027" })
    settle(100, 100)
    settle(100, 120)
    yield* notifier.reload(watching({ events: ["quota_low"] }, { quota_low_fraction: 0.5 }))
    settle(100, 100)
    settle(105, 120)
    yield* pass()
    expect(events().map(short)).toEqual([10, 50])
  })
)
