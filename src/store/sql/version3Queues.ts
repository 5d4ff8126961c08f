/** Version 2 had one queue for each target, and stamped each delivery with its receiver. Version 3 has one for each receiver. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import { queueName, RECEIVER_MARK, type SharedHealth, targetOfQueue } from "../rows.ts"
import { decoding } from "./codec.ts"
import type { Database, Query } from "./Database.ts"
import { toText } from "./text.ts"

/** A stamp was the receiver's digest, of eight characters, a space, and the digest of the settings. */
const splitByReceiver = ({ sql }: Database) =>
  Effect.gen(function* () {
    yield* sql`
      UPDATE tollbell_progress SET addressee = addressee || ${RECEIVER_MARK} || substr(receiver, 1, 8)
      WHERE receiver IS NOT NULL AND state <> 'delivered'`
    const backlogs = yield* sql<{ queue: string; count: number }>`
      SELECT addressee AS queue, sum(span + 1) AS count FROM tollbell_progress
      WHERE state = 'pending' AND receiver IS NOT NULL GROUP BY addressee`
    for (const { count, queue } of backlogs) {
      yield* sql`UPDATE tollbell_queues SET pending = pending - ${count} WHERE name = ${targetOfQueue(queue)}`
      yield* sql`
        INSERT INTO tollbell_queues (name, pending, revision)
        SELECT ${queue}, ${count}, revision FROM tollbell_state WHERE true
        ON CONFLICT (name) DO UPDATE SET pending = excluded.pending`
    }
  })

const GONE = "gone:"

/** A 410 was a pause that named the settings which drew it, and the receiver's waits had a column. */
const moveIntoHealth = (db: Database) =>
  Effect.gen(function* () {
    const { sql } = db
    const rows = yield* sql<{ name: string; pause: string; resumed_at: number; not_before: number; health: string }>`
      SELECT name, coalesce(pause, '') AS pause, resumed_at, not_before, coalesce(health, '') AS health
      FROM tollbell_queues WHERE pause LIKE ${`${GONE}%`} OR not_before > ${sql.literal(db.now)}`
    for (const { health: text, name, not_before, pause, resumed_at } of rows) {
      const before = text ? yield* decoding(db, (decode) => decode.health(name, text)) : undefined
      const health: SharedHealth = {
        ...(before ?? { settings: "", failuresInARow: 0, inFlight: [] }),
        ...(pause.startsWith(GONE) && { settings: pause.slice(GONE.length), isGone: true }),
        resumedAt: resumed_at,
        throttledUntil: not_before
      }
      yield* sql`UPDATE tollbell_queues SET health = ${JSON.stringify(health)} WHERE name = ${name}`
    }
    yield* sql`UPDATE tollbell_queues SET pause = NULL WHERE pause NOT IN ('operator', 'removed')`
  })

/** Health names its settings, and a stamp tells which receiver those had. No later receiver should start from it. */
const moveHealth = ({ sql }: Database) =>
  Effect.gen(function* () {
    const moved = yield* sql<{ name: string }>`
      INSERT INTO tollbell_queues (name, health, revision)
      SELECT name || ${RECEIVER_MARK} || substr(receiver, 1, 8), health, revision
      FROM (SELECT DISTINCT addressee, receiver FROM tollbell_progress) AS stamps JOIN tollbell_queues ON name = addressee
      WHERE health LIKE '%"' || substr(receiver, 10) || '"%' RETURNING name`
    for (const { name } of moved)
      yield* sql`UPDATE tollbell_queues SET health = NULL WHERE name = ${targetOfQueue(name)}`
  })

const Claim = Schema.Struct({ since: Schema.Number, at: Schema.Number, heirs: Schema.optional(Schema.Unknown) })
const byName = <A, I>(value: Schema.Schema<A, I>) => Schema.Array(Schema.Tuple(Schema.String, value))
const decodeClaims = Schema.decodeUnknownOption(Schema.parseJson(byName(byName(Claim))))

/** One state held the times at which each receiver had run beside another. A reload gave a claim heirs, and so ended it. */
const moveClaims = ({ sql }: Database) =>
  Effect.gen(function* () {
    const [state] = yield* sql<{ value: string }>`
      DELETE FROM tollbell_detector_states WHERE label = 'claims' RETURNING value`
    for (const [target, claims] of Option.getOrElse(decodeClaims(state?.value), () => [])) {
      for (const [receiver, { at, since }] of claims.filter(([, { heirs }]) => !heirs)) {
        yield* sql`
          INSERT INTO tollbell_queues (name, beside_from, beside_to, revision)
          SELECT ${toText(queueName(target, receiver))}, ${since}, ${at}, revision FROM tollbell_state WHERE true
          ON CONFLICT (name) DO UPDATE SET beside_from = excluded.beside_from, beside_to = excluded.beside_to`
      }
    }
  })

export const queuesByReceiver = (db: Database): ReadonlyArray<string | Query<void>> => [
  `ALTER TABLE tollbell_targets RENAME TO tollbell_queues`,
  `ALTER TABLE tollbell_progress ADD COLUMN was_moved ${db.types.integer} NOT NULL DEFAULT 0`,
  ...["seen_at", "beside_from", "beside_to"].map(
    (column) => `ALTER TABLE tollbell_queues ADD COLUMN ${column} ${db.types.integer}`
  ),
  ...["replaced", "last_test"].map((column) => `ALTER TABLE tollbell_queues ADD COLUMN ${column} ${db.types.text}`),
  moveIntoHealth(db),
  moveHealth(db),
  splitByReceiver(db),
  moveClaims(db),
  `ALTER TABLE tollbell_queues DROP COLUMN not_before`,
  `ALTER TABLE tollbell_progress DROP COLUMN receiver`,
  `DROP TABLE tollbell_manifests`
]
