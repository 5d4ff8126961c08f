/**
 * A row of `tollbell_progress` covers a range of deliveries that have fared alike: `delivery`, and the `span` ids
 * before it. So a changeset costs a row or two, however many events it has. A range never has a gap, and is cut where
 * only a part of it changes.
 */
import type { Fragment } from "@effect/sql/Statement"
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import { PRUNE_ROWS } from "../limits.ts"
import type { Database, Query, Statements } from "./Database.ts"

/** A reader that wants a part of a range may have to read all of it. */
export const MAX_RANGE = 128

export interface RangeRow {
  readonly delivery: number
  readonly span: number
}

/**
 * Joins to the first row at or after `id`, which is its range if it has one. PostgreSQL may read a whole table for a
 * join by `=`, if it was small when the plan was made. For any other join it must look each row up.
 */
export const rangeAt = ({ sql, amongResults }: Database, id: string): Fragment =>
  sql`delivery ${amongResults(
    sql`SELECT delivery FROM tollbell_progress WHERE delivery >= ${sql.literal(id)} ORDER BY delivery LIMIT 1`
  )}`

/** Joins each range to its deliveries. */
export const DELIVERIES_OF_RANGE = "id BETWEEN delivery - span AND delivery"

export const countOf = (rows: ReadonlyArray<Pick<RangeRow, "span">>): number =>
  rows.reduce((sum, { span }) => sum + span + 1, 0)

/** The first `PRUNE_ROWS` ids that the rows cover. */
export const firstIdsOf = (rows: ReadonlyArray<RangeRow>): ReadonlyArray<number> => {
  const ids: Array<number> = []
  for (const { delivery, span } of rows) if (ids.push(...Arr.range(delivery - span, delivery)) >= PRUNE_ROWS) break
  return ids.slice(0, PRUNE_ROWS)
}

/** Makes a range end at each of `ends`. The part up to there gets a copy of the row, and the rest keeps the row. */
export const cut = (db: Database, ends: Iterable<number>): Statements => {
  const { sql, given } = db
  const sorted = [...new Set(ends)].sort((a, b) => a - b)
  if (sorted.length === 0) return []
  const cuts = given(
    { cut: "integer", previous: "integer" },
    sorted.map((end, at) => [end, sorted[at - 1] ?? 0])
  )
  const alike = sql.literal("finished_at, state, addressee, lane, topic, progress, handled, was_moved")
  return [
    sql`
      INSERT INTO tollbell_progress (delivery, span, ${alike})
      SELECT cut, cut - CASE WHEN previous < delivery - span THEN delivery - span ELSE previous + 1 END, ${alike}
      FROM ${cuts} CROSS JOIN tollbell_progress
      WHERE ${rangeAt(db, "cut")} AND cut BETWEEN delivery - span AND delivery - 1`,
    sql`
      UPDATE tollbell_progress SET span = delivery - cut - 1 FROM ${cuts}
      WHERE ${rangeAt(db, "cut + 1")} AND cut >= delivery - span`
  ]
}

/** Cuts `ids` from their neighbours, and gives them. Each row whose `delivery` is among them then covers no other. */
export const isolate = (db: Database, ids: ReadonlyArray<number>): Query<ReadonlyArray<number>> => {
  const chosen = new Set(ids.filter(Number.isSafeInteger))
  const ends = [...chosen].flatMap((id) => [
    ...(chosen.has(id - 1) ? [] : [id - 1]),
    ...(chosen.has(id + 1) ? [] : [id])
  ])
  return Effect.as(Effect.all(cut(db, ends)), [...chosen])
}
