import type { Attempt } from "../events/History.ts"

/** `operator` is a pause by hand; `gone`, a 410 from the receiver. */
export type PauseReason = "operator" | "gone"

/** How a target is doing. Pauses hold across replicas; the rest is what this process has seen. */
export interface Health {
  /** `idle` has made no attempt yet; `throttled` is waiting out a `Retry-After`. */
  readonly status: "idle" | "healthy" | "failing" | "probing" | "throttled" | "paused"
  readonly pause?: PauseReason
  /** Unix milliseconds. */
  readonly throttledUntil?: number
  readonly failuresInARow: number
  readonly inFlight: number
  readonly lastAttempt?: Attempt
}
