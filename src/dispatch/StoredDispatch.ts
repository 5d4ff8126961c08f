/**
 * Moves stored deliveries to the actors, and their outcomes back. One replica at a time holds a target, so its order,
 * pauses and rate limit are local matters. The steps of a round never overlap, so a read cannot race a save.
 */
import * as Effect from "effect/Effect"
import * as Iterable from "effect/Iterable"
import * as Struct from "effect/Struct"
import type { TargetChanges } from "../config/Config.ts"
import type { Target } from "../config/Settings.ts"
import { kinds } from "../events/Event.ts"
import { makeChore } from "../outbox/Chore.ts"
import type { StoreClock } from "../outbox/StoreClock.ts"
import type { Tasks } from "../runtime/Tasks.ts"
import { makeWatch } from "../runtime/Watch.ts"
import { makeWarn } from "../telemetry/warn.ts"
import { toTheEnd } from "../store/limits.ts"
import type { Changeset, StoreError, StoreService } from "../store/Store.ts"
import type { Health, HealthListener } from "./Health.ts"
import { makeHoldings } from "./Holdings.ts"
import { HEARTBEAT_MS, type Leases, makeLeases } from "./Leases.ts"
import { encodeStamp, makeManifests } from "./Manifests.ts"
import type { Feedback } from "./Terms.ts"
import { BY_OPERATOR, healthInRow, isPausedOrFailing, type UnwantedListener } from "./SharedState.ts"
import type { Arrival, StoredQueue } from "./StoredQueue.ts"
import type { TargetActor } from "./TargetActor.ts"
import type { TargetRegistryService } from "./TargetRegistry.ts"

export interface StoredDispatch {
  readonly leases: Leases
  /** Takes the targets of a new configuration, and if they are known, the changes that led to it. */
  readonly configure: (targets: ReadonlyArray<Target>, changes?: TargetChanges) => void
  /** Stamps a changeset with this replica's settings for its targets, once the other replicas can know them. */
  readonly stamp: (changeset: Changeset) => Effect.Effect<Changeset, StoreError>
  /** This replica has committed these deliveries. */
  readonly receive: (arrival: Arrival) => void
  /** Saves progress and syncs now. */
  readonly refresh: () => void
  /** Keeps the lease, and takes up whatever no hint has told of. */
  readonly run: Effect.Effect<never>
  /** Whether `condition` held within `timeoutMs`, after a save and a sync that began after this call. */
  readonly until: (condition: () => boolean, timeoutMs: number, onOutage: "wait" | "give up") => Effect.Effect<boolean>
  /** Runs `lastCommit`, lets healthy targets send for their `shutdown.drain`, and leaves the rest pending. */
  readonly close: (lastCommit: Effect.Effect<void>) => Effect.Effect<void>
  readonly isReachable: () => boolean
  /** Whether the rows that it knows have all that this replica has committed. */
  readonly isCurrent: () => boolean
  readonly health: (actor: TargetActor) => Health
  /** Since when a delivery has had an attempt in flight, on any replica. */
  readonly inFlightSince: (target: string, id: number) => number | undefined
}

interface Options {
  readonly store: StoreService
  readonly registry: TargetRegistryService
  readonly clock: StoreClock
  readonly tasks: Tasks
  readonly retentionMs: () => number
  readonly catchUp: Effect.Effect<void, StoreError>
  readonly onHealthChange: HealthListener
  readonly onUnwanted: UnwantedListener
}

/** Outcomes gather for this long, so that they are saved in groups. */
const LINGER_MS = 100
const WARNINGS_PER_WINDOW = 10
/** Shared among the targets, so that a thousand backlogs do not make one huge reply. */
const ROWS_PER_LOAD = 5000
/** How often a waiter looks for the work of other replicas. */
const WAITING_POLL_MS = 100
/** How long a shutdown waits for its last save, and for the release of its targets. */
const LAST_SAVE_MS = 5000

const onFailure = <A>(effect: Effect.Effect<A, StoreError>, undo: () => void) =>
  Effect.tapErrorCause(effect, () => Effect.sync(undo))

export const makeStoredDispatch = ({
  catchUp,
  clock,
  onHealthChange,
  onUnwanted,
  registry,
  retentionMs,
  store,
  tasks
}: Options): StoredDispatch => {
  const { time } = tasks
  const watch = makeWatch(tasks)
  const warn = makeWarn(tasks, WARNINGS_PER_WINDOW)
  /** Queues that may want a read, or have progress to save. */
  const active = new Set<StoredQueue>()
  /** The refresh after which the rows have this replica's last commit. */
  let refreshNeeded = 0
  let refreshesAsked = 0
  let refreshesDone = 0
  let waiters = 0
  let isLingering = false
  let isClosing = false
  let isConfigured = false

  const manifests = makeManifests(store, clock.replica, retentionMs, warn)
  const leases = makeLeases({
    store,
    clock,
    time,
    manifests,
    catchUp,
    onHealthChange,
    isRunning: (name) => isClosing || registry.unsafeIsAwake(name)
  })
  const options = { registry, manifests, clock, time, onUnwanted }
  const holdings = makeHoldings({
    ...options,
    store,
    leases,
    tasks,
    warn,
    isClosing: () => isClosing,
    refresh: () => refresh(),
    onFollowed: (queue) => {
      active.add(queue)
      if (queue.hasUnsaved) refreshSoon()
    },
    onDormant: (queue) => active.delete(queue)
  })
  const { holds, queueOf, queues, unreviewed } = holdings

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
    if (!queue.actor || queue.wantsRelease) unreviewed.add(queue.name)
    if (waiters > 0 && registry.unsafeGenerations(queue.name).every((actor) => actor.deliveries.size === 0)) refresh()
    else refreshSoon()
    if (queue.wantsRead) chore.wake()
  }

  const tell = (feedback: Feedback) => {
    if (feedback._tag === "Added") return
    if (feedback._tag === "Removed") onHealthChange(feedback.target, "other")
    const queue = queueOf(feedback.target)
    if (feedback._tag === "Started") return void (active.add(queue) && refreshSoon())
    queue.record(feedback)
    changed(queue)
  }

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
        for (const queue of readers) {
          const { hasLeftSome } = queue.disagreement
          if (hasLeftSome) unreviewed.add(queue.name)
          if (queue.wantsRead || queue.hasUnsaved || hasLeftSome || queue.isAwaitingSync) changed(queue)
        }
      }
    )
  })

  const saveProgress = (saving: ReadonlyArray<StoredQueue>) =>
    Effect.gen(function* () {
      const taken = saving.flatMap((queue) => queue.takeProgress() ?? [])
      const byTarget = taken.map(Struct.omit("undo"))
      if (taken.length > 0)
        yield* onFailure(store.saveProgress(clock.replica, byTarget), () => taken.forEach(({ undo }) => undo()))
      for (const queue of saving) {
        const pause = queue.shared.pauseToWrite
        if (pause) yield* store.setPause(queue.name, pause, BY_OPERATOR)
        if (queue.shared.pauseToWrite === pause) queue.shared.pauseToWrite = undefined
        if (queue.wantsRead || queue.hasUnsaved) active.add(queue)
      }
    })

  const round = Effect.gen(function* () {
    const asked = refreshesAsked
    if (asked > refreshesDone) {
      const saving = [...active]
      active.clear()
      if (saving.length > 0) yield* onFailure(saveProgress(saving), () => saving.forEach((queue) => active.add(queue)))
      yield* holdings.sync
    }
    // A second review follows what the first acquired.
    for (let reviews = 0; reviews < 2 && unreviewed.size > 0; reviews++) yield* holdings.review
    if (unreviewed.size > 0) refreshSoon()
    if (active.size > 0) yield* load
    refreshesDone = asked
  })

  const complaint = "Delivery waits for the store."
  const chore = makeChore(tasks, { round, complaint, sleep: time.idle, afterRound: watch.notify })
  registry.unsafeSetTerms({ isDurable: true, leasedUntil: -Infinity, tell })

  const until: StoredDispatch["until"] = (condition, timeoutMs, onOutage) =>
    Effect.gen(function* () {
      yield* Effect.acquireRelease(
        Effect.sync(() => waiters++),
        () => Effect.sync(() => waiters--)
      )
      const deadline = time.monotonic() + timeoutMs
      const first = refreshesAsked + 1
      const isMet = () => refreshesDone >= first && condition()
      const isOver = () =>
        isMet() || time.monotonic() >= deadline || (onOutage === "give up" && chore.outage() !== undefined)
      do refresh()
      while (!(yield* watch.until(isOver, Math.min(WAITING_POLL_MS, deadline - time.monotonic()))) && !isOver())
      return isMet()
    }).pipe(Effect.scoped)

  const heartbeat = Effect.flatMap(time.idle(HEARTBEAT_MS), () => {
    for (const queue of queues.values()) {
      if (queue.revisit(time.monotonic())) active.add(queue)
      if (holdings.isDormant(queue.name)) unreviewed.add(queue.name)
    }
    for (const name of manifests.watchDisputes(time.monotonic())) unreviewed.add(name)
    refreshesAsked++
    return chore.run
  })

  const guardLease = leases.guard({
    isStoreDown: () => chore.outage() !== undefined,
    onExtended: () => registry.unsafeSetTerms({ leasedUntil: leases.leasedUntil() }),
    onExpired: () => {
      for (const name of queues.keys()) for (const actor of registry.unsafeGenerations(name)) actor.abort()
    }
  })

  /**
   * Tells whether a healthy target's holder has yet to send what was pending at the first look. The holder may be
   * ending too, and a replica that closes meanwhile would leave its events to nobody.
   */
  const makeHolderWait = () => {
    const offeredAtFirst = new Map<string, number>()
    return ({ actor, name }: StoredQueue): boolean => {
      const row = leases.rows.get(name)
      if (!actor || !row || holds(name) || isPausedOrFailing(row)) return false
      const { offered, pending } = row.ledger
      const first = offeredAtFirst.get(name) ?? offered
      offeredAtFirst.set(name, first)
      return offered - pending < first
    }
  }

  const untilNone = (predicate: (queue: StoredQueue) => boolean, timeoutMs: number) =>
    until(() => !Iterable.some(queues.values(), predicate), timeoutMs, "give up")

  return {
    leases,
    refresh: () => refresh(),
    until,
    configure: (targets, changes) => {
      const isOfFile = ([name, target]: [string, Target | undefined]) =>
        target?.source === "config" || manifests.own().has(name)
      const concernsFile = !changes || !isConfigured || Iterable.some(changes, isOfFile)
      isConfigured = true
      if (concernsFile) manifests.setTargets(targets)
      else for (const name of changes.keys()) unreviewed.add(name)
      refresh(concernsFile)
    },
    stamp: (changeset) =>
      Effect.gen(function* () {
        const names = new Set(changeset.offers.flatMap(({ targets }) => targets))
        const own = manifests.own()
        const receivers: Array<readonly [string, string]> = []
        if (names.size > 0) yield* manifests.publish
        for (const name of names) {
          const listing = own.get(name)
          if (listing) receivers.push([name, encodeStamp(listing)])
          if (holdings.isMadeAnew(name)) yield* toTheEnd(store.purge(name))
        }
        return { ...changeset, receivers }
      }),
    receive: (arrival) => {
      const queue = queueOf(arrival.target)
      active.add(queue)
      refreshNeeded = refreshesAsked + 1
      refreshSoon()
      if (queue.receive(arrival, !unreviewed.has(queue.name))) return
      if (queue.epoch === undefined) holdings.expect(queue.name)
      chore.wake()
    },
    run: Effect.zipRight(Effect.forever(heartbeat), guardLease, { concurrent: true }),
    close: (lastCommit) =>
      Effect.gen(function* () {
        isClosing = true
        yield* lastCommit
        const actors = registry.unsafeActors().values()
        const drainMs = Iterable.reduce(actors, 0, (longest, { target }) => Math.max(longest, target.shutdown.drainMs))
        const waitsForHolder = makeHolderWait()
        const isBusy = (queue: StoredQueue) => queue.actor?.isBusy(queue.wantsRead) || waitsForHolder(queue)
        if (drainMs > 0) yield* untilNone(isBusy, drainMs)
        yield* registry.shutdown
        if (!manifests.withdraw()) return
        refresh(true)
        yield* untilNone((queue) => queue.epoch !== undefined || !queue.isEmpty, LAST_SAVE_MS)
      }),
    isReachable: () => chore.outage() === undefined,
    isCurrent: () => refreshesDone >= refreshNeeded,
    health: (actor) => {
      const { name } = actor.target
      const row = leases.rows.get(name)
      const health = !row || holds(name) ? actor.health() : healthInRow(actor, row, !leases.isFree(name), options)
      return manifests.isDisputed(name) ? { ...health, disputed: true } : health
    },
    inFlightSince: (name, id) => {
      const elsewhere = leases.isFree(name) ? [] : leases.rows.get(name)?.health?.inFlight
      const here = registry.unsafeGenerations(name).flatMap((actor) => actor.inFlight())
      return [...here, ...(elsewhere ?? [])].find((each) => each.id === id)?.since
    }
  }
}
