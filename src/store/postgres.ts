/** The PostgreSQL store, which any number of replicas share. */
import { randomUUID } from "node:crypto"
import * as Reactivity from "@effect/experimental/Reactivity"
import * as PgClient from "@effect/sql-pg/PgClient"
import * as Effect from "effect/Effect"
import type * as Redacted from "effect/Redacted"
import type * as Scope from "effect/Scope"
import { explain } from "./postgres/errors.ts"
import { listen } from "./postgres/listen.ts"
import { makePool } from "./postgres/pool.ts"
import { makeTransaction } from "./postgres/transaction.ts"
import { type Cell, type CellType, type Database, explained } from "./sql/Database.ts"
import { migrate } from "./sql/schema.ts"
import { makeSqlStore } from "./sql/store.ts"
import type { StoreError, StoreService } from "./Store.ts"

const arrayTypes = { integer: "int8[]", real: "float8[]", text: "text[]", json: "text[]" }

/**
 * Cells as one parameter, a line each, with a tab for NULL. Column text holds neither character, so unlike an array
 * literal this needs no escaping. The extra first line tells one empty string from no rows.
 */
const column = (sql: PgClient.PgClient, type: CellType, cells: ReadonlyArray<Cell | undefined>) => {
  const lines = [
    "",
    ...cells.map((cell) => (cell === null ? "\t" : type === "json" ? JSON.stringify(cell) : cell))
  ].join("\n")
  return sql`(string_to_array(${lines}, chr(10), chr(9)))[2:]::${sql.literal(arrayTypes[type])}`
}

const makeDatabase = (sql: PgClient.PgClient, url: Redacted.Redacted, self: string): Database => ({
  kind: "postgres",
  sql,
  types: { integer: "BIGINT", real: "DOUBLE PRECISION", text: `TEXT COLLATE "C"` },
  keyedByText: "",
  now: "CAST(floor(date_part('epoch', statement_timestamp()) * 1000) AS BIGINT)",
  migrationLock: "SELECT pg_advisory_xact_lock(hashtext('tollbell_migrations'))",
  given: (columns, rows) => {
    const arrays = Object.values(columns).map((type, index) =>
      column(
        sql,
        type,
        rows.map((row) => row[index])
      )
    )
    return sql`unnest(${sql.csv(arrays)}) AS given (${sql.literal(Object.keys(columns).join())})`
  },
  among: (values) => sql`= ANY(${values})`,
  amongResults: (query) => sql`= ANY(ARRAY(${query}))`,
  changes: (...statements) => {
    const [last, ...others] = statements.toReversed()
    if (last === undefined) return Effect.succeed(0)
    const steps = others.map((other, index) => sql`${sql.literal(`step_${index}`)} AS (${other})`)
    const whole = steps.length === 0 ? last : sql`WITH ${sql.csv(steps)} ${last}`
    return Effect.map(whole.raw, (result) => (result as { readonly rowCount: number }).rowCount)
  },
  transaction: makeTransaction(sql, self),
  // An interrupted caller leaves at once, while its call runs on to an end that leaves the connection clean.
  run: (query) =>
    query.pipe(explained(explain), Effect.withTracerEnabled(false), Effect.uninterruptible, Effect.disconnect),
  onChange: (wake) => listen(url, self, wake)
})

export const openPostgres = (url: Redacted.Redacted): Effect.Effect<StoreService, StoreError, Scope.Scope> =>
  Effect.gen(function* () {
    const db = makeDatabase(yield* PgClient.fromPool({ acquire: makePool(url) }), url, randomUUID())
    yield* migrate(db)
    return makeSqlStore(db)
  }).pipe(Effect.provide(Reactivity.layer), explained(explain))
