/** What an actor tells the outbox, and what the outbox tells an actor. */
import type { Target } from "../config/Settings.ts"
import type { QueuedDelivery, Topics } from "./actor/Backlog.ts"
import type { Observed, Pauses } from "./Health.ts"

export type Feedback =
  /** Its health has changed, as when an attempt begins. */
  | { readonly _tag: "Changed" }
  /** An attempt failed, and its deliveries wait for the next. */
  | { readonly _tag: "Retrying"; readonly deliveries: ReadonlyArray<QueuedDelivery> }
  | { readonly _tag: "Ended"; readonly deliveries: ReadonlyArray<QueuedDelivery>; readonly state: "delivered" | "dead" }
  /** It has stopped with these still pending. */
  | { readonly _tag: "Returned"; readonly deliveries: ReadonlyArray<QueuedDelivery> }
  /** It has drained, and tells nothing more. */
  | { readonly _tag: "Closed" }

/** What holds for all actors. Times are monotonic. */
export interface Terms {
  /** Deliveries outlast the process, so a wait for a retry need not keep it alive. */
  readonly isDurable: boolean
  /** No attempt starts from then on, because another replica may take over. */
  readonly leasedUntil: number
  /** When a shutdown on a durable store began. Attempts start for `shutdown.drain` after it. */
  readonly closingSince: number
  /** Whether a scope that closes does so for a shutdown, as opposed to a reload. */
  readonly isShuttingDown: boolean
  /** How many callers wait for everything to be delivered. While any does, no batch waits to fill. */
  readonly flushes: number
}

/** The waits that a receiver is owed. Actors that send to it share them across a reload. */
export interface Waits {
  /** From `Retry-After`. */
  throttledUntil: number
  /** From `rate_limit`. */
  nextStartAt: number
}

/** An actor goes on from where another one, perhaps on another replica, left off. */
export interface ActorOptions {
  readonly target: Target
  readonly observed: Observed
  readonly pauses: Pauses
  readonly waits: Waits
  readonly topics: Topics
  readonly terms: Terms
  readonly tell: (feedback: Feedback) => void
}
