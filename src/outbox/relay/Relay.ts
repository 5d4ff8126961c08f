/**
 * Moves stored deliveries to the actors, and their outcomes back. One replica at a time holds a queue, so its order,
 * pauses and rate limit are local matters. The steps of a round never overlap, so a read cannot race a save.
 */
import * as Effect from "effect/Effect"
import * as Iterable from "effect/Iterable"
import type { Mutable } from "effect/Types"
import type { Route } from "../../config/Settings.ts"
import { type Health, type HealthListener, healthOf, reasonOf } from "../../dispatch/Health.ts"
import type { TargetRegistryService } from "../../dispatch/TargetRegistry.ts"
import type { Terms } from "../../dispatch/Terms.ts"
import { kinds } from "../../events/Event.ts"
import type { Tasks } from "../../runtime/Tasks.ts"
import { makeWatch } from "../../runtime/Watch.ts"
import { type Arrival, toTheEnd } from "../../store/limits.ts"
import { targetOfQueue } from "../../store/rows.ts"
import type { QueueRow, Stored, StoreService } from "../../store/Store.ts"
import { makeWarn } from "../../telemetry/warn.ts"
import { makeChore } from "../Chore.ts"
import type { StoreClock } from "../StoreClock.ts"
import { makeHoldings } from "./Holdings.ts"
import { HEARTBEAT_MS, Leases } from "./Leases.ts"
import { Receivers } from "./Receivers.ts"
import { Reloads } from "./Reloads.ts"
import { queueOf as queueOfRoute, standingOf } from "./standing.ts"
import type { QueueOptions, StoredQueue } from "./StoredQueue.ts"

export interface Relay {
  readonly leases: Leases
  readonly receivers: Receivers
  readonly terms: Mutable<Terms>
  /** The queues that have actors here. */
  readonly queues: ReadonlyMap<string, StoredQueue>
  readonly queueOf: (route: Route) => string
  /** The settings of these targets have changed. */
  readonly configure: (targets: ReadonlyArray<string>) => void
  /** The store's `commit`, and what must go with it for the queues that it offers to. */
  readonly commit: StoreService["commit"]
  /** This replica has committed these deliveries. */
  readonly receive: (arrival: Arrival) => void
  /** For the start alone. Later syncs are steps of a round. */
  readonly sync: Stored<void>
  /** Saves progress and syncs soon. */
  readonly refresh: () => void
  /** Does that in the caller's own fiber. With `wakesAll`, no target is left in line for an actor. */
  readonly refreshNow: (wakesAll?: boolean) => Effect.Effect<void>
  /** Keeps the lease, and takes up whatever no hint has told of. */
  readonly run: Effect.Effect<never>
  /** Whether `condition` held within `timeoutMs`, after a save and a sync that began after this call. */
  readonly until: (condition: () => boolean, timeoutMs: number, onOutage: "wait" | "give up") => Effect.Effect<boolean>
  /** No batch waits to fill while `wait` runs. */
  readonly flushing: <A>(wait: Effect.Effect<A>) => Effect.Effect<A>
  /** Saves what is left, and ends the lease. */
  readonly leave: Effect.Effect<void>
  readonly isReachable: () => boolean
  /** Whether the rows that it knows have all that this replica has committed. */
  readonly isCurrent: () => boolean
  readonly health: (route: Route) => Health
  /** Since when a delivery has had an attempt in flight, on any replica. */
  readonly inFlightSince: (target: string, id: number) => number | undefined
}

interface Options extends Pick<QueueOptions, "onUnwanted"> {
  readonly store: StoreService
  readonly registry: TargetRegistryService
  readonly clock: StoreClock
  readonly tasks: Tasks
  readonly retentionMs: () => number
  readonly catchUp: Stored<void>
  readonly onHealthChange: HealthListener
}

/** How long outcomes gather for a save. Each queue in it is a row to write and read, so a large save puts off the next. */
const lingerMsAfter = (queues: number) => Math.min(Math.max(100, queues), 300)
const WARNINGS_PER_WINDOW = 10
/** Shared among the queues, so that a thousand backlogs do not make one huge reply. */
const ROWS_PER_LOAD = 5000
const DATA_PER_LOAD = 8 * 1024 * 1024
/** How often a waiter looks for the work of other replicas. */
const WAITING_POLL_MS = 100
/** How long a shutdown waits for its last save. */
const LAST_SAVE_MS = 5000

const onFailure = <A>(effect: Stored<A>, undo: () => void) => Effect.tapErrorCause(effect, () => Effect.sync(undo))

/** Counts one up now, and one down when the scope closes. */
const counted = (add: (step: number) => unknown) =>
  Effect.acquireRelease(
    Effect.sync(() => add(1)),
    () => Effect.sync(() => add(-1))
  )

export const makeRelay = (options: Options): Relay => {
  const { clock, registry, store, tasks } = options
  const { durable } = store
  const { time } = tasks
  const watch = makeWatch(tasks)
  const warn = makeWarn(tasks, WARNINGS_PER_WINDOW)
  const terms: Mutable<Terms> = {
    isDurable: durable,
    leasedUntil: -Infinity,
    closingSince: Infinity,
    isShuttingDown: false,
    flushes: 0
  }
  /** Queues that may want a read, or have progress to save. */
  const active = new Set<StoredQueue>()
  /** The refresh after which the rows have this replica's last commit. */
  let refreshNeeded = 0
  let refreshesAsked = 0
  let refreshesDone = 0
  let lastSaved = 0
  let waiters = 0
  let isLingering = false
  let wakesAll = false
  let phase: "running" | "leaving" | "left" = "running"

  const refresh = () => {
    refreshesAsked++
    chore.wake()
  }

  const refreshSoon = () => {
    if (isLingering) return
    isLingering = true
    tasks.after(lingerMsAfter(lastSaved), () => {
      isLingering = false
      refresh()
    })
  }

  const onFeedback = (queue: StoredQueue) => {
    active.add(queue)
    if (!queue.hasLoaded) unreviewed.add(queue.target)
    if (!queue.actors.present || (waiters > 0 && !queue.hasLoaded)) refresh()
    else if (queue.hasUnsaved) refreshSoon()
    if (queue.wantsRead || (holdings.wasStarting(queue) && holdings.canWake())) chore.wake()
  }

  const queues = new Map<string, StoredQueue>()
  const leases = new Leases({ ...options, time })
  const routeOf = (target: string) => registry.unsafeRoutes().get(target)
  const queueOf = (route: Route) => queueOfRoute(route, durable)
  const isFree = (row: QueueRow) => !leases.isTaken(row) && !queues.get(row.name)?.isActive
  const shared = { ...options, leases, queueOf, routeOf, time, warn }
  const receivers = new Receivers({ ...shared, isFree })
  const reloads = new Reloads(leases)

  /** Rows are followed in the same step, so that no attempt starts under the new lease for a queue that was lost. */
  const sync = Effect.suspend(() => {
    const synced = reloads.beginSync()
    return Effect.map(leases.sync, (changed) => {
      holdings.follow([...changed, ...synced()])
      terms.leasedUntil = leases.leasedUntil
    })
  })

  const holdings = makeHoldings({
    ...shared,
    held: { size: 0 },
    onFeedback,
    queues,
    receivers,
    refresh,
    reloads,
    sync,
    terms
  })
  const { unreviewed } = holdings

  const save = Effect.suspend(() => {
    const taken = Array.from(active, (queue) => queue.takeProgress()).filter((each) => each !== undefined)
    const news = taken.map((each) => each.news)
    for (const { queue } of news) unreviewed.add(targetOfQueue(queue))
    lastSaved = taken.length
    if (taken.length === 0) return Effect.void
    return onFailure(store.saveProgress(clock.replica, news), () => taken.forEach(({ undo }) => undo()))
  })

  const load = Effect.suspend(() => {
    for (const queue of active) if (!queue.wantsRead && !queue.hasUnsaved) active.delete(queue)
    const readers = [...active].filter((queue) => queue.wantsRead)
    const share = { limit: Math.ceil(ROWS_PER_LOAD / readers.length), size: DATA_PER_LOAD / readers.length }
    const reads = readers.flatMap((queue) => kinds.flatMap((kind) => queue.nextRead(kind, share) ?? []))
    if (reads.length === 0) return Effect.void
    const cursors = reads.map(({ cursor }) => cursor)
    return Effect.map(
      onFailure(store.load(cursors), () => reads.forEach(({ undo }) => undo())),
      (lists) => {
        reads.forEach(({ take }, index) => take(lists[index] ?? []))
        readers.forEach(onFeedback)
      }
    )
  })

  const round = Effect.gen(function* () {
    const asked = refreshesAsked
    if (asked > refreshesDone && phase !== "left") {
      yield* save
      yield* sync
      if (phase === "leaving") yield* Effect.map(leases.end, () => (phase = "left"))
    }
    if (phase === "running" && leases.hasSynced) {
      if (unreviewed.size > 0) yield* holdings.review
      const isWaking = wakesAll || holdings.canWake()
      if (isWaking) yield* holdings.wake(wakesAll)
      if (active.size > 0) yield* load
      // New actors that have nothing to send yet give no feedback, so it looks again after their first turn.
      if (isWaking) tasks.nextTurn(() => holdings.canWake() && chore.wake())
    }
    refreshesDone = asked
  })

  const complaint = "Delivery waits for the store."
  const chore = makeChore(tasks, { round, complaint, inBackground: true, afterRound: watch.notify })

  const refreshNow: Relay["refreshNow"] = (all = false) =>
    Effect.suspend(() => {
      wakesAll ||= all
      refreshesAsked++
      return Effect.map(chore.run, () => void (wakesAll &&= !all))
    })

  const until: Relay["until"] = (condition, timeoutMs, onOutage) =>
    Effect.gen(function* () {
      yield* counted((step) => (waiters += step))
      const deadline = time.monotonic() + timeoutMs
      const first = refreshesAsked + 1
      const isMet = () => refreshesDone >= first && condition()
      const isOver = () =>
        isMet() || time.monotonic() >= deadline || (onOutage === "give up" && chore.outage() !== undefined)
      // A store in this process answers at once, and has no other replica to wait for.
      const [look, pollMs] = durable ? [Effect.sync(refresh), WAITING_POLL_MS] : [refreshNow(), Infinity]
      do yield* look
      while (!(yield* watch.until(isOver, Math.min(pollMs, deadline - time.monotonic()))) && !isOver())
      return isMet()
    }).pipe(Effect.scoped)

  const heartbeat = Effect.map(time.idle(HEARTBEAT_MS), () => {
    for (const name of leases.backlogged) {
      const queue = queues.get(name)
      if (queue?.revisit(time.monotonic())) active.add(queue)
    }
    for (const target of receivers.unsettled) unreviewed.add(target)
    refresh()
  })

  const guardLease = leases.guard(
    () => chore.outage() !== undefined,
    () => {
      terms.leasedUntil = leases.leasedUntil
      if (!leases.isValid) for (const { actors } of queues.values()) actors.all.forEach((actor) => actor.abort())
    }
  )

  const healthInRows = (route: Route, queue: string): Health => {
    const health = leases.healthOf(queue)
    const { observed, pauses, waits } = standingOf(route, health, leases.rowOf(route.name), clock)
    const isThrottled = waits.throttledUntil > time.monotonic()
    return healthOf(observed, (route.once ?? route).probeAfter, {
      pause: reasonOf(pauses),
      throttledUntil: isThrottled ? health?.throttledUntil : undefined,
      inFlight: health && leases.isTaken(leases.rowOf(queue)) ? (health.attemptsInFlight ?? health.inFlight.length) : 0
    })
  }

  const configure = (targets: ReadonlyArray<string>) => {
    reloads.add(targets)
    refresh()
  }

  return {
    leases,
    receivers,
    terms,
    queues,
    queueOf,
    configure,
    sync,
    refresh,
    refreshNow,
    until,
    commit: (changeset) =>
      Effect.gen(function* () {
        const names = new Set(changeset.offers.flatMap((offer) => offer.queues))
        const targets = Array.from(names, targetOfQueue)
        const routed = targets.map(routeOf)
        // Others must know that this process runs before they see its events, or they would take them over.
        if (targets.length > 0 && !leases.isValid) yield* leases.renew
        const isMadeAnew = (target: string) => leases.isRemoved(target) && routeOf(target) !== undefined
        for (const target of targets.filter(isMadeAnew)) yield* toTheEnd(store.purge(target))
        // A reload during the commit must still stop these events.
        const recheck = Effect.sync(() => {
          const reloaded = targets.filter((target, at) => routeOf(target) !== routed[at])
          if (reloaded.length > 0) configure(reloaded)
        })
        return yield* Effect.ensuring(store.commit(changeset), recheck)
      }),
    receive: (arrival) => {
      const queue = queues.get(arrival.queue)
      refreshNeeded = refreshesAsked + 1
      refreshSoon()
      // Also if it takes them all, since it may drop or abandon some, and must save that.
      if (queue?.actors.present) active.add(queue)
      if (queue?.receive(arrival)) return
      if (!queue?.actors.present) holdings.enqueue(targetOfQueue(arrival.queue))
      chore.wake()
    },
    run: Effect.zipRight(Effect.forever(heartbeat), guardLease, { concurrent: true }),
    flushing: (wait) =>
      Effect.gen(function* () {
        yield* counted((step) => (terms.flushes += step))
        for (const { actors } of queues.values()) actors.present?.wake()
        return yield* wait
      }).pipe(Effect.scoped),
    leave: Effect.gen(function* () {
      if (!leases.hasSynced) return
      const isSaved = () => !Iterable.some(queues.values(), (queue) => queue.hasUnsaved)
      if (!(yield* until(isSaved, LAST_SAVE_MS, "give up"))) return
      phase = "leaving"
      yield* until(() => phase === "left", LAST_SAVE_MS, "give up")
    }),
    isReachable: () => chore.outage() === undefined,
    isCurrent: () => refreshesDone >= refreshNeeded,
    health: (route) => {
      const name = queueOf(route)
      const health = queues.get(name)?.actors.present?.health() ?? healthInRows(route, name)
      return receivers.isDisputed(route.name, name) ? { ...health, disputed: true } : health
    },
    inFlightSince: (target, id) =>
      leases
        .rowsOf(target)
        .flatMap((row) => (leases.isTaken(row) ? row.health?.inFlight : queues.get(row.name)?.actors.inFlight()) ?? [])
        .find((each) => each.id === id)?.since
  }
}
