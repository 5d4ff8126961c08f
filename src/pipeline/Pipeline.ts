/** Joins the stages: front door, detectors, outbox, actors. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { Config, follow } from "../config/Config.ts"
import { type Alerts, makeAlerts } from "../detect/alerts/Alerts.ts"
import { makeBudgets } from "../detect/budgets/Budgets.ts"
import { Coalescer } from "../detect/Coalescer.ts"
import type { Environment } from "../detect/Detector.ts"
import { makeKeys } from "../detect/keys.ts"
import { makeRefusals } from "../detect/refusals.ts"
import type { Stats } from "../events/History.ts"
import { uniqueIds } from "../events/ids.ts"
import { makeDirectOutbox } from "../outbox/direct.ts"
import { makeStoredOutbox } from "../outbox/stored.ts"
import * as Tasks from "../runtime/Tasks.ts"
import { Store } from "../store/Store.ts"
import { TargetRegistry } from "../dispatch/TargetRegistry.ts"
import { ActiveSpan } from "../telemetry/ActiveSpan.ts"
import { makeWarn } from "../telemetry/warn.ts"
import { makeFrontDoor, type Reporters } from "./frontDoor.ts"

export interface Pipeline {
  readonly environment: Environment
  readonly signals: Reporters
  readonly alerts: Alerts
  readonly stats: () => Stats
}

/** Closing the scope stops the stages from the front to the back, so that each drains into the next. */
export const makePipeline: Effect.Effect<Pipeline, never, Config | Coalescer | TargetRegistry | Store | Scope.Scope> =
  Effect.gen(function* () {
    const [config, coalescer, registry, store] = yield* Effect.all([Config, Coalescer, TargetRegistry, Store])
    const settings = yield* follow(config)
    const tasks = yield* Tasks.make

    yield* Effect.addFinalizer(() => registry.shutdown)
    const outbox = store.durable
      ? yield* makeStoredOutbox({ store, registry, config, settings, tasks })
      : makeDirectOutbox(registry, settings, tasks)

    const environment: Environment = {
      settings,
      outbox,
      routes: registry.unsafeRoutes,
      time: tasks.time,
      warn: makeWarn(tasks, 1),
      nextId: yield* uniqueIds,
      trace: yield* ActiveSpan
    }
    const refusals = makeRefusals(environment, coalescer)
    const budgets = makeBudgets(environment)
    const alerts = yield* makeAlerts(environment, config)
    const door = yield* makeFrontDoor({ refusals, budgets, alerts, keyChanged: makeKeys(environment) }, config, tasks)

    const stats = (): Stats => {
      const names = new Set([...settings().targets.map((target) => target.name), ...outbox.targets()])
      return {
        targets: Object.fromEntries([...names].map((name) => [name, outbox.ledger(name)])),
        malformed: door.malformed(),
        coalesced: refusals.coalesced(),
        evicted: coalescer.unsafeEvicted() + budgets.evicted() + alerts.evicted()
      }
    }
    return { environment, signals: door.signals, alerts, stats }
  })
