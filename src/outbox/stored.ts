/** The outbox with a store: an event is committed first, and reaches its actor from there. */
import * as Effect from "effect/Effect"
import * as FiberHandle from "effect/FiberHandle"
import * as Iterable from "effect/Iterable"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import type { ConfigService } from "../config/Config.ts"
import type { Settings, Target } from "../config/Settings.ts"
import { makeStoredDispatch } from "../dispatch/StoredDispatch.ts"
import { Flushes } from "../dispatch/Flushes.ts"
import type { HealthListener } from "../dispatch/Health.ts"
import { BY_OPERATOR, type UnwantedListener } from "../dispatch/SharedState.ts"
import { isStillWanted, type TargetRegistryService } from "../dispatch/TargetRegistry.ts"
import { alertTopic } from "../events/Envelope.ts"
import { budgetFires } from "../events/Event.ts"
import { type DeliveryFilter, type DeliveryRecord, emptyLedger } from "../events/History.ts"
import { runId } from "../events/ids.ts"
import type { Tasks } from "../runtime/Tasks.ts"
import { toTheEnd } from "../store/limits.ts"
import type { Replayable, StoreError, StoreService, TargetRow } from "../store/Store.ts"
import { makeCommitter } from "./Committer.ts"
import type { Offer } from "./Offer.ts"
import { historyLimitOf, type Outbox, RECENT_FIRES } from "./Outbox.ts"
import { StoreClock } from "./StoreClock.ts"

interface Parts {
  readonly store: StoreService
  readonly registry: TargetRegistryService
  readonly config: ConfigService
  /** Takes up the targets that other processes have stored. */
  readonly catchUp: Effect.Effect<void, StoreError>
  readonly settings: () => Settings
  readonly tasks: Tasks
}

const RECENT_EVERY_MS = 4000
const PRUNE_EVERY_MS = 60_000
/** How long an operator's call waits for its own change to show in the snapshot. */
const CATCH_UP_MS = 2000
const FIRST_SYNC_RETRIES = Schedule.upTo(Schedule.spaced(50), 1000)
const PAGE_SIZE = 1000

export const makeStoredOutbox = ({
  catchUp,
  config,
  registry,
  settings,
  store,
  tasks
}: Parts): Effect.Effect<Outbox, never, Scope.Scope> =>
  Effect.gen(function* () {
    const { time } = tasks
    const historyLimit = () => historyLimitOf(settings())
    const clock = new StoreClock(yield* runId, time.wall() - time.monotonic())
    let listener: HealthListener | undefined
    const onHealthChange: HealthListener = (target, news) => listener?.(target, news)
    let unwanted: UnwantedListener | undefined
    const dispatch = makeStoredDispatch({
      onUnwanted: (target, envelope) => unwanted?.(target, envelope),
      onHealthChange,
      store,
      registry,
      clock,
      tasks,
      retentionMs: () => settings().process.retentionMs,
      catchUp
    })
    const { leases } = dispatch
    const flushes = new Flushes()
    registry.unsafeSetTerms({ flushes })
    const commit: StoreService["commit"] = (changeset) => Effect.flatMap(dispatch.stamp(changeset), store.commit)
    // A delivery is stamped with the file's settings at its commit, and other replicas trust that those take it.
    const reroute = (offer: Offer): Offer => {
      const isOutdated = (target: Target) => {
        const present = target.source === "config" && registry.unsafeActors().get(target.name)?.target
        return present && present !== target && !isStillWanted(registry, target.name, offer.envelope)
      }
      const routes = registry.unsafeRoutes()
      if (offer.routes === routes) return offer
      const kept = offer.targets.filter((each) => !isOutdated(each))
      if (!offer.routes) return { ...offer, targets: kept }
      const { about, event } = offer.envelope
      const names = new Set(kept.map(({ name }) => name))
      const isNew = ({ name, source }: Target) => source === "database" && !names.has(name)
      const added = routes.match(event.name, about, "unit" in event ? event.unit : undefined).filter(isNew)
      return { ...offer, targets: [...kept, ...added] }
    }
    const settingsVersion = () => settings().storeVersion
    const committer = makeCommitter(
      { store: { ...store, commit }, clock, historyLimit, reroute, settingsVersion, catchUp },
      tasks,
      dispatch.receive
    )
    const caughtUp = dispatch.until(() => true, CATCH_UP_MS, "give up")

    let recent: ReadonlyArray<DeliveryRecord> = []
    let recentRevision = 0
    const refreshRecent = Effect.suspend(() => {
      const revision = leases.revision()
      return Effect.map(store.history({ event: budgetFires }, { limit: RECENT_FIRES }), (fires) => {
        recent = fires
        recentRevision = revision
      })
    })
    const keepRecent = Effect.suspend(() =>
      leases.revision() === recentRevision ? Effect.void : Effect.ignore(refreshRecent)
    )

    const prune = toTheEnd(Effect.suspend(() => store.prune(settings().process.retentionMs)))
    const every = (ms: number, work: Effect.Effect<unknown>) =>
      Effect.forever(Effect.flatMap(time.idle(ms), () => work))
    const housekeeping = Effect.all(
      [dispatch.run, every(RECENT_EVERY_MS, keepRecent), every(PRUNE_EVERY_MS, Effect.ignore(prune))],
      { concurrency: "unbounded" }
    )

    const housekeeper = yield* FiberHandle.make()
    const keepHouse = yield* FiberHandle.runtime(housekeeper)()
    let isOn = false
    yield* store.onChange(() => void (isOn && dispatch.refresh()))
    yield* Effect.addFinalizer(() => flushes.during(dispatch.close(committer.close)))
    // The first snapshot is taken here, so that `stats`, pauses and the store's clock are right from the start.
    const firstSync = Effect.retry(leases.sync, FIRST_SYNC_RETRIES)
    if (settings().enabled) yield* Effect.ignore(Effect.zipRight(firstSync, keepRecent))
    yield* config.subscribe(({ enabled, targets }, changes) =>
      Effect.sync(() => {
        // Once on it stays on: a target that was turned off still drains, under the lease.
        if (enabled && !isOn) keepHouse(Effect.interruptible(housekeeping))
        isOn ||= enabled
        if (isOn) dispatch.configure(targets, changes)
      })
    )

    const canReplay = ({ envelope, superseded, target }: Replayable) => {
      // Whatever superseded an alert older than `retention` may have been pruned.
      const keptSince = clock.toShared(time.monotonic()) - settings().process.retentionMs
      const isStale = alertTopic(envelope) !== undefined && envelope.event.occurredAt < keptSince
      return !superseded && !isStale && isStillWanted(registry, target, envelope)
    }

    /** A replayed event that dies again gets a new id, so the pages end at the newest id of the start. */
    const forEachPage = (
      filter: DeliveryFilter,
      take: (page: ReadonlyArray<Replayable>) => Effect.Effect<unknown, StoreError>
    ) =>
      Effect.gen(function* () {
        const [newest] = yield* store.history({}, { limit: 1 })
        for (let after: number | undefined = 0; after !== undefined;) {
          const found: ReadonlyArray<Replayable> = yield* store.replayable(filter, after, PAGE_SIZE)
          const page = found.filter(({ id }) => id <= (newest?.id ?? 0))
          yield* take(page)
          after = page[PAGE_SIZE - 1]?.id
        }
      })

    const replay: Outbox["replay"] = (filter, onProgress) =>
      Effect.gen(function* () {
        let totals = { replayed: 0, skipped: 0 }
        yield* forEachPage(filter, (page) => {
          const ids = page.filter(canReplay).map(({ id }) => id)
          return Effect.flatMap(ids.length > 0 ? store.reoffer(ids) : Effect.succeed(0), (replayed) => {
            if (replayed > 0) dispatch.refresh()
            totals = { replayed: totals.replayed + replayed, skipped: totals.skipped + page.length - ids.length }
            return onProgress(totals)
          })
        })
        yield* caughtUp
        return totals
      })

    const dismiss: Outbox["dismiss"] = (filter) =>
      Effect.gen(function* () {
        let dismissed = 0
        yield* forEachPage(filter, (page) =>
          Effect.map(store.dismiss(page.map(({ id }) => id)), (count) => (dismissed += count))
        )
        return dismissed
      })

    const ledger = (target: string) => leases.rows.get(target)?.ledger ?? emptyLedger
    const isDraining = ({ ledger: { pending }, name }: TargetRow) =>
      pending > 0 && registry.unsafeGenerations(name).length > 0
    const nothingPending = () =>
      settings().targets.every(({ name }) => ledger(name).pending === 0) &&
      !Iterable.some(leases.rows.values(), isDraining)

    const isIdle = () => committer.isEmpty() && dispatch.isReachable() && dispatch.isCurrent() && nothingPending()

    return {
      committer,
      offer: committer.add,
      ingest: committer.ingest,
      persisted: committer.persisted,
      flush: (timeoutMs) =>
        Effect.gen(function* () {
          const deadline = time.monotonic() + timeoutMs
          const isFlushed =
            (yield* committer.flush(timeoutMs)) &&
            (yield* flushes.during(dispatch.until(nothingPending, deadline - time.monotonic(), "wait")))
          if (isFlushed) yield* keepRecent
          // With no time to ask the store, it goes by what it last heard.
          return isFlushed || isIdle()
        }),
      isIdle,
      isReachable: () => committer.isReachable() && dispatch.isReachable(),
      targets: () => leases.rows.keys(),
      ledger,
      totalLedger: () => ({ ...leases.total }),
      health: dispatch.health,
      onHealthChange: (next) => {
        listener = next
        for (const { health, name } of leases.rows.values())
          next(name, health?.failingSince === undefined ? "other" : "failure")
      },
      onUnwanted: (next) => void (unwanted = next),
      recent: () => recent,
      refreshRecent,
      deliveries: (filter, page) =>
        Effect.map(store.history(filter, page), (records) =>
          records.map((record) => ({ ...record, inFlightSince: dispatch.inFlightSince(record.target, record.id) }))
        ),
      replay,
      dismiss,
      giveUp: (id) => Effect.zipLeft(store.giveUp(id), caughtUp),
      erase: (subject) => store.erase(subject).pipe(Effect.zipLeft(caughtUp), Effect.zipLeft(refreshRecent)),
      setPaused: (target, paused) => Effect.zipLeft(store.setPause(target, paused ? BY_OPERATOR : undefined), caughtUp),
      pendingAlerts: (topics) =>
        Effect.map(topics.length > 0 ? store.pendingAlerts(topics) : Effect.succeed([]), (pending) => {
          const pairs = new Set(pending.map(({ target, topic }) => JSON.stringify([topic, target])))
          return (topic, target) => pairs.has(JSON.stringify([topic, target]))
        }),
      alertHistory: Effect.suspend(() => store.alertHistory(historyLimit()))
    }
  })
