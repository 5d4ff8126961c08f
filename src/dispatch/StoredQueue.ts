/** One target's stored deliveries in this process: how far it has read them into the actor, and what is not yet settled. */
import { isRejection } from "../destinations/Destination.ts"
import type { Envelope } from "../events/Envelope.ts"
import { type Kind, kindOf, kinds } from "../events/Event.ts"
import type { DeliveryState } from "../events/History.ts"
import type { StoreClock } from "../outbox/StoreClock.ts"
import type { Time } from "../runtime/Time.ts"
import type { Cursor, PendingDelivery, Progress, Run, Settlement, TargetRow } from "../store/Store.ts"
import type { QueuedDelivery } from "./Backlog.ts"
import type { Report, TargetActor } from "./TargetActor.ts"
import { isStillWanted, type TargetRegistryService } from "./TargetRegistry.ts"

/** What one of this replica's commits added to a target's queue of one kind. */
export interface Arrival {
  readonly target: string
  readonly kind: Kind
  readonly envelopes: Array<Envelope>
  /** Unknown where the store's reply was lost. */
  run?: Run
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
}

/** The values of a row's `pause`. */
export const BY_OPERATOR = "operator"
/** A 410 pauses the settings that drew it, so a reconfigured target is free, also after a restart. */
const goneMark = ({ target }: TargetActor) => `gone:${target.fingerprint.slice(0, 8)}`
/** Replaces an outdated `goneMark`. Clearing the pause would be a resume, which also ends backoffs and `Retry-After`. */
const LIFTED = "lifted"

const ROWS_PER_READ = 1000
const LEAST_SET_ASIDE_MS = 10_000

const start = (): Position => ({ cursor: 0, tail: 0, hasMore: false, isReading: false })

export class StoredQueue {
  readonly name: string
  /** The epoch under which this replica holds the target, if it does. */
  epoch: number | undefined = undefined
  /** A pause that the store has yet to hear of. */
  pauseToWrite: string | undefined = undefined

  readonly #registry: TargetRegistryService
  readonly #clock: StoreClock
  readonly #time: Time
  readonly #positions: Record<Kind, Position> = { once: start(), repeating: start() }
  /** The ids that are in an actor. */
  readonly #loaded = new Set<number>()
  /** Those that back off after a rejection. */
  readonly #rejected = new Set<number>()
  /** Those that were in flight when it last rewound. The store may have ended them since. */
  #unconfirmed = new Set<number>()
  #unsettled = new Map<number, Progress>()
  #row: TargetRow | undefined = undefined
  /** Kept for the last settlement, which comes after the actor has closed. */
  #lastActor: TargetActor | undefined = undefined
  #settledNotBefore = -Infinity
  #setAsideUntil = Infinity
  #rewinds = 0

  constructor(name: string, registry: TargetRegistryService, clock: StoreClock, time: Time) {
    this.name = name
    this.#registry = registry
    this.#clock = clock
    this.#time = time
  }

  get actor(): TargetActor | undefined {
    return this.#registry.unsafeActors().get(this.name)
  }

  get isEmpty(): boolean {
    return this.#loaded.size + this.#unsettled.size === 0
  }

  get hasUnsettled(): boolean {
    return this.#unsettled.size > 0 || this.pauseToWrite !== undefined
  }

  get wantsRead(): boolean {
    return this.#wanted("once") + this.#wanted("repeating") > 0
  }

  /** Takes up the target's latest row: who holds it, what was added, and its pauses. */
  follow(row: TargetRow): void {
    const { actor } = this
    const before = this.#row
    const epoch = row.holder === this.#clock.replica ? row.epoch : undefined
    this.#row = row
    if (epoch !== this.epoch) {
      if (this.epoch === undefined) actor?.waitUntil(this.#clock.toMonotonic(row.notBefore))
      this.epoch = epoch
      this.#rewind()
    }
    for (const kind of kinds) {
      const tail = row.tail[kind]
      if (tail > this.#positions[kind].tail) Object.assign(this.#positions[kind], { tail, hasMore: true })
    }

    const isOutdated = actor && row.pause?.startsWith("gone:") && row.pause !== goneMark(actor)
    if (isOutdated && epoch !== undefined) this.pauseToWrite ??= LIFTED
    const wasResumed = before && (row.resumedAt !== before.resumedAt || (before.pause && !row.pause))
    for (const each of this.#registry.unsafeGenerations(this.name)) {
      if (wasResumed) each.resume()
      if (row.pause === BY_OPERATOR) each.pause("operator")
      else if (row.pause === goneMark(each)) each.pause("gone")
      else if (row.pause === LIFTED && before?.pause === goneMark(each)) each.pause(undefined)
      each.wake()
    }
  }

  /** Notes an actor's report for the next settlement. */
  record(report: Report): void {
    switch (report._tag) {
      case "Retrying": {
        const { delivery } = report
        this.#settleLater(delivery, "pending")
        if (this.#unconfirmed.has(delivery.id)) return this.#rewind()
        return this.#noteRejection(delivery)
      }
      case "Ended":
        this.#unload(report.delivery.id)
        return this.#settleLater(report.delivery, report.state)
      case "Returned":
        for (const { id } of report.deliveries) this.#unload(id)
        return this.#rewind()
      case "Gone":
        if (this.actor?.health().pause === "gone") this.pauseToWrite = goneMark(this.actor)
    }
  }

  /** Takes deliveries straight from their commit, if they are the very next. False if some are left for a read. */
  receive({ envelopes, kind, run }: Arrival, mayTake: boolean): boolean {
    const position = this.#positions[kind]
    const isUpToDate = this.epoch !== undefined && !position.hasMore && !position.isReading
    const take = (id: number, envelope: Envelope | undefined) =>
      envelope !== undefined && this.#take({ id, envelope, state: "pending", attemptCount: 0, attempts: [] }, position)
    const tookAll =
      mayTake && isUpToDate && run?.after === position.tail && run.ids.every((id, at) => take(id, envelopes[at]))
    if (!tookAll) position.hasMore = true
    position.tail = Math.max(position.tail, run?.ids.at(-1) ?? 0)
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
      finish(rewinds === this.#rewinds && rows.every((row) => this.#take(row, position)) && rows.length < limit)
    return { target: this.name, kind, after: position.cursor, limit, take, undo: () => finish(false) }
  }

  /** What the store has yet to hear. */
  nextSettlement(): (Settlement & Undoable) | undefined {
    const now = this.#time.monotonic()
    const taken = this.#unsettled
    const notBefore = (this.actor ?? this.#lastActor)?.notBefore() ?? -Infinity
    if (taken.size === 0 && notBefore <= Math.max(this.#settledNotBefore, now)) return undefined
    this.#unsettled = new Map()
    this.#settledNotBefore = notBefore
    return {
      target: this.name,
      progress: [...taken.values()],
      notBefore: notBefore > now ? Math.ceil(this.#clock.toShared(notBefore)) : undefined,
      undo: () => {
        this.#unsettled = new Map([...taken, ...this.#unsettled])
        this.#settledNotBefore = -Infinity
      }
    }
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
    this.#rewinds++
    this.#setAsideUntil = Infinity
    for (const kind of kinds) Object.assign(this.#positions[kind], { cursor: 0, hasMore: true })
  }

  /** How many deliveries of `kind` are worth a read now. */
  #wanted(kind: Kind): number {
    const { actor } = this
    if (!this.#positions[kind].hasMore || this.epoch === undefined || !actor) return 0
    const room = Math.min(ROWS_PER_READ, actor.room(kind) + this.#rejected.size)
    return room >= Math.min(ROWS_PER_READ, Math.ceil(actor.target.maxQueue / 2)) ? room : 0
  }

  /** False if the actor has no room for it. */
  #take(row: PendingDelivery, position: Position): boolean {
    const { actor } = this
    if (!actor) return false
    this.#lastActor = actor
    const { envelope, id } = row
    const { attemptCount, attempts, backoff, state } = this.#unsettled.get(id) ?? row
    if (state === "pending" && !this.#loaded.has(id)) {
      const isReplay = attemptCount === 0 && attempts.length > 0
      const offeredAt = isReplay ? this.#time.wall() : envelope.event.occurredAt
      const dueAt = backoff && backoff.failedAt >= (this.#row?.resumedAt ?? 0) && this.#clock.toMonotonic(backoff.dueAt)
      const isDue = typeof dueAt !== "number" || dueAt <= this.#time.monotonic()
      const delivery = { id, envelope, offeredAt, attemptCount, attempts, dueAt: isDue ? undefined : dueAt }
      if (!isStillWanted(this.#registry, this.name, envelope)) this.#settleLater(delivery, "abandoned")
      else if (!actor.offer(delivery)) return false
      else {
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
    const soonest = this.#time.monotonic() + LEAST_SET_ASIDE_MS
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
    for (const actor of this.#registry.unsafeGenerations(this.name)) {
      for (const id of actor.recall(isChosen)) this.#unload(id)
    }
  }

  #unload(id: number): void {
    this.#loaded.delete(id)
    this.#rejected.delete(id)
    this.#unconfirmed.delete(id)
  }

  #settleLater({ attemptCount, attempts, dueAt, id }: QueuedDelivery, state: DeliveryState): void {
    let backoff: Progress["backoff"]
    if (state === "pending") {
      const now = this.#time.monotonic()
      const { toShared } = this.#clock
      backoff = { failedAt: Math.floor(toShared(now)), dueAt: Math.ceil(toShared(Math.max(now, dueAt ?? now))) }
    }
    this.#unsettled.set(id, { id, state, attemptCount, attempts, backoff })
  }
}
