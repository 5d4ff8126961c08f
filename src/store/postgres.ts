/** The PostgreSQL store, which any number of replicas share. */
import { randomUUID } from "node:crypto"
import * as Reactivity from "@effect/experimental/Reactivity"
import { makeCompiler } from "@effect/sql-pg/PgClient"
import * as SqlClient from "@effect/sql/SqlClient"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Redacted from "effect/Redacted"
import type * as Scope from "effect/Scope"
import { type Fork, forkWith } from "../runtime/fork.ts"
import { explain } from "./postgres/errors.ts"
import { CHANNEL, listen } from "./postgres/listen.ts"
import { makePool, type Pool, type Session, STALL_MS } from "./postgres/pool.ts"
import { makeReports } from "./postgres/reports.ts"
import { type Cell, type CellType, codeOf, type Database, explained, type Statements } from "./sql/Database.ts"
import { migrate } from "./sql/schema.ts"
import { makeSqlStore } from "./sql/store.ts"
import type { StoreError, StoreService } from "./Store.ts"

const arrayTypes = { integer: "int8[]", real: "float8[]", text: "text[]", json: "text[]", long: "text[]" }

/**
 * Cells as one parameter, a line each, with a tab for NULL. Column text holds neither character, so unlike an array
 * literal this needs no escaping. The extra first line tells one empty string from no rows.
 */
const column = (sql: SqlClient.SqlClient, type: CellType, rows: ReadonlyArray<ReadonlyArray<Cell>>, index: number) => {
  let lines = ""
  // `unnest` pads a short column with NULL, so those at the end need not be sent. The first column gives the length.
  const length = index === 0 ? rows.length : rows.findLastIndex((row) => row[index] !== null) + 1
  for (let at = 0; at < length; at++) {
    const cell = rows[at]?.[index]
    lines += `\n${cell === null ? "\t" : type === "json" ? JSON.stringify(cell) : cell}`
  }
  return sql`(string_to_array(${lines}, chr(10), chr(9)))[2:]::${sql.literal(arrayTypes[type])}`
}

const LOCK_TIMEOUT = "55P03"

const execute = (session: Session, text: string) => session.executeUnprepared(text, [], undefined)

/** The connection for one statement. Behind a pooler it needs a transaction, which is all that settings may last for. */
const statementConnection = (pool: Pool) =>
  Effect.tap(
    Effect.acquireRelease(pool.session(false), ({ release }) => release),
    (session) =>
      session.isOwn
        ? Effect.void
        : // A COMMIT after a failure rolls back.
          Effect.zipRight(
            Effect.addFinalizer(() => Effect.orDie(execute(session, "COMMIT"))),
            execute(session, session.begin.join(";"))
          )
  )

/**
 * The server ends a transaction that stalls between statements, but not one that stalls halfway through sending a
 * statement or reading its rows. So a replica that has waited in vain ends the session that holds the writers' row.
 */
const evictStalledWriter = (sql: SqlClient.SqlClient) => sql`
  SELECT pg_terminate_backend(pid) FROM pg_stat_activity
  WHERE backend_xid = (SELECT xmax FROM tollbell_state WHERE id = 1) AND application_name = current_setting('application_name')
    AND wait_event IN ('ClientRead', 'ClientWrite') AND xact_start < now() - ${STALL_MS} * interval '1 millisecond'`

const makeTransactions = (
  sql: SqlClient.SqlClient,
  pool: Pool,
  self: string
): Pick<Database, "atOnce" | "transaction"> => {
  // For a short list of keys the server would plan each time, since that plan looks cheaper than the one that it keeps.
  const keepPlans = sql.unsafe("SET LOCAL plan_cache_mode = force_generic_plan")
  const ending = (announce = false) => [
    ...(announce ? [sql.unsafe(`NOTIFY ${CHANNEL}, '${self}'`)] : []),
    sql.unsafe("COMMIT")
  ]

  const begin = (session: Session, statements: Statements) =>
    Effect.map(session.pipeline([...session.begin.map((text) => sql.unsafe(text)), ...statements]), (results) =>
      results.slice(session.begin.length)
    )

  const inSession = <A, E>(unhurried: boolean, use: (session: Session) => Effect.Effect<A, E>) => {
    const attempt = Effect.flatMap(pool.session(unhurried), (session) =>
      Effect.onExit(use(session), (exit) =>
        Exit.isSuccess(exit)
          ? session.release
          : Effect.zipRight(Effect.ignore(execute(session, "ROLLBACK")), session.release)
      )
    )
    return Effect.catchIf(
      attempt,
      (error) => codeOf(error) === LOCK_TIMEOUT,
      () => Effect.zipRight(Effect.ignore(evictStalledWriter(sql)), attempt)
    )
  }

  return {
    atOnce: (statements, announce) =>
      inSession(false, (session) =>
        Effect.map(begin(session, [keepPlans, ...statements, ...ending(announce)]), (results) => results.slice(1))
      ),
    transaction: ({ opening, announce, unhurried = false }, body) =>
      inSession(unhurried, (session) =>
        begin(session, opening).pipe(
          Effect.flatMap(body),
          Effect.zipLeft(session.pipeline(ending(announce))),
          Effect.provideService(SqlClient.TransactionConnection, [session, 0])
        )
      )
  }
}

/** The owner upgrades the tables, and the roles that served from the old ones must be able to use the new ones. */
const SHARE_TABLES = `DO $$ DECLARE share record; BEGIN
  FOR share IN
    SELECT other.oid::regclass AS name, grantee::regrole AS role
    FROM pg_class state, aclexplode(state.relacl), pg_class other
    WHERE state.oid = 'tollbell_state'::regclass AND privilege_type = 'UPDATE' AND grantee NOT IN (0, state.relowner)
      AND other.relnamespace = state.relnamespace AND other.relkind = 'r' AND other.relname ~ '^tollbell_'
      AND other.xmin = (txid_current() % 4294967296)::text::xid
  LOOP EXECUTE format('GRANT SELECT, INSERT, UPDATE, DELETE ON %s TO %s', share.name, share.role); END LOOP;
END $$`

const makeDatabase = (sql: SqlClient.SqlClient, pool: Pool, self: string, fork: Fork): Database => ({
  kind: "postgres",
  sql,
  types: { integer: "BIGINT", real: "DOUBLE PRECISION", text: `TEXT COLLATE "C"` },
  keyedByText: "",
  now: "CAST(floor(date_part('epoch', statement_timestamp()) * 1000) AS BIGINT)",
  migrationLock: "SELECT pg_advisory_xact_lock(hashtext('tollbell_migrations'))",
  afterUpgrade: SHARE_TABLES,
  migrationsTable: "SELECT 1 FROM pg_class WHERE relname = 'tollbell_migrations' AND pg_table_is_visible(oid)",
  // Another server has another start time, and a restore makes new files. A crash empties the table that holds this.
  serverId:
    "(date_part('epoch', pg_postmaster_start_time())::numeric || ' ' || pg_relation_filenode('tollbell_state'))",
  given: (columns, rows) => {
    const arrays = Object.values(columns).map((type, index) => column(sql, type, rows, index))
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
  ...makeTransactions(sql, pool, self),
  // An interrupted caller leaves at once, while its call runs on to an end that leaves the connection clean.
  run: (query) => Effect.async((resume) => fork(explained(explain)(query)).addObserver(resume))
})

/** The runtime of calls. `@effect/sql` would make a span of each statement. */
const forCalls = Effect.withTracerEnabled(Effect.runtime<never>(), false)

export const openPostgres = (url: Redacted.Redacted): Effect.Effect<StoreService, StoreError, Scope.Scope> =>
  Effect.gen(function* () {
    const [pool, self] = [yield* makePool(url), randomUUID()]
    const sql = yield* SqlClient.make({
      acquirer: statementConnection(pool),
      compiler: makeCompiler(),
      spanAttributes: []
    })
    const db = makeDatabase(sql, pool, self, forkWith(yield* forCalls))
    yield* migrate(db)
    return { ...makeSqlStore(db), reports: makeReports(db), onChange: (wake: () => void) => listen(url, self, wake) }
  }).pipe(Effect.provide(Reactivity.layer), explained(explain))
