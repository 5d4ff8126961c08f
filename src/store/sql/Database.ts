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
export type CellType = ColumnType | "json"

/** A string has been through `toText` or `toLabel`. */
export type Cell = string | number | object | null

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
  /** Many rows as a table named `given`. The statement's text does not depend on how many there are. */
  readonly given: (columns: Readonly<Record<string, CellType>>, rows: ReadonlyArray<ReadonlyArray<Cell>>) => Fragment
  /** Follows an expression, and tests that it is among `values`. */
  readonly among: (values: ReadonlyArray<Cell>) => Fragment
  /** The same for the results of a subquery, which runs first. */
  readonly amongResults: (query: Fragment) => Fragment
  /** Runs writes to different tables, in one round trip and no set order. It counts the rows that the last changed. */
  readonly changes: (...statements: ReadonlyArray<Statement<object>>) => Query<number>
  /** Runs `body` on the rows that `opening` returns, all or nothing. With `announce`, other replicas hear of it. */
  readonly transaction: <Row, A, E>(
    options: { readonly opening: string; readonly announce?: boolean },
    body: (rows: ReadonlyArray<Row>) => Effect.Effect<A, E>
  ) => Effect.Effect<A, E | SqlError>
  /** Makes one call of the port out of a query. */
  readonly run: <A>(query: Effect.Effect<A, SqlError | StoreError>) => Effect.Effect<A, StoreError>
  readonly onChange: StoreService["onChange"]
}

export interface Turn {
  readonly now: number
  /** For the target rows that this transaction changes. */
  readonly revision: number
  /** The first of the delivery ids that it asked for. */
  readonly firstId: number
  /** The time, held back from running backwards so that a time can be looked up as an id. */
  readonly offeredAt: number
}

/** The row of a query that always has exactly one. */
export const only = <Row>([row]: ReadonlyArray<Row>): Effect.Effect<Row> =>
  row === undefined ? Effect.dieMessage("The row of tollbell_state is missing") : Effect.succeed(row)

/** Writers take turns on one row, so revisions, delivery ids and times of offer all ascend in commit order. */
export const write = <A, E>(
  db: Database,
  { ids = 0, announce }: { readonly ids?: number; readonly announce?: boolean },
  body: (turn: Turn) => Effect.Effect<A, E>
): Effect.Effect<A, E | SqlError> => {
  const offer = `, last_id = last_id + ${ids},
    offered_at = CASE WHEN offered_at > ${db.now} THEN offered_at ELSE ${db.now} END`
  const opening = `UPDATE tollbell_state SET revision = revision + 1 ${ids > 0 ? offer : ""} WHERE id = 1
    RETURNING ${db.now} AS now, revision, last_id + 1 - ${ids} AS "firstId", offered_at AS "offeredAt"`
  return db.transaction({ opening, announce }, (rows: ReadonlyArray<Turn>) => Effect.flatMap(only(rows), body))
}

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
