/** What the SQL store needs from a driver, and the transaction in which it writes. */
import type { SqlClient } from "@effect/sql/SqlClient"
import type { SqlError } from "@effect/sql/SqlError"
import type { Fragment, Statement } from "@effect/sql/Statement"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { StoreError, type StoreService } from "../Store.ts"

export type Query<A> = Effect.Effect<A, SqlError>

export type ColumnType = "integer" | "real" | "text"

/** A `json` column is text, whose cells are given as values: a driver serialises each just once. */
export type CellType = ColumnType | "json" | "long"

/** At most one is `long`: text that is never empty, and that may be large. */
export type Columns = Readonly<Record<string, CellType>>

/** A string has been through `toText` or `toLabel`. */
export type Cell = string | number | object | null

export type Rows = ReadonlyArray<ReadonlyArray<Cell>>

export type Statements = ReadonlyArray<Statement<object>>

/** The rows of each statement, which its writer knows the type of. */
type Results = ReadonlyArray<ReadonlyArray<object>>

/** Runs statements in order, and in one round trip. */
export type Pipeline = (statements: Statements) => Query<Results>

export interface Database {
  readonly kind: StoreService["kind"]
  readonly sql: SqlClient
  readonly types: Readonly<Record<ColumnType, string>>
  /** Ends the definition of a table that is best kept in the order of its text key. */
  readonly keyedByText: string
  /** An expression for Unix milliseconds on the store's clock. */
  readonly now: string
  /** A statement that waits until no other replica is migrating. */
  readonly migrationLock: string
  /** The last statement of every upgrade. */
  readonly afterUpgrade?: string
  /** A query that has a row if `tollbell_migrations` exists. */
  readonly migrationsTable: string
  /** Many rows as a table named `given`. The statement's text does not depend on how many there are. */
  readonly given: (columns: Columns, rows: Rows) => Fragment
  /** Follows an expression, and tests that it is among `values`. */
  readonly among: (values: ReadonlyArray<Cell>) => Fragment
  /** The same for the results of a subquery, which runs first. */
  readonly amongResults: (query: Fragment) => Fragment
  /** Runs writes to different tables, in one round trip and no set order. It counts the rows that the last changed. */
  readonly changes: (...statements: ReadonlyArray<Statement<object>>) => Query<number>
  /** Runs `opening` and then `body`, all or nothing. With `announce`, other replicas hear of it. With `unhurried`, it has no deadline. */
  readonly transaction: <A, E>(
    options: { readonly opening: Statements; readonly announce?: boolean; readonly unhurried?: boolean },
    body: (opened: Results) => Effect.Effect<A, E>
  ) => Effect.Effect<A, E | SqlError>
  /** A transaction of just these statements, in one round trip. */
  readonly atOnce: (statements: Statements, announce?: boolean) => Query<Results>
  /** Makes one call of the port out of a query. */
  readonly run: <A>(query: Effect.Effect<A, SqlError | StoreError>) => Effect.Effect<A, StoreError>
  /**
   * For a database that can lose commits while replicas run on, as in a failover or a restore: an expression whose
   * value changes whenever that may have happened.
   */
  readonly serverId?: string
}

/** What a write transaction is given as it starts. */
export interface Turn {
  readonly now: number
  /** For the queues' rows that this transaction changes. */
  readonly revision: number
}

/** The row of a query that always has exactly one. */
export const only = <Row>([row]: ReadonlyArray<Row>): Effect.Effect<Row> =>
  row === undefined ? Effect.dieMessage("The row of tollbell_state is missing") : Effect.succeed(row)

/** An expression for whether no commit can have been lost since the last write. */
export const isSameServer = ({ serverId }: Database): string =>
  serverId === undefined ? "true" : `EXISTS (SELECT 1 FROM tollbell_server WHERE id = ${serverId})`

/**
 * Replicas remember the numbers of commits that were lost, so no number may be given out twice. Every counter leaps
 * to a thousand for each millisecond since 2026, which is more than any store can have used. The new epoch makes
 * each queue's holder start over.
 */
const leapAhead = ({ sql, now, serverId = "" }: Database) =>
  Effect.forEach(
    [
      `UPDATE tollbell_state SET revision = greatest(revision, leap) + 1, leapt_at = greatest(revision, leap) + 1,
        last_id = greatest(last_id, leap), settings_version = greatest(settings_version, leap) + 1
      FROM (SELECT (${now} - ${Date.UTC(2026, 0)}) * 1000 AS leap) AS clock WHERE id = 1`,
      `UPDATE tollbell_queues SET revision = leapt_at, epoch = leapt_at FROM tollbell_state WHERE id = 1`,
      `DELETE FROM tollbell_server`,
      `INSERT INTO tollbell_server VALUES (${serverId})`
    ],
    (statement) => sql.unsafe(statement)
  )

interface WriteOptions {
  /** How many delivery ids it needs. */
  readonly ids?: number
  readonly announce?: boolean
}

/**
 * Writers take turns on one row, so revisions, delivery ids and times of offer all ascend in commit order. `offered_at`
 * never runs backwards, so that history can find a time by bisecting ids.
 */
const takeTurn = (db: Database, ids = 0) => {
  const now = db.sql.literal(db.now)
  // If commits may have been lost, the revision would be NULL, and so the write fails.
  return db.sql<Turn>`
    UPDATE tollbell_state SET revision = CASE WHEN ${db.sql.literal(isSameServer(db))} THEN revision + 1 END,
      last_id = last_id + ${ids},
      offered_at = CASE WHEN offered_at > ${now} OR ${ids} = 0 THEN offered_at ELSE ${now} END
    WHERE id = 1 RETURNING ${now} AS now, revision`
}

/** A write's turn as a table of one row, or of none unless `condition` holds. Its `ids` are those just above `base`. */
export const turnTable = ({ sql }: Database, ids = 0, condition: Fragment = sql`true`): Fragment => sql`(
  SELECT revision, last_id - ${ids} AS base, offered_at FROM tollbell_state WHERE id = 1 AND ${condition}) AS turn`

const NOT_NULL_VIOLATION = "23502"

/** Runs a write again after a leap, if `takeTurn` failed it. */
const leapingIfNeeded = <A, E>(db: Database, attempt: Effect.Effect<A, E>): Effect.Effect<A, E | SqlError> =>
  Effect.catchIf(
    attempt,
    (error) => codeOf(error) === NOT_NULL_VIOLATION,
    () => {
      // Another replica may have leapt meanwhile, or be about to.
      const lock = db.sql`SELECT 1 FROM tollbell_state WHERE id = 1 FOR UPDATE`
      const check = db.sql`SELECT 1 WHERE ${db.sql.literal(isSameServer(db))}`
      const leap = db.transaction({ opening: [lock, check], announce: true }, ([, same = []]) =>
        same.length > 0 ? Effect.void : leapAhead(db)
      )
      return Effect.zipRight(leap, attempt)
    }
  )

export const write = <A, E>(
  db: Database,
  { ids, announce }: WriteOptions,
  body: (turn: Turn) => Effect.Effect<A, E>
): Effect.Effect<A, E | SqlError> =>
  leapingIfNeeded(
    db,
    db.transaction({ opening: [takeTurn(db, ids)], announce }, ([rows = []]) =>
      Effect.flatMap(only(rows as Array<Turn>), body)
    )
  )

/** As `write`, for statements that are known beforehand. It takes one round trip, and holds up other writers for none. */
export const writeAtOnce = (db: Database, { ids, announce }: WriteOptions, statements: Statements): Query<Results> =>
  Effect.map(leapingIfNeeded(db, db.atOnce([takeTurn(db, ids), ...statements], announce)), (all) => all.slice(1))

export const codeOf = (error: unknown): string | undefined => {
  if (Predicate.hasProperty(error, "code") && typeof error.code === "string") return error.code
  return Predicate.hasProperty(error, "cause") ? codeOf(error.cause) : undefined
}

/** Makes a `StoreError` of any failure or defect. It goes by the code, since the text may quote an address or a row. */
export const explained =
  (explain: (code: string | undefined, error: unknown) => StoreError) =>
  <A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<A, StoreError, R> =>
    Effect.catchAllCause(effect, (cause) => {
      if (Cause.isInterruptedOnly(cause)) return Effect.interrupt
      const error = Cause.squash(cause)
      return Effect.fail(error instanceof StoreError ? error : explain(codeOf(error), error))
    })
