/** Which targets this replica holds: it acquires those that have work, and releases those that it cannot serve. */
import * as Effect from "effect/Effect"
import type { Tasks } from "../runtime/Tasks.ts"
import { REMOVED, type StoreError, type StoreService } from "../store/Store.ts"
import * as Metrics from "../telemetry/metrics.ts"
import type { Warn } from "../telemetry/warn.ts"
import type { Leases } from "./Leases.ts"
import { isPausedOrFailing, type StoredOptions } from "./SharedState.ts"
import { StoredQueue } from "./StoredQueue.ts"

export interface Holdings {
  /** Of the targets that are in use here, held or not. */
  readonly queues: ReadonlyMap<string, StoredQueue>
  readonly queueOf: (name: string) => StoredQueue
  readonly holds: (name: string) => boolean
  /** Targets whose row or actor has changed. They take no deliveries until reviewed, since they may be paused or lost. */
  readonly unreviewed: Set<string>
  /** This replica has offered to the target, and its row does not show that yet. */
  readonly expect: (name: string) => void
  /** Rows are followed in the same step, so that no attempt starts under the new lease for a target that was lost. */
  readonly sync: Effect.Effect<void, StoreError>
  readonly review: Effect.Effect<void, StoreError>
  /** Whether the target has no actor running and its row says all there is to know, so that it needs no queue. */
  readonly isDormant: (name: string) => boolean
  /** The target was deleted, and this replica has one of that name again. */
  readonly isMadeAnew: (name: string) => boolean
}

interface Options extends StoredOptions {
  readonly store: StoreService
  readonly leases: Leases
  readonly tasks: Tasks
  readonly warn: Warn
  readonly isClosing: () => boolean
  /** Asks for another sync and review. */
  readonly refresh: () => void
  readonly onFollowed: (queue: StoredQueue) => void
  readonly onDormant: (queue: StoredQueue) => void
}

/** More than one step of `abandon` ends. */
const ROWS_PER_ABANDON = 5000

export const makeHoldings = (options: Options): Holdings => {
  const { clock, isClosing, leases, manifests, onDormant, onFollowed, onUnwanted, refresh } = options
  const { registry, store, tasks, time, warn } = options
  const queues = new Map<string, StoredQueue>()
  const unreviewed = new Set<string>()
  const expected = new Set<string>()
  /** Targets that have deliveries pending and no actor here, and have been warned of. */
  const stranded = new Set<string>()

  const hasActor = (name: string) => registry.unsafeGenerations(name).length > 0

  const queueOf = (name: string) => {
    const queue = queues.get(name) ?? new StoredQueue(name, options)
    queues.set(name, queue)
    return queue
  }

  const follow = (queue: StoredQueue) => {
    const row = leases.rows.get(queue.name)
    if (row) queue.follow(row)
    onFollowed(queue)
  }

  const warnIfStranded = (target: string, events: number) => {
    if (events === 0) return void stranded.delete(target)
    if (stranded.has(target)) return
    stranded.add(target)
    const advice = "to send them, configure one with that name"
    warn(`Events wait in the store for a target that is not configured here; ${advice}`, { target, events })
  }

  const holds = (name: string) => queues.get(name)?.epoch !== undefined

  const isMadeAnew = (name: string) => leases.rows.get(name)?.pause === REMOVED && registry.unsafeActors().has(name)

  const sync = Effect.map(leases.sync, (names) => {
    for (const name of names) {
      unreviewed.add(name)
      if (holds(name)) follow(queueOf(name))
    }
    registry.unsafeSetTerms({ leasedUntil: leases.leasedUntil() })
  })

  /**
   * Each step reads the events that it can end, so that the listener hears of them all. It hears first: if the store
   * then fails, a level may be told twice under one id, but is not lost.
   */
  const abandon = (target: string) =>
    Effect.gen(function* () {
      const [page = []] = yield* store.load([{ target, kind: "once", after: 0, limit: ROWS_PER_ABANDON }])
      for (const { envelope } of page) onUnwanted(target, envelope)
      return yield* store.abandon(target)
    })

  /** What the store must do about a target that has left this replica's configuration, or come back to it. */
  const cleanUp = (queue: StoredQueue): Effect.Effect<boolean, StoreError> | undefined => {
    const { name } = queue
    const row = leases.rows.get(name)
    const isWanted =
      registry.unsafeActors().has(name) || manifests.others(name).length > 0 || manifests.claims.isShared(name)
    if (!row || (isClosing() && !queue.hasLeftTheFile)) return undefined
    if (isMadeAnew(name)) return store.purge(name)
    if (row.pause === REMOVED && row.ledger.pending > 0) return store.abandon(name, REMOVED)
    if (!queue.hasLeftTheFile || !manifests.isCurrent()) return undefined
    // An attempt in flight, here or on the holder, may yet succeed. The review after it decides.
    const isSettled = queue.isEmpty && (holds(name) || leases.isFree(name))
    if (!isWanted && row.ledger.pending > 0 && isPausedOrFailing(row)) return isSettled ? abandon(name) : undefined
    queue.hasLeftTheFile = false
    return undefined
  }

  const isDormant = (name: string) => {
    const [row, queue, actor] = [leases.rows.get(name), queues.get(name), registry.unsafeActors().get(name)]
    if (registry.unsafeIsAwake(name) || expected.has(name) || stranded.has(name)) return false
    if (row && (row.ledger.pending > 0 || isPausedOrFailing(row) || (!actor && row.holder === clock.replica)))
      return false
    if (!queue) return true
    const isWaiting = !actor || actor.notBefore() > time.monotonic() || actor.health().pause !== undefined
    return !isWaiting && queue.isEmpty && !queue.hasUnsaved && !queue.wantsRead && !queue.wantsRelease
  }

  /** Targets that would need an actor stay unreviewed while a crowd waits for senders. Their events wait in the store. */
  const takeUnreviewed = () => {
    const taken: Array<string> = []
    let room = registry.unsafeRoomToWake()
    for (const name of unreviewed) {
      const hasWork = expected.has(name) || (leases.rows.get(name)?.ledger.pending ?? 0) > 0
      const wouldWake =
        hasWork && !holds(name) && !registry.unsafeIsAwake(name) && leases.isFree(name) && hasActor(name)
      if (wouldWake && room-- <= 0) continue
      unreviewed.delete(name)
      if (queues.has(name) || !isDormant(name)) taken.push(name)
    }
    return taken
  }

  const review = Effect.suspend(() => {
    const reviewed = takeUnreviewed().map(queueOf)
    const [wanted, unwanted]: [Array<string>, Array<StoredQueue>] = [[], []]
    const cleanUps: Array<Effect.Effect<boolean, StoreError>> = []
    for (const queue of reviewed) {
      follow(queue)
      const { actor, disagreement, epoch, isEmpty, name } = queue
      const pending = leases.rows.get(name)?.ledger.pending ?? 0
      const mayAcquire =
        epoch === undefined && actor && leases.isFree(name) && time.monotonic() >= disagreement.givesWayUntil
      const step = cleanUp(queue)
      if (step) cleanUps.push(step)
      if (mayAcquire && (pending > 0 || expected.has(name))) wanted.push(name)
      if (queue.wantsRelease && isEmpty) unwanted.push(queue)
      const isUnknown = !hasActor(name) && manifests.others(name).length === 0 && !queue.hasLeftTheFile && !step
      warnIfStranded(name, !isClosing() && isUnknown && isEmpty && leases.isFree(name) ? pending : 0)
    }
    const work = Effect.gen(function* () {
      // Each step is bounded, and changes the row, so the next review takes the next.
      if (cleanUps.length > 0) yield* Effect.zipRight(Effect.all(cleanUps), Effect.sync(refresh))
      if (unwanted.length > 0)
        yield* store.release(
          clock.replica,
          unwanted.map(({ name }) => name)
        )
      for (const queue of unwanted) {
        queue.epoch = undefined
        lookAgainIn(queue.disagreement.released(), queue.name)
      }
      if (wanted.length > 0) yield* store.acquire(clock.replica, wanted)
      if (wanted.length + unwanted.length > 0) yield* sync
      for (const queue of reviewed.filter(({ name }) => !unreviewed.has(name))) {
        expected.delete(queue.name)
        const isNeeded = queue.epoch !== undefined || !queue.isEmpty || queue.hasLeftTheFile || hasActor(queue.name)
        if (!isNeeded) queues.delete(queue.name)
        else if (isDormant(queue.name) && queues.delete(queue.name)) {
          onDormant(queue)
          Metrics.forgetTarget(queue.name)
        }
      }
    })
    return Effect.tapErrorCause(work, () => Effect.sync(() => reviewed.forEach(({ name }) => unreviewed.add(name))))
  })

  const lookAgainIn = (ms: number, name: string) => {
    if (ms > 0) tasks.after(ms, () => void (unreviewed.add(name) && refresh()), true)
  }

  const expect = (name: string) => {
    expected.add(name)
    unreviewed.add(name)
  }

  return { queues, queueOf, holds, unreviewed, expect, sync, review, isDormant, isMadeAnew }
}
