/** Target rows, and the leases under which replicas hold them. */
import * as Effect from "effect/Effect"
import type { DeliveryState } from "../../events/History.ts"
import { LEASE_MS, LEASE_SLACK_MS, type Manifest, REMOVED, type Snapshot, type TargetRow } from "../Store.ts"
import { type Decoder, decoding } from "./codec.ts"
import { type Database, isSameServer, only, type Query, write } from "./Database.ts"
import { fromText, toText } from "./text.ts"

interface Row extends Readonly<Record<DeliveryState, number>> {
  readonly name: string
  readonly holder: string | null
  readonly epoch: number
  readonly pause: string | null
  readonly resumed_at: number
  readonly not_before: number
  readonly once_tail: number
  readonly repeating_tail: number
  readonly health: string | null
}

const toTargetRow = ({ pending, delivered, dead, dropped, abandoned, ...row }: Row, decode: Decoder): TargetRow => ({
  name: fromText(row.name),
  ledger: { offered: pending + delivered + dead + dropped + abandoned, delivered, dead, dropped, abandoned, pending },
  tail: { once: row.once_tail, repeating: row.repeating_tail },
  holder: row.holder === null ? undefined : fromText(row.holder),
  epoch: row.epoch,
  pause: row.pause === null ? undefined : fromText(row.pause),
  resumedAt: row.resumed_at,
  notBefore: row.not_before,
  health: row.health === null ? undefined : decode.health(row.name, row.health)
})

const toTargetRows = (db: Database, rows: ReadonlyArray<Row>) =>
  decoding(db, (decode) => rows.map((row) => toTargetRow(row, decode)))

/** One live lease, if there is any, beside the store's own row. */
interface Lease {
  readonly now: number
  readonly revision: number
  readonly leapt_at: number
  readonly is_same_server: boolean
  readonly settings_version: number
  readonly replica: string | null
  readonly digest: string | null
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
        settings_version, replica, ends_at,
        (SELECT digest FROM tollbell_manifests WHERE replica = tollbell_leases.replica) AS digest
      FROM tollbell_state LEFT JOIN tollbell_leases ON ends_at > ${sql.literal(db.now)} WHERE id = 1`
    const { now, revision, leapt_at, is_same_server, settings_version } = yield* only(leases)
    if (!is_same_server)
      return yield* Effect.zipRight(
        write(db, { announce: true }, () => Effect.void),
        sync(db, replica, since)
      )
    const self = toText(replica)
    const isFresh = leases.some((lease) => lease.replica === self && lease.ends_at >= now + LEASE_MS)
    // A replica holds no target before its first snapshot, so nobody can be taking one from it.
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
      FROM tollbell_targets WHERE revision > ${since}`
    const rows = revision > since ? yield* changed : []
    const alive = [replica, ...others.map(fromText)]
    return {
      now,
      revision,
      targets: yield* toTargetRows(db, rows),
      alive,
      manifests: leases.flatMap(({ replica, digest }) =>
        replica && digest ? { replica: fromText(replica), digest } : []
      ),
      settingsVersion: rows[0]?.settings_version ?? settings_version,
      ...(since > 0 && since < leapt_at && { rewound: true })
    }
  })

export const acquire = (db: Database, replica: string, targets: ReadonlyArray<string>): Query<Array<TargetRow>> =>
  Effect.gen(function* () {
    const { sql, given, among } = db
    const names = [...new Set(targets)].map(toText)
    const rows = names.map((name) => [name])
    const self = toText(replica)
    yield* renew(db, replica)
    yield* write(
      db,
      {},
      ({ now, revision }) => sql`
        INSERT INTO tollbell_targets AS t (name, holder, epoch, revision)
        SELECT name, ${self}, 1, ${revision} FROM ${given({ name: "text" }, rows)} WHERE true
        ON CONFLICT (name) DO UPDATE SET holder = excluded.holder, epoch = t.epoch + 1, revision = excluded.revision
        WHERE NOT EXISTS (SELECT 1 FROM tollbell_leases WHERE replica = t.holder AND ends_at > ${now})`
    )
    const held = yield* sql<Row>`SELECT * FROM tollbell_targets WHERE name ${among(names)} AND holder = ${self}`
    return yield* toTargetRows(db, held)
  })

export const release = (db: Database, replica: string, targets: ReadonlyArray<string>): Query<void> =>
  write(db, { announce: true }, ({ revision }) =>
    Effect.asVoid(db.sql`
      UPDATE tollbell_targets SET holder = NULL, revision = ${revision}
      WHERE name ${db.among(targets.map(toText))} AND holder = ${toText(replica)}`)
  )

export const publish = (db: Database, replica: string, manifest: Manifest | undefined): Query<void> =>
  write(db, { announce: true }, () =>
    Effect.asVoid(
      manifest === undefined
        ? db.sql`DELETE FROM tollbell_manifests WHERE replica = ${toText(replica)}`
        : db.sql`
          INSERT INTO tollbell_manifests VALUES (${toText(replica)}, ${manifest.digest}, ${toText(manifest.text)})
          ON CONFLICT (replica) DO UPDATE SET digest = excluded.digest, manifest = excluded.manifest`
    )
  )

export const manifest = ({ sql }: Database, digest: string): Query<string | undefined> =>
  Effect.map(
    sql<{ manifest: string }>`SELECT manifest FROM tollbell_manifests WHERE digest = ${digest} LIMIT 1`,
    ([row]) => row && fromText(row.manifest)
  )

export const setPause = (db: Database, target: string, reason: string | undefined, yieldsTo?: string): Query<void> =>
  write(db, { announce: true }, ({ now, revision }) =>
    Effect.asVoid(
      reason === undefined
        ? db.sql`
          INSERT INTO tollbell_targets AS t (name, resumed_at, revision) VALUES (${toText(target)}, ${now}, ${revision})
          ON CONFLICT (name) DO UPDATE
          SET pause = NULL, not_before = 0, resumed_at = excluded.resumed_at, revision = excluded.revision
          WHERE (t.pause = ${REMOVED}) IS NOT TRUE`
        : db.sql`
          INSERT INTO tollbell_targets AS t (name, pause, revision)
          VALUES (${toText(target)}, ${toText(reason)}, ${revision})
          ON CONFLICT (name) DO UPDATE SET pause = excluded.pause, revision = excluded.revision
          WHERE (t.pause IN (${REMOVED}, ${toText(yieldsTo ?? REMOVED)})) IS NOT TRUE`
    )
  )

export const hasPause = ({ sql }: Database, target: string, pause: string): Query<boolean> =>
  Effect.map(
    sql`SELECT 1 FROM tollbell_targets WHERE name = ${toText(target)} AND pause = ${toText(pause)}`,
    (rows) => rows.length > 0
  )
