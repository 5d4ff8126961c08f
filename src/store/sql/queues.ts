/** The queues' rows, and the leases under which replicas hold them. */
import type { Fragment } from "@effect/sql/Statement"
import * as Effect from "effect/Effect"
import type { NewEntry } from "../../events/Audit.ts"
import type { Attempt, DeliveryState } from "../../events/History.ts"
import { LEASE_MS, LEASE_SLACK_MS, type QueueRow, type Snapshot } from "../Store.ts"
import { type Announcement, RECEIVER_MARK } from "../rows.ts"
import { type Decoder, decoding } from "./codec.ts"
import { type Database, isSameServer, only, type Query, type Turn, turnTable, write, writeAtOnce } from "./Database.ts"
import { fromText, toText } from "./text.ts"
import { append } from "./trail.ts"

interface Row extends Readonly<Record<DeliveryState, number>> {
  readonly name: string
  readonly holder: string | null
  readonly epoch: number
  readonly pause: NonNullable<QueueRow["pause"]> | null
  readonly resumed_at: number
  readonly once_tail: number
  readonly repeating_tail: number
  readonly health: string | null
  readonly last_test: string | null
  readonly seen_at: number | null
  readonly beside_from: number | null
  readonly beside_to: number
  readonly replaced: string | null
}

const toQueueRow = ({ pending, delivered, dead, dropped, abandoned, ...row }: Row, decode: Decoder): QueueRow => ({
  name: fromText(row.name),
  ledger: { offered: pending + delivered + dead + dropped + abandoned, delivered, dead, dropped, abandoned, pending },
  tail: { once: row.once_tail, repeating: row.repeating_tail },
  holder: row.holder === null ? undefined : fromText(row.holder),
  epoch: row.epoch,
  pause: row.pause ?? undefined,
  resumedAt: row.resumed_at,
  health: row.health === null ? undefined : decode.health(row.name, row.health),
  lastTest: row.last_test === null ? undefined : decode.test(row.name, row.last_test),
  seenAt: row.seen_at ?? undefined,
  beside: row.beside_from === null ? undefined : { from: row.beside_from, to: row.beside_to },
  replaced: row.replaced === null ? undefined : decode.replaced(row.name, row.replaced)
})

/** Tests that a row is of one of the target's queues. */
export const isQueueOf = ({ sql }: Database, target: string): Fragment => {
  const first = toText(target + RECEIVER_MARK)
  return sql`(name = ${toText(target)} OR (name > ${first} AND name < ${`${first}~`}))`
}

/** One live lease, if there is any, beside the store's own row. */
interface Lease {
  readonly now: number
  readonly revision: number
  readonly leapt_at: number
  readonly is_same_server: boolean
  readonly settings_version: number
  readonly replica: string | null
  readonly ends_at: number
}

const leaseEnd = ({ sql, now }: Database) => sql`${sql.literal(now)} + ${LEASE_MS + LEASE_SLACK_MS}`

const renew = (db: Database, replica: string) => db.sql`
  INSERT INTO tollbell_leases (replica, ends_at) VALUES (${toText(replica)}, ${leaseEnd(db)})
  ON CONFLICT (replica) DO UPDATE SET ends_at = excluded.ends_at`

/** Renews a lease that is safely short of its end, and counts it. */
const extend = (db: Database, replica: string) =>
  db.changes(db.sql`
    UPDATE tollbell_leases SET ends_at = ${leaseEnd(db)}
    WHERE replica = ${toText(replica)} AND ends_at > ${db.sql.literal(db.now)} + ${LEASE_SLACK_MS}`)

export const sync = (db: Database, replica: string, since: number): Query<Snapshot> =>
  Effect.gen(function* () {
    const { sql } = db
    const leases = yield* sql<Lease>`
      SELECT ${sql.literal(db.now)} AS now, revision, leapt_at, ${sql.literal(isSameServer(db))} AS is_same_server,
        settings_version, replica, ends_at
      FROM tollbell_state LEFT JOIN tollbell_leases ON ends_at > ${sql.literal(db.now)} WHERE id = 1`
    const { now, revision, leapt_at, is_same_server, settings_version } = yield* only(leases)
    if (!is_same_server)
      return yield* Effect.zipRight(
        write(db, { announce: true }, () => Effect.void),
        sync(db, replica, since)
      )
    const self = toText(replica)
    const isFresh = leases.some((lease) => lease.replica === self && lease.ends_at >= now + LEASE_MS)
    // A replica holds no queue before its first snapshot, so nobody can be taking one from it.
    if (!isFresh && since === 0) yield* renew(db, replica)
    else if (!isFresh && (yield* extend(db, replica)) === 0) {
      // The lease has run out, so another replica may be taking over. A write waits for that, and the new read shows it.
      yield* write(db, {}, () => renew(db, replica))
      return yield* sync(db, replica, since)
    }
    const others = leases.flatMap((lease) => (lease.replica === null || lease.replica === self ? [] : lease.replica))
    // A row may be newer than the read above, and the version of the settings must not be older than any row.
    const changed = sql<Row & Pick<Lease, "settings_version">>`
      SELECT *, (SELECT settings_version FROM tollbell_state WHERE id = 1) AS settings_version
      FROM tollbell_queues WHERE revision > ${since}`
    const rows = revision > since ? yield* changed : []
    const alive = [replica, ...others.map(fromText)]
    return {
      now,
      revision,
      queues: yield* decoding(db, (decode) => rows.map((row) => toQueueRow(row, decode))),
      alive,
      settingsVersion: rows[0]?.settings_version ?? settings_version,
      ...(since > 0 && since < leapt_at && { rewound: true })
    }
  })

export const acquire = (db: Database, replica: string, queues: ReadonlyArray<string>): Query<void> => {
  const { sql } = db
  const rows = [...new Set(queues)].map((name) => [toText(name)])
  const take = sql`
    INSERT INTO tollbell_queues AS t (name, holder, epoch, revision)
    SELECT name, ${toText(replica)}, 1, revision
    FROM ${turnTable(db)} CROSS JOIN ${db.given({ name: "text" }, rows)} WHERE true
    ON CONFLICT (name) DO UPDATE SET holder = excluded.holder, epoch = t.epoch + 1, revision = excluded.revision
    WHERE NOT EXISTS (SELECT 1 FROM tollbell_leases WHERE replica = t.holder AND ends_at > ${sql.literal(db.now)})`
  return Effect.asVoid(writeAtOnce(db, {}, [renew(db, replica), take]))
}

/** A write that other replicas hear of. */
const writeAloud = (db: Database, statement: (turn: Turn) => Query<unknown>): Query<void> =>
  Effect.asVoid(write(db, { announce: true }, statement))

export const release = (db: Database, replica: string, queues: ReadonlyArray<string>): Query<void> =>
  writeAloud(
    db,
    ({ revision }) => db.sql`
      UPDATE tollbell_queues SET holder = NULL, revision = ${revision}
      WHERE name ${db.among(queues.map(toText))} AND holder = ${toText(replica)}`
  )

export const leave = (db: Database, replica: string): Query<void> =>
  writeAloud(db, () => db.sql`DELETE FROM tollbell_leases WHERE replica = ${toText(replica)}`)

export const announce = (db: Database, queues: ReadonlyArray<Announcement>): Query<void> => {
  const rows = db.given(
    { name: "text", beside_from: "integer", beside_to: "integer", replaced: "text" },
    queues.map(({ beside, name, replaced }) => [
      toText(name),
      beside?.from ?? null,
      beside?.to ?? null,
      replaced ? JSON.stringify(replaced) : null
    ])
  )
  return writeAloud(
    db,
    ({ now, revision }) => db.sql`
      INSERT INTO tollbell_queues AS t (name, beside_from, beside_to, replaced, seen_at, revision)
      SELECT name, beside_from, beside_to, replaced, ${now}, ${revision} FROM ${rows} WHERE true
      ON CONFLICT (name) DO UPDATE SET seen_at = excluded.seen_at, revision = excluded.revision,
        beside_from = coalesce(excluded.beside_from, t.beside_from), beside_to = coalesce(excluded.beside_to, t.beside_to),
        replaced = coalesce(excluded.replaced, t.replaced)`
  )
}

/** The next value of a row's `resumed_at`. It rises even within a millisecond, since that is how a resume is told. */
export const resumedAt = ({ sql }: Database, now: number): Fragment =>
  sql`CASE WHEN t.resumed_at < ${now} THEN ${now} ELSE t.resumed_at + 1 END`

export const setPaused = (
  db: Database,
  target: string,
  isPaused: boolean,
  trail?: ReadonlyArray<NewEntry>
): Query<void> =>
  writeAloud(db, ({ now, revision }) =>
    db
      .changes(db.sql`
      INSERT INTO tollbell_queues AS t (name, pause, resumed_at, revision)
      VALUES (${toText(target)}, ${isPaused ? "operator" : null}, ${isPaused ? 0 : now}, ${revision})
      ON CONFLICT (name) DO UPDATE SET pause = excluded.pause, revision = excluded.revision,
        resumed_at = ${isPaused ? db.sql`t.resumed_at` : resumedAt(db, now)}
      WHERE (t.pause = 'removed') IS NOT TRUE`)
      .pipe(Effect.tap((count) => (count > 0 ? append(db, trail) : Effect.void)))
  )

export const saveTest = (db: Database, target: string, attempt: Attempt): Query<void> =>
  writeAloud(
    db,
    ({ revision }) => db.sql`
      INSERT INTO tollbell_queues (name, last_test, revision)
      VALUES (${toText(target)}, ${JSON.stringify(attempt)}, ${revision})
      ON CONFLICT (name) DO UPDATE SET last_test = excluded.last_test, revision = excluded.revision`
  )

export const isRemoved = ({ sql }: Database, target: string): Query<boolean> =>
  Effect.map(
    sql`SELECT 1 FROM tollbell_queues WHERE name = ${toText(target)} AND pause = 'removed'`,
    (rows) => rows.length > 0
  )
