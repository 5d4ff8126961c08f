/** A target that one process has just stored, and another has not yet heard of. */
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import type { StoreService, TypedSignal } from "../../src/index.ts"
import { makeWorld, notifications, target } from "../pipeline/harness.ts"
import { postgres, postgresUrl, sqlite, sqlitePath } from "../store/fixtures.ts"
import { hasPostgres } from "../support/postgres.ts"

const stores = Object.entries({
  sqlite: Effect.flatMap(sqlitePath, (path) => sqlite(path)),
  ...(hasPostgres("newly stored targets") && { postgres: Effect.flatMap(postgresUrl, (url) => postgres(url)) })
})

/** The store as a process sees it whose polls and hints are all late: only what it reports makes it look. */
const unpolled = (store: StoreService) => {
  const link = { isReporting: false, version: 0 }
  const late: StoreService = {
    ...store,
    onChange: () => Effect.void,
    sync: (...args) => Effect.map(store.sync(...args), (snapshot) => ({ ...snapshot, settingsVersion: 0 })),
    settingsVersion: Effect.suspend(() =>
      link.isReporting
        ? Effect.tap(store.settingsVersion, (version) => void (link.version = version))
        : Effect.succeed(link.version)
    )
  }
  return { link, late }
}

const cases: ReadonlyArray<readonly [event: string, signal: (id: string) => TypedSignal]> = [
  ["key.disabled", (id) => ({ type: "keyChanged", signal: { id, change: "disabled" } })],
  ["key.rotated", (id) => ({ type: "keyChanged", signal: { id, change: "rotated", idempotencyKey: "1" } })],
  ["rate_limit_exceeded", (keyId) => ({ type: "rateLimited", signal: { keyId, limitType: "rpm" } })],
  ["quota_exhausted", (id) => ({ type: "budgetRefused", signal: { scope: "key", id, spent: 1, limit: 1 } })],
  ["budget.threshold", (id) => ({ type: "budgetSettled", signal: { scope: "key", id, spent: 60, limit: 100 } })]
]

describe.each(stores)("on %s", (_, open) => {
  it.scopedLive("gets what the other is told next, whether or not another target takes that too", () =>
    Effect.gen(function* () {
      const [store, world] = [yield* open, makeWorld()]
      const { late, link } = unpolled(store)
      const shared = cases.map(([event]) => `shared ${event}`)
      const gateway = yield* world.start(notifications({}, target("app", { keys: shared })), late)
      const server = yield* world.start({ tollbell: { master_key: "k".repeat(32) } }, store)

      for (const [event, signal] of cases) {
        for (const id of [`shared ${event}`, `own ${event}`]) {
          link.isReporting = false
          yield* server.stored.put(id, { url: "https://hooks.test/new", keys: [id], events: [event] })
          link.isReporting = true
          yield* gateway.admin.ingest([signal(id)])
          const deliveries = yield* store.history({ target: id }, { limit: 10 })
          expect([id, ...deliveries.map(({ event }) => event.name)]).toEqual([id, event])
        }
      }
      yield* Effect.all([gateway.close, server.close])
    })
  )
})
