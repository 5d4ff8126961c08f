/** Which deliveries share a request. A target without `batch` has batches of one. */
import type * as Schedule from "effect/Schedule"
import type { Target } from "../../config/Settings.ts"
import { isTransient, mayBeTheMessage, type PreparedMessage } from "../../destinations/Destination.ts"
import { type Kind, kinds } from "../../events/Event.ts"
import type { DeliveryState } from "../../events/History.ts"
import { sizeOf } from "../../events/own.ts"
import type { Cancel } from "../../runtime/Call.ts"
import type { Tasks } from "../../runtime/Tasks.ts"
import { Rank } from "../Connections.ts"
import { type Backlog, type Entry, wasRejected } from "./Backlog.ts"

/** Deliveries that are sent, back off and are retried together, so that their message stays the same. */
export class Batch {
  /** Those that the actor still holds, in order. */
  entries: Array<Entry> = []
  /** `once` if any of them is. It does not change during an attempt. */
  kind: Kind = "repeating"
  /** The share of connections that its latest attempt drew on. */
  rank: Rank = Rank.only
  /** When the latest attempt began, in Unix milliseconds. */
  startedAt = 0
  cancelAttempt: Cancel | undefined = undefined
  cancelBackoff: Cancel | undefined = undefined
  retries: Schedule.ScheduleDriver<unknown> | undefined = undefined
  /** Dropped when a delivery leaves, since the others then make another message. */
  message: PreparedMessage | undefined = undefined

  /** The attempts that its first delivery has had. */
  get attemptCount(): number {
    return this.entries[0]?.attemptCount ?? 0
  }
}

/** A batch is full once its own events have this much data. With one more it is still under a megabyte. */
const FULL_SIZE = 512 * 1024

const byId = (a: Entry, b: Entry) => a.id - b.id

const isOnce = ({ queue }: Entry) => queue.kind === "once"

/** Whether it failed in a way that may be its fault, at no cost. So its batch was split, and must not form again. */
const wasSuspect = ({ attemptCount, attempts }: Entry) =>
  attemptCount > 0 &&
  attempts.length > attemptCount &&
  attempts.slice(-1).some((last) => isTransient(last) && mayBeTheMessage(last))

export class Batches {
  readonly #target: Target
  readonly #backlog: Backlog
  readonly #tasks: Tasks
  readonly #maxEvents: number
  /** How many deliveries are in no batch, and the size of their data. */
  #loose = 0
  #looseSize = 0
  /** The latest batch of deliveries that came in backing off. */
  #restored: Batch | undefined = undefined

  constructor(target: Target, backlog: Backlog, tasks: Tasks) {
    this.#target = target
    this.#backlog = backlog
    this.#tasks = tasks
    this.#maxEvents = target.batch?.maxEvents ?? 1
  }

  all(): ReadonlySet<Batch> {
    const batches = new Set<Batch>()
    for (const { batch } of this.#backlog.entries.values()) if (batch) batches.add(batch)
    return batches
  }

  /** Takes note of a new delivery. If that begins a batch that is backing off, it gives the batch. */
  add(entry: Entry, hasWaited = false): Batch | undefined {
    this.#countLoose(entry, 1)
    entry.batchLimit = wasRejected(entry) || wasSuspect(entry) ? 1 : this.#maxEvents
    if (this.#maxEvents > 1 && !hasWaited) entry.queuedAt = this.#tasks.time.monotonic()
    if (entry.dueAt === undefined) return undefined
    // Deliveries that are due at the same moment failed together, before a restart.
    const last = this.#restored
    const first = last?.cancelBackoff && !last.message ? last.entries[0] : undefined
    if (last && first?.dueAt === entry.dueAt && last.entries.length < Math.min(first.batchLimit, entry.batchLimit)) {
      return void this.#join(last, entry)
    }
    this.#restored = new Batch()
    this.#join(this.#restored, entry)
    return this.#restored
  }

  /** Takes deliveries out of the backlog and out of their batches. */
  remove(entries: ReadonlyArray<Entry>, state: DeliveryState): void {
    for (const entry of entries) {
      entry.dueAt = undefined
      this.#backlog.remove(entry)
    }
    let previous: Batch | undefined
    for (const entry of entries) {
      const { batch } = entry
      if (!batch) this.#countLoose(entry, -1)
      else if (batch !== previous) this.#shrink((previous = batch), state)
    }
  }

  /** When a batch that begins with `head` should go, on the monotonic clock. A retry, or half of a split, is due. */
  dueAt(head: Entry): number {
    const { batch, maxQueue } = this.#target
    // A queue that is half full does not wait, lest it drop events.
    if (!batch || this.#looseSize >= FULL_SIZE || this.#loose >= Math.min(batch.maxEvents, maxQueue / 2))
      return -Infinity
    const waitsUntil = (entry: Entry) =>
      entry.batch || entry.batchLimit < batch.maxEvents ? -Infinity : entry.queuedAt + batch.maxWaitMs
    return Math.min(waitsUntil(head), waitsUntil(this.#backlog.peek("repeating") ?? head))
  }

  /** Takes the batch of `head` for sending. If it has none, it makes one, and fills it from the queues of `from`. */
  take(head: Entry, from: ReadonlyArray<Kind> = kinds): Batch {
    const { batch } = head
    // Another actor's delivery may have come between two of a batch.
    if (batch?.entries.some(({ ahead }) => ahead && ahead.batch !== batch)) this.dissolve(batch, head.batchLimit)
    if (!head.batch) return this.#gather(head, from)
    // After a restart its deliveries come back one kind after the other.
    head.batch.entries.sort(byId)
    for (const entry of head.batch.entries) entry.queue.take(entry, "sending")
    head.batch.kind = head.batch.entries.some(isOnce) ? "once" : "repeating"
    return head.batch
  }

  /** Its deliveries are due at once, in new batches of `limit` at most. */
  dissolve(batch: Batch, limit: number): void {
    const { entries } = batch
    batch.entries = []
    this.#shrink(batch, "pending")
    for (const entry of entries) {
      this.#countLoose(entry, 1)
      entry.batch = undefined
      entry.batchLimit = limit
      entry.queue.endBackoff(entry)
    }
  }

  #gather(head: Entry, from: ReadonlyArray<Kind>): Batch {
    const batch = new Batch()
    const limit = head.batchLimit
    let size = 0
    // A batch backs off as one, so a delivery with more attempts behind it would spend the rest too fast.
    const fits = (entry: Entry | undefined): entry is Entry =>
      entry?.attemptCount === head.attemptCount &&
      !entry.batch &&
      entry.batchLimit === limit &&
      batch.entries.length < limit &&
      size < FULL_SIZE
    /** The later deliveries of its topic go with it, in their order, unless it could fail alone and let them pass. */
    const takeLine = (first: Entry) => {
      let entry: Entry | undefined = first
      do {
        this.#join(batch, entry)
        size += sizeOf(entry.envelope)
        entry.queue.take(entry, "sending")
        entry = entry.behind
      } while (
        !this.#target.format.maxMessages &&
        fits(entry) &&
        entry.phase === "blocked" &&
        entry.queue === first.queue
      )
    }
    takeLine(head)
    if (limit === 1) return batch
    for (const kind of from) for (let next; fits((next = this.#backlog.peek(kind)));) takeLine(next)
    batch.entries.sort(byId)
    return batch
  }

  #countLoose({ envelope }: Entry, step: 1 | -1): void {
    this.#loose += step
    this.#looseSize += step * sizeOf(envelope)
  }

  #join(batch: Batch, entry: Entry): void {
    this.#countLoose(entry, -1)
    entry.batch = batch
    batch.entries.push(entry)
    if (isOnce(entry)) batch.kind = "once"
  }

  #shrink(batch: Batch, state: DeliveryState): void {
    const { message } = batch
    batch.entries = batch.entries.filter(({ phase }) => phase !== "ended")
    batch.message = undefined
    const isEmpty = batch.entries.length === 0
    if (message) this.#tasks.guard(() => message.close(isEmpty ? state : "pending"), this.#target.name)
    if (!isEmpty) return
    batch.cancelBackoff?.()
    batch.cancelBackoff = batch.retries = undefined
  }
}
