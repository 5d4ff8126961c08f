/** Holds the latest reports against the alert conditions, every `evaluation_interval`. */
import * as Effect from "effect/Effect"
import * as FiberHandle from "effect/FiberHandle"
import type * as Scope from "effect/Scope"
import type { ConfigService } from "../../config/Config.ts"
import type { AlertSettings } from "../../config/Settings.ts"
import type { AlertEvent } from "../../events/Event.ts"
import type { AlertRecord } from "../../events/History.ts"
import type { QuotaObserved, StatusReported } from "../../events/Signal.ts"
import type { Offer } from "../../outbox/Outbox.ts"
import type { StoreError } from "../../store/Store.ts"
import * as Metrics from "../../telemetry/metrics.ts"
import type { Environment } from "../Detector.ts"
import { findingsIn, onClock } from "./findings.ts"
import { Readings } from "./Readings.ts"
import { localStates, sharedStates } from "./states.ts"
import { step, withUnseen } from "./step.ts"

export interface Alerts {
  readonly quotaObserved: (signal: QuotaObserved) => void
  readonly statusReported: (signal: StatusReported) => void
  /** The newest first. */
  readonly active: Effect.Effect<ReadonlyArray<AlertRecord>, StoreError>
  readonly evicted: () => number
}

export const makeAlerts = (
  environment: Environment,
  config: ConfigService
): Effect.Effect<Alerts, never, Scope.Scope> =>
  Effect.gen(function* () {
    const { nextId, outbox, routes, settings, time } = environment
    const readings = new Readings(() => settings().maxSubjects)
    const states = outbox.memory ? sharedStates(environment, outbox.memory) : localStates(environment)

    /** The topics that may have a state, as of the last evaluation and the reports since. */
    let suspects = new Set<string>()

    /** Stores what the new reports say about alerts, so that a confirmed one is evaluated even after a crash. */
    const save = (): undefined => {
      const { alerts } = settings()
      if (!alerts) return
      for (const [topic, finding] of findingsIn(readings.takeUnsaved(), suspects, alerts)) {
        suspects.add(topic)
        states.update(topic, (before, convert) => withUnseen(before, onClock(finding, convert)))
      }
    }

    const reporting =
      <Signal>(take: (signal: Signal, now: number) => void) =>
      (signal: Signal) => {
        if (!settings().alerts) return
        take(signal, time.monotonic())
        outbox.memory?.defer(readings, save)
      }

    const offerOf = (topic: string, { id, ...alert }: AlertRecord, isPending: (target: string) => boolean): Offer => {
      const name = `alert.${alert.state}` as const
      const event: AlertEvent = { id, name, occurredAt: alert.updatedAt, routerId: settings().routerId, alert }
      const targets = routes()
        .match(name, undefined)
        .filter((target) => !isPending(target.name))
      return { notice: { event, topic }, targets }
    }

    const evaluate = (alerts: AlertSettings) =>
      Effect.gen(function* () {
        const known = yield* states.current
        const firing = [...known].filter(([, state]) => state.phase === "firing").map(([topic]) => topic)
        const hasPending = yield* outbox.pendingAlerts(firing)
        const [now, wall] = [time.monotonic(), time.wall()]
        const fresh = readings.takeFresh()
        const findings = findingsIn(fresh, new Set([...known.keys(), ...suspects]), alerts)
        const breached = [...findings].filter(([, finding]) => finding.breached).map(([topic]) => topic)
        suspects = new Set([...known.keys(), ...breached])
        const waiting = [...known]
          .filter(([, state]) => state.phase === "pending" || state.unseen)
          .map(([topic]) => topic)
        const subscribers = routes().match("alert.firing", undefined)

        for (const topic of new Set([...findings.keys(), ...waiting])) {
          const finding = findings.get(topic)
          const isPending = (target: string) => hasPending(topic, target)
          const mayRemind = subscribers.length === 0 || !subscribers.every((target) => isPending(target.name))
          states.update(topic, (before, convert) => {
            const circumstances = { settings: alerts, now: convert(now), wall, nextId, mayRemind }
            const taken = step(before, finding && onClock(finding, convert), circumstances)
            const isReminder = before?.phase === "firing" && taken?.state.phase === "firing"
            const offer = taken?.record && offerOf(topic, taken.record, (target) => isReminder && isPending(target))
            return taken && { state: taken.state, offer }
          })
        }

        const waits = [...fresh].flatMap((reading) => reading.oldestWaitSeconds ?? [])
        if (waits.length > 0) Metrics.oldestWait(waits.reduce((a, b) => Math.max(a, b)))
        readings.forgetBefore(now - settings().process.retentionMs)
        Metrics.alertsActive((yield* active).length)
        Metrics.alertsEvaluatedAt(wall / 1000)
      })

    const active = Effect.map(states.current, (known) =>
      [...known.values()].flatMap(({ sent }) => sent?.record ?? []).sort((a, b) => b.startedAt - a.startedAt)
    )

    // While the store is down the readings stay fresh, and the next evaluation takes them.
    const evaluateIfOn = Effect.suspend(() => {
      const { alerts } = settings()
      return alerts ? Effect.ignore(evaluate(alerts)) : Effect.void
    })

    if (outbox.memory && settings().alerts) {
      yield* Effect.ignore(Effect.map(states.current, (known) => (suspects = new Set(known.keys()))))
    }

    const evaluator = yield* FiberHandle.make()
    const runEvaluator = yield* FiberHandle.runtime(evaluator)()
    let intervalMs: number | undefined
    yield* config.subscribe(({ alerts }) =>
      Effect.suspend(() => {
        if (alerts?.evaluationIntervalMs === intervalMs) return Effect.void
        intervalMs = alerts?.evaluationIntervalMs
        if (intervalMs === undefined) return Effect.map(FiberHandle.clear(evaluator), () => Metrics.alertsActive(0))
        const rounds = Effect.forever(Effect.zipRight(time.idle(intervalMs), evaluateIfOn))
        return Effect.sync(() => void runEvaluator(Effect.interruptible(rounds)))
      })
    )

    return {
      quotaObserved: reporting((signal, now) => readings.quota(signal, now)),
      statusReported: reporting((signal, now) => readings.status(signal, now)),
      active: Effect.suspend(() => (settings().alerts ? active : Effect.succeed([]))),
      evicted: () => readings.evicted + states.evicted()
    }
  })
