/** What the SQL store needs from a driver: transactions, and the few phrases in which the dialects differ. */
import type { SqlClient } from "@effect/sql/SqlClient"
import type { SqlError } from "@effect/sql/SqlError"
import type { Fragment, Statement } from "@effect/sql/Statement"
import type * as Effect from "effect/Effect"
import type { StoreError, StoreService } from "../Store.ts"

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
