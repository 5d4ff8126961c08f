/** A test delivery: a sample event along the target's real path, past its queues, pauses and ledger. */
import * as Effect from "effect/Effect"
import type { TestOptions, TestResult } from "../Admin.ts"
import type { Target } from "../config/Settings.ts"
import type { DeliveryService } from "../destinations/Delivery.ts"
import { isRetryable, makeBackoff, pauseMs } from "../dispatch/retry.ts"
import type { Environment } from "../detect/Detector.ts"
import type { Attempt } from "../events/History.ts"
import { sampleEvent } from "../events/sample.ts"

export const sendSample = (
  { nextId, settings, time, trace }: Environment,
  delivery: DeliveryService,
  target: Target,
  { event: chosen, onAttempt, retry }: TestOptions
): Effect.Effect<TestResult> =>
  Effect.gen(function* () {
    const [first = "rate_limit_exceeded"] = target.events
    const event = sampleEvent(chosen ?? first, { id: nextId(), occurredAt: time.wall(), routerId: settings().routerId })
    const message = (yield* delivery.open(target)).prepare([{ event, trace: trace() }])
    const backoff = makeBackoff(target.retry, 0)
    const attempts: Array<Attempt> = []

    for (;;) {
      const outcome = yield* message.attempt(attempts.length + 1)
      const { attempt } = outcome
      attempts.push(attempt)
      if (onAttempt) yield* onAttempt(attempt)
      const waitMs = retry && isRetryable(target, outcome) ? yield* backoff : undefined
      if (waitMs === undefined) {
        const delivered = attempt.failure === undefined
        message.close(delivered ? "delivered" : "dead")
        return { eventId: event.id, event: event.name, delivered, attempts }
      }
      yield* Effect.sleep(Math.max(waitMs, Math.min(pauseMs(target, outcome), target.retry.maxDelayMs)))
    }
  }).pipe(Effect.scoped)
