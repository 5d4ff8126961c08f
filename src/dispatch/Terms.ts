/** What dispatch tells the outbox, and what the outbox tells every actor. */
import type { FinalState } from "../events/History.ts"
import type { QueuedDelivery } from "./Backlog.ts"
import type { Flushes } from "./Flushes.ts"

export type Feedback = { readonly target: string } & (
  | { readonly _tag: "Started" }
  /** An attempt failed, and its deliveries wait for the next. */
  | { readonly _tag: "Retrying"; readonly deliveries: ReadonlyArray<QueuedDelivery> }
  | { readonly _tag: "Ended"; readonly deliveries: ReadonlyArray<QueuedDelivery>; readonly state: FinalState }
  /** An attempt finished after its delivery was abandoned. */
  | { readonly _tag: "LateAttempt"; readonly delivery: QueuedDelivery }
  /** An actor has stopped with these still pending. */
  | { readonly _tag: "Returned"; readonly deliveries: ReadonlyArray<QueuedDelivery> }
  /** An event that is no notice now waits at a target where only notices had failed. */
  | { readonly _tag: "Stuck" }
  /** The receiver wants no more events, and the actor has paused. */
  | { readonly _tag: "Gone" }
  /** The target has entered the configuration. */
  | { readonly _tag: "Added" }
  /** The target has left it: by a `DELETE`, with the whole section turned `off`, or out of the `file`. */
  | { readonly _tag: "Removed"; readonly how: "DELETE" | "off" | "file" }
  /** The last actor of a removed target has closed. */
  | { readonly _tag: "Closed" }
)

/** What holds for all actors. Times are monotonic. */
export interface Terms {
  /** Deliveries are also in a store, so an actor that closes can leave them pending. */
  readonly isDurable: boolean
  /** No attempt starts from then on, because another replica may take over. */
  readonly leasedUntil: number
  /** When a shutdown with a store began. Attempts start for `shutdown.drain` after it. */
  readonly closingSince: number
  /** Whether a scope that closes does so for a shutdown, as opposed to a reload. */
  readonly isShuttingDown: boolean
  readonly flushes?: Flushes
  readonly tell: (feedback: Feedback) => void
}
