/** Reads pending deliveries. They come as one text for each cursor, which is cheap to pass from a server or a thread. */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import { MAX_LISTED_DATA, upToSize, withJson } from "../limits.ts"
import type { Cursor, PendingDelivery, StoreError, StoreService } from "../Store.ts"
import { type Decoder, logUnreadable, makeDecoder } from "./codec.ts"
import { type Database, type Query, write } from "./Database.ts"
import { end } from "./pending.ts"
import { toText } from "./text.ts"

export const LISTED_DATA: string = `CASE WHEN data_size <= ${MAX_LISTED_DATA} THEN data END`

/** JSON holds no tab or line feed. A damaged row might, and must not spoil the others. */
const LINE = `replace(
  id || '\t' || first_id || '\t' || was_moved || '\t' ||
    replace(coalesce(progress, ''), '\t', ' ') || '\t' || replace(envelope, '\t', ' ') ||
    coalesce('\t' || data_size || '\t' || coalesce(${LISTED_DATA}, ''), ''), '\n', ' ')`

/** For each cursor a line for each delivery, in no order, and perhaps more than its limit. */
export const readPending = ({ sql, given }: Database, cursors: ReadonlyArray<Cursor>): Query<ReadonlyArray<string>> =>
  Effect.gen(function* () {
    const texts = cursors.map(() => "")
    // SQLite cannot take a limit from the outer row, so cursors whose limits are within a factor of two share a query.
    const placed = cursors.map((cursor, place) => ({ ...cursor, place }))
    for (const group of Object.values(Arr.groupBy(placed, ({ limit }) => `${Math.clz32(limit)}`))) {
      const wanted = given(
        { place: "integer", addressed_to: "text", kind: "text", after_id: "integer" },
        group.map(({ place, queue, kind, after }) => [place, toText(queue), kind, after])
      )
      const page = sql`
        SELECT ${sql.literal(LINE)} AS line FROM tollbell_progress CROSS JOIN tollbell_deliveries
        WHERE state = 'pending' AND addressee = addressed_to AND lane = kind AND delivery + 0 > after_id
          AND id BETWEEN CASE WHEN after_id < delivery - span THEN delivery - span ELSE after_id + 1 END AND delivery
        ORDER BY delivery + 0, id LIMIT ${group.reduce((most, { limit }) => Math.max(most, limit), 0)}`
      const rows = yield* sql<{ place: number; lines: string | null }>`
        SELECT place, (SELECT string_agg(line, '\n') FROM (${page}) AS page) AS lines FROM ${wanted}`
      for (const { lines, place } of rows) texts[place] = lines ?? ""
    }
    return texts
  })

/** The data that was too large for its line. */
export const readData = ({ among, sql }: Database, ids: ReadonlyArray<number>): Query<ReadonlyArray<DataRow>> =>
  sql<DataRow>`SELECT id, data FROM tollbell_deliveries WHERE id ${among(ids)}`

interface DataRow {
  readonly id: number
  readonly data: string
}

/** Logs `rows`. The deliveries `ids` can never be sent, so they are made dead, and hold up no other. */
export const skipUnreadable = (db: Database, rows: ReadonlyArray<string>, ids: ReadonlyArray<number>): Query<unknown> =>
  Effect.zipRight(
    logUnreadable(db, rows),
    ids.length === 0 ? Effect.void : write(db, { announce: true }, (turn) => end(db, turn, ids, "dead"))
  )

/** The steps of `load` that need the database. */
export interface Loader {
  readonly readPending: (cursors: ReadonlyArray<Cursor>) => Effect.Effect<ReadonlyArray<string>, StoreError>
  readonly readData: (ids: ReadonlyArray<number>) => Effect.Effect<ReadonlyArray<DataRow>, StoreError>
  readonly skipUnreadable: (
    rows: ReadonlyArray<string>,
    ids: ReadonlyArray<number>
  ) => Effect.Effect<unknown, StoreError>
}

/** If its `size` is over `MAX_LISTED_DATA`, it has yet to get its data. */
interface Line {
  readonly delivery: PendingDelivery
  readonly size: number
}

const decodeLines = (text: string, decode: Decoder, onUnreadable: (id: number) => void) => {
  const list: Array<Line> = []
  for (const line of text === "" ? [] : text.split("\n")) {
    const [idText, firstId, moved, progress, envelopeText = "", size = 0, data] = line.split("\t")
    const id = Number(idText)
    const bare = decode.envelope(id, envelopeText)
    const { attemptCount, attempts, backoff } = decode.progress(id, "pending", progress || null)
    if (!bare) {
      onUnreadable(id)
      continue
    }
    const [envelope, isReplay, wasMoved] = [withJson(bare, data), firstId !== idText, moved === "1"]
    list.push({
      delivery: { id, state: "pending", attemptCount, attempts, backoff, envelope, isReplay, wasMoved },
      size: Number(size)
    })
  }
  return list.sort((a, b) => a.delivery.id - b.delivery.id)
}

const isLarge = ({ size }: Line) => size > MAX_LISTED_DATA

export const makeLoad =
  (loader: Loader): StoreService["load"] =>
  (cursors) =>
    Effect.gen(function* () {
      for (;;) {
        const [rows, ids]: [Array<string>, Array<number>] = [[], []]
        const decode = makeDecoder(rows)
        const lists = (yield* loader.readPending(cursors)).map((text, place) => {
          const lines = decodeLines(text, decode, (id) => ids.push(id)).slice(0, cursors[place]?.limit)
          return upToSize(lines, ({ size }) => size, cursors[place]?.size)
        })
        if (rows.length > 0) yield* loader.skipUnreadable(rows, ids)
        if (ids.length > 0) continue

        const large = lists.flatMap((lines) => lines.filter(isLarge).map(({ delivery }) => delivery.id))
        const data = new Map(large.length > 0 ? (yield* loader.readData(large)).map((row) => [row.id, row.data]) : [])
        // One may have been erased meanwhile.
        if (!large.every((id) => data.has(id))) continue
        const completed = ({ delivery }: Line) =>
          data.has(delivery.id)
            ? { ...delivery, envelope: withJson(delivery.envelope, data.get(delivery.id)) }
            : delivery
        return lists.map((lines) => lines.map(completed))
      }
    })
