import { isTransient } from "../destinations/Destination.ts"
import type { Attempt } from "../events/History.ts"

/** `operator` is a pause by hand; `gone`, a receiver that wants no more events. */
export type PauseReason = "operator" | "gone"

/** Both are kept, since a failover can undo the operator's pause and leave the receiver's. */
export type Pauses = Readonly<Record<PauseReason, boolean>>

export const reasonOf = ({ gone, operator }: Pauses): PauseReason | undefined =>
  operator ? "operator" : gone ? "gone" : undefined

/** What a target's attempts have shown. It outlasts a change of settings and, with a store, the process. */
export interface Observed {
  /** Transient failures only. */
  readonly failuresInARow: number
  readonly lastAttempt?: Attempt
  /** Since when, in Unix milliseconds, it has failed with no success. Failures of `target.*` events alone do not count. */
  readonly failingSince?: number
}

/** How a target is doing. With a store it is the same on every replica. */
export interface Health extends Observed {
  /** `idle` has made no attempt yet; `throttled` is waiting out a `Retry-After`. */
  readonly status: "idle" | "healthy" | "failing" | "probing" | "throttled" | "paused"
  /** Whether its last attempt failed, also while it is probing, throttled or paused. */
  readonly failing: boolean
  readonly pause?: PauseReason
  /** Unix milliseconds. */
  readonly throttledUntil?: number
  readonly inFlight: number
  /** Another live process has had another URL or format under this name for half a minute or more. */
  readonly disputed?: true
  /** Given if a test is later than `lastAttempt`. Then `failing` goes by it, and so does `status` unless it waits. */
  readonly lastTest?: Attempt
}

/** As much of it as a list of targets counts and filters by. */
export type Condition = Pick<Health, "status" | "failing">

/** Hears that a target's health may have changed: by a failure, by the death of an event that is no notice, or otherwise. */
export type HealthListener = (target: string, news: "failure" | "death" | "other") => void

/** Whether the receiver gave no answer to the last attempt. The next may well hold a connection until it times out. */
export const isUnresponsive = ({ lastAttempt }: Observed): boolean =>
  lastAttempt !== undefined && isTransient(lastAttempt) && lastAttempt.status === undefined

export const healthOf = (
  { failingSince, failuresInARow, lastAttempt }: Observed,
  probeAfter: number,
  { inFlight, pause, throttledUntil }: Pick<Health, "inFlight" | "pause" | "throttledUntil">
): Health => {
  const failing = lastAttempt?.failure !== undefined
  const status = (): Health["status"] => {
    if (pause) return "paused"
    if (throttledUntil !== undefined) return "throttled"
    if (probeAfter > 0 && failuresInARow >= probeAfter) return "probing"
    if (!lastAttempt) return "idle"
    return failing ? "failing" : "healthy"
  }
  return { status: status(), failing, failingSince, pause, throttledUntil, failuresInARow, inFlight, lastAttempt }
}

const endOf = ({ at, durationMs }: Attempt): number => at + durationMs

/** Health as people are shown it. A test changes nothing in how events are sent, but it may be the latest news. */
export const withTest = (health: Health, lastTest: Attempt | undefined): Health => {
  const { lastAttempt, status } = health
  if (!lastTest || (lastAttempt && endOf(lastAttempt) >= endOf(lastTest))) return health
  const failing = lastTest.failure !== undefined
  const stays = status === "paused" || status === "throttled" || (status === "probing" && failing)
  const tested = failing ? "failing" : "healthy"
  const failingSince = failing ? health.failingSince : undefined
  return { ...health, status: stays ? status : tested, failing, failingSince, lastTest }
}
