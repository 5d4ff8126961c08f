/** The budgets that Tollbell keeps, through the whole pipeline on a test clock. */
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as TestClock from "effect/TestClock"
import { takeTraces } from "../../src/Admin.ts"
import { type Admin, makeMemoryStore } from "../../src/index.ts"
import type { Span } from "../../src/traces/calls.ts"
import { makeWorld, notifications, pass, promptly, start, stores, target } from "../pipeline/harness.ts"
import { valueOf } from "../support/metrics.ts"

const monthly = { scope: "key", limit: 100, every: "month" }
const key = { scope: "key", id: "k" } as const
const keeping = (...budgets: ReadonlyArray<object>) =>
  notifications({ budgets }, target("app", { format: "standard", events: ["budget.*"], thresholds: [80] }))

const totals = ({ admin }: { admin: Admin["Type"] }) =>
  Effect.map(promptly(admin.budgets()), ({ budgets }) =>
    budgets.map(({ id, limit, period, spent, unit }) => `${id} ${spent}/${limit} ${unit} ${period ?? ""}`.trim()).sort()
  )

const told = ({ events }: ReturnType<typeof makeWorld>) =>
  events().map(({ data: { limit, period, spent }, type }) => `${type} ${spent}/${limit} ${period ?? ""}`.trim())

const reasonsOf = ({ admin }: { admin: Admin["Type"] }) =>
  Effect.map(promptly(admin.explain(key)), ({ reasons }) => reasons.map(({ reason }) => reason))

describe.each(stores)("on %s", (store) => {
  const begin = (config: object, at = "2027-01-31T23:00:00Z") =>
    Effect.zipRight(TestClock.setTime(Date.parse(at)), start(config, store))

  it.scoped("usage warns at 80% and at the limit, once each, and at once", () =>
    Effect.gen(function* () {
      const world = yield* begin(keeping(monthly))
      for (let count = 0; count < 1100; count++) {
        world.signals.usageRecorded({ keyId: "k", cost: 0.1 })
        if (count % 100 === 99) yield* pass()
      }
      expect(told(world)).toEqual(["budget.threshold 80/100 2027-01", "budget.exhausted 100/100 2027-01"])
      expect(yield* totals(world)).toEqual(["k 110/100 usd 2027-01"])
    })
  )

  it.scoped("a usage for a closed period is logged, counted in a metric and explained", () =>
    Effect.gen(function* () {
      const world = yield* begin(keeping(monthly))
      const before = valueOf("notification_late_usages_total")
      for (const day of ["2026-11-30", "2026-11-30", "2026-12-01"])
        world.signals.usageRecorded({ keyId: "k", cost: 1, at: Date.parse(day) })
      yield* pass("1 second")
      expect(valueOf("notification_late_usages_total") - before).toBe(2)
      expect(world.logs).toContainEqual(expect.stringContaining("before the previous period"))
      expect(yield* reasonsOf(world)).toContain("closed_period")
    })
  )

  it.scoped("each named subject's budgets get their unit, exactly, and an id counts once", () =>
    Effect.gen(function* () {
      const tokens = { scope: "team", limit: 5000, unit: "tokens", every: "day", time_zone: "Asia/Tokyo" }
      const requests = { scope: "end_user", limit: 10, unit: "requests" }
      const world = yield* begin(keeping(monthly, { ...monthly, every: "week" }, tokens, requests))
      const usage = { keyId: "k", team: "t", user: "u", cost: "0.000000001", inputTokens: 7, outputTokens: 3 }
      for (const id of ["a", "b", "a"]) world.signals.usageRecorded({ ...usage, id, endUser: "e" })
      yield* pass("1 second")
      for (const id of ["b", "c"]) world.signals.usageRecorded({ ...usage, id })
      expect(yield* totals(world)).toEqual([
        "e 2/10 requests",
        "k 3e-9/100 usd 2027-01",
        "k 3e-9/100 usd 2027-01-25",
        "t 30/5000 tokens 2027-02-01"
      ])
    })
  )

  it.scoped("credit for a prepaid balance does not lift the daily cap beside it", () =>
    Effect.gen(function* () {
      const world = yield* begin(keeping({ scope: "key", limit: 20 }, { scope: "key", limit: 5, every: "day" }))
      world.signals.usageRecorded({ keyId: "k", cost: 1 })
      yield* promptly(world.admin.addCredit({ ...key, amount: 50, idempotencyKey: "paid" }))
      expect(yield* totals(world)).toEqual(["k 1/5 usd 2027-01-31", "k 1/70 usd"])
    })
  )

  it.scoped("usage counts in the period of its time, and credit ends with its period", () =>
    Effect.gen(function* () {
      const world = yield* begin(keeping(monthly))
      world.signals.usageRecorded({ keyId: "k", cost: 70 })
      yield* promptly(world.admin.addCredit({ ...key, amount: 25, idempotencyKey: 1 }))
      yield* TestClock.setTime(Date.parse("2027-02-01T01:00:00Z"))
      world.signals.usageRecorded({ keyId: "k", cost: 5 })
      yield* pass("1 second")
      world.signals.usageRecorded({ keyId: "k", cost: 30, at: "2027-01-31T23:59:59Z" })
      world.signals.usageRecorded({ keyId: "k", cost: 99, at: "2026-12-31" })
      yield* pass("1 second")
      expect(told(world)).toEqual(["budget.threshold 100/125 2027-01"])
      expect(yield* totals(world)).toEqual(["k 5/100 usd 2027-02"])
    })
  )

  it.scoped("a credit answers its event once, and an overdraft brings the next", () =>
    Effect.gen(function* () {
      const world = yield* begin(
        notifications(
          {},
          target("app", { format: "standard", events: ["budget.threshold"], thresholds: [{ remaining: 5 }] })
        )
      )
      const { admin, sent, signals } = world
      const topUp = (index: number) =>
        promptly(admin.addCredit({ ...key, amount: 10, topUpFor: sent[index].headers["webhook-id"] }))
      yield* promptly(admin.setBudget(key, { limit: 10 }))
      signals.usageRecorded({ keyId: "k", cost: 17.000000001 })
      yield* pass()
      expect([yield* topUp(0), yield* topUp(0)]).toEqual([{ added: true }, { added: false }])
      yield* topUp(1)
      yield* pass("1 minute")
      expect(told(world)).toEqual(["budget.threshold 17.000000001/10", "budget.threshold 17.000000001/20"])
      expect(yield* totals(world)).toEqual(["k 17.000000001/30 usd"])
      expect(world.events()[1].data.remaining).toBe(2.999999999)
      yield* promptly(admin.addCredit({ ...key, amount: "0.000000001", idempotencyKey: "a billionth" }))
      expect(yield* totals(world)).toEqual(["k 17.000000001/30.000000001 usd"])
    })
  )

  it.scoped("a refund that repeats its usage's tokens does not count them again", () =>
    Effect.gen(function* () {
      const world = yield* begin(keeping({ scope: "key", limit: 100, unit: "tokens" }))
      for (const cost of [2, -2]) world.signals.usageRecorded({ keyId: "k", cost, inputTokens: 7, outputTokens: 3 })
      expect(yield* totals(world)).toEqual(["k 10/100 tokens"])
    })
  )

  it.scoped("a refund re-arms a level", () =>
    Effect.gen(function* () {
      const world = yield* begin(keeping(monthly))
      for (const cost of [85, -50, 50]) {
        world.signals.usageRecorded({ keyId: "k", cost })
        yield* pass("1 second")
      }
      expect(new Set(world.sent.map(({ headers }) => headers["webhook-id"])).size).toBe(2)
    })
  )

  it.scoped("a subject's own budget replaces the file's, keeps what was spent, and can be taken away", () =>
    Effect.gen(function* () {
      const world = yield* begin(keeping(monthly))
      const set = (terms: Parameters<typeof world.admin.setBudget>[1]) => promptly(world.admin.setBudget(key, terms))
      world.signals.usageRecorded({ keyId: "k", cost: 45 })
      yield* set({ limit: 50, every: "month" })
      yield* pass()
      expect(told(world)).toEqual(["budget.threshold 45/50 2027-01"])
      expect(yield* promptly(world.admin.removeBudget(key))).toBe(true)
      expect(yield* promptly(world.admin.removeBudget(key))).toBe(false)
      expect(yield* totals(world)).toEqual(["k 45/100 usd 2027-01"])

      yield* set({ limit: 9, every: "month", anchor: "2026-05-17" })
      yield* set({ limit: 9, every: "month", anchor: "2026-05-03" })
      world.signals.usageRecorded({ keyId: "k", cost: 1 })
      expect(yield* totals(world)).toEqual(["k 1/9 usd 2027-01-03"])
      yield* set({ limit: 20 })
      expect(yield* totals(world)).toEqual(["k 0/20 usd"])
    })
  )

  it.scoped("an event is answered once, whatever idempotency key comes with it", () =>
    Effect.gen(function* () {
      const world = yield* begin(keeping(monthly))
      for (const names of [
        { topUpFor: "evt_1", idempotencyKey: "a" },
        { topUpFor: "evt_1", idempotencyKey: "b" },
        { topUpFor: "evt_1" },
        { idempotencyKey: "a" }
      ]) {
        yield* promptly(world.admin.addCredit({ ...key, amount: 10, ...names }))
      }
      expect(yield* totals(world)).toEqual(["k 0/110 usd 2027-01"])
    })
  )

  it.scoped("a refund takes back just what its cost added", () =>
    Effect.gen(function* () {
      const world = yield* begin(keeping(monthly))
      for (const cost of [0.0000000375, -0.0000000375]) world.signals.usageRecorded({ keyId: "k", cost })
      expect(yield* totals(world)).toEqual(["k 0/100 usd 2027-01"])
    })
  )

  it.scoped("an anchor on the first of a month keeps the month's sum", () =>
    Effect.gen(function* () {
      const world = yield* begin(keeping(monthly))
      world.signals.usageRecorded({ keyId: "k", cost: 45 })
      yield* promptly(world.admin.setBudget(key, { limit: 200, every: "month", anchor: "2026-11-01" }))
      expect(yield* totals(world)).toEqual(["k 45/200 usd 2027-01"])
    })
  )

  it.scoped("a budget that starts afresh within a period warns under a new id", () =>
    Effect.gen(function* () {
      const { admin, sent, signals } = yield* begin(keeping())
      for (const cost of [81, 82]) {
        yield* promptly(admin.setBudget(key, { limit: 100, every: "month" }))
        signals.usageRecorded({ keyId: "k", cost })
        yield* pass("1 second")
        yield* promptly(admin.removeBudget(key))
      }
      expect(new Set(sent.map(({ headers }) => headers["webhook-id"])).size).toBe(2)
    })
  )

  it.scoped("bad usage, bad terms and a gateway's own total are refused with their cause", () =>
    Effect.gen(function* () {
      const world = yield* begin(keeping(monthly))
      const { admin, signals } = world
      signals.usageRecorded({ keyId: "k", id: "request", cost: Number.NaN })
      signals.usageRecorded({ cost: 1 })
      signals.budgetSettled({ ...key, spent: 90, limit: 100 })
      signals.usageRecorded({ keyId: "k", cost: 1 })
      expect(yield* totals(world)).toEqual(["k 1/100 usd 2027-01"])
      expect(signals.stats().malformed).toBe(3)
      expect((yield* promptly(admin.explain(key))).reasons[0].message).toContain("Tollbell keeps this budget")

      const faultOf = (change: Effect.Effect<unknown, Error>) => Effect.map(promptly(Effect.flip(change)), String)
      const credit = { ...key, amount: 1, idempotencyKey: "i" }
      expect(yield* faultOf(admin.setBudget({ ...key, id: "" }, { limit: 1 }))).toContain("id: is empty")
      expect(yield* faultOf(admin.setBudget(key, { limit: 1, anchor: "2027-01-17" }))).toContain("anchor: needs every")
      expect(yield* faultOf(admin.setBudget(key, { limit: 1, every: "day", time_zone: "Mars" }))).toContain("time_zone")
      expect(yield* faultOf(admin.setBudget(key, { limit: 1, every: "day", anchor: "2027-02-31" }))).toContain("anchor")
      expect(yield* faultOf(admin.addCredit({ ...key, amount: 1 }))).toContain("needs top_up_for or idempotency_key")
      expect(yield* faultOf(admin.addCredit({ ...credit, amount: -1 }))).toContain("amount: must be a number above 0")
      expect(yield* faultOf(admin.addCredit({ ...credit, unit: "tokens" }))).toContain("tokens budget: set one first")
    })
  )

  it.scoped("why tells of usage with no budget, and of a spent that looks like a cost", () =>
    Effect.gen(function* () {
      const world = yield* begin(keeping())
      world.signals.usageRecorded({ keyId: "k", cost: 1 })
      yield* pass("1 second")
      for (const spent of [0.03, 0.01, 0.02]) world.signals.budgetSettled({ ...key, spent, limit: 100 })
      expect(yield* reasonsOf(world)).toEqual(expect.arrayContaining(["no_budget", "looks_like_cost"]))
      world.signals.budgetSettled({ ...key, spent: 3, limit: 100 })
      expect(yield* reasonsOf(world)).not.toContain("looks_like_cost")
    })
  )

  it.scoped("why speaks of a kept budget's limit, since Tollbell refuses no request", () =>
    Effect.gen(function* () {
      const { admin, signals } = yield* begin(keeping(monthly))
      const said = Effect.map(promptly(admin.explain(key)), ({ reasons }) => reasons.map(({ message }) => message))
      signals.usageRecorded({ keyId: "k", cost: 90 })
      yield* pass("2 seconds")
      expect(yield* said).toContain("It has not reached its limit, which app would hear of.")
      signals.usageRecorded({ keyId: "k", cost: 10 })
      yield* pass("2 seconds")
      expect(yield* said).toContain("Already told of its limit: app.")
    })
  )

  it.scoped("erasing a team removes its keys' sums and budgets", () =>
    Effect.gen(function* () {
      const world = yield* begin(keeping(monthly))
      yield* promptly(world.admin.setBudget(key, { limit: 7 }))
      world.signals.usageRecorded({ keyId: "k", team: "t", cost: 2 })
      expect(yield* promptly(world.admin.erase({ scope: "team", id: "t" }))).toMatchObject({ budgets: 1 })
      world.signals.usageRecorded({ keyId: "k", cost: 1 })
      expect(yield* totals(world)).toEqual(["k 1/100 usd 2027-01"])
    })
  )

  it.scoped("an erase takes its subjects out of unfinished traces, and leaves the others", () =>
    Effect.gen(function* () {
      const world = yield* begin(keeping(...["key", "team", "user"].map((scope) => ({ ...monthly, scope }))))
      const post = (span: Span) => promptly(world.admin[takeTraces]([[span]]))
      yield* post({ traceId: "1", id: "root", subjects: { keyId: "k", team: "t", user: "stays" } })
      yield* post({ traceId: "2", id: "root", subjects: { keyId: "t", user: "goes" } })
      yield* promptly(world.admin.erase({ scope: "team", id: "t" }))
      yield* promptly(world.admin.erase({ scope: "user", id: "goes" }))
      for (const traceId of ["1", "2"]) yield* post({ traceId, id: "call", parent: "root", usage: { cost: 1 } })
      expect(yield* totals(world)).toEqual(["stays 1/100 usd 2027-01", "t 1/100 usd 2027-01"])
    })
  )

  it.scoped("a gateway's quiet totals are refused once their budget is kept, by a call or by a reload", () =>
    Effect.gen(function* () {
      const world = yield* begin(keeping())
      const settle = (spent: number) => {
        for (const scope of ["key", "user"] as const) world.signals.budgetSettled({ scope, id: "k", spent, limit: 100 })
        return totals(world)
      }
      yield* settle(1)
      yield* promptly(world.admin.setBudget(key, { limit: 7, every: "day" }))
      expect(yield* settle(2)).toEqual(["k 0/7 usd 2027-01-31", "k 1/100 usd", "k 2/100 usd"])
      yield* promptly(world.notifier.reload(keeping({ scope: "user", limit: 9 })))
      expect(yield* settle(3)).toEqual(["k 0/7 usd 2027-01-31", "k 1/100 usd", "k 2/100 usd"])
      expect(world.signals.stats().malformed).toBe(3)
    })
  )

  it.scoped("an operator's reset arms a kept budget's levels, and keeps its sum", () =>
    Effect.gen(function* () {
      const world = yield* begin(keeping(monthly))
      world.signals.usageRecorded({ keyId: "k", cost: 85 })
      yield* promptly(world.admin.resetBudget(key))
      world.signals.usageRecorded({ keyId: "k", cost: 1 })
      yield* pass("1 second")
      expect(told(world)).toEqual(["budget.threshold 85/100 2027-01", "budget.threshold 86/100 2027-01"])
    })
  )

  it.scoped("closing posts what is left, and a batch counts once under its key", () =>
    Effect.gen(function* () {
      const world = yield* begin(keeping(monthly))
      const batch = [{ type: "usageRecorded", signal: { keyId: "k", cost: 39.5 } }] as const
      for (const name of ["a", "a", "b"]) yield* promptly(world.admin.ingest(batch, name))
      yield* pass("1 second")
      world.signals.usageRecorded({ keyId: "k", cost: 1 })
      yield* promptly(world.close)
      expect(told(world)).toEqual(["budget.threshold 80/100 2027-01"])
    })
  )
})

it.scoped("on memory, periods follow the wall clock when it jumps, as after a machine's sleep", () =>
  Effect.gen(function* () {
    yield* TestClock.setTime(Date.parse("2027-01-31T23:00:00Z"))
    const clock = yield* TestClock.testClock()
    let sleptMs = 0
    const jumping = Object.assign(Object.create(clock), {
      unsafeCurrentTimeMillis: () => clock.unsafeCurrentTimeMillis() + sleptMs,
      unsafeCurrentTimeNanos: () => clock.unsafeCurrentTimeNanos()
    })
    const world = yield* Effect.withClock(start(keeping(monthly)), jumping)
    world.signals.usageRecorded({ keyId: "k", cost: 70 })
    yield* pass("1 second")
    sleptMs = 2 * 60 * 60 * 1000
    world.signals.usageRecorded({ keyId: "k", cost: 15 })
    expect(yield* totals(world)).toEqual(["k 15/100 usd 2027-02"])
  })
)

const twoReplicas = Effect.gen(function* () {
  const [world, store] = [makeWorld(), yield* makeMemoryStore({ durable: true })]
  return { world, store, one: yield* world.start(keeping(), store), other: yield* world.start(keeping(), store) }
})

it.scoped("replicas share sums and ids, and one that knows nothing of a budget cannot overwrite it", () =>
  Effect.gen(function* () {
    const { one, other, world } = yield* twoReplicas
    yield* promptly(one.admin.setBudget(key, { limit: 100 }))
    other.signals.budgetSettled({ ...key, spent: 95, limit: 100 })
    for (let id = 0; id < 8; id++)
      for (const { signals } of [one, other]) signals.usageRecorded({ keyId: "k", id, cost: 10 })
    yield* pass("2 seconds")
    expect(told(world)).toEqual(["budget.threshold 80/100"])
    expect(yield* totals(other)).toEqual(["k 80/100 usd"])
  })
)

it.scoped("a replica takes a gateway's totals again, after another has removed the budget", () =>
  Effect.gen(function* () {
    const { one, other, world } = yield* twoReplicas
    yield* promptly(other.admin.setBudget(key, { limit: 100 }))
    yield* promptly(one.admin.removeBudget(key))
    for (const spent of [70, 85]) {
      other.signals.budgetSettled({ ...key, spent, limit: 100 })
      yield* pass("1 second")
    }
    expect(told(world)).toEqual(["budget.threshold 85/100"])
  })
)

it.scoped("a replica that has not heard of a budget starts no other beside it, and says why", () =>
  Effect.gen(function* () {
    const { one, other, world } = yield* twoReplicas
    yield* promptly(one.admin.setBudget(key, { limit: 100, every: "month" }))
    other.signals.budgetSettled({ ...key, spent: 95, limit: 100 })
    other.signals.budgetSettled({ ...key, spent: 5, limit: 100, unit: "tokens" })
    yield* pass("1 second")
    expect(told(world)).toEqual([])
    expect(yield* totals(one)).toEqual(["k 0/100 usd 1970-01", "k 5/100 tokens"])
    expect(other.signals.stats().malformed).toBe(1)
    expect(yield* reasonsOf(one)).toContain("malformed")
  })
)

it.scoped.each(["account:key:k", 'budget:["key","k","usd",""]'])("a damaged row %s is not lost in silence", (damaged) =>
  Effect.gen(function* () {
    const { one, store, world } = yield* twoReplicas
    const states = [{ key: damaged, value: '{"own":7}', version: 0 }]
    yield* store.commit({ replica: "damage", number: 1, states, offers: [], shed: [] })
    yield* promptly(one.admin.setBudget(key, { limit: 100 }))
    expect(yield* reasonsOf(one)).toContain("sums_lost")
    expect(world.logs).toEqual([expect.stringMatching(/cannot be read/)])
  })
)

it.scoped("on memory, sums past max_subjects are turned away aloud, until others end or are erased", () =>
  Effect.gen(function* () {
    const world = yield* start(
      notifications({ max_subjects: 2, budgets: [{ ...monthly, every: "day" }] }, target("app"))
    )
    const { admin, signals } = world
    const use = (...ids: ReadonlyArray<string>) => ids.forEach((keyId) => signals.usageRecorded({ keyId, cost: 1 }))
    const faultOf = (effect: Effect.Effect<unknown, Error>) => Effect.map(promptly(Effect.flip(effect)), String)
    use("a", "b", "k", "a")
    expect(yield* faultOf(world.notifier.persisted())).toContain("usage was not counted")
    expect(yield* totals(world)).toEqual(["a 2/100 usd 1970-01-01", "b 1/100 usd 1970-01-01"])
    expect(yield* reasonsOf(world)).toContain("no_room")
    expect(world.logs).toContainEqual(expect.stringContaining("max_subjects"))
    expect(yield* faultOf(admin.setBudget(key, { limit: 1 }))).toContain("nothing was changed")

    yield* promptly(admin.erase({ scope: "key", id: "b" }))
    yield* promptly(admin.setBudget(key, { limit: 5 }))
    yield* pass("3 days")
    use("c", "k", "d")
    expect(yield* totals(world)).toEqual(["c 1/100 usd 1970-01-04", "k 1/5 usd"])
  })
)

it.scoped("on memory, a usage that was turned away counts when it comes again and there is room", () =>
  Effect.gen(function* () {
    const world = yield* start(notifications({ max_subjects: 1, budgets: [monthly] }, target("app")))
    const use = (keyId: string) => world.signals.usageRecorded({ keyId, id: keyId, cost: 1 })
    for (const keyId of ["a", "b"]) use(keyId)
    yield* pass("1 second")
    yield* promptly(world.admin.erase({ scope: "key", id: "a" }))
    use("b")
    expect(yield* totals(world)).toEqual(["b 1/100 usd 1970-01"])
  })
)
