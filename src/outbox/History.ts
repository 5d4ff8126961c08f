/** What an operator can see of the deliveries in the store, and do to them. */
import * as Effect from "effect/Effect"
import { currentAct, entryOf } from "../access/Caller.ts"
import type { TargetRegistryService } from "../dispatch/TargetRegistry.ts"
import type { AuditPage, AuditQuery, NewEntry } from "../events/Audit.ts"
import { type About, alertTopic } from "../events/Envelope.ts"
import { budgetFires } from "../events/Event.ts"
import {
  type AlertRecord,
  type Attempt,
  DEFAULT_PAGE_SIZE,
  type DeliveryFilter,
  type DeliveryRecord,
  MAX_PAGE_SIZE,
  type Page,
  type Replayed
} from "../events/History.ts"
import type { Tasks } from "../runtime/Tasks.ts"
import { targetOfQueue } from "../store/rows.ts"
import type { Erased, Replayable, Stored, StoreService } from "../store/Store.ts"
import type { SharedClock } from "./Offer.ts"
import type { Relay } from "./relay/Relay.ts"

export interface History {
  /** The latest budget fires, newest first, as last read. */
  readonly recent: () => ReadonlyArray<DeliveryRecord>
  readonly refreshRecent: Stored<void>
  /** Reads them again if any queue has changed. */
  readonly keepRecent: Stored<void>
  readonly deliveries: (filter: DeliveryFilter, page: Page) => Stored<ReadonlyArray<DeliveryRecord>>
  readonly replay: (filter: DeliveryFilter, onProgress: (soFar: Replayed) => Effect.Effect<void>) => Stored<Replayed>
  readonly dismiss: (filter: DeliveryFilter) => Stored<number>
  readonly giveUp: (id: number) => Stored<boolean>
  /** Removes the deliveries and stored states about a subject, or about a team and its members. */
  readonly erase: (subject: About, trail: ReadonlyArray<NewEntry>) => Stored<Erased>
  readonly setPaused: (target: string, paused: boolean) => Stored<void>
  /** A test goes on while the store is away, and is then not kept. */
  readonly saveTest: (target: string, attempt: Attempt) => Effect.Effect<void>
  /** Tells whether a target has yet to get an event about one of `topics`. */
  readonly pendingAlerts: (topics: ReadonlyArray<string>) => Stored<(topic: string, target: string) => boolean>
  readonly audit: (query?: AuditQuery) => Stored<AuditPage>
  /** Newest first. */
  readonly alertHistory: Stored<ReadonlyArray<AlertRecord>>
}

interface Parts {
  readonly store: StoreService
  readonly registry: TargetRegistryService
  readonly relay: Relay
  readonly clock: SharedClock
  readonly tasks: Tasks
  readonly historyLimit: () => number
  readonly retentionMs: () => number
  /** See `Outbox`. */
  readonly settle: Effect.Effect<void>
}

const RECENT_FIRES = 50
/** How long an operator's call waits for its own change to show in the snapshot. */
const CATCH_UP_MS = 2000
const PAGE_SIZE = 1000

export const makeHistory = ({
  clock,
  historyLimit,
  registry,
  relay,
  retentionMs,
  settle,
  store,
  tasks
}: Parts): History => {
  const { leases, receivers } = relay
  const read = <A>(query: () => Stored<A>) => Effect.flatMap(settle, query)
  const write = <A>(change: () => Stored<A>) =>
    Effect.zipLeft(
      read(change),
      relay.until(() => true, CATCH_UP_MS, "give up")
    )

  let recent: ReadonlyArray<DeliveryRecord> = []
  let recentRevision = 0
  const refreshRecent = read(() => {
    const { revision } = leases.snapshot
    return Effect.map(store.history({ event: budgetFires }, { limit: RECENT_FIRES }), (fires) => {
      recent = fires
      recentRevision = revision
    })
  })

  /** An event that was made for another deployment goes there again. */
  const replayOf = ({ envelope, id, queue, superseded }: Replayable) => {
    const routes = registry.unsafeRoutes()
    const route = routes.get(targetOfQueue(queue))
    // Whatever superseded an alert older than `retention` may have been pruned.
    const keptSince = clock.toShared(tasks.time.monotonic()) - retentionMs()
    const isStale = alertTopic(envelope) !== undefined && envelope.event.occurredAt < keptSince
    if (!route || superseded || isStale || !routes.stillTakes(route.name, envelope)) return []
    return { id, queue: receivers.claimantOf(leases.rowOf(queue)) ?? relay.queueOf(route) }
  }

  /** A replayed event that dies again gets a new id, so the pages end at the newest id of the start. */
  const forEachPage = (filter: DeliveryFilter, take: (page: ReadonlyArray<Replayable>) => Stored<unknown>) =>
    Effect.gen(function* () {
      const [newest] = yield* store.history({}, { limit: 1 })
      for (let after: number | undefined = 0; after !== undefined;) {
        const found: ReadonlyArray<Replayable> = yield* store.replayable(filter, after, PAGE_SIZE)
        const page = found.filter(({ id }) => id <= (newest?.id ?? 0))
        yield* take(page)
        after = page[PAGE_SIZE - 1]?.id
      }
    })

  return {
    recent: () => recent,
    refreshRecent,
    keepRecent: read(() => (leases.snapshot.revision === recentRevision ? Effect.void : refreshRecent)),
    deliveries: (filter, page) =>
      Effect.map(
        read(() => store.history(filter, page)),
        (records) => records.map((each) => ({ ...each, inFlightSince: relay.inFlightSince(each.target, each.id) }))
      ),
    replay: (filter, onProgress) =>
      write(() => {
        let totals = { replayed: 0, skipped: 0 }
        const replayPage = (page: ReadonlyArray<Replayable>) => {
          const chosen = page.flatMap(replayOf)
          const reoffer = Effect.flatMap(currentAct, (act) => store.reoffer(chosen, act))
          return Effect.flatMap(chosen.length > 0 ? reoffer : Effect.succeed(0), (replayed) => {
            if (replayed > 0) relay.refresh()
            totals = { replayed: totals.replayed + replayed, skipped: totals.skipped + page.length - chosen.length }
            return onProgress(totals)
          })
        }
        return Effect.map(forEachPage(filter, replayPage), () => totals)
      }),
    dismiss: (filter) =>
      read(() => {
        let dismissed = 0
        const dismissPage = (page: ReadonlyArray<Replayable>) =>
          currentAct.pipe(
            Effect.flatMap((act) =>
              store.dismiss(
                page.map(({ id }) => id),
                act
              )
            ),
            Effect.map((count) => (dismissed += count))
          )
        return Effect.map(forEachPage(filter, dismissPage), () => dismissed)
      }),
    giveUp: (id) => write(() => Effect.flatMap(currentAct, (act) => store.giveUp(id, act))),
    erase: (subject, trail) =>
      Effect.zipLeft(
        write(() => store.erase(subject, trail)),
        refreshRecent
      ),
    setPaused: (target, paused) =>
      Effect.flatMap(entryOf({ action: paused ? "target.pause" : "target.resume", object: { target } }), (entry) =>
        write(() => store.setPaused(target, paused, [entry]))
      ),
    saveTest: (target, attempt) =>
      write(() => store.saveTest(target, attempt)).pipe(Effect.timeout(CATCH_UP_MS), Effect.ignore),
    audit: ({ limit: wanted = DEFAULT_PAGE_SIZE, ...query } = {}) => {
      const limit = Math.min(wanted, MAX_PAGE_SIZE)
      // One more than a page tells whether there is another.
      return Effect.map(store.trail({ ...query, limit: limit + 1 }), (found) => ({
        entries: found.slice(0, limit),
        next: found.length > limit ? found[limit - 1]?.id : undefined
      }))
    },
    pendingAlerts: (topics) =>
      Effect.map(topics.length > 0 ? read(() => store.pendingAlerts(topics)) : Effect.succeed([]), (pending) => {
        const pairs = new Set(pending.map(({ target, topic }) => JSON.stringify([topic, target])))
        return (topic, target) => pairs.has(JSON.stringify([topic, target]))
      }),
    alertHistory: read(() => store.alertHistory(historyLimit()))
  }
}
