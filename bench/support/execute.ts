/** SQL straight to a store, with which a probe fills it far quicker than signals would. */
import * as SqliteClient from "@effect/sql-sqlite-node/SqliteClient"
import * as Effect from "effect/Effect"
import { query } from "../../test/support/postgres.ts"

export const execute = (store: string, text: string): Promise<unknown> =>
  store.startsWith("sqlite:")
    ? Effect.flatMap(SqliteClient.SqliteClient, (sql) => sql.unsafe(text)).pipe(
        Effect.provide(SqliteClient.layer({ filename: store.slice("sqlite:".length) })),
        Effect.runPromise
      )
    : query(store, text)

/** Starts a statement in which the table `numbers` has each `n` from `first` to `last`. */
export const withNumbers = (first: number, last: number): string =>
  `WITH RECURSIVE numbers (n) AS (SELECT ${first} UNION ALL SELECT n + 1 FROM numbers WHERE n < ${last})`
