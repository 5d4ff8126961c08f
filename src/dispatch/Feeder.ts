/**
 * Moves stored events to the actors, and their outcomes back. One replica at a time holds a target, so its order,
 * pauses and rate limit are local matters. The steps of a round never overlap: a read cannot race a settlement.
 */
import * as Effect from "effect/Effect"
import { kinds } from "../events/Event.ts"
import type { Tasks } from "../runtime/Tasks.ts"
import { makeWatch } from "../runtime/Watch.ts"
import type { StoreService, TargetRow } from "../store/Store.ts"
import type { TargetRegistryService } from "./TargetRegistry.ts"
import type { Arrival } from "../outbox/arrivals.ts"
import { makeChore } from "../outbox/Chore.ts"
import { Holding, type Keeper } from "./Holding.ts"
import { followPause, inheritWait, makePauseMarks } from "./pauses.ts"
import type { Roster } from "./Roster.ts"
import type { StoreClock } from "../outbox/StoreClock.ts"
import { makeStrandedWarning } from "./stranded.ts"

export interface Feeder {
  /** This replica has committed these events. */
  readonly expect: (arrival: Arrival) => void
  /** Settles and syncs now. With `all`, it looks at every target again, as after a reload. */
  readonly refresh: (all?: boolean) => void
  /** Renews the lease, and takes up whatever no hint has told of. */
  readonly beat: Effect.Effect<void>
  /** Whether `condition` held within `timeoutMs`, after a settlement and a sync that began after this call. */
  readonly until: (condition: () => boolean, timeoutMs: number, onOutage: "wait" | "give up") => Effect.Effect<boolean>
  readonly holdings: () => Iterable<Holding>
  /** From now on each target starts attempts for its `shutdown.drain` only. */
  readonly beginClosing: () => void
  readonly isReachable: () => boolean
}

interface Parts {
  readonly store: StoreService
  readonly registry: TargetRegistryService
  readonly roster: Roster
  readonly clock: StoreClock
  readonly tasks: Tasks
}

/** Outcomes gather for this long, so that they are settled in groups. */
const LINGER_MS = 100
/** Shared among the targets, so that a thousand backlogs do not make one huge reply. */
const ROWS_PER_LOAD = 5000
/** How often a waiter looks for the work of other replicas. */
const WAITING_POLL_MS = 100

export const makeFeeder = ({ clock, registry, roster, store, tasks }: Parts): Feeder => {
  const { time } = tasks
  const watch = makeWatch(tasks)
  const stranded = makeStrandedWarning(tasks)
  const holdings = new Map<string, Holding>()
  const reviewed = new Map<string, TargetRow>()
  /** Holdings that may want a read or have something to settle, and targets whose row or actor has changed. */
  const active = new Set<Holding>()
  const unreviewed = new Set<string>()
  /** Targets that this replica has offered to, before their row can show it. */
  const expected = new Set<string>()
  const pauseMarks = makePauseMarks(store)
  let refreshesAsked = 0
  let refreshesDone = 0
  let waiters = 0
  let lingering = false
  let closingSince = Infinity

  const refresh = () => {
    refreshesAsked++
    chore.wake()
  }

  const refreshSoon = () => {
    if (lingering) return
    lingering = true
    tasks.after(LINGER_MS, () => {
      lingering = false
      refresh()
    })
  }

  const isHungry = (holding: Holding) => holding.appetite("once") + holding.appetite("repeating") > 0

  /** Until then it takes no events: its actor may be new to a pause, or its hold may have just been released. */
  const isReviewed = ({ name }: Holding) => !unreviewed.has(name)

  const keeper: Keeper = {
    registry,
    clock,
    time,
    mayStart: ({ shutdown }) =>
      roster.isLeased() && (closingSince === Infinity || time.monotonic() - closingSince < shutdown.drainMs),
    changed: (holding) => {
      active.add(holding)
      if (!holding.actor) unreviewed.add(holding.name)
      if (waiters > 0 && registry.unsafeGenerations(holding.name).every((actor) => actor.jobs.size === 0)) refresh()
      else refreshSoon()
      if (isHungry(holding)) chore.wake()
    },
    gone: ({ actor }) => actor && pauseMarks.gone(actor)
  }

  const holdingOf = (name: string) => {
    const holding = holdings.get(name) ?? new Holding(name, keeper)
    holdings.set(name, holding)
    return holding
  }

  const follow = (holding: Holding, row: TargetRow) => {
    const { actor, name } = holding
    const before = reviewed.get(name)
    reviewed.set(name, row)
    const epoch = row.holder === clock.replica ? row.epoch : undefined
    if (epoch !== holding.epoch) {
      if (actor && holding.epoch === undefined) inheritWait(actor, row, clock, time.monotonic())
      holding.epoch = epoch
      holding.startOver()
    }
    for (const kind of kinds) holding.hearOf(kind, row.tail[kind])
    if (actor && epoch !== undefined) pauseMarks.review(actor, row)
    for (const each of registry.unsafeGenerations(name)) {
      followPause(each, row, before)
      each.wake()
    }
    active.add(holding)
  }

  const review = Effect.gen(function* () {
    const names = [...unreviewed]
    unreviewed.clear()
    const wanted: Array<string> = []
    const unwanted: Array<string> = []
    for (const holding of names.map(holdingOf)) {
      const { actor, name } = holding
      const row = roster.rows.get(name)
      if (row) follow(holding, row)
      const hasWork = expected.has(name) || (row?.ledger.pending ?? 0) > 0
      if (holding.epoch === undefined && actor && hasWork && roster.isFree(name)) wanted.push(name)
      if (holding.epoch !== undefined && !actor && holding.isEmpty) unwanted.push(name)
      const isOrphan = closingSince === Infinity && !actor && holding.isEmpty && roster.isFree(name)
      stranded(name, isOrphan ? (row?.ledger.pending ?? 0) : 0)
    }
    const acquire = wanted.length > 0 ? roster.acquire(wanted) : Effect.succeed([])
    const release = unwanted.length > 0 ? store.release(clock.replica, unwanted) : Effect.void
    const held = yield* Effect.zipLeft(acquire, release).pipe(
      Effect.tapErrorCause(() => Effect.sync(() => names.forEach((name) => unreviewed.add(name))))
    )
    for (const name of names) if (!unreviewed.has(name)) expected.delete(name)
    for (const name of unwanted) holdingOf(name).epoch = undefined
    for (const name of held) {
      const row = roster.rows.get(name)
      if (row) follow(holdingOf(name), row)
    }
  })

  const load = Effect.suspend(() => {
    const hungry = [...active].filter((holding) => isReviewed(holding) && isHungry(holding))
    const share = Math.ceil(ROWS_PER_LOAD / hungry.length)
    const reads = hungry.flatMap((holding) => kinds.flatMap((kind) => holding.read(kind, share) ?? []))
    if (reads.length === 0) return Effect.void
    return store.load(reads.map(({ after, kind, limit, target }) => ({ target, kind, after, limit }))).pipe(
      Effect.tapErrorCause(() => Effect.sync(() => reads.forEach(({ restore }) => restore()))),
      Effect.map((lists) => {
        reads.forEach(({ take, target }, index) => take(lists[index] ?? [], roster.rows.get(target)?.resumedAt ?? 0))
        if (reads.some(({ target }) => isHungry(holdingOf(target)))) chore.wake()
      })
    )
  })

  const settle = Effect.suspend(() => {
    const reports = [...active].flatMap((holding) => holding.report() ?? [])
    for (const holding of active) if (!isHungry(holding)) active.delete(holding)
    if (reports.length === 0) return Effect.void
    const settlements = reports.map(({ notBefore, progress, target }) => ({ target, progress, notBefore }))
    return Effect.tapErrorCause(store.settle(clock.replica, settlements), () =>
      Effect.sync(() => {
        for (const { restore, target } of reports) {
          restore()
          active.add(holdingOf(target))
        }
      })
    )
  })

  const round = Effect.gen(function* () {
    const asked = refreshesAsked
    if (asked > refreshesDone) {
      if (active.size > 0) yield* settle
      if (pauseMarks.isWaiting()) yield* pauseMarks.write
      for (const name of yield* roster.sync) unreviewed.add(name)
    }
    if (unreviewed.size > 0) yield* review
    if (active.size > 0) yield* load
    refreshesDone = asked
    if (pauseMarks.isWaiting()) refreshSoon()
  })

  const complaint = "Delivery waits for the store."
  const chore = makeChore(tasks, { round, complaint, sleep: time.idle, afterRound: watch.notify })

  return {
    expect: (arrival) => {
      const holding = holdingOf(arrival.target)
      refreshSoon()
      if (holding.receive(arrival, isReviewed(holding))) return
      if (holding.epoch === undefined) {
        expected.add(holding.name)
        unreviewed.add(holding.name)
      }
      active.add(holding)
      chore.wake()
    },
    refresh: (all) => {
      if (all) for (const name of roster.rows.keys()) unreviewed.add(name)
      refresh()
    },
    beat: Effect.suspend(() => {
      for (const holding of holdings.values()) holding.revisit(time.monotonic())
      refreshesAsked++
      return chore.run
    }),
    until: (condition, timeoutMs, onOutage) =>
      Effect.acquireUseRelease(
        Effect.sync(() => waiters++),
        () =>
          Effect.gen(function* () {
            const deadline = time.monotonic() + timeoutMs
            const first = refreshesAsked + 1
            const holds = () => refreshesDone >= first && condition()
            const isOver = () =>
              holds() || time.monotonic() >= deadline || (onOutage === "give up" && chore.outage() !== undefined)
            do refresh()
            while (!(yield* watch.until(isOver, Math.min(WAITING_POLL_MS, deadline - time.monotonic()))) && !isOver())
            return holds()
          }),
        () => Effect.sync(() => waiters--)
      ),
    holdings: () => holdings.values(),
    beginClosing: () => void (closingSince = time.monotonic()),
    isReachable: () => chore.outage() === undefined
  }
}
