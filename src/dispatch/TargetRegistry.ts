import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { constVoid } from "effect/Function"
import * as Layer from "effect/Layer"
import * as Scope from "effect/Scope"
import type { Mutable } from "effect/Types"
import { Config } from "../config/Config.ts"
import type { Settings, Target } from "../config/Settings.ts"
import { Delivery } from "../destinations/Delivery.ts"
import { receiverOf } from "../destinations/Destination.ts"
import type { Envelope } from "../events/Envelope.ts"
import * as Tasks from "../runtime/Tasks.ts"
import { makeWatch } from "../runtime/Watch.ts"
import * as Metrics from "../telemetry/metrics.ts"
import { Topics } from "./Backlog.ts"
import type { Waits } from "./Pacing.ts"
import type { Terms } from "./Report.ts"
import { makeRoutes, type Routes, stillTakes } from "./routes.ts"
import { makeActor, type TargetActor } from "./TargetActor.ts"

export interface TargetRegistryService {
  /** A new value after each reload, swapped in together with the actors. */
  readonly unsafeRoutes: () => Routes
  /** The actor that takes new events for each target, by name. */
  readonly unsafeActors: () => ReadonlyMap<string, TargetActor>
  /** Every actor of that name: any that still drain after a reload, and then the present one. */
  readonly unsafeGenerations: (name: string) => ReadonlyArray<TargetActor>
  /** Changes the terms of every actor. The outbox uses it to say where reports go, and to pass on its lease. */
  readonly unsafeSetTerms: (terms: Partial<Terms>) => void
  /** Drains every actor, as closing the layer's scope does. */
  readonly shutdown: Effect.Effect<void>
}

/** Whether a target of that name is on, and takes an event that was routed earlier. */
export const isStillWanted = (registry: TargetRegistryService, name: string, envelope: Envelope): boolean => {
  const actor = registry.unsafeActors().get(name)
  return actor !== undefined && stillTakes(registry.unsafeRoutes(), actor.target, envelope)
}

/** An actor's scope, and what it hands on to the next actor of its target. */
interface Parts {
  readonly scope: Scope.CloseableScope
  readonly receiver: string
  readonly topics: Topics
  readonly waits: Waits
}

const make = Effect.gen(function* () {
  const config = yield* Config
  const delivery = yield* Delivery
  const tasks = yield* Tasks.make
  const watch = makeWatch(tasks)

  const terms: Mutable<Terms> = {
    isDurable: false,
    leasedUntil: Infinity,
    closingSince: Infinity,
    isShuttingDown: false,
    report: constVoid
  }
  const running = new Map<TargetActor, Parts>()
  const draining = new Map<string, ReadonlyArray<TargetActor>>()
  let actors: ReadonlyMap<string, TargetActor> = new Map()
  let routes = makeRoutes([])
  let storeVersion: number | undefined

  const generations = (name: string): ReadonlyArray<TargetActor> => {
    const present = actors.get(name)
    return [...(draining.get(name) ?? []), ...(present ? [present] : [])]
  }

  /** Closes the actor's scope in the background. `first` runs once it counts as draining. */
  const retire = (actor: TargetActor, first: (draining: ReadonlyArray<TargetActor>) => void = constVoid) => {
    const { name } = actor.target
    const scope = running.get(actor)?.scope
    const all = [...(draining.get(name) ?? []), actor]
    draining.set(name, all)
    first(all)
    const forget = Effect.sync(() => {
      const others = draining.get(name)?.filter((other) => other !== actor) ?? []
      if (others.length > 0) draining.set(name, others)
      else draining.delete(name)
      running.delete(actor)
      watch.notify()
      if (terms.isShuttingDown || generations(name).length > 0) return
      Metrics.forgetTarget(name)
      terms.report({ _tag: "Closed", target: name })
    })
    if (scope) tasks.fork(Effect.ensuring(Scope.close(scope, Exit.void), forget))
  }

  /** `unnamed` has the actors that lose their name, by receiver, so that a renamed target keeps its order and pace. */
  const start = (target: Target, unnamed: Map<string, Parts>) =>
    Effect.gen(function* () {
      const receiver = receiverOf(target)
      const earlier = generations(target.name).flatMap((actor) => running.get(actor) ?? [])
      const sameReceiver = earlier.findLast((parts) => parts.receiver === receiver) ?? unnamed.get(receiver)
      if (sameReceiver === unnamed.get(receiver)) unnamed.delete(receiver)
      const topics = (earlier.at(-1) ?? sameReceiver)?.topics ?? new Topics()
      const waits = sameReceiver?.waits ?? { throttledUntil: -Infinity, nextStartAt: -Infinity }
      const scope = yield* Scope.make()
      const actor = yield* Scope.extend(makeActor({ target, topics, waits, terms, delivery, tasks }), scope)
      running.set(actor, { scope, receiver, topics, waits })
      return actor
    })

  const apply = (settings: Settings) =>
    Effect.gen(function* () {
      const { targets } = settings
      const isByApi = settings.storeVersion !== storeVersion
      storeVersion = settings.storeVersion
      const names = new Set(targets.map(({ name }) => name))
      const unnamed = new Map<string, Parts>()
      for (const [{ target }, parts] of running) if (!names.has(target.name)) unnamed.set(parts.receiver, parts)

      const next = new Map<string, TargetActor>()
      for (const target of targets) {
        const present = actors.get(target.name)
        const isSame = present?.target.fingerprint === target.fingerprint
        next.set(target.name, isSame ? present : yield* start(target, unnamed))
      }

      const previous = actors
      actors = next
      routes = makeRoutes([...next.values()].map((actor) => actor.target))
      for (const name of next.keys()) if (!previous.has(name)) terms.report({ _tag: "Added", target: name })
      const replaced = [...previous].filter(([name, actor]) => next.get(name) !== actor)
      for (const [name, actor] of replaced) {
        const successor = next.get(name)
        const health = actor.health()
        successor?.takeOver({ ...health, failuresInARow: 0 })
        if (health.pause === "operator") successor?.pause(health.pause)
        const how = isByApi ? "DELETE" : settings.enabled ? "file" : "off"
        if (!successor) terms.report({ _tag: "Removed", target: name, how })
        // Only a healthy target drains under its old settings, and only after a file's reload.
        retire(actor, (all) => {
          for (const old of all) {
            const { failing, pause } = old.health()
            if (isByApi || failing || pause) old.stop(successor ? "return" : "abandon")
          }
        })
      }
    })

  const oneAtATime = (yield* Effect.makeSemaphore(1)).withPermits(1)

  const shutdown = Effect.gen(function* () {
    terms.isShuttingDown = true
    for (const actor of running.keys()) actor.wake()
    const present = [...actors.values()]
    actors = new Map()
    routes = makeRoutes([])
    for (const actor of present) retire(actor)
    yield* watch.until(() => running.size === 0)
  }).pipe(oneAtATime, Effect.uninterruptible)

  yield* Effect.addFinalizer(() => shutdown)
  yield* config.subscribe((settings) =>
    Effect.when(apply(settings), () => !terms.isShuttingDown).pipe(Effect.asVoid, oneAtATime, Effect.uninterruptible)
  )

  return TargetRegistry.of({
    unsafeRoutes: () => routes,
    unsafeActors: () => actors,
    unsafeGenerations: generations,
    unsafeSetTerms: (changes) => void Object.assign(terms, changes),
    shutdown
  })
})

/**
 * Keeps one actor per configured target, and the routes to them. On a reload an unchanged target keeps its actor,
 * and a changed or removed one drains in the background if it is healthy.
 *
 * @example
 * const names = Effect.map(TargetRegistry, (registry) => [...registry.unsafeActors().keys()])
 */
export class TargetRegistry extends Context.Tag("tollbell/TargetRegistry")<TargetRegistry, TargetRegistryService>() {
  static readonly layer: Layer.Layer<TargetRegistry, never, Config | Delivery> = Layer.scoped(this, make)
}
