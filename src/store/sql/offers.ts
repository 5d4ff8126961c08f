/** The ways in which a delivery becomes pending: a group commit, and a replay. */
import * as Effect from "effect/Effect"
import { alertTopic, type Envelope } from "../../events/Envelope.ts"
import { type Kind, kindOf } from "../../events/Event.ts"
import { subjectKey, teamKey } from "../../events/filter.ts"
import { Runs } from "../limits.ts"
import { type Batch, type CommitResult, MAX_PENDING } from "../Store.ts"
import { recordAlerts } from "./alerts.ts"
import { decoding } from "./codec.ts"
import { type Cell, type Database, type Query, type Turn, write } from "./Database.ts"
import { writeStates } from "./states.ts"
import { Tally } from "./Tally.ts"
import { toLabel, toText } from "./text.ts"

/** A delivery that is about to become pending. Its target is named by its column text. */
interface NewRow {
  readonly id: number
  readonly firstId: number
  readonly target: string
  readonly kind: Kind
  readonly envelope: Envelope
  readonly receiver: string | null
  /** What a replay carries over. */
  readonly progress: object | null
}

const labelOrNull = (text: string | undefined) => (text === undefined ? null : toLabel(text))

/** A delivery's `scope`, `subject` and `team`. */
export const subjectCells = (envelope: Envelope): ReadonlyArray<Cell> => [
  envelope.about?.scope ?? null,
  labelOrNull(subjectKey(envelope)),
  labelOrNull(teamKey(envelope.about))
]

const insertDeliveries = ({ sql, given }: Database, { offeredAt }: Turn, rows: ReadonlyArray<NewRow>) => {
  const added = given(
    {
      id: "integer",
      first_id: "integer",
      target: "text",
      event: "text",
      event_id: "text",
      scope: "text",
      subject: "text",
      team: "text",
      alert_topic: "text",
      envelope: "json"
    },
    rows.map(({ id, firstId, target, envelope }) => {
      const { event } = envelope
      const topic = labelOrNull(alertTopic(envelope))
      return [id, firstId, target, event.name, toLabel(event.id), ...subjectCells(envelope), topic, envelope]
    })
  )
  return sql`
    INSERT INTO tollbell_deliveries
      (id, first_id, target, event, event_id, scope, subject, team, alert_topic, envelope, offered_at)
    SELECT given.*, ${offeredAt} FROM ${added}`
}

const insertProgress = ({ sql, given }: Database, rows: ReadonlyArray<NewRow>) => {
  const added = given(
    { id: "integer", target: "text", kind: "text", topic: "text", receiver: "text", progress: "json" },
    rows.map(({ id, target, kind, envelope, receiver, progress }) => [
      id,
      target,
      kind,
      labelOrNull(alertTopic(envelope)),
      receiver,
      progress
    ])
  )
  return sql`
    INSERT INTO tollbell_progress (delivery, state, addressee, lane, topic, receiver, progress)
    SELECT id, 'pending', target, kind, topic, receiver, progress FROM ${added}`
}

const enqueuing = (db: Database, turn: Turn, rows: ReadonlyArray<NewRow>, tally: Tally) => [
  ...(rows.length === 0 ? [] : [insertDeliveries(db, turn, rows), insertProgress(db, rows)]),
  ...tally.statements(db, turn)
]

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
  const receivers = new Map(batch.receivers)
  for (const { envelope, targets } of batch.offers) {
    const kind = kindOf(envelope.event.name)
    for (const name of targets) {
      const target = toText(name)
      const queue = queues.get(target)
      if (kind === "repeating" && (queue?.pending ?? 0) + tally.pending(target) >= MAX_PENDING) {
        tally.shed(target, 1)
      } else {
        const id = firstId + rows.length
        tally.offer(target, kind, id)
        runs.add(name, kind, id, queue?.[kind] ?? 0)
        rows.push({ id, firstId: id, target, kind, envelope, receiver: receivers.get(name) ?? null, progress: null })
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
      const isRouted = turn.settingsVersion <= (batch.settingsVersion ?? Infinity)
      const isCurrent = isRouted && (yield* writeStates(db, turn, batch.states))
      const { tally, rows, receipt } = plan(batch, turn.firstId, yield* queuesOf(db, batch))
      const advance = db.sql`
        INSERT INTO tollbell_batches AS b (replica, number, committed_at)
        VALUES (${toText(batch.replica)}, ${batch.number}, ${turn.now})
        ON CONFLICT (replica) DO UPDATE SET number = excluded.number, committed_at = excluded.committed_at
        WHERE b.number < excluded.number`
      const advanced = yield* db.changes(...(isCurrent ? enqueuing(db, turn, rows, tally) : []), advance)
      // A refusal travels as a failure, so that the transaction is rolled back.
      if (advanced === 0) return yield* Effect.fail("Duplicate" as const)
      if (!isCurrent) return yield* Effect.fail("Conflict" as const)
      if (batch.alerts) yield* recordAlerts(db, batch.alerts)
      return receipt
    })
  ).pipe(Effect.catchIf((refusal) => typeof refusal === "string", Effect.succeed))
}

export const reoffer = (db: Database, ids: ReadonlyArray<number>): Query<number> =>
  write(db, { ids: ids.length, announce: true }, (turn) =>
    Effect.gen(function* () {
      const { sql, among } = db
      const finished = yield* sql<{
        id: number
        first_id: number
        target: string
        envelope: string
        receiver: string | null
        progress: string | null
      }>`
        SELECT id, first_id, target, envelope, receiver, progress FROM tollbell_progress CROSS JOIN tollbell_deliveries
        WHERE delivery ${among(ids.filter(Number.isSafeInteger))} AND state <> 'pending' AND id = delivery
          AND (handled = 'replayed') IS NOT TRUE`
      const byId = new Map(finished.map((row) => [row.id, row]))
      const tally = new Tally()
      const rows: Array<NewRow> = []
      const replayed: Array<number> = []
      yield* decoding(db, (decode) => {
        for (const old of [...new Set(ids)].flatMap((id) => byId.get(id) ?? [])) {
          const envelope = decode.envelope(old.id, old.envelope)
          if (!envelope) continue
          const [id, kind] = [turn.firstId + rows.length, kindOf(envelope.event.name)]
          const { attempts } = decode.progress(old.id, "pending", old.progress)
          tally.offer(old.target, kind, id)
          rows.push({
            id,
            firstId: old.first_id,
            target: old.target,
            kind,
            envelope,
            receiver: old.receiver,
            progress: { attemptCount: 0, attempts }
          })
          replayed.push(old.id)
        }
      })
      yield* sql`UPDATE tollbell_progress SET handled = 'replayed' WHERE delivery ${among(replayed)}`
      yield* db.changes(...enqueuing(db, turn, rows, tally))
      return rows.length
    })
  )
