/** Where detectors put their events. An event is committed to the store first, and reaches its actor from there. */
import * as Effect from "effect/Effect"
import * as FiberHandle from "effect/FiberHandle"
import * as Iterable from "effect/Iterable"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import type { ConfigService } from "../config/Config.ts"
import type { Route, Settings } from "../config/Settings.ts"
import { type Condition, type Health, type HealthListener, withTest } from "../dispatch/Health.ts"
import type { TargetRegistryService } from "../dispatch/TargetRegistry.ts"
import type { Ledger } from "../events/History.ts"
import { runId } from "../events/ids.ts"
import type { Tasks } from "../runtime/Tasks.ts"
import { toTheEnd } from "../store/limits.ts"
import { targetOfQueue } from "../store/rows.ts"
import type { Stored, StoreService } from "../store/Store.ts"
import { type Committer, makeCommitter } from "./commit/Committer.ts"
import { Conditions } from "./Conditions.ts"
import { type History, makeHistory } from "./History.ts"
import type { Offer } from "./Offer.ts"
import { makeRelay } from "./relay/Relay.ts"
import type { QueueOptions } from "./relay/StoredQueue.ts"
import { shutDown } from "./shutdown.ts"
import { StoreClock } from "./StoreClock.ts"

export interface Outbox extends History {
  /** Whether its store outlasts the process. Only then do detectors keep their state there. */
  readonly isDurable: boolean
  readonly committer: Committer
  readonly offer: (offer: Offer) => void
  /** Runs `report`, and succeeds once all that it offered and updated is as safe as the store can make it. */
  readonly ingest: (report: () => void) => Stored<void>
  readonly persisted: Stored<void>
  /** Whether nothing was pending any more within `timeoutMs`. */
  readonly flush: (timeoutMs: number) => Effect.Effect<boolean>
  /** Starts the time of `shutdown.drain`. */
  readonly beginShutdown: () => void
  /** Whether nothing is pending, as far as is known without asking the store. */
  readonly isIdle: () => boolean
  readonly isReachable: () => boolean
  /** How many signals the store has yet to take. */
  readonly waiting: () => number
  /** Makes ledgers and health exact, if the store is in this process. A durable one's are up to a heartbeat old. */
  readonly settle: Effect.Effect<void>

  /** The names of the targets that have been offered an event, present or not. */
  readonly targets: () => Iterable<string>
  readonly ledger: (target: string) => Ledger
  readonly totalLedger: () => Ledger
  readonly health: (route: Route) => Health
  /** As `health`, with a later test counted. */
  readonly testedHealth: (route: Route) => Health
  /** Far quicker than `testedHealth`, for counting every target. It is as old as the ledgers are. */
  readonly condition: (route: Route) => Condition
  /** Sets the one listener, and tells it of every target that is known so far. */
  readonly onHealthChange: (listener: HealthListener) => void
  /** Sets the one listener for deliveries that are abandoned because their target no longer takes them. */
  readonly onUnwanted: (listener: QueueOptions["onUnwanted"]) => void
}

interface Parts {
  readonly store: StoreService
  readonly registry: TargetRegistryService
  readonly config: ConfigService
  /** Takes up the targets that other processes have stored. */
  readonly catchUp: Stored<void>
  readonly settings: () => Settings
  readonly tasks: Tasks
}

const RECENT_EVERY_MS = 4000
const PRUNE_EVERY_MS = 60_000
const FIRST_SYNC_RETRIES = Schedule.upTo(Schedule.spaced(50), 1000)

/** The offer, for the targets that take it now. A removed one keeps it, so that its ledger shows the event. */
const reroute = (offer: Offer, registry: TargetRegistryService): Offer => {
  const routes = registry.unsafeRoutes()
  if (offer.routes === routes) return offer
  const kept = offer.targets.flatMap((route) => {
    const present = routes.get(route.name) ?? route
    return present === route || routes.stillTakes(route.name, offer.envelope) ? present : []
  })
  if (!offer.routes) return { ...offer, targets: kept }
  const names = new Set(kept.map(({ name }) => name))
  const isNew = ({ name, source }: Route) => source === "database" && !names.has(name)
  const added = routes.takers(offer.envelope).filter(isNew)
  return { ...offer, targets: [...kept, ...added] }
}

export const makeOutbox = (parts: Parts): Effect.Effect<Outbox, never, Scope.Scope> =>
  Effect.gen(function* () {
    const { catchUp, config, registry, settings, store, tasks } = parts
    const { durable } = store
    const { time } = tasks
    const clock = new StoreClock(yield* runId, time.wall() - time.monotonic())
    const retentionMs = () => settings().process.retentionMs
    const historyLimit = () => settings().alerts?.historyLimit ?? 0
    let onHealthChange: HealthListener | undefined
    let onUnwanted: QueueOptions["onUnwanted"] | undefined

    const relay = makeRelay({
      ...parts,
      clock,
      retentionMs,
      onUnwanted: (target, envelope) => onUnwanted?.(target, envelope),
      onHealthChange: (target, news) => {
        conditions.forget(registry.unsafeRoutes().get(target))
        onHealthChange?.(target, news)
      }
    })
    const testedHealth = (route: Route) => withTest(relay.health(route), relay.leases.rowOf(route.name).lastTest)
    const conditions: Conditions = new Conditions(testedHealth)
    const { leases, queueOf, terms } = relay
    const committer = makeCommitter(
      {
        store: { ...store, commit: relay.commit },
        clock,
        historyLimit,
        queueOf,
        holds: (queue) => leases.isOwn(leases.rowOf(queue)),
        reroute: (offer) => reroute(offer, registry),
        settingsVersion: () => (durable ? settings().storeVersion : undefined),
        catchUp
      },
      tasks,
      relay.receive
    )
    const settle = (wakesAll = false) =>
      durable ? Effect.void : Effect.zipRight(committer.commitNow, relay.refreshNow(wakesAll))
    const history = makeHistory({ ...parts, clock, relay, historyLimit, retentionMs, settle: settle() })

    const every = (ms: number, work: Stored<unknown>) =>
      Effect.forever(Effect.flatMap(time.idle(ms), () => Effect.ignore(work)))
    const prune = toTheEnd(Effect.suspend(() => store.prune(retentionMs())))
    const chores = durable ? [relay.run, every(RECENT_EVERY_MS, history.keepRecent)] : []
    const housekeeping = Effect.all([...chores, every(PRUNE_EVERY_MS, prune)], { concurrency: "unbounded" })
    const keepHouse = yield* FiberHandle.runtime(yield* FiberHandle.make())()
    let isOn = false

    yield* store.onChange(() => void (isOn && relay.refresh()))
    // The first snapshot is taken here, so that `stats`, pauses and the store's clock are right from the start.
    const firstSync = Effect.retry(relay.sync, FIRST_SYNC_RETRIES)
    if (settings().enabled) yield* Effect.ignore(Effect.zipRight(firstSync, history.keepRecent))
    yield* config.subscribe((next, changes) =>
      Effect.gen(function* () {
        // What a healthy target was offered before a reload goes out under its old settings, so it needs its actor first.
        if (isOn && !changes) yield* settle(true)
        if (terms.isShuttingDown) return
        const changed = registry.unsafeConfigure(next, changes)
        // Once on it stays on: a target that was turned off still drains, under the lease.
        if (next.enabled && !isOn) keepHouse(Effect.interruptible(housekeeping))
        isOn ||= next.enabled
        if (isOn) relay.configure(changed)
        for (const target of changed) if (!registry.unsafeRoutes().get(target)) onHealthChange?.(target, "other")
      })
    )
    // Added last, so that it runs first, and a drain still follows changes of the settings.
    yield* Effect.addFinalizer(() => shutDown({ ...parts, committer, relay, settle: settle(true) }))

    const isWaitedFor = (queue: string) =>
      registry.unsafeRoutes().get(targetOfQueue(queue)) !== undefined || !!relay.queues.get(queue)?.isActive
    const nothingPending = () => !Iterable.some(leases.backlogged, isWaitedFor)
    const isIdle = () => committer.isEmpty() && relay.isReachable() && relay.isCurrent() && nothingPending()

    return {
      ...history,
      isDurable: durable,
      committer,
      offer: committer.add,
      ingest: durable ? committer.ingest : Effect.sync,
      persisted: durable ? committer.persisted : Effect.zipRight(committer.applied, committer.persisted),
      flush: (timeoutMs) =>
        Effect.gen(function* () {
          const deadline = time.monotonic() + timeoutMs
          yield* settle()
          const isFlushed =
            (yield* committer.flush(timeoutMs)) &&
            (yield* relay.flushing(relay.until(nothingPending, deadline - time.monotonic(), "wait")))
          if (isFlushed) yield* Effect.ignore(history.keepRecent)
          // With no time to ask the store, it goes by what it last heard.
          return isFlushed || isIdle()
        }),
      beginShutdown: () => void (durable && (terms.closingSince = time.monotonic())),
      isIdle,
      isReachable: () => committer.isReachable() && relay.isReachable(),
      waiting: committer.waiting,
      settle: settle(),
      targets: () =>
        Iterable.flatMap(leases.rows.values(), ({ ledger, name }) => (ledger.offered > 0 ? [targetOfQueue(name)] : [])),
      ledger: (target) => leases.ledgerOf(target),
      totalLedger: () => ({ ...leases.total }),
      health: relay.health,
      testedHealth,
      condition: (route) => conditions.of(route),
      onHealthChange: (listener) => {
        onHealthChange = listener
        for (const { health, name } of leases.rows.values())
          listener(targetOfQueue(name), health?.failingSince === undefined ? "other" : "failure")
      },
      onUnwanted: (listener) => void (onUnwanted = listener)
    }
  })
