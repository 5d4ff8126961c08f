/** Detector state. */
import * as Effect from "effect/Effect"
import type { StateRow } from "../Store.ts"
import type { Database, Query } from "./Database.ts"
import { fromText, toLabel, toText } from "./text.ts"
import { only, type Turn } from "./write.ts"

interface Row {
  readonly value: string
  readonly version: number
  readonly expires_at: number | null
  readonly watched_key: string | null
}

const toStateRow = (key: string, row: Row): StateRow => ({
  key,
  value: fromText(row.value),
  version: row.version,
  expiresAt: row.expires_at ?? undefined,
  watched: row.watched_key !== null
})

export const readStates = (
  { sql, among, now }: Database,
  keys: ReadonlyArray<string>
): Query<{ readonly now: number; readonly states: ReadonlyArray<StateRow> }> =>
  Effect.gen(function* () {
    const byLabel = new Map(keys.map((key) => [toLabel(key), key]))
    // The outer join brings the time even when it brings no state.
    const rows = yield* sql<Row & { now: number; label: string | null }>`
      SELECT ${sql.literal(now)} AS now, m.*
      FROM tollbell_state LEFT JOIN tollbell_detector_states m ON label ${among([...byLabel.keys()])} WHERE id = 1`
    const states = rows.flatMap((row) => {
      const key = row.label === null ? undefined : byLabel.get(row.label)
      return key === undefined ? [] : toStateRow(key, row)
    })
    return { now: (yield* only(rows)).now, states }
  })

export const watchedStates = ({ sql }: Database): Query<ReadonlyArray<StateRow>> =>
  Effect.map(
    sql<Row & { watched_key: string }>`SELECT * FROM tollbell_detector_states WHERE watched_key IS NOT NULL`,
    (rows) => rows.map((row) => toStateRow(fromText(row.watched_key), row))
  )

/** False if one of them has changed since it was read. The transaction must then be rolled back. */
export const writeStates = (
  { sql, given, changes }: Database,
  { revision }: Turn,
  states: ReadonlyArray<StateRow>
): Query<boolean> => {
  if (states.length === 0) return Effect.succeed(true)
  const rows = given(
    { label: "text", version: "integer", expires_at: "real", watched_key: "text", value: "text" },
    states.map(({ key, version, expiresAt, watched, value }) => {
      return [toLabel(key), version, expiresAt ?? null, watched ? toText(key) : null, toText(value)]
    })
  )
  const written = changes(sql`
    INSERT INTO tollbell_detector_states AS m (label, version, expires_at, watched_key, value)
    SELECT label, ${revision}, expires_at, watched_key, value FROM ${rows}
    WHERE version = coalesce((SELECT version FROM tollbell_detector_states WHERE label = given.label), 0)
    ON CONFLICT (label) DO UPDATE SET version = excluded.version, expires_at = excluded.expires_at,
      watched_key = excluded.watched_key, value = excluded.value`)
  return Effect.map(written, (count) => count === states.length)
}
