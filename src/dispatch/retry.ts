/** Whether to try again, and when. */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import * as Intervals from "effect/ScheduleIntervals"
import type { RetryPolicy, Target } from "../config/Settings.ts"
import { isRejection, type Outcome } from "../destinations/Destination.ts"

export const isRetryable = (target: Target, { _tag, attempt }: Outcome): boolean =>
  _tag === "Retry" || (_tag === "Rejected" && target.retryOn === "all" && isRejection(attempt))

/** How long the target waits because its receiver asked it to. */
export const pauseMs = (target: Target, outcome: Outcome): number =>
  outcome._tag === "Retry" ? Math.min(outcome.retryAfterMs ?? 0, target.maxRetryAfterMs) : 0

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
