import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Iterable from "effect/Iterable"
import * as Schedule from "effect/Schedule"
import {
  Admin,
  type AdminService,
  eachTarget,
  type TargetStatus,
  type TestOptions,
  type TestResult,
  UnknownTarget
} from "../Admin.ts"
import type { Target } from "../config/Settings.ts"
import { Delivery, type DeliveryService } from "../destinations/Delivery.ts"
import type { Outcome } from "../destinations/Destination.ts"
import type { Environment } from "../detect/Detector.ts"
import type { Attempt } from "../events/History.ts"
import { sampleEvent } from "../events/sample.ts"
import { isRetryable, retryDelays } from "../dispatch/Backoff.ts"
import { throttleMs } from "../dispatch/Pacing.ts"
import type { TargetActor } from "../dispatch/TargetActor.ts"
import { TargetRegistry } from "../dispatch/TargetRegistry.ts"
import { linkMethods } from "../portal/links.ts"
import type { Pipeline } from "./Pipeline.ts"
import { makeSubjects } from "./subjects.ts"

/** A test delivery: a sample event along the target's real path, past its queues, pauses and ledger. */
const sendSample = (
  { nextId, settings, time, trace }: Environment,
  delivery: DeliveryService,
  target: Target,
  { event: chosen, onAttempt = () => Effect.void, retry = false }: TestOptions
): Effect.Effect<TestResult> =>
  Effect.gen(function* () {
    const [first = "rate_limit_exceeded"] = target.events
    const event = sampleEvent(chosen ?? first, { id: nextId(), occurredAt: time.wall(), routerId: settings().routerId })
    if (target.routeOnly) {
      const attempt: Attempt = { at: time.wall(), durationMs: 0, failure: "internal", detail: "route_only" }
      return { eventId: event.id, event: event.name, delivered: false, attempts: [attempt] }
    }
    const message = (yield* delivery.open(target)).prepare([{ event, trace: trace() }])
    const attempts: Array<Attempt> = []
    const attempt = Effect.suspend(() => message.attempt(attempts.length + 1)).pipe(
      Effect.tap((outcome) => void attempts.push(outcome.attempt)),
      Effect.tap((outcome) => onAttempt(outcome.attempt))
    )
    const schedule = Schedule.identity<Outcome>().pipe(
      Schedule.zipLeft(retryDelays(target.retry, 0)),
      Schedule.whileInput(
        (outcome: Outcome) => retry && attempts.length < target.retry.maxAttempts && isRetryable(target, outcome)
      ),
      Schedule.modifyDelay((outcome, delay) =>
        Duration.max(delay, Math.min(throttleMs(target, outcome), target.retry.maxDelayMs))
      )
    )
    const delivered = (yield* Effect.repeat(attempt, schedule))._tag === "Delivered"
    message.close(delivered ? "delivered" : "dead")
    return { eventId: event.id, event: event.name, delivered, attempts }
  }).pipe(Effect.scoped)

export const makeAdmin = (pipeline: Pipeline): Effect.Effect<AdminService, never, Delivery | TargetRegistry> =>
  Effect.gen(function* () {
    const [delivery, registry] = yield* Effect.all([Delivery, TargetRegistry])
    const { alerts, environment, ingest } = pipeline
    const { outbox } = environment

    const actorOf = (name: string) =>
      Effect.suspend(() => {
        const actor = registry.unsafeActors().get(name)
        return actor ? Effect.succeed(actor) : Effect.fail(new UnknownTarget({ target: name }))
      })

    const statusOf = (actor: TargetActor): TargetStatus => ({
      target: actor.target,
      health: outbox.health(actor),
      ledger: outbox.ledger(actor.target.name)
    })

    const isPaused = (name: string) => {
      const actor = registry.unsafeActors().get(name)
      return actor !== undefined && outbox.health(actor).pause !== undefined
    }

    const statuses = () => Iterable.map(registry.unsafeActors().values(), statusOf)

    return Admin.of({
      ...makeSubjects(pipeline, isPaused),
      ...(yield* linkMethods(environment.settings().process)),
      ingest,
      ready: Effect.sync(outbox.isReachable),
      targets: Effect.sync(() => [...statuses()]),
      [eachTarget]: statuses,
      totalLedger: Effect.sync(outbox.totalLedger),
      target: (name) => Effect.map(actorOf(name), statusOf),
      test: (name, options = {}) =>
        Effect.flatMap(actorOf(name), ({ target }) => sendSample(environment, delivery, target, options)),
      pause: (name) => Effect.zipRight(actorOf(name), outbox.setPaused(name, true)),
      resume: (name) => Effect.zipRight(actorOf(name), outbox.setPaused(name, false)),
      deliveries: outbox.deliveries,
      replay: (filter, onProgress = () => Effect.void) => outbox.replay(filter, onProgress),
      dismiss: outbox.dismiss,
      giveUp: outbox.giveUp,
      alerts: Effect.all({ active: alerts.active, history: outbox.alertHistory })
    })
  })
