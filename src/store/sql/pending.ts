/** Reading pending deliveries, and ending them. */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import type { DeliveryState, FinalState } from "../../events/History.ts"
import { PRUNE_ROWS } from "../limits.ts"
import type { Cursor, PendingDelivery, Settlement } from "../Store.ts"
import { decoding, storedPart } from "./codec.ts"
import { type Database, type Query, type Turn, write } from "./Database.ts"
import { Tally } from "./Tally.ts"
import { hasPause } from "./targets.ts"
import { toText } from "./text.ts"

interface Row {
  readonly place: number
  readonly id: number
  readonly receiver: string | null
  readonly progress: string | null
  readonly envelope: string
}

const readPending = ({ sql, given, amongResults }: Database, cursors: ReadonlyArray<Cursor>) =>
  Effect.gen(function* () {
    const lists = cursors.map((): Array<Row> => [])
    // SQLite cannot take a limit from the outer row, so cursors whose limits are within a factor of two share a query.
    const placed = cursors.map((cursor, place) => ({ ...cursor, place }))
    for (const group of Object.values(Arr.groupBy(placed, ({ limit }) => `${Math.clz32(limit)}`))) {
      const wanted = given(
        { place: "integer", target: "text", kind: "text", after_id: "integer" },
        group.map(({ place, target, kind, after }) => [place, toText(target), kind, after])
      )
      const next = sql`
        SELECT delivery FROM tollbell_progress
        WHERE state = 'pending' AND addressee = given.target AND lane = given.kind AND delivery + 0 > given.after_id
        ORDER BY delivery + 0 LIMIT ${group.reduce((most, { limit }) => Math.max(most, limit), 0)}`
      const rows = yield* sql<Row>`
        SELECT place, id, receiver, progress, envelope
        FROM ${wanted} CROSS JOIN tollbell_progress CROSS JOIN tollbell_deliveries
        WHERE delivery ${amongResults(next)} AND id = delivery`
      for (const row of rows) lists[row.place]?.push(row)
    }
    return lists.map((list, place) => list.sort((a, b) => a.id - b.id).slice(0, cursors[place]?.limit))
  })

/** A delivery whose event is unreadable can never be sent. It is made dead, so that it holds up no other. */
export const load = (db: Database, cursors: ReadonlyArray<Cursor>): Query<Array<Array<PendingDelivery>>> =>
  Effect.gen(function* () {
    const pages = yield* readPending(db, cursors)
    const unreadable: Array<number> = []
    const lists = yield* decoding(db, (decode) =>
      pages.map((page) => {
        const list: Array<PendingDelivery> = []
        for (const row of page) {
          const envelope = decode.envelope(row.id, row.envelope)
          const receiver = row.receiver ?? undefined
          if (envelope)
            list.push(Object.assign(decode.progress(row.id, "pending", row.progress), { envelope, receiver }))
          else unreadable.push(row.id)
        }
        return list
      })
    )
    if (unreadable.length === 0) return lists
    yield* write(db, { announce: true }, (turn) => end(db, turn, unreadable, "dead"))
    return yield* load(db, cursors)
  })

export const settle = (db: Database, replica: string, settlements: ReadonlyArray<Settlement>): Query<void> =>
  write(db, {}, (turn) =>
    Effect.gen(function* () {
      const { sql, given, among } = db
      const reports = settlements.map((settlement) => ({ ...settlement, target: toText(settlement.target) }))
      const holdings = yield* sql<{ name: string }>`
        SELECT name FROM tollbell_targets
        WHERE name ${among(reports.map(({ target }) => target))} AND holder = ${toText(replica)}`
      const held = new Set(holdings.map(({ name }) => name))

      const counted = reports.flatMap(({ target, progress }) =>
        progress
          .filter(({ state }) => state === "delivered" || held.has(target))
          .map((step) => [step.id, target, step.state, storedPart(step)])
      )
      const steps = given({ id: "integer", target: "text", new_state: "text", new_progress: "json" }, counted)
      // The CASE hides the test for pending from the planner. If its statistics said none were, it would scan them all.
      const moved = yield* sql<{ target: string; state: DeliveryState }>`
        UPDATE tollbell_progress SET state = new_state, progress = new_progress,
          finished_at = CASE WHEN new_state = 'pending' THEN finished_at ELSE ${turn.now} END
        FROM ${steps} WHERE delivery = id AND CASE WHEN finished_at IS NULL THEN addressee END = target
        RETURNING addressee AS target, state`
      if (moved.length < counted.length) {
        yield* sql`
          UPDATE tollbell_progress SET progress = new_progress FROM ${steps}
          WHERE delivery = id AND CASE WHEN state IN ('abandoned', 'dead') THEN addressee END = target`
      }
      const tally = new Tally()
      for (const { target, state } of moved) if (state !== "pending") tally.move(target, state)
      for (const report of reports) if (held.has(report.target)) tally.observe(report)
      yield* db.changes(...tally.statements(db, turn))
    })
  )

/** Ends those of `ids` that are pending, tells their holders to start over, and counts them. */
export const end = (db: Database, turn: Turn, ids: ReadonlyArray<number>, state: FinalState): Query<number> =>
  Effect.gen(function* () {
    const ended = yield* db.sql<{ target: string }>`
      UPDATE tollbell_progress SET state = ${state}, finished_at = ${turn.now}
      WHERE delivery ${db.among(ids.filter(Number.isSafeInteger))} AND finished_at IS NULL
      RETURNING addressee AS target`
    const tally = new Tally()
    for (const { target } of ended) {
      tally.move(target, state)
      tally.raiseEpoch(target)
    }
    yield* db.changes(...tally.statements(db, turn))
    return ended.length
  })

/** Deletes deliveries without touching the ledger, and counts them. */
export const remove = ({ sql, among, changes }: Database, ids: ReadonlyArray<number>): Query<number> =>
  changes(
    sql`DELETE FROM tollbell_progress WHERE delivery ${among(ids)}`,
    sql`DELETE FROM tollbell_deliveries WHERE id ${among(ids)}`
  )

export const giveUp = (db: Database, id: number): Query<boolean> =>
  write(db, { announce: true }, (turn) => Effect.map(end(db, turn, [id], "abandoned"), (count) => count > 0))

export const abandon = (db: Database, target: string, onlyIfPause?: string): Query<boolean> =>
  write(db, { announce: true }, (turn) =>
    Effect.gen(function* () {
      if (onlyIfPause !== undefined && !(yield* hasPause(db, target, onlyIfPause))) return false
      const found = yield* db.sql<{ id: number }>`
        SELECT delivery AS id FROM tollbell_progress
        WHERE state = 'pending' AND addressee = ${toText(target)} LIMIT ${PRUNE_ROWS}`
      const ids = found.map(({ id }) => id)
      return (yield* end(db, turn, ids, "abandoned")) === PRUNE_ROWS
    })
  )
