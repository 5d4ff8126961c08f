/** Saving the progress of pending deliveries, and ending or moving them. */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import type { Act } from "../../events/Audit.ts"
import { deliveryStates, type FinalState } from "../../events/History.ts"
import { PRUNE_ROWS } from "../limits.ts"
import type { QueueProgress } from "../Store.ts"
import { storedPart } from "./codec.ts"
import { type Database, type Query, type Turn, turnTable, write, writeAtOnce } from "./Database.ts"
import { countOf, cut, firstIdsOf, isolate, type RangeRow } from "./ranges.ts"
import { Tally } from "./Tally.ts"
import { isQueueOf, isRemoved } from "./queues.ts"
import { toText } from "./text.ts"
import { appendFor } from "./trail.ts"

const rangeColumns = { low: "integer", high: "integer", queue: "text" } as const

export const saveProgress = (db: Database, replica: string, byQueue: ReadonlyArray<QueueProgress>): Query<void> => {
  const { sql, given } = db
  const [self, turn, ledger] = [toText(replica), turnTable(db), sql.literal(deliveryStates.join())]
  const steps = byQueue.flatMap(({ progress, queue }) =>
    progress.map((step) => ({ step, range: [step.id, step.lastId ?? step.id, toText(queue)] }))
  )
  const isHeld = sql`(SELECT holder FROM tollbell_queues WHERE name = queue) = ${self}`
  const ends = steps.flatMap(({ step }) => [step.id - 1, step.lastId ?? step.id])
  // The queues' rows exist. They are upserted, because that finds each by its key, where a join may scan them all.
  const statements = [...cut(db, ends)]

  for (const some of Object.values(Arr.groupBy(steps, ({ step }) => step.state))) {
    const { state } = some[0].step
    const counts = state === "delivered" ? sql`true` : isHeld
    const ranges = some.map(({ range }) => range)
    // A receiver that took an event has it, even if it was given up or expired while the attempt was in flight.
    const changes = sql.literal(state === "delivered" ? "state <> 'delivered'" : "state = 'pending'")
    // The CASE hides its test from the planner. If its statistics said that none were pending, it would scan them all.
    const isMeant = sql`${counts} AND delivery BETWEEN low AND high
      AND CASE WHEN state IN ('pending', 'abandoned', 'dead') THEN addressee END = queue`
    if (state !== "pending") {
      const gains = deliveryStates.map((each) =>
        each === state ? "sum(span + 1)" : `sum(CASE WHEN state = '${each}' THEN -span - 1 ELSE 0 END)`
      )
      const added = deliveryStates.map((each) => `${each} = t.${each} + excluded.${each}`)
      statements.push(sql`
        WITH counted (queue, ${ledger}) AS MATERIALIZED (
          SELECT queue, ${sql.literal(gains.join())} FROM ${given(rangeColumns, ranges)} CROSS JOIN tollbell_progress
          WHERE ${isMeant} AND CASE WHEN ${changes} THEN true END GROUP BY queue)
        INSERT INTO tollbell_queues AS t (name, ${ledger}, revision)
        SELECT queue, ${ledger}, revision FROM ${turn} CROSS JOIN counted WHERE true
        ON CONFLICT (name) DO UPDATE SET revision = excluded.revision, ${sql.literal(added.join())}`)
    }
    const rows = given(
      { ...rangeColumns, new_progress: "json" },
      some.map(({ range, step }) => [...range, storedPart(step)])
    )
    statements.push(sql`
      UPDATE tollbell_progress SET progress = new_progress,
        state = CASE WHEN ${changes} THEN ${state} ELSE state END,
        finished_at = CASE WHEN ${changes} THEN ${sql.literal(state === "pending" ? "NULL" : db.now)} ELSE finished_at END
      FROM ${rows} WHERE ${isMeant}`)
  }

  const news = byQueue.flatMap(({ health, queue }) => (health ? [[toText(queue), health]] : []))
  if (news.length > 0)
    statements.push(sql`
      INSERT INTO tollbell_queues (name, health, revision)
      SELECT queue, new_health, revision
      FROM ${turn} CROSS JOIN ${given({ queue: "text", new_health: "json" }, news)} WHERE ${isHeld}
      ON CONFLICT (name) DO UPDATE SET revision = excluded.revision, health = excluded.health`)
  return Effect.asVoid(writeAtOnce(db, {}, statements))
}

/** Ends those of `ids` that are pending, tells their holders to start over, and counts them. */
export const end = (db: Database, turn: Turn, ids: ReadonlyArray<number>, state: FinalState): Query<number> =>
  Effect.gen(function* () {
    const ended = yield* db.sql<{ queue: string; span: number }>`
      UPDATE tollbell_progress SET state = ${state}, finished_at = ${turn.now}
      WHERE delivery ${db.among(yield* isolate(db, ids))} AND finished_at IS NULL
      RETURNING addressee AS queue, span`
    const tally = new Tally()
    for (const { span, queue } of ended) tally.end(queue, state, span + 1)
    yield* db.changes(...tally.statements(db, turnTable(db)))
    return countOf(ended)
  })

/** Deletes deliveries without touching the ledger, and counts them. */
export const remove = (db: Database, ids: ReadonlyArray<number>): Query<number> =>
  Effect.flatMap(isolate(db, ids), (chosen) =>
    db.changes(
      db.sql`DELETE FROM tollbell_progress WHERE delivery ${db.among(chosen)}`,
      db.sql`DELETE FROM tollbell_deliveries WHERE id ${db.among(chosen)}`
    )
  )

export const giveUp = (db: Database, id: number, act?: Act): Query<boolean> =>
  write(db, { announce: true }, (turn) =>
    Effect.gen(function* () {
      const wasPending = (yield* end(db, turn, [id], "abandoned")) > 0
      if (wasPending) yield* appendFor(db, act, "delivery.give_up", [id])
      return wasPending
    })
  )

export const abandon = (db: Database, target: string, when: "if removed" | "always"): Query<boolean> =>
  write(db, { announce: true }, (turn) =>
    Effect.gen(function* () {
      if (when === "if removed" && !(yield* isRemoved(db, target))) return false
      const queues = db.sql`SELECT name FROM tollbell_queues WHERE ${isQueueOf(db, target)}`
      const found = yield* db.sql<RangeRow>`
        SELECT delivery, span FROM tollbell_progress
        WHERE state = 'pending' AND addressee ${db.amongResults(queues)} LIMIT ${PRUNE_ROWS}`
      return (yield* end(db, turn, firstIdsOf(found), "abandoned")) === PRUNE_ROWS
    })
  )

export const move = (db: Database, from: string, to: string): Query<void> =>
  write(db, { announce: true }, ({ revision }) =>
    Effect.gen(function* () {
      const { sql } = db
      const oldest = sql`
        SELECT delivery FROM tollbell_progress WHERE state = 'pending' AND addressee = ${toText(from)}
        ORDER BY lane, delivery + 0 LIMIT ${PRUNE_ROWS}`
      const moved = yield* sql<RangeRow>`
        UPDATE tollbell_progress SET addressee = ${toText(to)}, was_moved = 1
        WHERE delivery ${db.amongResults(oldest)} RETURNING delivery, span`
      const count = countOf(moved)
      yield* sql`
        UPDATE tollbell_queues SET pending = pending - ${count}, epoch = epoch + 1, revision = ${revision}
        WHERE name = ${toText(from)}`
      if (count === 0) return
      yield* sql`
        INSERT INTO tollbell_queues AS t (name, pending, revision) VALUES (${toText(to)}, ${count}, ${revision})
        ON CONFLICT (name) DO UPDATE
        SET pending = t.pending + excluded.pending, epoch = t.epoch + 1, revision = excluded.revision`
    })
  )
