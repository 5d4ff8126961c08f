import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import * as Scope from "effect/Scope"
import { Config } from "../config/Config.ts"
import type { Settings, Target } from "../config/Settings.ts"
import { Delivery } from "../destinations/Delivery.ts"
import { receiverOf } from "../destinations/Destination.ts"
import type { Envelope } from "../events/Envelope.ts"
import * as Tasks from "../runtime/Tasks.ts"
import { makeWatch } from "../runtime/Watch.ts"
import { type Actor, spawn } from "./Actor.ts"
import { Line } from "./Line.ts"
import { makeRoutes, type Routes, stillTakes } from "./routes.ts"

export interface TargetRegistryService {
  /** A new value after each reload, swapped in together with the actors. */
  readonly unsafeRoutes: () => Routes
  /** The actor that takes new events for each target, by name. */
  readonly unsafeActors: () => ReadonlyMap<string, Actor>
  /** Every actor of that name: any that still drain after a reload, and then the present one. */
  readonly unsafeGenerations: (name: string) => ReadonlyArray<Actor>
  /** Drains every actor, as closing the layer's scope does. */
  readonly shutdown: Effect.Effect<void>
}

/** Whether a target of that name is on, and takes an event that was routed earlier. */
export const isStillWanted = (registry: TargetRegistryService, name: string, envelope: Envelope): boolean => {
  const actor = registry.unsafeActors().get(name)
  return actor !== undefined && stillTakes(registry.unsafeRoutes(), actor.target, envelope)
}

const make = Effect.gen(function* () {
  const config = yield* Config
  const delivery = yield* Delivery
  const tasks = yield* Tasks.make
  const watch = makeWatch(tasks)

  let routes = makeRoutes([])
  let actors: ReadonlyMap<string, Actor> = new Map()
  let shuttingDown = false
  const scopes = new Map<Actor, Scope.CloseableScope>()
  const draining = new Map<string, ReadonlyArray<Actor>>()
  const surroundings = { delivery, tasks, shuttingDown: () => shuttingDown }

  const generations = (name: string): ReadonlyArray<Actor> => {
    const present = actors.get(name)
    return [...(draining.get(name) ?? []), ...(present ? [present] : [])]
  }

  const retire = (actor: Actor) => {
    const { name } = actor.target
    const scope = scopes.get(actor)
    draining.set(name, [...(draining.get(name) ?? []), actor])
    const forget = Effect.sync(() => {
      const others = draining.get(name)?.filter((other) => other !== actor) ?? []
      if (others.length > 0) draining.set(name, others)
      else draining.delete(name)
      scopes.delete(actor)
      watch.notify()
    })
    if (scope) tasks.fork(Effect.ensuring(Scope.close(scope, Exit.void), forget))
  }

  /** The lines of the targets that lose their name, by URL, so that a renamed target keeps its order. */
  const orphanedLines = (targets: ReadonlyArray<Target>) => {
    const names = new Set(targets.map((target) => target.name))
    const orphans = [...scopes.keys()].filter((actor) => !names.has(actor.target.name))
    return new Map(orphans.map((actor) => [receiverOf(actor.target), actor.line]))
  }

  const start = (target: Target, orphans: Map<string, Line>) =>
    Effect.gen(function* () {
      const url = receiverOf(target)
      const inherited = generations(target.name).findLast((actor) => receiverOf(actor.target) === url)?.line
      const line = inherited ?? orphans.get(url) ?? new Line()
      if (!inherited) orphans.delete(url)
      const scope = yield* Scope.make()
      const actor = yield* Scope.extend(spawn(target, line, surroundings), scope)
      scopes.set(actor, scope)
      return actor
    })

  const apply = ({ targets }: Settings) =>
    Effect.gen(function* () {
      const orphans = orphanedLines(targets)
      const next = new Map<string, Actor>()
      for (const target of targets) {
        const present = actors.get(target.name)
        next.set(
          target.name,
          present?.target.fingerprint === target.fingerprint ? present : yield* start(target, orphans)
        )
      }

      const previous = actors
      actors = next
      routes = makeRoutes([...next.values()].map((actor) => actor.target))
      for (const [name, actor] of previous) {
        const successor = next.get(name)
        if (successor === actor) continue
        const { pause } = actor.health()
        if (pause === "operator") successor?.pause(pause)
        // Reconfiguring ends a 410's pause, also for the events that it held back.
        else if (pause === "gone" && successor?.line === actor.line) actor.pause(undefined)
        retire(actor)
      }
    })

  const oneAtATime = (yield* Effect.makeSemaphore(1)).withPermits(1)

  const shutdown = Effect.gen(function* () {
    shuttingDown = true
    for (const actor of scopes.keys()) actor.wake()
    const present = [...actors.values()]
    actors = new Map()
    routes = makeRoutes([])
    present.forEach(retire)
    yield* watch.until(() => scopes.size === 0)
  }).pipe(oneAtATime, Effect.uninterruptible)

  yield* Effect.addFinalizer(() => shutdown)
  yield* config.subscribe((settings) =>
    Effect.when(apply(settings), () => !shuttingDown).pipe(Effect.asVoid, oneAtATime, Effect.uninterruptible)
  )

  return TargetRegistry.of({
    unsafeRoutes: () => routes,
    unsafeActors: () => actors,
    unsafeGenerations: generations,
    shutdown
  })
})

/**
 * Keeps one actor per configured target, and the routes to them. On a reload an unchanged target keeps its actor,
 * and a changed or removed one drains in the background.
 *
 * @example
 * const names = Effect.map(TargetRegistry, (registry) => [...registry.unsafeActors().keys()])
 */
export class TargetRegistry extends Context.Tag("tollbell/TargetRegistry")<TargetRegistry, TargetRegistryService>() {
  static readonly layer: Layer.Layer<TargetRegistry, never, Config | Delivery> = Layer.scoped(this, make)
}
