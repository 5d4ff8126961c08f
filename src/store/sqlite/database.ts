/** SQLite's side of the SQL store. It blocks its thread, and expects one call at a time. */
import * as SqliteClient from "@effect/sql-sqlite-node/SqliteClient"
import * as Effect from "effect/Effect"
import type { Database } from "../sql/Database.ts"
import { explained } from "../sql/errors.ts"
import { explain } from "./errors.ts"

export const makeDatabase = (sql: SqliteClient.SqliteClient, path: string): Database => ({
  kind: "sqlite",
  sql,
  types: { integer: "INTEGER", real: "REAL", text: "TEXT" },
  keyedByText: "WITHOUT ROWID",
  now: "CAST(round(unixepoch('subsec') * 1000) AS INTEGER)",
  migrationLock: "SELECT 1",
  given: (columns, rows) => {
    const cells = Object.entries(columns).map(([name, type], index) =>
      type === "json" ? `nullif(cells.value -> ${index}, 'null') AS ${name}` : `cells.value ->> ${index} AS ${name}`
    )
    return sql`(SELECT ${sql.literal(cells.join())} FROM jsonb_each(${JSON.stringify(rows)}) AS cells) AS given`
  },
  among: (values) => sql`IN (SELECT value FROM json_each(${JSON.stringify(values)}))`,
  amongResults: (query) => sql`IN (${query})`,
  changes: (...statements) =>
    Effect.reduce(statements, 0, (_, { raw }) =>
      Effect.map(raw, (result) => (result as { readonly changes: number }).changes)
    ),
  // `withTransaction` would hide a full disk behind its own failed ROLLBACK, as SQLite has often rolled back by then.
  transaction: <Row, A, E>(
    { opening }: { readonly opening: string },
    body: (rows: ReadonlyArray<Row>) => Effect.Effect<A, E>
  ) =>
    sql`BEGIN IMMEDIATE`.pipe(
      Effect.zipRight(sql.unsafe<Row & object>(opening)),
      Effect.flatMap(body),
      Effect.zipLeft(sql`COMMIT`),
      Effect.onError(() => Effect.ignore(sql`ROLLBACK`))
    ),
  run: explained(explain(path)),
  // No other replica can have the file open.
  onChange: () => Effect.void
})
