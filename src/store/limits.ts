/** What every store shares beyond the port: limits, receipts and cursors. */
import * as Effect from "effect/Effect"
import type { Kind } from "../events/Event.ts"
import type { DeliveryState } from "../events/History.ts"
import type { Run } from "./Store.ts"

/** One transaction of `prune` or `erase` ends or deletes at most this many rows of each sort. */
export const PRUNE_ROWS = 2000

/** A replica that has been silent for this long is forgotten, and its last batch number with it. */
export const REPLICA_KEPT_MS = 24 * 60 * 60 * 1000

/** What `replayable` lists when the filter names no state. */
export const undelivered: ReadonlyArray<DeliveryState> = ["dead", "dropped"]

/** Repeats a bounded step of the store until it says that there is no more. */
export const toTheEnd = <E>(step: Effect.Effect<boolean, E>): Effect.Effect<void, E> =>
  Effect.asVoid(Effect.repeat(step, { while: (more) => more }))

/** Gathers a batch's new ids into its receipt. */
export class Runs {
  readonly all: Array<Run> = []
  readonly #ids = { once: new Map<string, Array<number>>(), repeating: new Map<string, Array<number>>() }

  /** `tail` is the queue's last id before the batch. */
  add(target: string, kind: Kind, id: number, tail: number): void {
    if (this.#ids[kind].get(target)?.push(id)) return
    const ids = [id]
    this.#ids[kind].set(target, ids)
    this.all.push({ target, kind, after: tail, ids })
  }
}

/** A cursor holds the position of a page's last row, in a form that is safe in a URL. */
export const positionOf = (cursor: string): string => Buffer.from(cursor, "base64url").toString("utf16le")

/** `found` has a row past the limit if there is another page. */
export const pageOf = <Row>(
  found: ReadonlyArray<Row>,
  limit: number,
  position: (row: Row) => string
): { readonly rows: ReadonlyArray<Row>; readonly next?: string } => {
  const last = found.length > limit ? found[limit - 1] : undefined
  return { rows: found.slice(0, limit), next: last && Buffer.from(position(last), "utf16le").toString("base64url") }
}
