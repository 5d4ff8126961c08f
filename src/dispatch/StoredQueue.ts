/** One target's stored deliveries in this process: how far it has read them into the actor, and what is not yet saved. */
import { isRejection } from "../destinations/Destination.ts"
import { isNotice, type Kind, kindOf, kinds } from "../events/Event.ts"
import type { Addition } from "../store/limits.ts"
import type { Cursor, PendingDelivery, Progress, Run, TargetProgress, TargetRow } from "../store/Store.ts"
import type { QueuedDelivery } from "./Backlog.ts"
import { Disagreement } from "./Disagreement.ts"
import type { Feedback } from "./Terms.ts"
import { SharedState, type StoredOptions } from "./SharedState.ts"
import type { TargetActor } from "./TargetActor.ts"
import { Unsaved } from "./Unsaved.ts"

/** What one of this replica's commits added to a target's queue of one kind. */
export interface Arrival extends Addition {
  /** Unknown where the store's reply was lost. */
  readonly run: Run | undefined
}

/** A request to the store. Call `undo` if it fails. */
interface Undoable {
  readonly undo: () => void
}

interface Read extends Cursor, Undoable {
  readonly take: (rows: ReadonlyArray<PendingDelivery>) => void
}

/** How far it has read in the stored queue of one kind. */
interface Position {
  /** The last id that it took. */
  cursor: number
  /** The highest id that it has heard of. */
  tail: number
  /** Whether the store may have deliveries past the cursor. */
  hasMore: boolean
  isReading: boolean
  /** The id of a delivery that it cannot judge until a snapshot covers it. */
  awaited: number
}

const ROWS_PER_READ = 1000
const LEAST_SET_ASIDE_MS = 10_000

const NONE: ReadonlyArray<never> = []

const start = (): Position => ({ cursor: 0, tail: 0, hasMore: false, isReading: false, awaited: 0 })

export class StoredQueue {
  readonly name: string
  readonly shared: SharedState
  readonly disagreement: Disagreement
  /** The epoch under which this replica holds the target, if it does. */
  epoch: number | undefined = undefined
  /** The file no longer has the target, and it is not yet decided what becomes of its backlog. */
  hasLeftTheFile = false

  readonly #options: StoredOptions
  readonly #positions: Record<Kind, Position> = { once: start(), repeating: start() }
  /** The ids that are in an actor. */
  readonly #loaded = new Set<number>()
  /** Those that back off after a rejection. */
  readonly #rejected = new Set<number>()
  /** Those that were in flight when it last rewound. The store may have ended them since. */
  #unconfirmed = new Set<number>()
  readonly #unsaved = new Unsaved()
  #row: TargetRow | undefined = undefined
  #setAsideUntil = Infinity
  #dueBefore = 0
  #rewinds = 0

  constructor(name: string, options: StoredOptions) {
    this.name = name
    this.#options = options
    this.shared = new SharedState(name, options)
    this.disagreement = new Disagreement(name, options)
  }

  /** The actor that it reads for: none if the target is gone, or this replica only routes to it. */
  get actor(): TargetActor | undefined {
    const actor = this.#options.registry.unsafeActors().get(this.name)
    return actor?.target.routeOnly ? undefined : actor
  }

  get isEmpty(): boolean {
    return this.#loaded.size + this.#unsaved.size === 0
  }

  get hasUnsaved(): boolean {
    return this.#unsaved.size > 0 || this.shared.pauseToWrite !== undefined
  }

  get wantsRead(): boolean {
    return this.#wanted("once") + this.#wanted("repeating") > 0
  }

  get isAwaitingSync(): boolean {
    return kinds.some((kind) => this.#positions[kind].awaited > (this.#row?.tail[kind] ?? 0))
  }

  /** Whether it should release the target, once it is empty. */
  get wantsRelease(): boolean {
    return this.epoch !== undefined && (!this.actor || this.disagreement.isGivingWay)
  }

  /** Takes up the target's latest row: who holds it, what was added, its pauses and its health. */
  follow(row: TargetRow): void {
    const epoch = row.holder === this.#options.clock.replica ? row.epoch : undefined
    const isNewlyHeld = this.epoch === undefined && epoch !== undefined
    this.#row = row
    this.shared.follow(row, epoch !== undefined, isNewlyHeld)
    if (this.disagreement.follow(isNewlyHeld) || epoch !== this.epoch) {
      this.epoch = epoch
      this.#rewind()
    }
    // A resume or a change of settings also ends the wait of the deliveries that are set aside.
    const dueBefore = epoch === undefined ? 0 : this.shared.dueBefore()
    if (dueBefore !== this.#dueBefore && this.#setAsideUntil < Infinity) this.#rewind()
    this.#dueBefore = dueBefore
    for (const kind of kinds) {
      const tail = row.tail[kind]
      if (tail > this.#positions[kind].tail) Object.assign(this.#positions[kind], { tail, hasMore: true })
    }
    if (epoch === undefined || !this.disagreement.hasRival) return
    const [hasMore, hasWork] = [kinds.some((kind) => this.#positions[kind].hasMore), this.#loaded.size > 0]
    if (this.disagreement.beginsToGiveWay({ hasMore, hasWork, wantsRead: this.wantsRead })) this.#rewind()
  }

  /** Notes an actor's feedback for the next save. */
  record(feedback: Feedback): void {
    switch (feedback._tag) {
      case "Retrying":
        this.#unsaved.add(feedback.deliveries, "pending", this.#backoffOf(feedback.deliveries))
        if (feedback.deliveries.some(({ id }) => this.#unconfirmed.has(id))) return this.#rewind()
        return feedback.deliveries.forEach((delivery) => this.#noteRejection(delivery))
      case "Ended":
        for (const { envelope, id } of feedback.deliveries) {
          if (feedback.state === "dead" && isNotice(envelope.event.name)) {
            this.shared.deadNotices = (this.shared.deadNotices ?? 0) + 1
          }
          this.#unload(id)
        }
        return this.#unsaved.add(feedback.deliveries, feedback.state)
      case "Returned":
        for (const { id } of feedback.deliveries) this.#unload(id)
        return this.#rewind()
      case "Gone":
        return this.shared.noteGone()
      case "Removed":
        this.hasLeftTheFile = feedback.how === "file"
    }
  }

  /** Takes deliveries straight from their commit, if they are the very next. False if some are left for a read. */
  receive({ envelopes, kind, run }: Arrival, mayTake: boolean): boolean {
    const position = this.#positions[kind]
    const isUpToDate =
      this.epoch !== undefined && !this.disagreement.isGivingWay && !position.hasMore && !position.isReading
    const take = ({ count, firstId }: Run) =>
      envelopes.every(
        (envelope, at) =>
          at >= count ||
          this.#take({ id: firstId + at, envelope, state: "pending", attemptCount: 0, attempts: NONE }, kind)
      )
    const tookAll = mayTake && isUpToDate && run?.after === position.tail && take(run)
    if (!tookAll) position.hasMore = true
    if (run?.count) position.tail = Math.max(position.tail, run.firstId + run.count - 1)
    return tookAll
  }

  /** The read that it wants now, of `most` rows at most. */
  nextRead(kind: Kind, most: number): Read | undefined {
    const wanted = this.#wanted(kind)
    if (wanted > (this.actor?.room(kind) ?? 0)) this.#setAside(kind)
    const limit = Math.min(wanted, most, this.actor?.room(kind) ?? 0)
    if (limit <= 0) return undefined
    const rewinds = this.#rewinds
    const position = Object.assign(this.#positions[kind], { hasMore: false, isReading: true })
    const finish = (wasAll: boolean) => {
      position.isReading = false
      position.hasMore ||= !wasAll
    }
    const take: Read["take"] = (rows) =>
      finish(rewinds === this.#rewinds && rows.every((row) => this.#take(row, kind)) && rows.length < limit)
    return { target: this.name, kind, after: position.cursor, limit, take, undo: () => finish(false) }
  }

  /** What the store has yet to hear. */
  takeProgress(): (TargetProgress & Undoable) | undefined {
    const news = this.epoch === undefined ? undefined : this.shared.takeNews()
    if (this.#unsaved.size === 0 && !news) return undefined
    const taken = this.#unsaved.take()
    const undo = () => {
      taken.undo()
      this.shared.forgetWritten()
    }
    return { target: this.name, progress: taken.progress, ...news, undo }
  }

  /** Goes back for the deliveries that it set aside, once they are due and it has read to the end. */
  revisit(now: number): boolean {
    const isTime = now >= this.#setAsideUntil && kinds.every((kind) => !this.#positions[kind].hasMore)
    if (isTime) this.#rewind()
    return isTime
  }

  /** Takes back all that is not in flight, and reads from the start. That keeps the order, whatever has changed. */
  #rewind(): void {
    this.#recall(() => true)
    this.#unconfirmed = new Set(this.#loaded)
    this.disagreement.rewind()
    this.#rewinds++
    this.#setAsideUntil = Infinity
    for (const kind of kinds) Object.assign(this.#positions[kind], { cursor: 0, hasMore: true, awaited: 0 })
  }

  /** How many deliveries of `kind` are worth a read now. */
  #wanted(kind: Kind): number {
    const { awaited, hasMore } = this.#positions[kind]
    if (!hasMore || this.epoch === undefined || this.disagreement.isGivingWay || awaited > (this.#row?.tail[kind] ?? 0))
      return 0
    const { actor } = this
    if (!actor || !this.#options.manifests.isCurrent()) return 0
    const room = Math.min(ROWS_PER_READ, actor.room(kind) + this.#rejected.size)
    return room >= Math.min(ROWS_PER_READ, Math.ceil(actor.target.maxQueue / 2)) ? room : 0
  }

  /** False if it cannot take the delivery yet. */
  #take(row: PendingDelivery, kind: Kind): boolean {
    const { actor } = this
    const { clock, time } = this.#options
    const { envelope, id } = row
    const position = this.#positions[kind]
    if (!actor || (row.receiver && !this.#options.manifests.isCurrent())) return false
    const { attemptCount, attempts, backoff, state } = this.#unsaved.get(id) ?? row
    if (state === "pending" && !this.#loaded.has(id)) {
      const isReplay = attemptCount === 0 && attempts.length > 0
      const offeredAt = isReplay ? time.wall() : envelope.event.occurredAt
      const dueAt =
        backoff && backoff.failedAt >= this.shared.dueBefore() ? clock.toMonotonic(backoff.dueAt) : undefined
      const isDue = dueAt === undefined || dueAt <= time.monotonic()
      const delivery = { id, envelope, offeredAt, attemptCount, attempts, dueAt: isDue ? undefined : dueAt }
      switch (this.disagreement.judge(row, this.#row?.tail[kind] ?? 0)) {
        case "wait":
          position.awaited = id
          return false
        case "abandon":
          this.#unsaved.add([delivery], "abandoned")
          this.#options.onUnwanted(this.name, envelope)
          break
        case "send":
          if (!actor.offer(delivery)) return false
          this.#loaded.add(id)
          if (backoff) this.#noteRejection(delivery)
      }
    }
    position.cursor = id
    position.tail = Math.max(position.tail, id)
    return true
  }

  /** Deliveries that the receiver rejects can wait for days, so they give up their places in the actor to newer ones. */
  #setAside(kind: Kind): void {
    const soonest = this.#options.time.monotonic() + LEAST_SET_ASIDE_MS
    this.#recall(({ dueAt, envelope, id }) => {
      if (dueAt === undefined || !this.#rejected.has(id) || kindOf(envelope.event.name) !== kind) return false
      this.#setAsideUntil = Math.min(this.#setAsideUntil, Math.max(dueAt, soonest))
      return true
    })
  }

  #noteRejection({ attempts, id }: QueuedDelivery): void {
    if (attempts.slice(-1).some(isRejection)) this.#rejected.add(id)
    else this.#rejected.delete(id)
  }

  #recall(isChosen: (delivery: QueuedDelivery) => boolean): void {
    for (const actor of this.#options.registry.unsafeGenerations(this.name)) {
      for (const id of actor.recall(isChosen)) this.#unload(id)
    }
  }

  #unload(id: number): void {
    this.#loaded.delete(id)
    if (this.#rejected.size > 0) this.#rejected.delete(id)
    if (this.#unconfirmed.size > 0) this.#unconfirmed.delete(id)
  }

  /** Deliveries that failed together back off together. */
  #backoffOf([first]: ReadonlyArray<QueuedDelivery>): Progress["backoff"] {
    const now = this.#options.time.monotonic()
    const { toShared } = this.#options.clock
    return { failedAt: Math.floor(toShared(now)), dueAt: Math.floor(toShared(Math.max(now, first?.dueAt ?? now))) }
  }
}
