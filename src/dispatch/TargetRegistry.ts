import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { constVoid } from "effect/Function"
import * as Layer from "effect/Layer"
import type { Mutable } from "effect/Types"
import { Config, type TargetChanges } from "../config/Config.ts"
import type { Settings, Target } from "../config/Settings.ts"
import { Delivery, type DeliveryService } from "../destinations/Delivery.ts"
import { receiverOf } from "../destinations/Destination.ts"
import type { Envelope } from "../events/Envelope.ts"
import { fittingHeap } from "../runtime/heap.ts"
import * as Tasks from "../runtime/Tasks.ts"
import { makeWatch } from "../runtime/Watch.ts"
import * as Metrics from "../telemetry/metrics.ts"
import type { Terms } from "./Terms.ts"
import { makeRoutes, type Routes, stillTakes } from "./routes.ts"
import { lendSenders } from "./Senders.ts"
import { makeActor, type TargetActor } from "./TargetActor.ts"
import { TargetHandle } from "./TargetHandle.ts"

export interface TargetRegistryService {
  /** A new value after each reload, swapped in together with the actors. */
  readonly unsafeRoutes: () => Routes
  /** The actor that takes new events for each target, by name. */
  readonly unsafeActors: () => ReadonlyMap<string, TargetActor>
  /** Every actor of that name: any that still drain after a reload, and then the present one. */
  readonly unsafeGenerations: (name: string) => ReadonlyArray<TargetActor>
  /** Whether an actor of that name is running. An idle target may have none, and answers all the same. */
  readonly unsafeIsAwake: (name: string) => boolean
  /** For how many targets without an actor it is worth making one now. */
  readonly unsafeRoomToWake: () => number
  /** Changes the terms of every actor. The outbox uses it to say where feedback goes, and to pass on its lease. */
  readonly unsafeSetTerms: (terms: Partial<Terms>) => void
  /** Drains every actor, as closing the layer's scope does. */
  readonly shutdown: Effect.Effect<void>
}

/** Whether a target of that name is on, and takes an event that was routed earlier. */
export const isStillWanted = (registry: TargetRegistryService, name: string, envelope: Envelope): boolean => {
  const actor = registry.unsafeActors().get(name)
  return actor !== undefined && stillTakes(registry.unsafeRoutes(), actor.target, envelope)
}

/** This many targets have an actor and connections at all times. The others have them only while they are in use. */
export class ResidentTargets extends Context.Reference<ResidentTargets>()("tollbell/ResidentTargets", {
  defaultValue: () => 1000
}) {}

/** An actor that is not resident is retired after it has been idle for this long, or twice that. */
const IDLE_MS = 30_000
/** Making an actor costs its event 60 µs, so this many stay. An idle one takes a ninth of the memory allowed for it. */
const MAX_IDLE_VISITORS = fittingHeap(60_000, 20_000)
/** Past that, idle actors are retired whenever this many have been made, so that a crowd passes in little memory. */
const WAKES_PER_SWEEP = 500

const make = Effect.gen(function* () {
  const config = yield* Config
  const delivery = yield* Delivery
  const maxResidents = yield* ResidentTargets
  const tasks = yield* Tasks.make
  const watch = makeWatch(tasks)

  const terms: Mutable<Terms> = {
    isDurable: false,
    leasedUntil: Infinity,
    closingSince: Infinity,
    isShuttingDown: false,
    tell: constVoid
  }
  const lent = lendSenders(delivery, tasks, () => parked.size > 0 && tasks.nextTurn(wakeParked))
  const actors = new Map<string, TargetHandle>()
  const draining = new Map<string, ReadonlyArray<TargetHandle>>()
  const residents = new Set<TargetHandle>()
  /** The other present targets that have an actor now. */
  const visitors = new Set<TargetHandle>()
  /** Without a store, the targets whose deliveries wait for room to wake. With one, they wait in the store. */
  const parked = new Set<TargetHandle>()
  /** How many new actors have yet to ask for a sender. */
  let starting = 0
  let routes = makeRoutes([])
  let storeVersion: number | undefined

  const generations = (name: string): ReadonlyArray<TargetHandle> => {
    const present = actors.get(name)
    return [...(draining.get(name) ?? []), ...(present ? [present] : [])]
  }

  const isAwake = (name: string) => draining.has(name) || (actors.get(name)?.isAwake ?? false)

  const start = (handle: TargetHandle, through: DeliveryService) =>
    handle.start((topics, waits) =>
      makeActor({ target: handle.target, topics, waits, terms, delivery: through, tasks })
    )

  const sleepIdle = (sparesRecent: boolean) => {
    for (const handle of visitors) {
      const wasInUse = handle.isInUse
      handle.isInUse = handle.deliveries.size + handle.inFlight().length > 0
      if (handle.isInUse || (wasInUse && sparesRecent)) continue
      visitors.delete(handle)
      tasks.fork(Effect.uninterruptible(handle.sleep()))
      if (!isAwake(handle.target.name)) Metrics.forgetTarget(handle.target.name)
    }
  }

  const sweep = tasks.alarm(() => {
    sleepIdle(true)
    isSweeping = false
    sweepLater()
  })
  let isSweeping = false
  let wakes = 0
  const sweepLater = () => {
    if (isSweeping || visitors.size === 0) return
    isSweeping = true
    sweep.set(tasks.time.monotonic() + IDLE_MS, true)
  }

  const host = {
    time: tasks.time,
    putsOff: (handle: TargetHandle) =>
      !terms.isDurable && (parked.size > 0 || starting >= lent.room()) && parked.add(handle).has(handle),
    wake: (handle: TargetHandle) => {
      if (actors.get(handle.target.name) !== handle) return
      parked.delete(handle)
      starting++
      tasks.nextTurn(() => {
        starting--
        wakeParked()
      })
      // A lent sender opens later, so this has ended by the time that it returns.
      tasks.fork(start(handle, lent))
      visitors.add(handle)
      sweepLater()
      if (++wakes % WAKES_PER_SWEEP === 0 && visitors.size > MAX_IDLE_VISITORS) tasks.nextTurn(() => sleepIdle(false))
    }
  }

  const wakeParked = (): void => {
    for (const handle of parked) {
      if (starting >= lent.room()) return
      host.wake(handle)
    }
  }

  /** Closes the handle in the background. `first` runs once it counts as draining. */
  const retire = (handle: TargetHandle, first: (draining: ReadonlyArray<TargetActor>) => void = constVoid) => {
    const { name } = handle.target
    const all = [...(draining.get(name) ?? []), handle]
    residents.delete(handle)
    visitors.delete(handle)
    draining.set(name, all)
    first(all)
    const forget = () => {
      const others = draining.get(name)?.filter((other) => other !== handle) ?? []
      if (others.length > 0) draining.set(name, others)
      else draining.delete(name)
      watch.notify()
      if (terms.isShuttingDown || generations(name).length > 0) return
      Metrics.forgetTarget(name)
      terms.tell({ _tag: "Closed", target: name })
    }
    if (handle.isAwake) tasks.fork(Effect.ensuring(handle.close(), Effect.sync(forget)))
    else forget()
  }

  /** `unnamed` has the handles that lose their name, by receiver, so that a renamed target keeps its order and pace. */
  const succeed = (target: Target, unnamed: Map<string, TargetHandle>) => {
    const handle = new TargetHandle(target, host)
    const earlier = generations(target.name).filter(({ waits }) => waits)
    if (earlier.length + unnamed.size === 0) return handle
    const receiver = receiverOf(target)
    const sameReceiver = earlier.findLast((each) => receiverOf(each.target) === receiver) ?? unnamed.get(receiver)
    if (sameReceiver === unnamed.get(receiver)) unnamed.delete(receiver)
    handle.topics = earlier.findLast(({ topics }) => topics)?.topics ?? sameReceiver?.topics
    handle.waits = sameReceiver?.waits
    return handle
  }

  const replace = (old: TargetHandle, settings: Settings, isByApi: boolean) => {
    const { name } = old.target
    const successor = actors.get(name)
    const health = old.health()
    if (health.lastAttempt) successor?.takeOver({ ...health, failuresInARow: 0 })
    if (health.pause === "operator") successor?.pause(health.pause)
    const how = isByApi ? "DELETE" : settings.enabled ? "file" : "off"
    if (!successor) terms.tell({ _tag: "Removed", target: name, how })
    // Only a healthy target drains under its old settings, and only after a file's reload.
    retire(old, (all) => {
      for (const each of all) if (isByApi || each.isAiling()) each.stop(successor ? "return" : "abandon")
    })
  }

  const apply = (settings: Settings, changes?: TargetChanges) =>
    Effect.gen(function* () {
      const isByApi = settings.storeVersion !== storeVersion
      storeVersion = settings.storeVersion
      const all = new Map(changes ?? settings.targets.map((target) => [target.name, target]))
      if (!changes) for (const name of actors.keys()) if (!all.has(name)) all.set(name, undefined)
      const unnamed = new Map<string, TargetHandle>()
      for (const name of [...draining.keys(), ...all.keys()]) {
        const isGone = all.has(name) ? !all.get(name) : !actors.has(name)
        for (const each of isGone ? generations(name) : []) if (each.waits) unnamed.set(receiverOf(each.target), each)
      }

      const next = new Map<string, TargetHandle | undefined>()
      const [replaced, added]: [Array<TargetHandle>, Array<TargetHandle>] = [[], []]
      for (const [name, target] of all) {
        const present = actors.get(name)
        // A fingerprint can take reading the whole target, so a handle with nothing to lose is just replaced.
        const isSame =
          present &&
          (present.target === target || (present.waits && present.target.fingerprint === target?.fingerprint))
        const handle = isSame ? present : target && succeed(target, unnamed)
        next.set(name, handle)
        if (isSame) continue
        if (present) replaced.push(present)
        if (handle) added.push(handle)
      }
      for (const old of replaced) residents.delete(old)
      for (const handle of added.slice(0, maxResidents - residents.size)) {
        yield* start(handle, delivery)
        residents.add(handle)
      }

      for (const old of replaced) if (parked.has(old)) host.wake(old)
      const newNames = added.map(({ target }) => target.name).filter((name) => !actors.has(name))
      // Whole settings give the targets their order.
      if (!changes) actors.clear()
      for (const [name, handle] of next) {
        if (handle) actors.set(name, handle)
        else actors.delete(name)
      }
      const targetsOf = (handles: Iterable<TargetHandle>) => Array.from(handles, ({ target }) => target)
      routes = changes ? routes.change(targetsOf(replaced), targetsOf(added)) : makeRoutes(targetsOf(actors.values()))
      for (const name of newNames) terms.tell({ _tag: "Added", target: name })
      for (const old of replaced) replace(old, settings, isByApi)
    })

  const oneAtATime = (yield* Effect.makeSemaphore(1)).withPermits(1)

  const shutdown = Effect.gen(function* () {
    terms.isShuttingDown = true
    parked.forEach(host.wake)
    const present = [...residents, ...visitors]
    for (const actor of [...present, ...[...draining.values()].flat()]) actor.wake()
    actors.clear()
    // A commit that waited for the store may still land, and must not mark an alert as told to nobody.
    if (!terms.isDurable) routes = makeRoutes([])
    for (const actor of present) retire(actor)
    yield* watch.until(() => draining.size === 0)
  }).pipe(oneAtATime, Effect.uninterruptible)

  yield* Effect.addFinalizer(() => shutdown)
  yield* config.subscribe((settings, changes) =>
    Effect.when(apply(settings, changes), () => !terms.isShuttingDown).pipe(
      Effect.asVoid,
      oneAtATime,
      Effect.uninterruptible
    )
  )

  return TargetRegistry.of({
    unsafeRoutes: () => routes,
    unsafeActors: () => actors,
    unsafeGenerations: generations,
    unsafeIsAwake: isAwake,
    unsafeRoomToWake: lent.room,
    unsafeSetTerms: (changes) => void Object.assign(terms, changes),
    shutdown
  })
})

/**
 * Keeps one actor per target that is in use, and the routes to them. On a reload an unchanged target keeps its actor,
 * and a changed or removed one drains in the background if it is healthy.
 *
 * @example
 * const names = Effect.map(TargetRegistry, (registry) => [...registry.unsafeActors().keys()])
 */
export class TargetRegistry extends Context.Tag("tollbell/TargetRegistry")<TargetRegistry, TargetRegistryService>() {
  static readonly layer: Layer.Layer<TargetRegistry, never, Config | Delivery> = Layer.scoped(this, make)
}
