/** One target's stored events on their way through this process: how far it has read, and what it has yet to report. */
import type { Target } from "../config/Settings.ts"
import { isRejection } from "../destinations/Destination.ts"
import { type Kind, kinds } from "../events/Event.ts"
import type { Envelope } from "../events/Envelope.ts"
import type { Time } from "../runtime/Time.ts"
import type { Cursor, PendingDelivery, Progress, Settlement } from "../store/Store.ts"
import type { Actor } from "./Actor.ts"
import { Job, type Journal } from "./Job.ts"
import type { Line } from "./Line.ts"
import { stillTakes } from "./routes.ts"
import type { TargetRegistryService } from "./TargetRegistry.ts"
import { Turns } from "./Turns.ts"
import type { Arrival } from "../outbox/arrivals.ts"
import type { SharedClock } from "../outbox/Offer.ts"

export interface Keeper {
  readonly registry: TargetRegistryService
  readonly clock: SharedClock
  readonly time: Time
  readonly mayStart: (target: Target) => boolean
  /** It has progress to report, or may want more. */
  readonly changed: (holding: Holding) => void
  readonly gone: (holding: Holding) => void
}

/** How far it has got in one of the target's stored queues. */
interface Bookmark {
  /** The last id that it took. */
  cursor: number
  /** The highest id that it has heard of. */
  tail: number
  /** Whether the store may have events past the cursor. */
  hasMore: boolean
  isReading: boolean
}

export interface Read extends Cursor {
  readonly take: (rows: ReadonlyArray<PendingDelivery>, resumedAt: number) => void
  /** For when the read fails. */
  readonly restore: () => void
}

const beginning = (): Bookmark => ({ cursor: 0, tail: 0, hasMore: false, isReading: false })

const LOAD_AT_ONCE = 1000
const LEAST_SHELVED_MS = 10_000

const wasRejected = ({ attempts }: Job) => attempts.slice(-1).some(isRejection)

export class Holding implements Journal {
  readonly durable = true
  readonly turns: Turns = new Turns()
  readonly name: string
  /** The epoch under which this replica holds the target, if it does. */
  epoch: number | undefined = undefined

  readonly #keeper: Keeper
  readonly #bookmarks: Record<Kind, Bookmark> = { once: beginning(), repeating: beginning() }
  readonly #loaded = new Set<number>()
  /** Jobs that were in flight when it started over, and that the store may have ended since. */
  readonly #doubtful = new Set<Job>()
  readonly #rejected = new Set<Job>()
  #unsettled = new Map<number, Progress>()
  /** Kept for the last report, which comes when the actor has gone. */
  #line: Line | undefined = undefined
  #reportedOpensAt = -Infinity
  #shelvedUntil = Infinity
  #starts = 0
  #releasing = false

  constructor(name: string, keeper: Keeper) {
    this.name = name
    this.#keeper = keeper
  }

  get actor(): Actor | undefined {
    return this.#keeper.registry.unsafeActors().get(this.name)
  }

  get isEmpty(): boolean {
    return this.#loaded.size + this.#unsettled.size === 0
  }

  mayStart(target: Target): boolean {
    return this.epoch !== undefined && this.#keeper.mayStart(target)
  }

  retrying(job: Job): void {
    const { clock, time } = this.#keeper
    const now = time.monotonic()
    const backoff = {
      failedAt: Math.floor(clock.toShared(now)),
      dueAt: Math.ceil(clock.toShared(Math.max(now, job.dueAt)))
    }
    this.#report(job, backoff)
    if (this.#doubtful.has(job)) this.startOver()
    else if (wasRejected(job)) this.#rejected.add(job)
    else this.#rejected.delete(job)
  }

  ended(job: Job): void {
    this.#loaded.delete(job.id)
    this.#doubtful.delete(job)
    this.#rejected.delete(job)
    if (job.state !== "pending") this.#report(job, undefined)
    else if (!this.#releasing) this.startOver()
  }

  gone(): void {
    this.#keeper.gone(this)
  }

  /** Lets go of all that is not in flight, and reads from the start. That keeps the order, whatever has changed. */
  startOver(): void {
    this.#release((job) => {
      if (job.phase === "flying") this.#doubtful.add(job)
      return job.phase !== "flying"
    })
    this.#starts++
    this.#shelvedUntil = Infinity
    for (const kind of kinds) Object.assign(this.#bookmarks[kind], { cursor: 0, hasMore: true })
    this.#keeper.changed(this)
  }

  /** Goes back for the jobs that it shelved, once they are due and it has read to the end. */
  revisit(now: number): void {
    if (now >= this.#shelvedUntil && kinds.every((kind) => !this.#bookmarks[kind].hasMore)) this.startOver()
  }

  /** How many events of `kind` are worth a read now. */
  appetite(kind: Kind): number {
    const { actor } = this
    if (!this.#bookmarks[kind].hasMore || this.epoch === undefined || !actor) return 0
    const worthwhile = Math.min(LOAD_AT_ONCE, Math.ceil(actor.target.maxQueue / 2))
    const room = actor.room(kind)
    return room + this.#rejected.size >= worthwhile ? Math.min(LOAD_AT_ONCE, room + this.#rejected.size) : 0
  }

  hearOf(kind: Kind, tail: number): void {
    const bookmark = this.#bookmarks[kind]
    if (tail > bookmark.tail) Object.assign(bookmark, { tail, hasMore: true })
  }

  /** Takes events straight from their commit, if they are the very next. False if some are left for a read. */
  receive({ kind, envelopes, run }: Arrival, isReviewed: boolean): boolean {
    const bookmark = this.#bookmarks[kind]
    const isHeld = isReviewed && this.epoch !== undefined
    const isNext = isHeld && run?.after === bookmark.tail && !bookmark.hasMore && !bookmark.isReading
    const take = (id: number, envelope: Envelope | undefined) =>
      envelope !== undefined &&
      this.#take({ id, envelope, state: "pending", attemptCount: 0, attempts: [] }, bookmark, 0)
    const tookAll = isNext && run.ids.every((id, index) => take(id, envelopes[index]))
    if (!tookAll) bookmark.hasMore = true
    bookmark.tail = Math.max(bookmark.tail, run?.ids.at(-1) ?? 0)
    return tookAll
  }

  /** The read that it wants now. */
  read(kind: Kind, most: number): Read | undefined {
    const wanted = this.appetite(kind)
    if (wanted > (this.actor?.room(kind) ?? 0)) this.#shelve(kind)
    const limit = Math.min(wanted, most, this.actor?.room(kind) ?? 0)
    if (limit <= 0) return undefined
    const starts = this.#starts
    const bookmark = Object.assign(this.#bookmarks[kind], { hasMore: false, isReading: true })
    const finish = (isAll: boolean) => {
      bookmark.isReading = false
      bookmark.hasMore ||= !isAll
    }
    const take: Read["take"] = (rows, resumedAt) =>
      finish(
        starts === this.#starts && rows.every((row) => this.#take(row, bookmark, resumedAt)) && rows.length < limit
      )
    return { target: this.name, kind, after: bookmark.cursor, limit, take, restore: () => finish(false) }
  }

  /** What the store has yet to hear. Call `restore` if it does not. */
  report(): (Settlement & { readonly restore: () => void }) | undefined {
    const { clock, time } = this.#keeper
    const sent = this.#unsettled
    const opensAt = (this.actor?.line ?? this.#line)?.opensAt ?? -Infinity
    if (sent.size === 0 && opensAt <= Math.max(this.#reportedOpensAt, time.monotonic())) return undefined
    this.#unsettled = new Map()
    this.#reportedOpensAt = opensAt
    return {
      target: this.name,
      progress: [...sent.values()],
      notBefore: opensAt > time.monotonic() ? Math.ceil(clock.toShared(opensAt)) : undefined,
      restore: () => {
        this.#unsettled = new Map([...sent, ...this.#unsettled])
        this.#reportedOpensAt = -Infinity
      }
    }
  }

  #take(row: PendingDelivery, bookmark: Bookmark, resumedAt: number): boolean {
    const { actor } = this
    if (!actor) return false
    this.#line = actor.line
    const { attemptCount, attempts, backoff, state } = this.#unsettled.get(row.id) ?? row
    if (state === "pending" && !this.#loaded.has(row.id)) {
      const isReplay = attemptCount === 0 && attempts.length > 0
      const offeredAt = isReplay ? this.#keeper.time.wall() : row.envelope.event.occurredAt
      const job = new Job(row.id, this.name, row.envelope, this, offeredAt)
      job.attemptCount = attemptCount
      job.attempts = attempts
      if (backoff && backoff.failedAt >= resumedAt) job.dueAt = this.#keeper.clock.toMonotonic(backoff.dueAt)
      if (!actor.offer(job)) return false
      this.#loaded.add(row.id)
      if (!stillTakes(this.#keeper.registry.unsafeRoutes(), actor.target, row.envelope)) actor.end(job, "abandoned")
      else if (backoff && wasRejected(job)) this.#rejected.add(job)
    }
    bookmark.cursor = row.id
    bookmark.tail = Math.max(bookmark.tail, row.id)
    return true
  }

  /** Events that the receiver rejects can wait for days, and must not fill the actor's queue against newer ones. */
  #shelve(kind: Kind): void {
    const soonest = this.#keeper.time.monotonic() + LEAST_SHELVED_MS
    this.#release((job) => {
      if (job.kind !== kind || job.phase !== "sleeping" || !this.#rejected.has(job)) return false
      this.#shelvedUntil = Math.min(this.#shelvedUntil, Math.max(job.dueAt, soonest))
      return true
    })
  }

  #release(isChosen: (job: Job) => boolean): void {
    this.#releasing = true
    for (const actor of this.#keeper.registry.unsafeGenerations(this.name)) {
      for (const job of actor.jobs) if (isChosen(job)) actor.end(job, "pending")
    }
    this.#releasing = false
  }

  #report({ attemptCount, attempts, id, state }: Job, backoff: Progress["backoff"]): void {
    this.#unsettled.set(id, { id, state, attemptCount, attempts, backoff })
    this.#keeper.changed(this)
  }
}
