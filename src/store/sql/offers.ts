/** The ways in which a delivery becomes pending: a group commit, and a replay. */
import * as Effect from "effect/Effect"
import { type Kind, kindOf } from "../../events/Event.ts"
import { subjectLabel } from "../../events/History.ts"
import type { Notice } from "../../events/Notice.ts"
import { Runs } from "../Runs.ts"
import { type Batch, type CommitResult, MAX_PENDING } from "../Store.ts"
import { recordAlerts } from "./alerts.ts"
import type { Database, Query } from "./Database.ts"
import { writeMemos } from "./memos.ts"
import { decodeProgress } from "./progress.ts"
import { Tally } from "./Tally.ts"
import { toLabel, toText } from "./text.ts"
import { type Turn, write } from "./write.ts"

const columns = {
  id: "integer",
  first_id: "integer",
  target: "text",
  first_progress: "json",
  kind: "text",
  event: "text",
  event_id: "text",
  subject: "text",
  alert_topic: "text",
  notice: "json"
} as const

/** The last six of `columns`. */
const describe = (notice: Notice) => {
  const { event, topic } = notice
  const subject = subjectLabel(event)
  return [
    kindOf(event.name),
    event.name,
    toLabel(event.id),
    subject === undefined ? null : toLabel(subject),
    "alert" in event && topic !== undefined ? toLabel(topic) : null,
    notice
  ] as const
}

type NewRow = readonly [
  id: number,
  firstId: number,
  target: string,
  progress: object | null,
  ...ReturnType<typeof describe>
]

const insert = ({ sql, given }: Database, { firstId, offeredAt }: Turn, rows: ReadonlyArray<NewRow>): Query<void> =>
  Effect.gen(function* () {
    if (rows.length === 0) return
    yield* sql`
      INSERT INTO tollbell_deliveries (${sql.literal(Object.keys(columns).join())}, offered_at)
      SELECT given.*, ${offeredAt} FROM ${given(columns, rows)}`
    yield* sql`
      INSERT INTO tollbell_progress (delivery, state, addressee, lane, topic, progress)
      SELECT id, 'pending', target, kind, alert_topic, first_progress FROM tollbell_deliveries WHERE id >= ${firstId}`
  })

type Queues = ReadonlyMap<string, Readonly<Record<Kind | "pending", number>>>

/** How many are pending at each of the batch's targets, and its tails. */
const queuesOf = ({ sql, among }: Database, { offers }: Batch): Query<Queues> => {
  const names = new Set<string>()
  for (const { targets } of offers) for (const name of targets) names.add(name)
  if (names.size === 0) return Effect.succeed(new Map())
  const rows = sql<{ name: string } & Record<Kind | "pending", number>>`
    SELECT name, pending, once_tail AS once, repeating_tail AS repeating FROM tollbell_targets
    WHERE name ${among([...names].map(toText))}`
  return Effect.map(rows, (rows) => new Map(rows.map((row) => [row.name, row])))
}

const plan = (batch: Batch, firstId: number, queues: Queues) => {
  const tally = new Tally()
  const runs = new Runs()
  const rows: Array<NewRow> = []
  for (const { notice, targets } of batch.offers) {
    const description = describe(notice)
    const [kind] = description
    for (const name of targets) {
      const target = toText(name)
      const queue = queues.get(target)
      if (kind === "repeating" && (queue?.pending ?? 0) + tally.pending(target) >= MAX_PENDING) {
        tally.shed(target, 1)
      } else {
        const id = firstId + rows.length
        tally.offer(target, kind, id)
        runs.add(name, kind, id, queue?.[kind] ?? 0)
        rows.push([id, id, target, null, ...description])
      }
    }
  }
  for (const { target, count } of batch.shed) tally.shed(toText(target), count)
  return { tally, rows, receipt: { runs: runs.all } }
}

export const commit = (db: Database, batch: Batch): Query<CommitResult> => {
  const size = batch.offers.reduce((sum, { targets }) => sum + targets.length, 0)
  return write(db, { ids: size, announce: size > 0 }, (turn) =>
    Effect.gen(function* () {
      const advanced = yield* db.changes(db.sql`
        INSERT INTO tollbell_batches AS b (replica, number, committed_at)
        VALUES (${toText(batch.replica)}, ${batch.number}, ${turn.now})
        ON CONFLICT (replica) DO UPDATE SET number = excluded.number, committed_at = excluded.committed_at
        WHERE b.number < excluded.number`)
      // A refusal travels as a failure, so that the transaction is rolled back.
      if (advanced === 0) return yield* Effect.fail("Duplicate" as const)
      if (!(yield* writeMemos(db, batch.memos))) return yield* Effect.fail("Conflict" as const)
      const { tally, rows, receipt } = plan(batch, turn.firstId, yield* queuesOf(db, batch))
      yield* insert(db, turn, rows)
      yield* tally.save(db, turn)
      if (batch.alerts) yield* recordAlerts(db, batch.alerts)
      return receipt
    })
  ).pipe(Effect.catchIf((refusal) => typeof refusal === "string", Effect.succeed))
}

export const reoffer = (db: Database, ids: ReadonlyArray<number>): Query<number> =>
  write(db, { ids: ids.length, announce: true }, (turn) =>
    Effect.gen(function* () {
      const { sql, among } = db
      const ended = yield* sql<{ delivery: number; progress: string | null }>`
        DELETE FROM tollbell_progress WHERE delivery ${among(ids.filter(Number.isSafeInteger))} AND state <> 'pending'
        RETURNING delivery, progress`
      const progressOf = new Map(ended.map(({ delivery, progress }) => [delivery, progress]))
      const removed = yield* sql<{ id: number; first_id: number; target: string; notice: string }>`
        DELETE FROM tollbell_deliveries WHERE id ${among([...progressOf.keys()])} RETURNING id, first_id, target, notice`
      const byId = new Map(removed.map((row) => [row.id, row]))
      const tally = new Tally()
      const rows = [...new Set(ids)]
        .flatMap((id) => byId.get(id) ?? [])
        .map(({ id: oldId, first_id, target, notice }, index): NewRow => {
          const id = turn.firstId + index
          const description = describe(JSON.parse(notice))
          const { attempts } = decodeProgress(id, "pending", progressOf.get(oldId) ?? null)
          tally.offer(target, description[0], id)
          return [id, first_id, target, { attemptCount: 0, attempts }, ...description]
        })
      yield* insert(db, turn, rows)
      yield* tally.save(db, turn)
      return rows.length
    })
  )
