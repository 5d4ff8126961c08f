/** SQLite's side of the SQL store, on a file that any number of processes on one machine may share. */
import { existsSync, mkdirSync, realpathSync, rmSync, statSync, writeFileSync } from "node:fs"
import { basename, dirname, join } from "node:path"
import * as Reactivity from "@effect/experimental/Reactivity"
import * as SqliteClient from "@effect/sql-sqlite-node/SqliteClient"
import type { SqlClient } from "@effect/sql/SqlClient"
import type { SqlError } from "@effect/sql/SqlError"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import * as Time from "../../runtime/Time.ts"
import { codeOf, type Database, explained, type Pipeline } from "../sql/Database.ts"
import { migrate } from "../sql/schema.ts"
import { StoreError } from "../Store.ts"
import { explain } from "./errors.ts"
import { givenPacked, packRows } from "./given.ts"

/** How long a call waits for other processes to finish writing. */
const BUSY_MS = 10_000

const pragmas = [
  "journal_mode = WAL",
  "synchronous = FULL",
  "temp_store = MEMORY",
  "cache_size = -32768",
  // Changesets rewrite the same index pages, so rarer checkpoints copy far less.
  "wal_autocheckpoint = 8192",
  "journal_size_limit = 67108864",
  // SQLite's own waits grow to 100 ms, in which a busy writer would take the lock again. `run` retries instead.
  "busy_timeout = 3"
]

const isBusy = (error: unknown) => codeOf(error)?.startsWith("SQLITE_BUSY") ?? false

export const makeDatabase = (sql: SqlClient, path: string, time: Time.Time): Database => {
  const oneAtATime = Effect.unsafeMakeSemaphore(1).withPermits(1)
  const whileBusy = Schedule.upTo(Schedule.spaced(1), BUSY_MS)
  const [begin, commit] = [sql`BEGIN IMMEDIATE`, sql`COMMIT`]
  // There is one connection, and `run` lets one query at a time use it.
  const connection = Effect.runSync(Effect.scoped(Effect.orDie(sql.reserve)))
  /** A statement that runs by itself makes a span and a scope, which cost more than most statements do. */
  const pipeline: Pipeline = (statements) =>
    Effect.forEach(statements, (statement) => connection.execute(...statement.compile(), undefined))
  // `withTransaction` would hide a full disk behind its own failed ROLLBACK, as SQLite has often rolled back by then.
  const orRollBack = <A, E>(work: Effect.Effect<A, E>) => Effect.onError(work, () => Effect.ignore(sql`ROLLBACK`))
  return {
    kind: "sqlite",
    sql,
    types: { integer: "INTEGER", real: "REAL", text: "TEXT" },
    keyedByText: "WITHOUT ROWID",
    now: "CAST(round(unixepoch('subsec') * 1000) AS INTEGER)",
    migrationLock: "SELECT 1",
    migrationsTable: "SELECT 1 FROM sqlite_schema WHERE name = 'tollbell_migrations'",
    given: (columns, rows) => givenPacked(sql, columns, packRows(columns, rows)),
    among: (values) => sql`IN (SELECT value FROM json_each(${JSON.stringify(values)}))`,
    amongResults: (query) => sql`IN (${query})`,
    changes: (...statements) =>
      Effect.reduce(statements, 0, (_, { raw }) =>
        Effect.map(raw, (result) => (result as { readonly changes: number }).changes)
      ),
    transaction: ({ opening, unhurried = false }, body) =>
      (unhurried ? Effect.retry(begin, { while: isBusy }) : begin).pipe(
        Effect.zipRight(pipeline(opening)),
        Effect.flatMap(body),
        Effect.zipLeft(commit),
        orRollBack
      ),
    atOnce: (statements) => Effect.map(orRollBack(pipeline([begin, ...statements, commit])), (all) => all.slice(1)),
    // The turn of the event loop lets other requests in between the steps of a long one.
    run: (query) => {
      const attempt = Effect.zipRight(time.nextTurn, oneAtATime(query))
      // Setting up a retry costs more than a short query, so that waits for a failure.
      const again = () => Effect.retry(attempt, { while: isBusy, schedule: whileBusy })
      return explained(explain(path))(Effect.catchIf(attempt, isBusy, again))
    }
  }
}

/** It never opens a file that exists: closing one would drop every lock that this process has on it. */
const create = (filename: string, content: string) =>
  Effect.try(() => writeFileSync(filename, content, { flag: "wx", mode: 0o600 })).pipe(
    Effect.catchIf(
      (error) => codeOf(error) === "EEXIST",
      () => Effect.void
    ),
    Effect.orDie
  )

const connect = (filename: string) =>
  Effect.zipRight(create(filename, ""), SqliteClient.make({ filename, disableWAL: true })).pipe(
    Effect.provide(Reactivity.layer)
  )

/** Locks a file until the scope closes or the process dies. False if another held it for all of `waitMs`. */
export const lock = (filename: string, waitMs: number): Effect.Effect<boolean, SqlError, Scope.Scope> =>
  Effect.gen(function* () {
    const sql = yield* connect(filename)
    yield* sql.unsafe(`PRAGMA busy_timeout = ${waitMs}`)
    yield* sql`PRAGMA journal_mode = MEMORY`
    yield* sql`BEGIN EXCLUSIVE`
    return true
  }).pipe(Effect.catchIf(isBusy, () => Effect.succeed(false)))

/** Version 1 took the store for itself, by a lock on this file. Its tables must not change under it. */
const refuseIfVersion1Runs = (path: string) =>
  Effect.gen(function* () {
    const file = `${realpathSync(path)}-lock`
    if (!existsSync(file)) return
    if (yield* Effect.scoped(lock(file, 1000))) return rmSync(file)
    const message = `The store at ${path} is in use by an earlier Tollbell, so stop that one first.`
    return yield* new StoreError({ reason: "locked", message })
  })

const identityOf = (file: string): bigint | undefined => statSync(file, { bigint: true, throwIfNoEntry: false })?.ino

/** SQLite goes on writing to a file that was deleted or replaced, where the next start would never look. */
const whileInPlace = (db: Database, path: string): Database => {
  const files = [path, `${realpathSync(path)}-wal`]
  const opened = files.map(identityOf)
  const message = `The store at ${path} was deleted or replaced while in use, so restart Tollbell.`
  const check = Effect.suspend(() =>
    files.every((file, index) => identityOf(file) === opened[index])
      ? Effect.void
      : new StoreError({ reason: "failed", message })
  ).pipe(explained(explain(path)))
  return { ...db, run: (query) => Effect.zipLeft(db.run(query), check) }
}

export const openFile = (path: string): Effect.Effect<Database, StoreError, Scope.Scope> =>
  Effect.gen(function* () {
    const directory = dirname(path)
    mkdirSync(directory, { recursive: true, mode: 0o700 })
    // The default folder appears in users' own repositories.
    if (basename(directory) === ".tollbell") yield* create(join(directory, ".gitignore"), "*\n")
    const sql = yield* connect(path)
    // SQLite would take a file of one byte for an empty one, and write over it.
    if (statSync(path).size === 1) return yield* explain(path)("SQLITE_NOTADB")
    const db = makeDatabase(sql, path, yield* Time.current)
    // Erased text must not stay in the pages that are freed.
    yield* sql`PRAGMA secure_delete = ON`
    yield* migrate(db, refuseIfVersion1Runs(path))
    for (const pragma of pragmas) yield* db.run(sql.unsafe(`PRAGMA ${pragma}`).unprepared)
    // The first read in WAL mode makes the log.
    yield* db.run(sql`SELECT 1 FROM tollbell_state`)
    return whileInPlace(db, path)
  }).pipe(explained(explain(path)))
