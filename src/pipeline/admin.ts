import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import * as Struct from "effect/Struct"
import {
  Admin,
  type AdminService,
  eachTarget,
  isKeptTotal,
  takeTraces,
  type TargetStatus,
  type TestOptions,
  type TestResult,
  turnedAway,
  UnknownTarget
} from "../Admin.ts"
import { type ConfigError, configError } from "../config/ConfigError.ts"
import { type Route, type Target, targetOf } from "../config/Settings.ts"
import { PresentWording } from "../destinations/body.ts"
import { Delivery, type DeliveryService } from "../destinations/Delivery.ts"
import type { Outcome } from "../destinations/Destination.ts"
import { wordingOf } from "../destinations/Wording.ts"
import type { Environment } from "../detect/Detector.ts"
import type { Attempt } from "../events/History.ts"
import { isOwnName, visibleTo } from "../events/own.ts"
import { subscribes } from "../dispatch/routes.ts"
import { sampleOf, TENANT_TEST_ID, TEST_ID } from "../events/sample.ts"
import { isRetryable, retryDelays } from "../dispatch/actor/Backoff.ts"
import { throttleMs } from "../dispatch/actor/Pacing.ts"
import { linkMethods } from "../portal/links.ts"
import type { Pipeline } from "./Pipeline.ts"
import { deliveryDetail } from "./requestBody.ts"
import { makeSubjects } from "./subjects.ts"

/** A test delivery: a sample event along the target's real path, past its queues, pauses and ledger. */
const sendSample = (
  { nextId, outbox, settings, time, trace }: Environment,
  delivery: DeliveryService,
  target: Target,
  { event: chosen, onAttempt = () => Effect.void, retry = false }: TestOptions
): Effect.Effect<TestResult, ConfigError> =>
  Effect.gen(function* () {
    const declared = visibleTo(target.tenant, settings().eventTypes)
    const [first] = [
      ...target.events,
      ...[...declared.keys()].filter(isOwnName).filter((name) => subscribes(target, name))
    ]
    const name = chosen ?? first
    const stamp = { id: nextId(), occurredAt: time.wall(), routerId: settings().routerId }
    const event = name && sampleOf(name, declared, stamp, target.tenant === undefined ? TEST_ID : TENANT_TEST_ID)
    if (!event) return yield* configError("event", "must be a built-in event or a declared type")
    if (target.routeOnly) {
      const attempt: Attempt = { at: time.wall(), durationMs: 0, failure: "internal", detail: "route_only" }
      return { eventId: event.id, event: event.name, delivered: false, attempts: [attempt] }
    }
    const wording = () => wordingOf(settings(), target)
    const sender = yield* Effect.provideService(delivery.open(target), PresentWording, wording)
    const message = sender.prepare([{ event, trace: trace() }])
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
    for (const last of attempts.slice(-1)) yield* outbox.saveTest(target.name, last)
    message.close(delivered ? "delivered" : "dead")
    return { eventId: event.id, event: event.name, delivered, attempts }
  }).pipe(Effect.scoped)

export const makeAdmin = (pipeline: Pipeline): Effect.Effect<AdminService, never, Delivery> =>
  Effect.gen(function* () {
    const delivery = yield* Delivery
    const { alerts, environment, ingest, recorder } = pipeline
    const { outbox, routes, settings } = environment

    const routeOf = (name: string) =>
      Effect.flatMap(outbox.settle, () => {
        const route = routes().get(name)
        return route ? Effect.succeed(route) : Effect.fail(new UnknownTarget({ target: name }))
      })

    const statusOf = <Shown extends Route>(target: Shown): TargetStatus<Shown> => ({
      target,
      health: outbox.testedHealth(target),
      ledger: outbox.ledger(target.name)
    })

    const isPaused = (name: string) => {
      const route = routes().get(name)
      return route !== undefined && outbox.health(route).pause !== undefined
    }

    return Admin.of({
      ...makeSubjects(pipeline, isPaused),
      ...(yield* linkMethods(environment.settings().process)),
      ...Struct.pick(pipeline.ledger, "setBudget", "removeBudget", "addCredit"),
      ingest,
      [isKeptTotal]: (total) => pipeline.ledger.totals.isKept(total),
      [turnedAway]: pipeline.ledger.turnedAway,
      [takeTraces]: pipeline.takeTraces,
      ready: Effect.sync(outbox.isReachable),
      targets: Effect.map(outbox.settle, () => settings().targets.map((route) => statusOf(targetOf(route)))),
      [eachTarget]: Effect.map(outbox.settle, () => ({
        routes: settings().targets,
        conditionOf: outbox.condition,
        statusOf
      })),
      totalLedger: Effect.map(outbox.settle, outbox.totalLedger),
      target: (name) => Effect.map(routeOf(name), (route) => statusOf(targetOf(route))),
      test: (name, options = {}) =>
        routeOf(name).pipe(
          Effect.zipLeft(recorder.record([{ action: "target.test", object: { target: name } }])),
          Effect.flatMap((route) => sendSample(environment, delivery, targetOf(route), options))
        ),
      pause: (name) => Effect.zipRight(routeOf(name), outbox.setPaused(name, true)),
      resume: (name) => Effect.zipRight(routeOf(name), outbox.setPaused(name, false)),
      deliveries: outbox.deliveries,
      delivery: (id, among) => deliveryDetail(environment, id, among),
      replay: (filter, onProgress = () => Effect.void) => outbox.replay(filter, onProgress),
      dismiss: outbox.dismiss,
      giveUp: outbox.giveUp,
      audit: outbox.audit,
      alerts: Effect.all({ active: alerts.active, history: outbox.alertHistory })
    })
  })
