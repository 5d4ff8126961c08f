/** The deliveries that an actor holds, and which of them goes next: once-only before repeating, and the oldest first. */
import Denque from "denque"
import * as Chunk from "effect/Chunk"
import * as Effect from "effect/Effect"
import { identity } from "effect/Function"
import * as Queue from "effect/Queue"
import TinyQueue from "tinyqueue"
import { isRejection } from "../../destinations/Destination.ts"
import type { Envelope } from "../../events/Envelope.ts"
import { type Kind, kindOf } from "../../events/Event.ts"
import type { Attempt } from "../../events/History.ts"
import type { Batch } from "./Batch.ts"

/** One event's delivery to one target, as it enters and leaves an actor. */
export interface QueuedDelivery {
  /** Ascends in the order of offers. */
  readonly id: number
  readonly envelope: Envelope
  /** Unix milliseconds. */
  readonly offeredAt: number
  readonly attemptCount: number
  readonly attempts: ReadonlyArray<Attempt>
  /** When its backoff ends, on the monotonic clock. Left out once it is due. */
  readonly dueAt?: number
  /** It has been in an actor before, so it does not wait again for a batch to fill. */
  readonly hasWaited?: boolean
}

/** A delivery inside an actor. */
export class Entry implements QueuedDelivery {
  // Without `declare`, each would be set twice, on the request path.
  declare readonly id: number
  declare readonly envelope: Envelope
  declare readonly offeredAt: number
  declare attemptCount: number
  declare attempts: ReadonlyArray<Attempt>
  declare dueAt: number | undefined

  declare readonly queue: DeliveryQueue
  /** `blocked` is due, but behind an earlier delivery with the same topic. */
  phase: "ready" | "blocked" | "backoff" | "sending" | "ended" = "ready"
  batch: Batch | undefined = undefined
  /** The size of the largest batch that it may join. A split halves it. */
  batchLimit = 1
  /** When it began to wait for its batch to fill, on the monotonic clock. */
  queuedAt: number = -Infinity

  /** Its neighbours among the deliveries of its topic. */
  ahead: Entry | undefined = undefined
  behind: Entry | undefined = undefined
  isInLine = false

  constructor(delivery: QueuedDelivery, queue: DeliveryQueue) {
    this.id = delivery.id
    this.envelope = delivery.envelope
    this.offeredAt = delivery.offeredAt
    this.attemptCount = delivery.attemptCount
    this.attempts = delivery.attempts
    this.dueAt = delivery.dueAt
    this.queue = queue
  }
}

/** Lines up the deliveries of each topic, so that they go in order. A target's actors share it across reloads. */
export class Topics {
  readonly #last = new Map<string, Entry>()

  join(entry: Entry): void {
    const { topic } = entry.envelope
    if (topic === undefined || entry.isInLine) return
    entry.isInLine = true
    entry.ahead = this.#last.get(topic)
    if (entry.ahead) entry.ahead.behind = entry
    this.#last.set(topic, entry)
  }

  leave(entry: Entry): void {
    const { ahead, behind } = entry
    const { topic } = entry.envelope
    if (topic === undefined || !entry.isInLine) return
    entry.isInLine = false
    entry.ahead = entry.behind = undefined
    if (ahead) ahead.behind = behind
    if (behind) behind.ahead = ahead
    else if (ahead) this.#last.set(topic, ahead)
    else this.#last.delete(topic)
    if (behind && !ahead) behind.queue.unblock(behind)
  }
}

/** Whether the receiver refused this very event at its last attempt. A batch that was split counts no attempt. */
export const wasRejected = ({ attemptCount, attempts }: QueuedDelivery): boolean =>
  attemptCount > 0 && attempts.slice(-1).some(isRejection)

/**
 * The storage of one dropping `Queue`. Every delivery that waits takes a place in it, also one that is backing off or
 * blocked, but only those that are ready can be polled.
 */
export class DeliveryQueue implements Queue.BackingQueue<Entry> {
  readonly [Queue.BackingQueueTypeId]: Queue.BackingQueue<Entry>[Queue.BackingQueueTypeId] = { _A: identity }
  readonly kind: Kind
  readonly #capacity: number
  readonly #topics: Topics
  readonly #onUnblocked: () => void
  // Most deliveries become ready in id order, and a heap would be slower for those. Stale entries are skipped when met.
  readonly #inOrder = new Denque<Entry>()
  readonly #outOfOrder = new TinyQueue<Entry>([], (a, b) => a.id - b.id)
  #length = 0

  constructor(kind: Kind, capacity: number, topics: Topics, onUnblocked: () => void) {
    this.kind = kind
    this.#capacity = capacity
    this.#topics = topics
    this.#onUnblocked = onUnblocked
  }

  capacity(): number {
    return this.#capacity
  }

  length(): number {
    return this.#length
  }

  offer(entry: Entry): boolean {
    if (this.#length >= this.#capacity) return false
    this.add(entry)
    return true
  }

  offerAll(entries: Iterable<Entry>): Chunk.Chunk<Entry> {
    return Chunk.filter(Chunk.fromIterable(entries), (entry) => !this.offer(entry))
  }

  poll<Empty>(empty: Empty): Entry | Empty {
    const entry = this.peek()
    if (entry) this.take(entry, "sending")
    return entry ?? empty
  }

  pollUpTo(limit: number): Chunk.Chunk<Entry> {
    const entries: Array<Entry> = []
    for (let entry; entries.length < limit && (entry = this.poll(undefined));) entries.push(entry)
    return Chunk.unsafeFromArray(entries)
  }

  /** The oldest delivery that is ready. */
  peek(): Entry | undefined {
    while (this.#inOrder.length > 0 && this.#inOrder.peekFront()?.phase !== "ready") this.#inOrder.shift()
    while (this.#outOfOrder.length > 0 && this.#outOfOrder.peek()?.phase !== "ready") this.#outOfOrder.pop()
    const first = this.#inOrder.peekFront()
    const other = this.#outOfOrder.peek()
    return other && (!first || other.id < first.id) ? other : first
  }

  /** Adds a delivery whatever the capacity, since one that was accepted before is never dropped. */
  add(entry: Entry): void {
    this.#length++
    if (entry.dueAt === undefined) return this.#makeReady(entry)
    entry.phase = "backoff"
    // A rejected delivery lets later ones with its topic pass while it backs off.
    if (wasRejected(entry)) this.#topics.leave(entry)
    else this.#topics.join(entry)
  }

  take(entry: Entry, phase: "sending" | "ended"): void {
    if (entry.phase !== "sending") this.#length--
    entry.phase = phase
    // An idle queue must not keep its stale entries alive.
    if (this.#length === 0) this.peek()
    if (phase === "ended") this.#topics.leave(entry)
  }

  endBackoff(entry: Entry): void {
    entry.dueAt = undefined
    if (entry.phase === "backoff") this.#makeReady(entry)
  }

  unblock(entry: Entry): void {
    if (entry.phase !== "blocked") return
    this.#makeReady(entry)
    this.#onUnblocked()
  }

  #makeReady(entry: Entry): void {
    this.#topics.join(entry)
    entry.phase = entry.ahead ? "blocked" : "ready"
    if (entry.ahead) return
    if (entry.id > (this.#inOrder.peekBack()?.id ?? 0)) this.#inOrder.push(entry)
    else this.#outOfOrder.push(entry)
  }
}

export interface Backlog {
  /** All that it holds, those in flight too, by id and in the order they came. */
  readonly entries: ReadonlyMap<number, Entry>
  readonly room: (kind: Kind) => number
  /** Nothing if its queue is full, and drops it. With `force` it is taken anyway. */
  readonly offer: (delivery: QueuedDelivery, force: boolean) => Entry | undefined
  readonly peek: (kind: Kind) => Entry | undefined
  /** Those that are not in flight. */
  readonly waiting: () => ReadonlyArray<Entry>
  readonly remove: (entry: Entry) => void
}

/** `onUnblocked` is called when a delivery becomes ready because the one ahead of it has left. */
export const makeBacklog = (
  capacity: Readonly<Record<Kind, number>>,
  topics: Topics,
  onUnblocked: () => void
): Effect.Effect<Backlog> => {
  const lane = (kind: Kind) =>
    Effect.suspend(() => {
      const storage = new DeliveryQueue(kind, capacity[kind], topics, onUnblocked)
      return Effect.map(Queue.make(storage, Queue.droppingStrategy()), (queue) => ({ queue, storage }))
    })
  return Effect.map(Effect.all({ once: lane("once"), repeating: lane("repeating") }), (lanes): Backlog => {
    const entries = new Map<number, Entry>()
    return {
      entries,
      room: (kind) => lanes[kind].storage.capacity() - lanes[kind].storage.length(),
      offer: (delivery, force) => {
        const { queue, storage } = lanes[kindOf(delivery.envelope.event.name)]
        const entry = new Entry(delivery, storage)
        if (force) storage.add(entry)
        else if (!queue.unsafeOffer(entry)) return undefined
        entries.set(entry.id, entry)
        return entry
      },
      peek: (kind) => lanes[kind].storage.peek(),
      waiting: () => [...entries.values()].filter(({ phase }) => phase !== "sending"),
      remove: (entry) => {
        entries.delete(entry.id)
        entry.queue.take(entry, "ended")
      }
    }
  })
}
