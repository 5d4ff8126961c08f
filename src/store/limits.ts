/** What the drivers agree on beyond the port. */
import type { DeliveryState } from "../events/History.ts"

/** One transaction of `prune` or `erase` ends or deletes at most this many rows of each sort. */
export const PRUNE_ROWS = 2000

/** A replica that has been silent for this long is forgotten, and its last batch number with it. */
export const REPLICA_KEPT_MS = 24 * 60 * 60 * 1000

/** What `replayable` lists when the filter names no state. */
export const undelivered: ReadonlyArray<DeliveryState> = ["dead", "dropped"]
