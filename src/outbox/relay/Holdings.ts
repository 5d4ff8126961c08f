/** Which queues this replica holds. It acquires those that have work, gives each an actor, and closes that when idle. */
import * as Effect from "effect/Effect"
import { type Route, type Target, targetOf } from "../../config/Settings.ts"
import type { TargetActor } from "../../dispatch/actor/TargetActor.ts"
import { isUnresponsive } from "../../dispatch/Health.ts"
import { fittingHeap } from "../../runtime/heap.ts"
import { Line } from "../../runtime/Line.ts"
import type { Tasks } from "../../runtime/Tasks.ts"
import { targetOfQueue } from "../../store/rows.ts"
import type { QueueRow, Stored, StoreService } from "../../store/Store.ts"
import * as Metrics from "../../telemetry/metrics.ts"
import type { Leases } from "./Leases.ts"
import type { Receivers } from "./Receivers.ts"
import { type QueueOptions, StoredQueue } from "./StoredQueue.ts"

export interface Holdings {
  /** The targets to look at in the next review. */
  readonly unreviewed: Set<string>
  /** Takes up rows that have changed. */
  readonly follow: (queues: Iterable<string>) => void
  /** Releases, moves and cleans up queues, and lines up the targets that need an actor. */
  readonly review: Stored<void>
  /** Lines the target up for an actor. */
  readonly enqueue: (target: string) => void
  /** Whether a target is in line, and there is room for it. */
  readonly canWake: () => boolean
  /** Whether the queue's actor had yet to start an attempt. Only then can its feedback make room. */
  readonly wasStarting: (queue: StoredQueue) => boolean
  /** Starts actors for the next in line, or with `all` for everybody. */
  readonly wake: (all: boolean) => Stored<void>
}

interface Options extends QueueOptions {
  readonly store: StoreService
  readonly leases: Leases
  readonly receivers: Receivers
  readonly tasks: Tasks
  /** The queues that are in use here. Of any other, its row says all that there is to know. */
  readonly queues: Map<string, StoredQueue>
  readonly routeOf: (target: string) => Route | undefined
  readonly queueOf: (route: Route) => string
  readonly sync: Stored<void>
  /** Asks for another sync and review. */
  readonly refresh: () => void
}

/** So many new actors may wait for a connection. The other targets' events wait in the store, where they cost nothing. */
const MAX_STARTING = 100
/** An actor is closed once it has been idle for this long, at the next sweep. */
const IDLE_MS = 55_000
const SWEEP_MS = 5000
/** Starting an actor costs its event a read of the store, so this many idle ones stay. */
const MAX_IDLE = fittingHeap(60_000, 20_000)

/** The whole target, if this process can send to it. */
const senderOf = (route: Route | undefined): Target | undefined => {
  const target = route && !route.routeOnly ? targetOf(route) : undefined
  return target?.routeOnly ? undefined : target
}

export const makeHoldings = (options: Options): Holdings => {
  const { clock, leases, queueOf, queues, receivers, reloads, routeOf, store, tasks, terms, time } = options
  const unreviewed = new Set<string>()
  const line = new Line<string>()
  const starting = new Set<TargetActor>()
  /** Since when each queue has been idle, the longest first. */
  const idle = new Map<StoredQueue, number>()

  const follow: Holdings["follow"] = (changed) => {
    for (const name of changed) {
      const target = targetOfQueue(name)
      unreviewed.add(target)
      for (const row of leases.rowsOf(target)) {
        const queue = queues.get(row.name)
        queue?.follow(row, leases.rowOf(target))
        if (queue?.wantsRead || queue?.hasUnsaved) options.onFeedback(queue)
      }
    }
  }

  const closeIdle = (before: number) => {
    for (const [queue, since] of idle) {
      if (since >= before && idle.size <= MAX_IDLE) break
      idle.delete(queue)
      if (queue.isIdle) queue.actors.all.forEach(options.registry.unsafeRetire)
    }
    const [oldest = Infinity] = idle.values()
    alarm.set(Math.ceil((oldest + IDLE_MS) / SWEEP_MS) * SWEEP_MS, true)
  }
  const alarm = tasks.alarm(() => closeIdle(time.monotonic() - IDLE_MS + 1))

  /** A receiver that is known to answer goes first, and then one that is untried. */
  const enqueue: Holdings["enqueue"] = (target) => {
    const route = routeOf(target)
    const health = route && leases.healthOf(queueOf(route))
    line.add(target, !health?.lastAttempt ? 1 : isUnresponsive(health) ? 2 : 0)
  }

  /** Forgets the queue if it is out of use, or lines it up if it needs an actor. True if another replica should have it. */
  const reviewQueue = (target: string, row: QueueRow): boolean => {
    const [route, queue] = [routeOf(target), queues.get(row.name)]
    const hasWork = queue?.hasMore || (row.ledger.pending > 0 && !queue?.isActive)
    const needsActor = hasWork && !queue?.actors.present && !leases.isTaken(row)
    const canSend = needsActor && route !== undefined && queueOf(route) === row.name && senderOf(route) !== undefined
    if (canSend) enqueue(target)
    if (queue) idle.delete(queue)
    if (queue?.isIdle && queue.actors.present) idle.set(queue, time.monotonic())
    // Only the queue knows which deliveries it took before, and a store that drops must not drop those.
    if (queue?.isActive || canSend || (!terms.isDurable && row.ledger.pending > 0)) return false
    queues.delete(row.name)
    return needsActor && leases.isOwn(row)
  }

  /** A deleted target's backlog is abandoned, and a new target of its name starts clean. */
  const cleanUp = (target: string) => {
    if (routeOf(target)) return store.purge(target)
    return leases.ledgerOf(target).pending > 0 ? store.abandon(target, "if removed") : []
  }

  const review = Effect.suspend(() => {
    const targets = [...unreviewed]
    const unwanted: Array<string> = []
    unreviewed.clear()
    for (const target of targets) {
      const rows = leases.rowsOf(target)
      for (const row of rows) if (reviewQueue(target, row)) unwanted.push(row.name)
      const isInUse =
        receivers.unsettled.has(target) || rows.some(({ ledger, name }) => ledger.pending > 0 || queues.has(name))
      if (!isInUse) Metrics.restTarget(target, routeOf(target) !== undefined)
    }
    closeIdle(-Infinity)

    // Each step is bounded, and changes a row, so the next review takes the next.
    const steps = [
      ...(unwanted.length > 0 ? [store.release(clock.replica, unwanted)] : []),
      ...targets.filter((target) => leases.isRemoved(target)).flatMap(cleanUp),
      ...receivers.review(targets)
    ]
    if (steps.length > 0) options.refresh()
    const again = Effect.sync(() => targets.forEach((target) => unreviewed.add(target)))
    return Effect.tapErrorCause(Effect.all(steps, { discard: true }), () => again)
  })

  /** The target, if it may have an actor now. One that may not is lined up again by a later review. */
  const wakeable = (name: string): Target | undefined => {
    const route = routeOf(name)
    if (!route || terms.isShuttingDown || !reloads.isSynced(name) || receivers.inheriting.has(name)) return undefined
    const row = leases.rowOf(queueOf(route))
    return leases.isTaken(row) || queues.get(row.name)?.actors.present ? undefined : senderOf(route)
  }

  /** It waits for room for several, since acquiring them is one write. */
  const canWake = () => {
    for (const actor of starting) if (!actor.isStarting()) starting.delete(actor)
    return line.size > 0 && starting.size <= MAX_STARTING / 2
  }

  const wake: Holdings["wake"] = (all) =>
    Effect.gen(function* () {
      const chosen: Array<Target> = []
      while (line.size > 0 && (all || starting.size + chosen.length < MAX_STARTING)) {
        const target = wakeable(line.take() ?? "")
        if (target) chosen.push(target)
      }
      const unheld = chosen.map(queueOf).filter((queue) => !leases.isOwn(leases.rowOf(queue)))
      if (unheld.length > 0) {
        // If the store fails now, a review lines them up again.
        for (const { name } of chosen) unreviewed.add(name)
        yield* store.acquire(clock.replica, unheld)
        yield* options.sync
      }
      for (const target of chosen) {
        const { name } = target
        const row = leases.rowOf(queueOf(target))
        if (!leases.isOwn(row) || wakeable(name)?.fingerprint !== target.fingerprint) continue
        const queue = queues.get(row.name) ?? new StoredQueue(name, row, options)
        queues.set(row.name, queue)
        yield* queue.open(target, leases.healthOf(row.name), leases.rowOf(name))
        follow([row.name])
        if (!all && queue.actors.present) starting.add(queue.actors.present)
      }
    })

  const wasStarting = ({ actors: { present } }: StoredQueue) => present !== undefined && starting.has(present)

  return { unreviewed, follow, review, enqueue, canWake, wasStarting, wake }
}
