/** Whether a delivery is tried again, and its wait until then. Each one that has failed runs its own `Schedule`. */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Random from "effect/Random"
import * as Schedule from "effect/Schedule"
import type { RetryPolicy, Target } from "../config/Settings.ts"
import { isRejection, type Outcome } from "../destinations/Destination.ts"
import type { Tasks } from "../runtime/Tasks.ts"
import type { Entry } from "./Backlog.ts"

export const isRetryable = (target: Target, { _tag, attempt }: Outcome): boolean =>
  _tag === "Retry" || (_tag === "Rejected" && target.retryOn === "all" && isRejection(attempt))

/**
 * The endless delays of a delivery that has had `spent` retries, as after a restart. `onDelay` hears of each before it
 * is slept. The cap and the jitter share one combinator, because each further one costs as much as a request.
 */
export const retryDelays = (
  { initialDelayMs, maxDelayMs }: RetryPolicy,
  spent: number,
  onDelay?: (ms: number) => void
): Schedule.Schedule<unknown> =>
  Schedule.delayedEffect(Schedule.exponential(initialDelayMs * 2 ** Math.min(spent, 64)), (delay) =>
    Effect.map(Random.nextRange(0.5, 1), (jitter) => {
      const ms = Math.ceil(Math.min(Duration.toMillis(delay), maxDelayMs) * jitter)
      onDelay?.(ms)
      return Duration.millis(ms)
    })
  )

export interface Backoffs {
  /** Sleeps for the next delay of the delivery's Schedule. */
  readonly next: (entry: Entry, policy: RetryPolicy) => void
  /** Sleeps until the `dueAt` that the delivery came with. */
  readonly resume: (entry: Entry) => void
  /** Makes it due now. */
  readonly end: (entry: Entry) => void
}

interface Options {
  readonly tasks: Tasks
  /** The delivery is in a store, so its wait need not keep the process alive. */
  readonly isDurable: () => boolean
  readonly onScheduled: (entry: Entry) => void
  readonly onDue: () => void
}

export const makeBackoffs = ({ isDurable, onDue, onScheduled, tasks }: Options): Backoffs => {
  const { time } = tasks

  const sleep = (entry: Entry, wait: Effect.Effect<unknown>) => {
    const wake = () => {
      entry.cancelBackoff = undefined
      entry.queue.endBackoff(entry)
      onDue()
    }
    const cancel = tasks.fork(Effect.map(isDurable() ? time.inBackground(wait) : wait, wake))
    // The fiber has already run up to its sleep, and the delivery may have moved on meanwhile.
    if (entry.phase === "backoff") entry.cancelBackoff ??= cancel
    else cancel()
  }

  const startSchedule = (entry: Entry, policy: RetryPolicy) =>
    Schedule.driver(
      retryDelays(policy, entry.attemptCount - 1, (ms) => {
        entry.dueAt = time.monotonic() + ms
        onScheduled(entry)
      })
    )

  return {
    next: (entry, policy) => {
      const driver = entry.retries ? Effect.succeed(entry.retries) : startSchedule(entry, policy)
      sleep(
        entry,
        Effect.flatMap(driver, (retries) => Effect.orDie((entry.retries = retries).next(undefined)))
      )
    },
    resume: (entry) => sleep(entry, Effect.sleep(Math.ceil((entry.dueAt ?? 0) - time.monotonic()))),
    end: (entry) => {
      entry.cancelBackoff?.()
      entry.cancelBackoff = undefined
      entry.queue.endBackoff(entry)
    }
  }
}
