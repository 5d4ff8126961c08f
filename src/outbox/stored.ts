/** The outbox with a store: an event is committed first, and reaches its actor from there. */
import * as Effect from "effect/Effect"
import * as FiberHandle from "effect/FiberHandle"
import * as Iterable from "effect/Iterable"
import type * as Scope from "effect/Scope"
import type { ConfigService } from "../config/Config.ts"
import type { Settings } from "../config/Settings.ts"
import { budgetFires } from "../events/Event.ts"
import { type DeliveryRecord, emptyLedger } from "../events/History.ts"
import { runId } from "../events/ids.ts"
import type { Tasks } from "../runtime/Tasks.ts"
import type { StoreService, TargetRow } from "../store/Store.ts"
import type { TargetRegistryService } from "../dispatch/TargetRegistry.ts"
import { closeStored } from "../dispatch/closing.ts"
import { makeCommit } from "./commit.ts"
import { makeCommitter } from "./Committer.ts"
import { isLive } from "./decide.ts"
import { makeFeeder } from "../dispatch/Feeder.ts"
import type { Memory } from "./Offer.ts"
import { historyLimitOf, type Outbox, RECENT_FIRES } from "./Outbox.ts"
import { BY_OPERATOR } from "../dispatch/pauses.ts"
import { makeRoster } from "../dispatch/Roster.ts"
import { StoreClock } from "./StoreClock.ts"
import { makeStoredReplay } from "../dispatch/storedReplay.ts"

interface Parts {
  readonly store: StoreService
  readonly registry: TargetRegistryService
  readonly config: ConfigService
  readonly settings: () => Settings
  readonly tasks: Tasks
}

const HEARTBEAT_MS = 4000
const PRUNE_EVERY_MS = 60_000
/** How long an operator's call waits for its own change to show in the snapshot. */
const CATCH_UP_MS = 2000

export const makeStoredOutbox = ({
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
    const roster = makeRoster(store, clock, time)
    const feeder = makeFeeder({ store, registry, roster, clock, tasks })
    const committer = makeCommitter(makeCommit(store, clock, time, historyLimit), tasks, feeder.expect)
    const caughtUp = feeder.until(() => true, CATCH_UP_MS, "give up")

    let recent: ReadonlyArray<DeliveryRecord> = []
    let recentRevision = 0
    const refreshRecent = Effect.suspend(() => {
      const revision = roster.revision()
      return Effect.map(store.history({ event: budgetFires }, { limit: RECENT_FIRES }), (fires) => {
        recent = fires
        recentRevision = revision
      })
    })
    const keepRecent = Effect.suspend(() =>
      roster.revision() === recentRevision ? Effect.void : Effect.ignore(refreshRecent)
    )

    const prune = Effect.suspend(() => store.prune(settings().process.retentionMs)).pipe(
      Effect.repeat({ while: (more) => more })
    )
    const every = (ms: number, work: Effect.Effect<unknown>) =>
      Effect.forever(Effect.flatMap(time.idle(ms), () => work))
    const housekeeping = Effect.all(
      [every(HEARTBEAT_MS, feeder.beat), every(HEARTBEAT_MS, keepRecent), every(PRUNE_EVERY_MS, Effect.ignore(prune))],
      { concurrency: "unbounded" }
    )

    const housekeeper = yield* FiberHandle.make()
    const keepHouse = yield* FiberHandle.runtime(housekeeper)()
    let isOn = false
    yield* store.onChange(() => void (isOn && feeder.refresh()))
    yield* Effect.addFinalizer(() => closeStored(committer, feeder, registry))
    // The first snapshot is taken here, so that `stats` and pauses are right from the start.
    if (settings().enabled) yield* Effect.ignore(Effect.zipRight(roster.sync, keepRecent))
    yield* config.subscribe(({ enabled }) =>
      Effect.sync(() => {
        // Once on it stays on: a target that was turned off still drains, under the lease.
        if (enabled && !isOn) keepHouse(Effect.interruptible(housekeeping))
        isOn ||= enabled
        if (isOn) feeder.refresh(true)
      })
    )

    const memory: Memory = {
      clock,
      claim: committer.add,
      defer: committer.defer,
      watched: () =>
        Effect.map(Effect.zipRight(committer.committed, store.watchedStates), (memos) => {
          const now = clock.toShared(time.monotonic())
          return new Map(memos.filter((memo) => isLive(memo, now)).map(({ key, value }) => [key, JSON.parse(value)]))
        })
    }

    const keptSince = () => clock.toShared(time.monotonic()) - settings().process.retentionMs
    const replay = makeStoredReplay(store, registry, keptSince, feeder.refresh)

    const ledger = (target: string) => roster.rows.get(target)?.ledger ?? emptyLedger
    const isDraining = ({ ledger: { pending }, name }: TargetRow) =>
      pending > 0 && registry.unsafeGenerations(name).length > 0
    const nothingPending = () =>
      settings().targets.every(({ name }) => ledger(name).pending === 0) &&
      !Iterable.some(roster.rows.values(), isDraining)

    return {
      memory,
      offer: committer.add,
      ingest: committer.ingest,
      persisted: committer.persisted,
      flush: (timeoutMs) =>
        Effect.gen(function* () {
          const deadline = time.monotonic() + timeoutMs
          const isFlushed =
            (yield* committer.flush(timeoutMs)) &&
            (yield* feeder.until(nothingPending, deadline - time.monotonic(), "wait"))
          if (isFlushed) yield* keepRecent
          return isFlushed
        }),
      isIdle: () => committer.isEmpty() && feeder.isReachable() && nothingPending(),
      isReachable: () => committer.isReachable() && feeder.isReachable(),
      targets: () => roster.rows.keys(),
      ledger,
      recent: () => recent,
      refreshRecent,
      deliveries: store.history,
      replay: (filter, onProgress) => Effect.zipLeft(replay(filter, onProgress), caughtUp),
      giveUp: (id) => Effect.zipLeft(store.giveUp(id), caughtUp),
      setPaused: (target, paused) => Effect.zipLeft(store.setPause(target, paused ? BY_OPERATOR : undefined), caughtUp),
      pendingAlerts: (topics) =>
        Effect.map(topics.length > 0 ? store.pendingAlerts(topics) : Effect.succeed([]), (pending) => {
          const pairs = new Set(pending.map(({ target, topic }) => JSON.stringify([topic, target])))
          return (topic, target) => pairs.has(JSON.stringify([topic, target]))
        }),
      alertHistory: Effect.suspend(() => store.alertHistory(historyLimit()))
    }
  })
