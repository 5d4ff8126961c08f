import { describe, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import type { Scope } from "effect/Scope"
import { makeMemoryStore } from "../../src/store/memory.ts"
import type { StoreError, StoreService } from "../../src/store/Store.ts"
import { hasPostgres } from "../support/postgres.ts"
import { historyRules } from "./conformance/history.ts"
import { outboxRules } from "./conformance/outbox.ts"
import { stateRules } from "./conformance/state.ts"
import { subjectRules } from "./conformance/subjects.ts"
import { targetRules } from "./conformance/targets.ts"
import { postgres, postgresUrl, sqlite, sqlitePath } from "./fixtures.ts"

const drivers: Record<string, Effect.Effect<StoreService, StoreError, Scope>> = {
  memory: makeMemoryStore({ durable: true }),
  sqlite: Effect.flatMap(sqlitePath, sqlite),
  ...(hasPostgres("the store's conformance tests on PostgreSQL") && { postgres: Effect.flatMap(postgresUrl, postgres) })
}

describe.each(Object.entries(drivers))("%s", (_, open) => {
  for (const [name, rule] of Object.entries({
    ...stateRules,
    ...outboxRules,
    ...historyRules,
    ...subjectRules,
    ...targetRules
  })) {
    it.scopedLive(name, () => Effect.flatMap(open, rule))
  }
})
