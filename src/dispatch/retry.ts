/** Whether to try again, and when. */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import * as Intervals from "effect/ScheduleIntervals"
import type { RetryPolicy, Target } from "../config/Settings.ts"
import type { Attempt } from "../events/History.ts"

/** The receiver read the event and refused it, as opposed to being unable to take any. */
export const isRejection = ({ failure, status }: Attempt): boolean =>
  failure !== undefined && status !== undefined && status !== 429 && status < 500

export const isTransient = (attempt: Attempt): boolean =>
  attempt.failure !== undefined && attempt.failure !== "format" && !isRejection(attempt)

export const isRetryable = (target: Target, attempt: Attempt): boolean =>
  isTransient(attempt) || (target.retryOn === "all" && isRejection(attempt))

export const isGone = (target: Target, attempt: Attempt): boolean =>
  attempt.status === 410 && target.format.pausesWhenGone === true

/** How long a `Retry-After` header pauses the target. One that makes no sense pauses nothing. */
export const pauseMs = (target: Target, attempt: Attempt, header: string | undefined): number => {
  if (header === undefined || (attempt.status !== 429 && attempt.status !== 503)) return 0
  const seconds = Number(header)
  const askedMs = Number.isNaN(seconds) ? Date.parse(header) - (attempt.at + attempt.durationMs) : seconds * 1000
  return askedMs > 0 ? Math.min(askedMs, target.maxRetryAfterMs) : 0
}

/** The waits that are left to an event whose first `skipped` are behind it, as after a restart. */
const schedule = ({ initialDelayMs, maxDelayMs, maxAttempts }: RetryPolicy, skipped: number) =>
  Schedule.exponential(Math.min(initialDelayMs * 2 ** Math.min(skipped, 64), maxDelayMs)).pipe(
    Schedule.union(Schedule.spaced(maxDelayMs)),
    Schedule.jitteredWith({ min: 0.5, max: 1 }),
    Schedule.modifyDelay((_, delay) => Duration.millis(Math.ceil(Duration.toMillis(delay)))),
    Schedule.intersect(Schedule.recurs(maxAttempts - 1 - skipped))
  )

/** Each run gives the next wait in milliseconds, or nothing once the attempts are used up. */
export type Backoff = Effect.Effect<number | undefined>

/** Steps the Schedule without sleeping in it, since an event that waits holds no fiber. */
export const makeBackoff = (policy: RetryPolicy, skipped: number): Backoff => {
  const waits = schedule(policy, skipped)
  let state = waits.initial
  return Effect.map(
    Effect.suspend(() => waits.step(0, undefined, state)),
    ([next, , decision]) => {
      state = next
      return decision._tag === "Continue" ? Intervals.start(decision.intervals) : undefined
    }
  )
}
