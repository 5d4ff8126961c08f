import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { makeMemoryStore } from "../../src/index.ts"
import { makeWorld, notifications, pass, promptly, start, stores, target } from "./harness.ts"

const MINUTE = 60_000
const config = notifications({}, target("app", { events: ["budget.*"], thresholds: [{ runs_out_within: "16m" }] }))

/** Reports `totalAt(minute)` out of 100 twice a minute, each to the next replica. */
const spend = (
  replicas: ReadonlyArray<Effect.Effect.Success<ReturnType<typeof start>>["signals"]>,
  [from, to]: [number, number],
  totalAt: (minute: number) => number,
  fields: object = {}
) =>
  Effect.gen(function* () {
    for (let half = 2 * from; half < 2 * to; half++) {
      const report = { scope: "key", id: "x", spent: totalAt(half / 2), limit: 100, ...fields } as const
      replicas[half % replicas.length]?.budgetSettled(report)
      yield* pass(MINUTE / 2)
    }
  })

describe.each(stores)("with %s", (store) => {
  it.scoped("steady spending is warned of once, at the asked lead, and the list shows when it runs out", () =>
    Effect.gen(function* () {
      const { admin, sent, signals } = yield* start(config, store)
      yield* spend([signals], [0, 13], (minute) => 4 * minute)
      expect(sent).toMatchObject([
        { body: { detail: { threshold: { runs_out_within: 960 }, runs_out_at: "1970-01-01T00:25:00.000Z" } } }
      ])
      expect(Math.abs(25 * MINUTE - (sent[0]?.at ?? 0) - 16 * MINUTE)).toBeLessThanOrEqual(MINUTE / 2)
      expect((yield* promptly(admin.budgets())).budgets).toMatchObject([{ runsOutAt: 25 * MINUTE }])
    })
  )
})

it.scoped.each<[string, (minute: number) => number, object]>([
  ["one spike", (minute) => minute / 10 + (minute > 5 ? 70 : 0), {}],
  ["a spike across two samples", (minute) => minute / 10 + 70 * Math.min(1, Math.max(0, minute - 5.5)), {}],
  ["a budget that resets first", (minute) => 4 * minute, { resetsAt: 24 * MINUTE }]
])("%s fires nothing", ([, totalAt, fields]) =>
  Effect.gen(function* () {
    const { sent, signals } = yield* start(config)
    yield* spend([signals], [0, 20], totalAt, fields)
    expect(sent).toEqual([])
  })
)

it.scoped("a small credit does not re-arm a forecast, and a real top-up does", () =>
  Effect.gen(function* () {
    const { events, signals } = yield* start(config)
    yield* spend([signals], [0, 12], (minute) => 4 * minute)
    yield* spend([signals], [12, 14], (minute) => 4 * minute, { limit: 101 })
    expect(events()).toHaveLength(1)
    yield* spend([signals], [14, 24], (minute) => 4 * minute, { limit: 150 })
    expect(new Set(events().map(({ id }) => id)).size).toBe(2)
  })
)

it.scoped("the pace holds across replicas and a restart", () =>
  Effect.gen(function* () {
    const [world, store] = [makeWorld(), yield* makeMemoryStore({ durable: true })]
    const [a, b] = [yield* world.start(config, store), yield* world.start(config, store)]
    yield* spend([a.signals, b.signals], [0, 8], (minute) => 4 * minute)
    yield* promptly(Effect.all([a.close, b.close]))
    expect(world.sent).toEqual([])
    yield* spend([(yield* world.start(config, store)).signals], [8, 10], (minute) => 4 * minute)
    expect(world.events()).toMatchObject([{ detail: { runs_out_at: "1970-01-01T00:25:00.000Z" } }])
  })
)
