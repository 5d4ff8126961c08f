/** SQLite's side of the SQL store. It blocks its thread, and expects one call at a time. */
import { mkdirSync, realpathSync, statSync, writeFileSync } from "node:fs"
import { dirname } from "node:path"
import * as Reactivity from "@effect/experimental/Reactivity"
import * as SqliteClient from "@effect/sql-sqlite-node/SqliteClient"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { codeOf, type Database, explained } from "../sql/Database.ts"
import { leaseColumns, migrate } from "../sql/schema.ts"
import type { StoreError } from "../Store.ts"
import { explain } from "./errors.ts"

const makeDatabase = (sql: SqliteClient.SqliteClient, path: string): Database => ({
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

const pragmas = [
  "journal_mode = WAL",
  "synchronous = FULL",
  "temp_store = MEMORY",
  "cache_size = -32768",
  // Batches rewrite the same index pages, so rarer checkpoints copy far less.
  "wal_autocheckpoint = 8192",
  "journal_size_limit = 67108864"
]

/** It never opens a file that exists: closing one would drop every lock that this process has on it. */
const connect = (filename: string) =>
  Effect.try(() => writeFileSync(filename, "", { flag: "wx", mode: 0o600 })).pipe(
    Effect.catchIf(
      (error) => codeOf(error) === "EEXIST",
      () => Effect.void
    ),
    Effect.zipRight(SqliteClient.make({ filename, disableWAL: true }))
  )

/** The lock dies with the process. It is on a file of its own, so that a backup can still read the store. */
const lock = (path: string) =>
  Effect.gen(function* () {
    const sql = yield* connect(`${realpathSync(path)}-lock`)
    yield* sql`PRAGMA busy_timeout = 1000`
    yield* sql`PRAGMA journal_mode = MEMORY`
    yield* sql`BEGIN EXCLUSIVE`
  })

export const openFile = (path: string): Effect.Effect<Database, StoreError, Scope.Scope> =>
  Effect.gen(function* () {
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 })
    const sql = yield* connect(path)
    // SQLite would take a file of one byte for an empty one, and write over it.
    if (statSync(path).size === 1) return yield* explain(path)("SQLITE_NOTADB")
    yield* sql`PRAGMA schema_version`
    yield* lock(path)
    const db = makeDatabase(sql, path)
    yield* migrate(db)
    for (const pragma of pragmas) yield* sql.unsafe(`PRAGMA ${pragma}`)
    // The lock proves that earlier holders are gone. This table hides the stored one, so leases end with the process.
    yield* sql.unsafe(`CREATE TEMP TABLE tollbell_leases ${leaseColumns(db)}`)
    return db
  }).pipe(Effect.provide(Reactivity.layer), explained(explain(path)))
