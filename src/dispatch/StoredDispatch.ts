/**
 * Moves stored deliveries to the actors, and their outcomes back. One replica at a time holds a target, so its order,
 * pauses and rate limit are local matters. The steps of a round never overlap, so a read cannot race a settlement.
 */
import * as Effect from "effect/Effect"
import * as Iterable from "effect/Iterable"
import * as Struct from "effect/Struct"
import { kinds } from "../events/Event.ts"
import { makeChore } from "../outbox/Chore.ts"
import type { StoreClock } from "../outbox/StoreClock.ts"
import type { Tasks } from "../runtime/Tasks.ts"
import { makeWatch } from "../runtime/Watch.ts"
import type { StoreError, StoreService } from "../store/Store.ts"
import { type Leases, makeLeases } from "./Leases.ts"
import { type Arrival, BY_OPERATOR, StoredQueue } from "./StoredQueue.ts"
import type { Report } from "./TargetActor.ts"
import type { TargetRegistryService } from "./TargetRegistry.ts"

export interface StoredDispatch {
  readonly leases: Leases
  /** This replica has committed these deliveries. */
  readonly receive: (arrival: Arrival) => void
  /** Settles and syncs now. With `all`, it reviews every target, as after a reload. */
  readonly refresh: (all?: boolean) => void
  /** Renews the lease, and takes up whatever no hint has told of. */
  readonly heartbeat: Effect.Effect<void>
  /** Whether `condition` held within `timeoutMs`, after a settlement and a sync that began after this call. */
  readonly until: (condition: () => boolean, timeoutMs: number, onOutage: "wait" | "give up") => Effect.Effect<boolean>
  /** Runs `lastCommit`, lets healthy targets send for their `shutdown.drain`, and leaves the rest pending. */
  readonly close: (lastCommit: Effect.Effect<void>) => Effect.Effect<void>
  readonly isReachable: () => boolean
}

interface Options {
  readonly store: StoreService
  readonly registry: TargetRegistryService
  readonly clock: StoreClock
  readonly tasks: Tasks
}

/** Outcomes gather for this long, so that they are settled in groups. */
const LINGER_MS = 100
/** Shared among the targets, so that a thousand backlogs do not make one huge reply. */
const ROWS_PER_LOAD = 5000
/** How often a waiter looks for the work of other replicas. */
const WAITING_POLL_MS = 100
/** How long a shutdown waits for its last settlement, and for the release of its targets. */
const LAST_SETTLEMENT_MS = 5000

const onFailure = <A>(effect: Effect.Effect<A, StoreError>, undo: () => void) =>
  Effect.tapErrorCause(effect, () => Effect.sync(undo))

export const makeStoredDispatch = ({ clock, registry, store, tasks }: Options): StoredDispatch => {
  const { time } = tasks
  const watch = makeWatch(tasks)
  const queues = new Map<string, StoredQueue>()
  /** Queues that may want a read, or have something to settle. */
  const active = new Set<StoredQueue>()
  /** Targets whose row or actor has changed. They take no deliveries until reviewed, since they may be paused or lost. */
  const unreviewed = new Set<string>()
  /** Targets that this replica has offered to, before their row can show it. */
  const expected = new Set<string>()
  /** Targets that have deliveries pending and no actor here, and have been warned of. */
  const stranded = new Set<string>()
  let refreshesAsked = 0
  let refreshesDone = 0
  let waiters = 0
  let isLingering = false
  let isClosing = false

  const hasActor = (name: string) => registry.unsafeGenerations(name).length > 0
  const leases = makeLeases(store, clock, time, (name) => isClosing || hasActor(name))

  const queueOf = (name: string) => {
    const queue = queues.get(name) ?? new StoredQueue(name, registry, clock, time)
    queues.set(name, queue)
    return queue
  }

  const refresh = (all = false) => {
    if (all) for (const name of leases.rows.keys()) unreviewed.add(name)
    refreshesAsked++
    chore.wake()
  }

  const refreshSoon = () => {
    if (isLingering) return
    isLingering = true
    tasks.after(LINGER_MS, () => {
      isLingering = false
      refresh()
    })
  }

  const changed = (queue: StoredQueue) => {
    active.add(queue)
    if (!queue.actor) unreviewed.add(queue.name)
    if (waiters > 0 && registry.unsafeGenerations(queue.name).every((actor) => actor.deliveries.size === 0)) refresh()
    else refreshSoon()
    if (queue.wantsRead) chore.wake()
  }

  const report = (report: Report) => {
    const queue = queueOf(report.target)
    queue.record(report)
    changed(queue)
  }

  const follow = (queue: StoredQueue) => {
    const row = leases.rows.get(queue.name)
    if (row) queue.follow(row)
    active.add(queue)
    if (queue.pauseToWrite) refreshSoon()
  }

  const warnIfStranded = (target: string, events: number) => {
    if (events === 0) return void stranded.delete(target)
    if (stranded.has(target)) return
    stranded.add(target)
    const warning = Effect.logWarning(
      "Events wait in the store for a target that is not configured here; to send them, configure one with that name"
    )
    tasks.fork(Effect.annotateLogs(warning, { target, events }))
  }

  /** Follows the rows that changed, acquires the targets that have work, and releases those that are gone. */
  const review = Effect.gen(function* () {
    const names = [...unreviewed]
    const [wanted, unwanted]: [Array<string>, Array<string>] = [[], []]
    unreviewed.clear()
    for (const queue of names.map(queueOf)) {
      follow(queue)
      const { actor, epoch, isEmpty, name } = queue
      const pending = leases.rows.get(name)?.ledger.pending ?? 0
      if (epoch === undefined && actor && (pending > 0 || expected.has(name)) && leases.isFree(name)) wanted.push(name)
      if (epoch !== undefined && !actor && isEmpty) unwanted.push(name)
      warnIfStranded(name, !isClosing && !actor && isEmpty && leases.isFree(name) ? pending : 0)
    }
    const acquire = wanted.length > 0 ? leases.acquire(wanted) : Effect.succeed([])
    const release = unwanted.length > 0 ? store.release(clock.replica, unwanted) : Effect.void
    const held = yield* onFailure(Effect.zipLeft(acquire, release), () => names.forEach((name) => unreviewed.add(name)))
    for (const name of unwanted) queueOf(name).epoch = undefined
    for (const name of held) follow(queueOf(name))
    for (const queue of names.filter((name) => !unreviewed.has(name)).map(queueOf)) {
      expected.delete(queue.name)
      if (queue.epoch === undefined && queue.isEmpty && !hasActor(queue.name)) queues.delete(queue.name)
    }
  })

  const load = Effect.suspend(() => {
    const readers = [...active].filter((queue) => !unreviewed.has(queue.name) && queue.wantsRead)
    const share = Math.ceil(ROWS_PER_LOAD / readers.length)
    const reads = readers.flatMap((queue) => kinds.flatMap((kind) => queue.nextRead(kind, share) ?? []))
    if (reads.length === 0) return Effect.void
    const cursors = reads.map(({ after, kind, limit, target }) => ({ target, kind, after, limit }))
    return Effect.map(
      onFailure(store.load(cursors), () => reads.forEach(({ undo }) => undo())),
      (lists) => {
        reads.forEach(({ take }, index) => take(lists[index] ?? []))
        for (const queue of readers) if (queue.wantsRead || queue.hasUnsettled) changed(queue)
      }
    )
  })

  const settle = Effect.gen(function* () {
    const settling = [...active]
    const taken = settling.flatMap((queue) => queue.nextSettlement() ?? [])
    const settlements = taken.map(Struct.omit("undo"))
    if (taken.length > 0)
      yield* onFailure(store.settle(clock.replica, settlements), () => taken.forEach(({ undo }) => undo()))
    for (const queue of settling) {
      const pause = queue.pauseToWrite
      if (pause) yield* store.setPause(queue.name, pause, BY_OPERATOR)
      if (queue.pauseToWrite === pause) queue.pauseToWrite = undefined
      if (!queue.wantsRead && !queue.hasUnsettled) active.delete(queue)
    }
  })

  const round = Effect.gen(function* () {
    const asked = refreshesAsked
    if (asked > refreshesDone) {
      if (active.size > 0) yield* settle
      for (const name of yield* leases.sync) unreviewed.add(name)
    }
    // The lease is passed on with the review, so that no attempt starts for a target that was lost meanwhile.
    registry.unsafeSetTerms({ leasedUntil: leases.leasedUntil() })
    if (unreviewed.size > 0) yield* review
    if (active.size > 0) yield* load
    refreshesDone = asked
  })

  const complaint = "Delivery waits for the store."
  const chore = makeChore(tasks, { round, complaint, sleep: time.idle, afterRound: watch.notify })
  registry.unsafeSetTerms({ isDurable: true, leasedUntil: -Infinity, report })

  const until: StoredDispatch["until"] = (condition, timeoutMs, onOutage) =>
    Effect.gen(function* () {
      yield* Effect.acquireRelease(
        Effect.sync(() => waiters++),
        () => Effect.sync(() => waiters--)
      )
      const deadline = time.monotonic() + timeoutMs
      const first = refreshesAsked + 1
      const holds = () => refreshesDone >= first && condition()
      const isOver = () =>
        holds() || time.monotonic() >= deadline || (onOutage === "give up" && chore.outage() !== undefined)
      do refresh()
      while (!(yield* watch.until(isOver, Math.min(WAITING_POLL_MS, deadline - time.monotonic()))) && !isOver())
      return holds()
    }).pipe(Effect.scoped)

  const untilNone = (predicate: (queue: StoredQueue) => boolean, timeoutMs: number) =>
    until(() => !Iterable.some(queues.values(), predicate), timeoutMs, "give up")

  return {
    leases,
    refresh,
    until,
    receive: (arrival) => {
      const queue = queueOf(arrival.target)
      active.add(queue)
      refreshSoon()
      if (queue.receive(arrival, !unreviewed.has(queue.name))) return
      if (queue.epoch === undefined) {
        expected.add(queue.name)
        unreviewed.add(queue.name)
      }
      chore.wake()
    },
    heartbeat: Effect.suspend(() => {
      for (const queue of queues.values()) if (queue.revisit(time.monotonic())) active.add(queue)
      refreshesAsked++
      return chore.run
    }),
    close: (lastCommit) =>
      Effect.gen(function* () {
        isClosing = true
        registry.unsafeSetTerms({ closingSince: time.monotonic() })
        yield* lastCommit
        const actors = registry.unsafeActors().values()
        const drainMs = Iterable.reduce(actors, 0, (longest, { target }) => Math.max(longest, target.shutdown.drainMs))
        if (drainMs > 0) yield* untilNone(({ actor, wantsRead }) => actor?.isBusy(wantsRead) ?? false, drainMs)
        yield* registry.shutdown
        if (queues.size === 0) return
        refresh(true)
        yield* untilNone((queue) => queue.epoch !== undefined || !queue.isEmpty, LAST_SETTLEMENT_MS)
      }),
    isReachable: () => chore.outage() === undefined
  }
}
