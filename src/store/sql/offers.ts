/** The ways in which a delivery becomes pending: a group commit, and a replay. */
import type { Fragment } from "@effect/sql/Statement"
import * as Effect from "effect/Effect"
import type { Act } from "../../events/Audit.ts"
import { alertTopic, type Envelope } from "../../events/Envelope.ts"
import { type Kind, kindOf } from "../../events/Event.ts"
import { subjectKey, teamKey } from "../../events/filter.ts"
import { isOwn } from "../../events/own.ts"
import { additionsOf, admitted, withJson } from "../limits.ts"
import { targetOfQueue } from "../rows.ts"
import { type Changeset, type CommitResult, MAX_PENDING, type Replayable } from "../Store.ts"
import { recordAlerts } from "./alerts.ts"
import { decoding } from "./codec.ts"
import { type Cell, type Database, only, type Query, turnTable, write, writeAtOnce } from "./Database.ts"
import { areNew, writeIds } from "./ids.ts"
import { isolate, MAX_RANGE, rangeAt } from "./ranges.ts"
import { areUnchanged, writeStates } from "./states.ts"
import { Tally } from "./Tally.ts"
import { toLabel, toText } from "./text.ts"
import { appendFor, appending } from "./trail.ts"

/** A new delivery's `place` counts from 1 in its transaction, and gives its id. Only a replay has a `first_id`. */
const envelopeColumns = {
  place: "integer",
  first_id: "integer",
  target: "text",
  event: "text",
  event_id: "text",
  scope: "text",
  subject: "text",
  team: "text",
  alert_topic: "text",
  envelope: "json"
} as const

/** An own event's data is kept apart from its envelope, so that a row can be read without it. */
export const deliveryColumns = { ...envelopeColumns, data_size: "integer", data: "long" } as const

/** New deliveries for one queue, in consecutive places. */
interface Range {
  readonly queue: string
  readonly kind: Kind
  readonly firstPlace: number
  readonly count: number
  /** Each one's alert topic, if any has one. */
  readonly topics?: ReadonlyArray<string | null>
  /** What a replay carries over. */
  readonly progress?: object
}

/** A changeset, less the rows of its deliveries. */
interface Plan extends Omit<Changeset, "offers"> {
  readonly ranges: ReadonlyArray<Range>
}

const labelOrNull = (text: string | undefined) => (text === undefined ? null : toLabel(text))

/** A delivery's `scope`, `subject` and `team`. */
export const subjectCells = (envelope: Envelope): ReadonlyArray<Cell> => [
  envelope.about?.scope ?? null,
  labelOrNull(subjectKey(envelope)),
  labelOrNull(teamKey(envelope.about))
]

const topicOf = (envelope: Envelope) => labelOrNull(alertTopic(envelope))

const deliveryCells = (place: number, firstId: number | null, target: string, envelope: Envelope): Array<Cell> => {
  const { id, name } = envelope.event
  const [scope = null, subject = null, team = null] = subjectCells(envelope)
  return [place, firstId, target, name, toLabel(id), scope, subject, team, topicOf(envelope), withJson(envelope, "")]
}

const progressCells = ({ count, firstPlace, kind, progress, queue, topics }: Range) => {
  const size = topics ? 1 : MAX_RANGE
  return Array.from({ length: Math.ceil(count / size) }, (_, at): ReadonlyArray<Cell> => {
    const span = Math.min(size, count - at * size) - 1
    return [firstPlace + at * size + span, span, toText(queue), kind, topics?.[at] ?? null, progress ?? null]
  })
}

/** Inserts `deliveries`, and makes those in `ranges` pending. */
const enqueue = ({ sql, given }: Database, turn: Fragment, deliveries: Fragment, ranges: ReadonlyArray<Range>) => {
  if (ranges.length === 0) return []
  const rows = given(
    { place: "integer", span: "integer", queue: "text", kind: "text", topic: "text", progress: "json" },
    ranges.flatMap(progressCells)
  )
  return [
    sql`
      INSERT INTO tollbell_deliveries
        (id, first_id, offered_at, target, event, event_id, scope, subject, team, alert_topic, envelope, data_size, data)
      SELECT base + place, coalesce(first_id, base + place), offered_at,
        target, event, event_id, scope, subject, team, alert_topic, envelope, data_size, data
      FROM ${turn} CROSS JOIN ${deliveries}`,
    sql`
      INSERT INTO tollbell_progress (delivery, span, state, addressee, lane, topic, progress)
      SELECT base + place, span, 'pending', queue, kind, topic, progress FROM ${turn} CROSS JOIN ${rows}`
  ]
}

/** The part of a commit that needs no database. `rows` have the `deliveryColumns`. */
export const planCommit = ({
  offers,
  ...rest
}: Changeset): { readonly plan: Plan; readonly rows: ReadonlyArray<ReadonlyArray<Cell>> } => {
  const rows: Array<ReadonlyArray<Cell>> = []
  const ranges = additionsOf(offers).map(({ envelopes, kind, queue }): Range => {
    const [firstPlace, column] = [rows.length + 1, toText(targetOfQueue(queue))]
    for (const envelope of envelopes) {
      const cells = deliveryCells(rows.length + 1, null, column, envelope)
      const json = isOwn(envelope.event) ? envelope.event.json : null
      cells.push(json && json.length, json)
      rows.push(cells)
    }
    const topics = envelopes.some((each) => alertTopic(each) !== undefined) ? envelopes.map(topicOf) : undefined
    return { queue, kind, firstPlace, count: envelopes.length, topics }
  })
  return { plan: { ...rest, ranges }, rows }
}

/** Cuts the ranges short where a queue is full, and gives the places that are left out. */
const admit = ({ ranges, shed }: Plan, nearlyFull: ReadonlyArray<{ name: string; pending: number }>) => {
  const pendingAt = new Map(nearlyFull.map(({ name, pending }) => [name, pending]))
  const tally = new Tally()
  const leftOut: Array<number> = []
  const taken = ranges.map((range) => {
    const { firstPlace, kind } = range
    const queue = toText(range.queue)
    const count = admitted(kind, range.count, (pendingAt.get(queue) ?? 0) + tally.pending(queue))
    if (count > 0) tally.offer(queue, kind, count, firstPlace + count - 1)
    tally.shed(queue, range.count - count)
    for (let at = count; at < range.count; at++) leftOut.push(firstPlace + at)
    return { ...range, count }
  })
  for (const { queue, count } of shed) tally.shed(toText(queue), count)
  return { tally, taken, leftOut }
}

/** What a commit finds once it has its turn: a row for each of its queues, or one row with no queue. */
interface Found extends Record<Kind, number> {
  readonly base: number
  readonly version: number
  /** Of the replica's last changeset. */
  readonly last_number: number | null
  readonly last_version: number | null
  readonly name: string
  readonly pending: number
}

/**
 * The first statement records the changeset unless it must be refused, and the others do nothing unless it did. It takes
 * every queue to have room, and if one may not, goes again with the queues that it found `nearlyFull`.
 */
export const commit = (
  db: Database,
  plan: Plan,
  rows: Fragment,
  nearlyFull?: ReadonlyArray<Found>
): Query<CommitResult> => {
  const { sql, among } = db
  const { alerts, number, ranges, settingsVersion = Number.MAX_SAFE_INTEGER, states, unchanged = [] } = plan
  const replica = toText(plan.replica)
  const ids = ranges.reduce((sum, { count }) => sum + count, 0)
  const names = among(ranges.map(({ queue }) => toText(queue)))
  const mostPending = nearlyFull ? Number.MAX_SAFE_INTEGER : MAX_PENDING - ids
  const turn = turnTable(db, ids, sql`revision = (SELECT revision FROM tollbell_batches WHERE replica = ${replica})`)
  const { leftOut, taken, tally } = admit(plan, nearlyFull ?? [])

  const record = sql`
    INSERT INTO tollbell_batches AS b (replica, number, committed_at, revision)
    SELECT ${replica}, ${number}, ${sql.literal(db.now)}, revision FROM tollbell_state
    WHERE id = 1 AND settings_version <= ${settingsVersion}
      AND NOT EXISTS (SELECT 1 FROM tollbell_queues WHERE name ${names} AND pending > ${mostPending})
      AND ${areUnchanged(db, [...states, ...unchanged])} AND ${areNew(db, plan.ids ?? [])}
    ON CONFLICT (replica) DO UPDATE
    SET number = excluded.number, committed_at = excluded.committed_at, revision = excluded.revision
    WHERE b.number < excluded.number`
  const find = sql<Found>`
    SELECT last_id - ${ids} AS base, s.revision AS version, number AS last_number, b.revision AS last_version,
      name, pending, once_tail AS once, repeating_tail AS repeating
    FROM tollbell_state AS s LEFT JOIN tollbell_batches AS b ON replica = ${replica}
      LEFT JOIN tollbell_queues ON name ${names}
    WHERE id = 1`
  const writes = [
    ...writeStates(db, turn, states),
    ...writeIds(db, turn, plan.ids ?? []),
    ...enqueue(db, turn, leftOut.length === 0 ? rows : sql`${rows} WHERE NOT place ${among(leftOut)}`, taken),
    ...tally.statements(db, turn),
    ...appending(db, turn, plan.trail),
    ...(alerts ? recordAlerts(db, turn, alerts) : [])
  ]

  return Effect.gen(function* () {
    const results = yield* writeAtOnce(db, { ids, announce: ids > 0 && !plan.isSentHere }, [record, find, ...writes])
    const found = results[1] as ReadonlyArray<Found>
    const { base, last_number, last_version, version } = yield* only(found)
    if (last_version === version) {
      const tails = new Map(found.map((row) => [row.name, row]))
      const runs = taken.map(({ count, firstPlace, kind, queue }) => {
        return { queue, kind, after: tails.get(toText(queue))?.[kind] ?? 0, firstId: base + firstPlace, count }
      })
      return { version, runs }
    }
    if (last_number !== null && last_number >= number) return "Duplicate"
    const full = found.filter(({ pending }) => pending > mostPending)
    return full.length > 0 ? yield* commit(db, plan, rows, full) : "Conflict"
  })
}

export const reoffer = (
  db: Database,
  wanted: ReadonlyArray<Pick<Replayable, "id" | "queue">>,
  act?: Act
): Query<number> =>
  write(db, { ids: wanted.length, announce: true }, () =>
    Effect.gen(function* () {
      const { sql, among } = db
      const queues = new Map(wanted.map(({ id, queue }) => [id, queue]))
      const finished = yield* sql<{
        id: number
        first_id: number
        target: string
        envelope: string
        progress: string | null
      }>`
        SELECT id, first_id, target, envelope, progress FROM tollbell_deliveries CROSS JOIN tollbell_progress
        WHERE id ${among([...queues.keys()].filter(Number.isSafeInteger))} AND ${rangeAt(db, "id")}
          AND state <> 'pending' AND (handled = 'replayed') IS NOT TRUE`
      const byId = new Map(finished.map((row) => [row.id, row]))
      const tally = new Tally()
      const rows: Array<ReadonlyArray<Cell>> = []
      const ranges: Array<Range> = []
      const replayed: Array<number> = []
      yield* decoding(db, (decode) => {
        for (const [id, queue] of queues) {
          const old = byId.get(id)
          const envelope = old && decode.envelope(id, old.envelope)
          if (!envelope) continue
          const [place, kind] = [rows.length + 1, kindOf(envelope.event.name)]
          const { attempts } = decode.progress(old.id, "pending", old.progress)
          tally.offer(toText(queue), kind, 1, place)
          rows.push([...deliveryCells(place, old.first_id, old.target, envelope), old.id])
          const [topics, progress] = [[topicOf(envelope)], { attemptCount: 0, attempts }]
          ranges.push({ queue, kind, firstPlace: place, count: 1, topics, progress })
          replayed.push(old.id)
        }
      })
      const turn = turnTable(db, wanted.length)
      yield* sql`UPDATE tollbell_progress SET handled = 'replayed' WHERE delivery ${among(yield* isolate(db, replayed))}`
      const ofOld = (column: string) =>
        sql.literal(`(SELECT ${column} FROM tollbell_deliveries WHERE id = old_id) AS ${column}`)
      const copies = sql`(
        SELECT *, ${ofOld("data_size")}, ${ofOld("data")} FROM ${db.given({ ...envelopeColumns, old_id: "integer" }, rows)}) AS copies`
      yield* Effect.all([...enqueue(db, turn, copies, ranges), ...tally.statements(db, turn)])
      yield* appendFor(db, act, "delivery.replay", replayed)
      return rows.length
    })
  )
