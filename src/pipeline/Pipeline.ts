/** Joins the stages: front door, detectors, outbox, actors. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { makeRecorder, type Recorder } from "../access/Recorder.ts"
import type { AdminService } from "../Admin.ts"
import { Config, follow } from "../config/Config.ts"
import { type Alerts, makeAlerts } from "../detect/alerts/Alerts.ts"
import { type Budgets, makeBudgets } from "../detect/budgets/Budgets.ts"
import { Coalescer, type CoalescerService } from "../detect/Coalescer.ts"
import type { Environment } from "../detect/Detector.ts"
import { localState, storedState } from "../detect/DetectorState.ts"
import { makeKeys } from "../detect/keys.ts"
import { makeNotes, type Notes } from "../detect/notes.ts"
import { makeOfferOnce } from "../detect/once.ts"
import { makePublish } from "../detect/published.ts"
import { makeRefusals } from "../detect/refusals.ts"
import { watchTargets } from "../detect/targets.ts"
import { awaitingRoutes, makeUnrouted } from "../detect/Unrouted.ts"
import type { DeliveryRecord, Stats } from "../events/History.ts"
import { uniqueIds } from "../events/ids.ts"
import type { SignalMethods } from "../events/Signal.ts"
import { type BudgetLedger, makeLedger } from "../ledger/Ledger.ts"
import { makeOutbox } from "../outbox/Outbox.ts"
import { makePricing } from "../prices/Pricing.ts"
import * as Tasks from "../runtime/Tasks.ts"
import { type Reports, Store, type Stored, StoreError } from "../store/Store.ts"
import { TargetRegistry } from "../dispatch/TargetRegistry.ts"
import { ActiveSpan } from "../telemetry/ActiveSpan.ts"
import * as Metrics from "../telemetry/metrics.ts"
import { makeWarn } from "../telemetry/warn.ts"
import { makeTraces, type TakeTraces } from "../traces/Traces.ts"
import { makeFrontDoor } from "./frontDoor.ts"
import { makeIngest } from "./ingest.ts"
import { followReports } from "./reports.ts"

export interface Pipeline {
  readonly environment: Environment
  readonly signals: SignalMethods<void>
  readonly ingest: AdminService["ingest"]
  readonly takeTraces: TakeTraces
  /** Takes what `tollbell_report` has been given, without waiting for the next poll. */
  readonly takeReports: Stored<void>
  readonly eraseReports: Reports["erase"]
  readonly alerts: Alerts
  readonly budgets: Budgets
  readonly ledger: BudgetLedger
  readonly coalescer: CoalescerService
  readonly notes: Notes
  readonly recorder: Recorder
  /** Both are exact on `memory`. On a durable store they are its latest snapshot. */
  readonly stats: () => Stats
  readonly recent: () => ReadonlyArray<DeliveryRecord>
}

const LAST_EVALUATION_MS = 5000

/** Closing the scope stops the stages from the front to the back, so that each drains into the next. */
export const makePipeline: Effect.Effect<Pipeline, never, Config | Coalescer | TargetRegistry | Store | Scope.Scope> =
  Effect.gen(function* () {
    const [config, coalescer, registry, store] = yield* Effect.all([Config, Coalescer, TargetRegistry, Store])
    const settings = yield* follow(config)
    const tasks = yield* Tasks.make

    const catchUp = Effect.mapError(config.catchUp ?? Effect.void, (error) =>
      error instanceof StoreError ? error : new StoreError({ reason: "failed", message: error.message })
    )
    const unrouted = store.durable ? makeUnrouted(catchUp, tasks) : undefined
    const plain = yield* makeOutbox({ store, registry, config, catchUp, settings, tasks })
    const outbox = unrouted ? yield* awaitingRoutes(plain, unrouted) : plain

    yield* Effect.addFinalizer(() => Effect.sync(() => Metrics.forgetStore(outbox)))
    yield* config.subscribe(({ enabled }) => (enabled ? Effect.sync(() => Metrics.watchStore(outbox)) : Effect.void))

    const environment: Environment = {
      settings,
      outbox,
      routes: registry.unsafeRoutes,
      time: tasks.time,
      state: store.durable
        ? storedState(outbox.committer, store, tasks.time, makeWarn(tasks, 1))
        : localState(outbox.committer, settings, tasks.time),
      nextId: yield* uniqueIds,
      trace: yield* ActiveSpan
    }
    const recorder = yield* makeRecorder(store)
    const notes = makeNotes(environment)
    const refusals = makeRefusals(environment, coalescer, notes, unrouted)
    const budgets = makeBudgets(environment, tasks)
    const alerts = yield* makeAlerts(environment, config, tasks)
    // A short-lived process would end before its first evaluation.
    yield* Effect.addFinalizer(() => {
      // The wait for the store counts toward `shutdown.drain`.
      outbox.beginShutdown()
      return Effect.timeoutOption(Effect.interruptible(alerts.evaluate), LAST_EVALUATION_MS)
    })
    watchTargets(environment, tasks)
    const costOf = makePricing(environment, { alerts, notes }, makeWarn(tasks, 1))
    const ledger = makeLedger({ environment, budgets, notes, store, costOf, warn: makeWarn(tasks, 1) })
    const offerOnce = makeOfferOnce(environment, notes, budgets)
    const keyChanged = makeKeys(environment, offerOnce)
    const publish = makePublish(environment, offerOnce)
    const door = yield* makeFrontDoor({ refusals, budgets, ledger, alerts, keyChanged, publish, notes }, config, tasks)

    const stats = (): Stats => {
      tasks.fork(outbox.settle)
      const names = new Set([...settings().targets.map((target) => target.name), ...outbox.targets()])
      return {
        targets: Object.fromEntries([...names].map((name) => [name, outbox.ledger(name)])),
        malformed: door.malformed(),
        coalesced: refusals.coalesced(),
        evicted: coalescer.unsafeEvicted() + budgets.evicted() + alerts.evicted() + environment.state.evicted()
      }
    }
    const recent = () => {
      tasks.fork(Effect.ignore(outbox.keepRecent))
      return outbox.recent()
    }
    const ingest = makeIngest(environment, door.signals, store)
    const takeTraces = makeTraces(environment, door.signals.usageRecorded, ledger.turnedAway, makeWarn(tasks, 1))
    const takeReports = store.reports ? yield* followReports(environment, ingest, store.reports, tasks) : Effect.void
    return {
      environment,
      signals: door.signals,
      ingest,
      takeTraces,
      takeReports,
      eraseReports: store.reports?.erase ?? (() => Effect.void),
      alerts,
      budgets,
      ledger,
      coalescer,
      notes,
      recorder,
      stats,
      recent
    }
  })
