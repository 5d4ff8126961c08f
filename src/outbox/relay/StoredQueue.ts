/** A stored queue that this replica holds: how far it has read it into its actors, and what is not yet saved. */
import * as Effect from "effect/Effect"
import type { Target } from "../../config/Settings.ts"
import type { QueuedDelivery } from "../../dispatch/actor/Backlog.ts"
import type { Feedback } from "../../dispatch/Terms.ts"
import type { Envelope } from "../../events/Envelope.ts"
import { type Kind, kindOf, kinds } from "../../events/Event.ts"
import { sizeOf } from "../../events/own.ts"
import type { Arrival } from "../../store/limits.ts"
import type {
  Cursor,
  PendingDelivery,
  Progress,
  QueueProgress,
  QueueRow,
  Run,
  SharedHealth
} from "../../store/Store.ts"
import * as Metrics from "../../telemetry/metrics.ts"
import type { Warn } from "../../telemetry/warn.ts"
import { Actors, type ActorsOptions } from "./Actors.ts"
import { type Held, Loaded } from "./Loaded.ts"
import type { Reloads } from "./Reloads.ts"
import type { Controls } from "./standing.ts"
import { Unsaved } from "./Unsaved.ts"

export interface QueueOptions extends ActorsOptions {
  readonly warn: Warn
  readonly reloads: Reloads
  readonly held: Held
  /** Hears of each delivery that is abandoned because its target no longer takes it. */
  readonly onUnwanted: (target: string, envelope: Envelope) => void
  readonly onFeedback: (queue: StoredQueue) => void
}

/** A request to the store. Call `undo` if it fails. */
interface Undoable {
  readonly undo: () => void
}

interface Save extends Undoable {
  readonly news: QueueProgress
}

interface Read extends Undoable {
  readonly cursor: Cursor
  readonly take: (rows: ReadonlyArray<PendingDelivery>) => void
}

/** How far it has read among the deliveries of one kind. */
interface Position {
  /** The last id that it took since it rewound. */
  cursor: number
  /** The highest id that it ever took. */
  taken: number
  /** The highest id that it has heard of. */
  tail: number
  /** Whether the store may have deliveries past the cursor. */
  hasMore: boolean
  isReading: boolean
}

const ROWS_PER_READ = 1000
const LEAST_SET_ASIDE_MS = 10_000

const UNTRIED = { state: "pending", attemptCount: 0, attempts: [], isReplay: false, wasMoved: false } as const

const start = (): Position => ({ cursor: 0, taken: 0, tail: 0, hasMore: true, isReading: false })

export class StoredQueue {
  readonly target: string
  readonly actors: Actors
  row: QueueRow

  readonly #options: QueueOptions
  readonly #positions: Record<Kind, Position> = { once: start(), repeating: start() }
  readonly #loaded: Loaded
  /** Those that were in flight when the store ended or moved some. If one fails, the store says whether to go on. */
  #unconfirmed = new Set<number>()
  readonly #unsaved = new Unsaved()
  #setAsideUntil = Infinity
  #rewinds = 0

  constructor(target: string, row: QueueRow, options: QueueOptions) {
    this.target = target
    this.row = row
    this.actors = new Actors(options, (feedback, settings) => this.#record(feedback, settings))
    this.#options = options
    this.#loaded = new Loaded(options.held, options.terms.isDurable)
  }

  get hasMore(): boolean {
    return this.#positions.once.hasMore || this.#positions.repeating.hasMore
  }

  get hasLoaded(): boolean {
    return this.#loaded.count > 0
  }

  get hasUnsaved(): boolean {
    return this.#unsaved.size > 0 || this.actors.hasNews
  }

  get isActive(): boolean {
    return this.actors.all.length > 0 || this.hasUnsaved
  }

  get isIdle(): boolean {
    return !this.hasMore && !this.hasLoaded && !this.hasUnsaved && this.#setAsideUntil === Infinity
  }

  get wantsRead(): boolean {
    return this.#wanted("once") + this.#wanted("repeating") > 0
  }

  /** Starts an actor for the target's present settings. */
  open(target: Target, health: SharedHealth | undefined, controls: Controls): Effect.Effect<void> {
    return Effect.map(this.actors.spawn(target, health, controls), () => this.#recheckSetAside())
  }

  /** Takes up the latest rows: who holds the queue, what was added to it, and its pause. */
  follow(row: QueueRow, controls: Controls): void {
    const isHeld = row.holder === this.#options.clock.replica
    const mustStartOver = row.epoch !== this.row.epoch
    this.row = row
    if (!isHeld) return this.actors.dismiss()
    if (mustStartOver) {
      this.#rewind()
      this.#unconfirmed = new Set(this.actors.inFlight().map(({ id }) => id))
      // A failover may have lost the health that was saved.
      this.actors.hasNews = true
    }
    if (this.actors.follow(controls)) this.#recheckSetAside()
    for (const kind of kinds) {
      const tail = row.tail[kind]
      if (tail > this.#positions[kind].tail) Object.assign(this.#positions[kind], { tail, hasMore: true })
    }
  }

  /** Takes deliveries straight from their commit, if they are the very next. False if some are left for a read. */
  receive({ envelopes, kind, run }: Arrival): boolean {
    const position = this.#positions[kind]
    const isNext = run?.after === position.tail && !position.hasMore && !position.isReading
    const take = ({ count, firstId }: Run) =>
      envelopes.every((envelope, at) => at >= count || this.#take(firstId + at, envelope, UNTRIED, kind))
    const tookAll = isNext && take(run)
    if (!tookAll) position.hasMore = true
    if (run?.count) position.tail = Math.max(position.tail, run.firstId + run.count - 1)
    return tookAll
  }

  /** The read that it wants now, within its share of a load. */
  nextRead(kind: Kind, share: Required<Pick<Cursor, "limit" | "size">>): Read | undefined {
    const wanted = this.#wanted(kind)
    const hasData = this.#boundsData(kind)
    const isShort = !this.#isWorthARead(this.#room(kind)) || (hasData && this.#loaded.isCrowded)
    if (wanted > 0 && isShort) this.#setAside(kind)
    const limit = Math.min(wanted, share.limit, this.#room(kind))
    const size = hasData ? Math.min(share.size, this.#loaded.room) : Infinity
    if (limit <= 0 || size <= 0) return undefined
    const rewinds = this.#rewinds
    const position = Object.assign(this.#positions[kind], { hasMore: false, isReading: true })
    const finish = (wasAll: boolean) => {
      position.isReading = false
      position.hasMore ||= !wasAll
    }
    const isFull = (rows: ReadonlyArray<PendingDelivery>) =>
      rows.length === limit || rows.reduce((sum, { envelope }) => sum + sizeOf(envelope), 0) >= size
    const take = (row: PendingDelivery) => this.#take(row.id, row.envelope, row, kind)
    return {
      cursor: { queue: this.row.name, kind, after: position.cursor, limit, size },
      take: (rows) => finish(rewinds === this.#rewinds && rows.every(take) && !isFull(rows)),
      undo: () => finish(false)
    }
  }

  /** What the store has yet to hear. */
  takeProgress(): Save | undefined {
    if (!this.hasUnsaved) return undefined
    const [health, taken] = [this.actors.takeNews(), this.#unsaved.take()]
    const undo = () => {
      taken.undo()
      this.actors.hasNews = true
    }
    return { news: { queue: this.row.name, progress: taken.progress, health }, undo }
  }

  /** Goes back for the deliveries that it set aside, once they are due and it has read to the end. */
  revisit(now: number): boolean {
    const isTime = now >= this.#setAsideUntil && !this.hasMore
    if (isTime) this.#rewind()
    return isTime
  }

  /** Notes an actor's feedback for the next save. */
  #record(feedback: Feedback, settings: string): void {
    switch (feedback._tag) {
      case "Retrying":
        this.#unsaved.add(feedback.deliveries, "pending", this.#backoffOf(feedback.deliveries, settings))
        for (const delivery of feedback.deliveries) this.#loaded.noteRejection(delivery)
        if (feedback.deliveries.some(({ id }) => this.#unconfirmed.has(id))) this.#rewind()
        break
      case "Ended":
        for (const { id } of feedback.deliveries) this.#unload(id)
        this.#unsaved.add(feedback.deliveries, feedback.state)
        break
      case "Returned":
        for (const { id } of feedback.deliveries) this.#unload(id)
        if (!this.#options.terms.isShuttingDown) this.#rewind()
    }
    this.#options.onFeedback(this)
  }

  /** Takes back all that is not in flight, and reads from the start. That keeps the order, whatever has changed. */
  #rewind(): void {
    this.#recall(() => true)
    this.#rewinds++
    this.#setAsideUntil = Infinity
    for (const kind of kinds) Object.assign(this.#positions[kind], { cursor: 0, hasMore: true })
  }

  /** A resume or a change of settings also ends the wait of the deliveries that are set aside. */
  #recheckSetAside(): void {
    if (this.#setAsideUntil < Infinity) this.#rewind()
  }

  /** Only a durable store keeps what the actor has no room for. Otherwise all is read, and the actor's queue drops it. */
  #room(kind: Kind): number {
    const { present } = this.actors
    return !present ? 0 : this.#options.terms.isDurable ? present.room(kind) : Infinity
  }

  /** Own events are once-only. */
  #boundsData(kind: Kind): boolean {
    return kind === "once" && this.#options.terms.isDurable
  }

  /** How many deliveries of `kind` are worth a read now. */
  #wanted(kind: Kind): number {
    if (!this.#positions[kind].hasMore || (this.#boundsData(kind) && this.#loaded.isCrowdedWithoutRejected)) return 0
    const room = Math.min(ROWS_PER_READ, this.#room(kind) + this.#loaded.rejectedCount)
    return this.#isWorthARead(room) ? room : 0
  }

  #isWorthARead(room: number): boolean {
    const { present } = this.actors
    return present !== undefined && room >= Math.min(ROWS_PER_READ, Math.ceil(present.target.maxQueue / 2))
  }

  /** False if it cannot take the delivery yet. */
  #take(id: number, envelope: Envelope, stored: Omit<PendingDelivery, "id" | "envelope">, kind: Kind): boolean {
    const { onUnwanted, registry, reloads, terms, time, warn } = this.#options
    const { target } = this
    const { present } = this.actors
    const position = this.#positions[kind]
    if (!present) return false
    const { attemptCount, attempts, backoff, state } = this.#unsaved.get(id) ?? stored
    const wasTaken = id <= position.taken
    if (state === "pending" && !(wasTaken && this.actors.all.some((actor) => actor.has(id)))) {
      const offeredAt = stored.isReplay ? time.wall() : envelope.event.occurredAt
      const dueAt = this.actors.dueAt(backoff)
      const delivery = { id, envelope, offeredAt, attemptCount, attempts, dueAt, hasWaited: wasTaken }
      // What was accepted before is never dropped.
      const isForced = !terms.isDurable && (stored.isReplay || wasTaken)
      const fits = isForced || this.#loaded.room > 0 || sizeOf(envelope) === 0
      const mayBeOutdated = stored.wasMoved || id <= reloads.outdatedUpTo(target, this.row)
      if (mayBeOutdated && !registry.unsafeRoutes().stillTakes(target, envelope)) {
        this.#unsaved.add([delivery], "abandoned")
        onUnwanted(target, envelope)
      } else if (fits && present.offer(delivery, isForced)) {
        this.#loaded.add(delivery)
        if (backoff) this.#loaded.noteRejection(delivery)
      } else if (terms.isDurable) {
        return false
      } else {
        this.#unsaved.add([delivery], "dropped")
        Metrics.ofTarget(target).dropped(1)
        warn("A queue is full, and an event was dropped", { target, event: envelope.event.name })
      }
    }
    position.cursor = id
    position.taken = Math.max(position.taken, id)
    position.tail = Math.max(position.tail, id)
    return true
  }

  /** Deliveries that the receiver rejects can wait for days, so they give up their places in the actor to newer ones. */
  #setAside(kind: Kind): void {
    const soonest = this.#options.time.monotonic() + LEAST_SET_ASIDE_MS
    this.#recall(({ dueAt, envelope, id }) => {
      if (dueAt === undefined || !this.#loaded.isRejected(id) || kindOf(envelope.event.name) !== kind) return false
      this.#setAsideUntil = Math.min(this.#setAsideUntil, Math.max(dueAt, soonest))
      return true
    })
  }

  #recall(isChosen: (delivery: QueuedDelivery) => boolean): void {
    for (const actor of this.actors.all) for (const id of actor.recall(isChosen)) this.#unload(id)
  }

  #unload(id: number): void {
    this.#loaded.remove(id)
    if (this.#unconfirmed.size > 0) this.#unconfirmed.delete(id)
  }

  /** Deliveries that failed together back off together. */
  #backoffOf([first]: ReadonlyArray<QueuedDelivery>, settings: string): Progress["backoff"] {
    const now = this.#options.time.monotonic()
    const { toShared } = this.#options.clock
    return {
      failedAt: Math.floor(toShared(now)),
      settings,
      dueAt: Math.floor(toShared(Math.max(now, first?.dueAt ?? now)))
    }
  }
}
