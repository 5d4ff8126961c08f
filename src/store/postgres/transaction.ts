/** Transactions in few round trips, which a frozen replica cannot hold up for long. */
import { type SqlClient, TransactionConnection } from "@effect/sql/SqlClient"
import * as Effect from "effect/Effect"
import { codeOf, type Database } from "../sql/Database.ts"
import { CHANNEL } from "./listen.ts"
import { STALL_MS } from "./pool.ts"

const LOCK_TIMEOUT = "55P03"

/**
 * The server ends a transaction that stalls between statements, but not one that stalls halfway through sending a
 * statement or reading its rows. So a replica that has waited in vain ends the session that holds the writers' row.
 */
const evictStalledWriter = (sql: SqlClient) => sql`
  SELECT pg_terminate_backend(pid) FROM pg_stat_activity
  WHERE backend_xid = (SELECT xmax FROM tollbell_state WHERE id = 1) AND application_name = current_setting('application_name')
    AND wait_event IN ('ClientRead', 'ClientWrite') AND xact_start < now() - ${STALL_MS} * interval '1 millisecond'`

export const makeTransaction =
  (sql: SqlClient, self: string): Database["transaction"] =>
  ({ opening, announce }, body) => {
    const attempt = Effect.scoped(
      Effect.flatMap(sql.reserve, (connection) => {
        const execute = (text: string) => connection.executeUnprepared(text, [], undefined)
        return execute(`BEGIN; ${opening}`).pipe(
          Effect.flatMap(([, rows]) => body(rows)),
          Effect.zipLeft(execute(announce ? `NOTIFY ${CHANNEL}, '${self}'; COMMIT` : "COMMIT")),
          Effect.onError(() => Effect.ignore(execute("ROLLBACK"))),
          Effect.provideService(TransactionConnection, [connection, 0])
        )
      })
    )
    return Effect.catchIf(
      attempt,
      (error) => codeOf(error) === LOCK_TIMEOUT,
      () => Effect.zipRight(Effect.ignore(evictStalledWriter(sql)), attempt)
    )
  }
