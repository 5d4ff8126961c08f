/** Stores that an earlier release wrote, or that hold a damaged row. */
import { readFileSync, writeFileSync } from "node:fs"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Logger from "effect/Logger"
import { Admin, Notifier, Store, Transport } from "../../src/index.ts"
import { lock } from "../../src/store/sqlite/database.ts"
import { verify } from "../../src/verify.ts"
import {
  alertOf,
  batch,
  eventIds,
  finish,
  offer,
  once,
  pending,
  reoffer,
  row,
  sqlite,
  sqlitePath,
  until
} from "./fixtures.ts"
import { databases, fixture } from "./released.ts"
import { idsOf, recording, repeatRefusals } from "./reopened.ts"
import { config, MASTER_KEY, PORT, SECRET, SIGNING_KEY } from "./version1/scene.ts"

const accepting = Layer.succeed(Transport, {
  open: () => Effect.succeed({ post: () => Effect.succeed({ _tag: "Answered", status: 204 } as const) })
})

it.scopedLive("a SQLite file is not upgraded under a running process of version 1", () =>
  Effect.gen(function* () {
    const path = yield* sqlitePath
    writeFileSync(path, fixture("version1/sqlite.db.gz"))
    const refusal = yield* Effect.scoped(Effect.zipRight(lock(`${path}-lock`, 0), Effect.flip(sqlite(path))))
    expect([refusal.reason, readFileSync(path).equals(fixture("version1/sqlite.db.gz"))]).toEqual(["locked", true])
    expect(yield* pending(yield* sqlite(path), "down")).not.toEqual([])
  })
)

describe.each(databases)("on %s", (_, fresh) => {
  const version1 = Effect.tap(fresh, ({ execute, restore }) =>
    // The states would expire as the fixture ages.
    Effect.zipRight(restore("version1"), execute("UPDATE tollbell_memos SET expires_at = 9e15"))
  )

  it.scopedLive("a store of version 1 opens whole", () =>
    Effect.gen(function* () {
      const { address } = yield* version1
      const { sent, sentTo, transport } = recording()
      const webhooks = { url: `http://127.0.0.1:${PORT}/lumen`, allow_http: true, events: ["key.disabled"] }

      yield* Effect.gen(function* () {
        const [notifier, admin] = yield* Effect.all([Notifier, Admin])
        const ids = yield* idsOf("well", "delivered")
        expect(ids).toHaveLength(12)
        expect(yield* idsOf("dead", "dead")).toEqual(ids)
        expect(yield* row(yield* Store, "customer")).toMatchObject({ pause: "operator", ledger: { pending: 7 } })
        expect(yield* admin.alerts).toMatchObject({ active: [{ key: "queue_depth" }], history: [{ state: "firing" }] })

        yield* until(() => sentTo("down").length === ids.length)
        expect(sentTo("customer")).toEqual([])
        yield* admin.resume("customer")
        expect(yield* notifier.flush("30 seconds")).toBe(true)
        expect(
          sentTo("down")
            .map(({ headers }) => headers["webhook-id"])
            .toSorted()
        ).toEqual(ids)
        expect(sentTo("customer")).toHaveLength(7)
        for (const { body, headers } of sentTo("customer"))
          verify({ format: "standard", secret: SECRET, body, headers })

        sent.length = 0
        const monthly = { scope: "key", id: "monthly", team: "acme", limit: 100, period: "2027-01" } as const
        yield* notifier.budgetSettled({ ...monthly, spent: 86 })
        yield* notifier.budgetSettled({ scope: "key", id: "prepaid", spent: 61, limit: 100 })
        yield* repeatRefusals
        yield* notifier.keyChanged({ change: "rotated", id: "k".repeat(300), idempotencyKey: "1" })
        yield* notifier.statusReported({ queueDepth: 500 })
        yield* notifier.flush()
        expect(sent).toEqual([])

        yield* notifier.budgetSettled({ ...monthly, spent: 96 })
        yield* notifier.statusReported({ queueDepth: 0 })
        yield* notifier.keyChanged({ change: "disabled", id: "k" })
        yield* until(() => sentTo("well").length >= 4 && sentTo("webhooks").length > 0)
        const types = sentTo("well").map(({ body }) => JSON.parse(body).type)
        expect(types.toSorted()).toEqual(["alert.resolved", "budget.threshold", "key.disabled", "quota_low"])
        for (const { body, headers } of sentTo("webhooks"))
          verify({ format: "lumen", secret: SIGNING_KEY, body, headers })
        expect(yield* notifier.replay({ target: "dead", subject: "prepaid" })).toMatchObject({ replayed: 1 })
      }).pipe(
        Effect.provide(
          Layer.provide(Notifier.layer({ config: { ...config(address, MASTER_KEY), webhooks } }), transport)
        )
      )
    })
  )

  it.scopedLive("what version 1 marked is told to every target, and each level re-arms by itself", () =>
    Effect.gen(function* () {
      const { address } = yield* version1
      yield* Effect.gen(function* () {
        const [notifier, admin] = yield* Effect.all([Notifier, Admin])
        const monthly = { scope: "key", id: "monthly", limit: 100, period: "2027-01" } as const
        const fires = Effect.map(admin.deliveries({ target: "well", subject: "monthly" }, { limit: 99 }), (found) =>
          found.flatMap(({ event }) => (event.name === "budget.threshold" ? [event.threshold] : []))
        )
        const before = yield* fires
        yield* notifier.budgetAdjusted({ ...monthly, spent: 60, version: 1 })
        yield* notifier.budgetSettled({ ...monthly, spent: 86, version: 2 })
        yield* notifier.persisted()
        expect(yield* fires).toEqual([80, ...before])
      }).pipe(Effect.provide(Layer.provide(Notifier.layer({ config: config(address, MASTER_KEY) }), accepting)))
    })
  )

  it.scopedLive("the upgrade tells whom each row is about, past a row that is unreadable", () =>
    Effect.gen(function* () {
      const { execute, open } = yield* version1
      yield* execute("UPDATE tollbell_deliveries SET notice = '{' WHERE target = 'dead'")
      yield* execute(`INSERT INTO tollbell_memos (label, version, value) VALUES ('budget:[', 1, 'null')`)
      const [store] = yield* Effect.all([open, open], { concurrency: 2 })
      expect((yield* store.findStates({ prefix: "budget:", minPercent: 0, limit: 9 })).states).toMatchObject([
        { about: { scope: "key", id: "monthly", team: "acme" }, percent: 85 },
        { about: { scope: "key", id: "prepaid", team: undefined }, percent: 60 },
        { about: { scope: "team", id: "acme" }, percent: 100 }
      ])
      expect(yield* store.history({ target: "well", subject: "k".repeat(300) }, { limit: 9 })).toHaveLength(1)
      expect(yield* store.history({ target: "well", team: "acme" }, { limit: 99 })).toHaveLength(9)
      expect(yield* store.erase({ scope: "team", id: "acme" })).toMatchObject({ states: 4 })
      expect((yield* row(store, "customer"))?.ledger).toMatchObject({ offered: 7, abandoned: 7 })
    })
  )

  it.scopedLive("a budget whose stored row lacks a field holds up no event", () =>
    Effect.gen(function* () {
      const { address, execute } = yield* version1
      yield* execute(`UPDATE tollbell_memos SET value = '{"spent":60,"limit":100}' WHERE label LIKE 'budget:%prepaid%'`)
      yield* Effect.gen(function* () {
        const [notifier, admin] = yield* Effect.all([Notifier, Admin])
        for (const id of ["prepaid", "other"])
          yield* notifier.budgetSettled({ scope: "key", id, spent: 85, limit: 100 })
        yield* notifier.persisted()
        for (const subject of ["prepaid", "other"]) {
          const [latest] = yield* admin.deliveries({ target: "well", subject }, { limit: 1 })
          expect(latest?.event).toMatchObject({ threshold: 80 })
        }
      }).pipe(Effect.provide(Layer.provide(Notifier.layer({ config: config(address, MASTER_KEY) }), accepting)))
    })
  )

  it.scopedLive("an unreadable row hurts only itself, and is logged once", () => {
    const logged: Array<unknown> = []
    const logger = Logger.make(({ annotations }) => logged.push(Object.fromEntries(annotations).row))
    return Effect.gen(function* () {
      const { execute, open } = yield* fresh
      const store = yield* open
      for (const ids of [["a", "torn", "lacking", "later"], ["b"], ["c"]]) {
        yield* offer(
          store,
          ids.map((id) => once(id))
        )
      }
      yield* store.commit(batch({ alerts: { records: ["x", "y"].map((id) => ({ ...alertOf("k"), id })), keep: 9 } }))
      const later = JSON.stringify({ v: 2, ...once("later") })
      for (const [id, text] of [
        [2, '{"ev'],
        [3, '{"event":{"name":"key.rotated"}}'],
        [4, later]
      ]) {
        yield* execute(`UPDATE tollbell_deliveries SET envelope = '${text}' WHERE id = ${id}`)
      }
      yield* execute(`UPDATE tollbell_progress SET progress = '{"attempts":7}' WHERE delivery = 5`)
      yield* execute("UPDATE tollbell_alerts SET record = 'null' WHERE id = 2")

      const [page = []] = yield* store.load([{ queue: "t", kind: "once", after: 0, limit: 2 }])
      expect(eventIds(page)).toEqual(["a", "b"])
      expect(page[1]).toMatchObject({ attemptCount: 0, attempts: [] })
      expect(eventIds(yield* pending(store))).toEqual(["a", "b", "c"])
      expect((yield* row(store))?.ledger).toMatchObject({ offered: 6, dead: 3, pending: 3 })
      expect(eventIds(yield* store.history({}, { limit: 3 }))).toEqual(["c", "b", "a"])
      yield* finish(store, { c: "dead" })
      expect(eventIds(yield* store.replayable({}, 0, 1))).toEqual(["c"])
      expect(yield* reoffer(store, [2, 6])).toBe(1)
      expect(yield* store.alertHistory(9)).toMatchObject([{ id: "x" }])
      expect(logged).toEqual([...[2, 3, 4].map((id) => `event of delivery ${id}`), "attempts of delivery 5", "alert 2"])
    }).pipe(Effect.provide(Logger.replace(Logger.defaultLogger, logger)))
  })
})
