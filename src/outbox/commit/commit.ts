/**
 * One group commit: decide on the states as they were last known, and write. If the store knows better, read them and
 * decide again. It lands exactly once, through conflicts and lost replies.
 */
import * as Effect from "effect/Effect"
import type { Route } from "../../config/Settings.ts"
import type { Tasks } from "../../runtime/Tasks.ts"
import { additionsOf, type Arrival } from "../../store/limits.ts"
import type { Changeset, Receipt, StoreError, StoreService } from "../../store/Store.ts"
import { makeWarn } from "../../telemetry/warn.ts"
import { alertRecord, type Offer, type Posting, type Update } from "../Offer.ts"
import type { StoreClock } from "../StoreClock.ts"
import { Draft } from "./Draft.ts"
import type { StateCache } from "./StateCache.ts"

/** An offer or an update that waits for its commit. */
export interface Write {
  /** Ascends in the order of arrival. */
  readonly number: number
  readonly content: Offer | Update | Posting
  /** The request whose events stand or fall together. */
  readonly request?: { withdrawn: boolean }
  /** It is passed over unless this holds, in the transaction, once the writes before it have decided. */
  readonly condition?: () => boolean
}

interface Landed {
  readonly offers: ReadonlyArray<Offer>
  readonly arrivals: ReadonlyArray<Arrival>
  readonly onCommit: ReadonlyArray<() => void>
  /** The writes that are left for the next changeset. */
  readonly rest: ReadonlyArray<Write>
}

/** What is committed together. */
interface Group extends Pick<Changeset, "shed"> {
  readonly writes: ReadonlyArray<Write>
}

export type Commit = (group: Group, cache: StateCache) => Effect.Effect<Landed, StoreError>

/** A store writes a row for each event and target, and one transaction must end well inside its deadline. */
const DELIVERIES_PER_CHANGESET = 5000
/** A request's events go together up to here, since half of one could not always be sent again safely. */
const DELIVERIES_PER_REQUEST = 100_000

const FENCE_KEPT_MS = 7 * 24 * 60 * 60 * 1000

const MOST_POSTINGS = 2000
/** The signals that they stand for. */
const MOST_POSTED = 50_000

/** The first of `writes`, as far as they have `most` postings. */
const limited = (writes: ReadonlyArray<Write>, most: number): ReadonlyArray<Write> => {
  let [count, size] = [0, 0]
  const end = writes.findIndex(({ content }) => {
    if (!("run" in content)) return false
    size += content.size
    return ++count > most || size - content.size >= MOST_POSTED
  })
  return end === -1 ? writes : writes.slice(0, end)
}

const keysOf = ({ guard, key }: Update) => (guard ? [key, guard.key] : key)

const postingsOf = (writes: ReadonlyArray<Write>) => writes.map(({ content }) => content).filter((it) => "run" in it)

/** Says how many of the writes it took. */
const decide = (writes: ReadonlyArray<Write>, draft: Draft, tasks: Tasks): number => {
  let taken = 0
  for (const { condition, content, request } of writes) {
    const isMidRequest = request !== undefined && request === writes[taken - 1]?.request
    if (draft.deliveries >= (isMidRequest ? DELIVERIES_PER_REQUEST : DELIVERIES_PER_CHANGESET)) break
    taken++
    if (condition && !condition()) {
      if ("run" in content) draft.onCommit(() => content.onDropped?.())
      continue
    }
    try {
      if ("run" in content) content.run(draft)
      else if ("key" in content) draft.apply(content)
      // A failed request's retry makes its events again. A keyed one's does not, so those are kept.
      else if (condition || !request?.withdrawn) draft.offer(content)
    } catch (error) {
      tasks.logDefect(error)
    }
  }
  return taken
}

interface Decided extends Pick<Landed, "offers" | "rest"> {
  readonly draft: Draft
  readonly changeset: Changeset
}

const changesNothing = ({ offers, shed, states, trail = [] }: Changeset) =>
  states.length + offers.length + shed.length + trail.length === 0

/** There is no receipt where the store's reply was lost. */
const landed = ({ changeset, draft, offers, rest }: Decided, receipt?: Receipt): Landed => {
  if (receipt) draft.landed(changeset.states, receipt.version)
  const arrivals = additionsOf(changeset.offers).map((addition, index) => ({ ...addition, run: receipt?.runs[index] }))
  return { offers, arrivals, onCommit: draft.callbacks, rest }
}

export interface CommitOptions {
  readonly store: Pick<StoreService, "commit" | "durable" | "knownIds" | "readStates">
  readonly clock: StoreClock
  readonly historyLimit: () => number
  /** The offer, for the targets that take it now. */
  readonly reroute: (offer: Offer) => Offer
  readonly queueOf: (route: Route) => string
  readonly holds: (queue: string) => boolean
  /** The version of the stored targets that the routes have, and the way to the latest. */
  readonly settingsVersion: () => number | undefined
  readonly catchUp: Effect.Effect<void, StoreError>
}

/** After a failure it must be given the same writes again, because they may have landed. */
export const makeCommit = (options: CommitOptions, tasks: Tasks): Commit => {
  const { catchUp, clock, historyLimit, holds, queueOf, reroute, store } = options
  const { time } = tasks
  const warn = makeWarn(tasks, 1)
  const { replica } = clock
  let number = 1
  let inDoubt: Decided | undefined

  /** It shrinks after a conflict, so that a replica with much to post is not starved by a quicker one. */
  let mostPostings = MOST_POSTINGS

  /**
   * Whether a commit may skip its read. A refused write costs more than a read, so the cache is trusted only once a read
   * has found it right. The first read also sets the clock.
   */
  let isCacheTrusted = false

  /** Brings the cache up to date, and says whether it was wrong. */
  const refresh = (cache: StateCache, draft: Draft, wanted: ReadonlyArray<string>) => {
    if (wanted.length === 0) return Effect.succeed(false)
    const [keys, askedAt] = [[...new Set(wanted)], time.monotonic()]
    return Effect.map(store.readStates(keys), ({ now, states }) => {
      clock.observe(now, askedAt, time.monotonic())
      draft.now = clock.toShared(time.monotonic())
      return cache.refresh(keys, states)
    })
  }

  const read = (cache: StateCache, draft: Draft, writes: ReadonlyArray<Write>) =>
    Effect.gen(function* () {
      const changes = writes.map(({ content }) => content).filter((it) => "run" in it || "key" in it)
      const keys = changes.flatMap((change) => ("run" in change ? change.keys() : keysOf(change)))
      const wasWrong = yield* refresh(cache, draft, keys)
      const furtherKeys = postingsOf(writes).flatMap((posting) => posting.furtherKeys(draft))
      const wasWrongFurther = yield* refresh(cache, draft, furtherKeys)
      if (keys.length > 0) isCacheTrusted = !wasWrong && !wasWrongFurther
    })

  /** Ids are taken for new until the store refuses a changeset, since they nearly always are. */
  const decideOn = ({ shed, writes: all }: Group, cache: StateCache, wasRefused: boolean) =>
    Effect.gen(function* () {
      const writes = limited(all, mostPostings)
      const wanted = wasRefused ? postingsOf(writes).flatMap((posting) => posting.ids()) : []
      const draft = new Draft(cache, wanted.length > 0 ? yield* store.knownIds(wanted) : [], warn)
      draft.now = clock.toShared(time.monotonic())
      if (!isCacheTrusted) yield* read(cache, draft, writes)
      const rest = all.slice(decide(writes, draft, tasks))
      const offers = draft.offers.map(reroute)
      const named = offers.map(({ envelope, targets }) => ({ envelope, queues: targets.map(queueOf) }))
      const records = offers.map(({ envelope }) => alertRecord(envelope)).filter((record) => record !== undefined)
      const changeset: Changeset = {
        replica,
        number,
        ...draft.rows(),
        ids: draft.ids,
        offers: named,
        isSentHere: named.every(({ queues }) => queues.every(holds)),
        shed,
        alerts: records.length > 0 ? { records, keep: historyLimit() } : undefined,
        trail: draft.trail,
        // After a refusal it has caught up, and so knows every target that was stored before these writes.
        settingsVersion: wasRefused ? undefined : options.settingsVersion()
      }
      return { changeset, draft, offers, rest } satisfies Decided
    })

  /** Commits a marker under the doubtful changeset's number. If the marker lands, the changeset never can. */
  const hasLanded = Effect.gen(function* () {
    const key = `fence:${replica}:${number}`
    const expiresAt = Math.ceil(clock.toShared(time.monotonic())) + FENCE_KEPT_MS
    const marker = { key, value: "true", version: 0, expiresAt }
    const isNumberTaken = Effect.map(
      Effect.suspend(() => store.commit({ replica, number, states: [marker], offers: [], shed: [] })),
      (result) => result === "Duplicate"
    )
    if (!(yield* isNumberTaken)) return false
    // An earlier marker may have taken the number. A failover just now would hide that, but also free the number.
    return (yield* store.readStates([key])).states.length === 0 && (yield* isNumberTaken)
  })

  return (group, cache) =>
    Effect.gen(function* () {
      cache.trim()
      if (inDoubt) {
        const earlier = (yield* hasLanded) ? inDoubt : undefined
        inDoubt = undefined
        isCacheTrusted = false
        number++
        if (earlier) return landed(earlier)
      }
      for (let refusals = 0; ; isCacheTrusted = false) {
        const isGuess = isCacheTrusted
        const decided = yield* decideOn(group, cache, refusals > 0)
        const isEmpty = changesNothing(decided.changeset)
        // With no write to check the guess, a read must.
        if (isEmpty && isGuess && decided.changeset.unchanged?.length) continue
        inDoubt = decided
        const result = isEmpty ? undefined : yield* store.commit(decided.changeset)
        inDoubt = undefined
        if (result !== "Conflict") {
          mostPostings = Math.min(2 * mostPostings, MOST_POSTINGS)
          number++
          return landed(decided, result === "Duplicate" ? undefined : result)
        }
        if (refusals++ === 0) yield* catchUp
        else mostPostings = Math.ceil(mostPostings / 4)
      }
    })
}
