/** The memory store's outbox and history. */
import { type Kind, kindOf, kinds } from "../../events/Event.ts"
import { matchesFilter } from "../../events/filter.ts"
import type { DeliveryFilter, DeliveryRecord, Handling, Page } from "../../events/History.ts"
import { type About, alertTopic, type Envelope } from "../../events/Envelope.ts"
import { type Addition, admitted, PRUNE_ROWS, undelivered } from "../limits.ts"
import type { Cursor, PendingDelivery, Progress, Replayable, Run } from "../Store.ts"
import { Ascending } from "./Ascending.ts"
import type { Targets } from "./Targets.ts"

interface Delivery {
  readonly target: string
  readonly envelope: Envelope
  /** Its id before any replay. */
  readonly firstId: number
  readonly offeredAt: number
  readonly receiver: string | undefined
  progress: Progress
  finishedAt?: number
  handled?: Handling
}

const toRecord = ({ envelope: { event }, firstId, progress, ...rest }: Delivery): DeliveryRecord => {
  const { finishedAt, handled, offeredAt, target } = rest
  const { id, state, attemptCount, attempts, backoff } = progress
  const [nextAttemptAt, replayOf] = [backoff?.dueAt, firstId === id ? undefined : firstId]
  return { id, state, attemptCount, attempts, target, event, offeredAt, nextAttemptAt, finishedAt, replayOf, handled }
}

const matches = (delivery: Delivery, filter: DeliveryFilter) =>
  matchesFilter(toRecord(delivery), delivery.envelope, filter)

export class Deliveries {
  private lastId = 0
  private readonly all = new Ascending<Delivery>()
  private readonly pending = new Ascending<Delivery>()
  private readonly queues = new Map<string, Ascending<Delivery>>()
  private readonly inOrderOfFinishing = new Set<Delivery>()
  private readonly alerts = new Set<Delivery>()
  private readonly targets: Targets

  constructor(targets: Targets) {
    this.targets = targets
  }

  offer({ envelopes, kind, target }: Addition, receiver: string | undefined, now: number): Run {
    const { ledger, tail } = this.targets.get(target)
    const count = admitted(kind, envelopes.length, ledger.pending)
    const run = { target, kind, after: tail[kind], firstId: this.lastId + 1, count }
    for (const envelope of envelopes.slice(0, count))
      this.enqueue({ target, envelope, receiver, firstId: this.lastId + 1, offeredAt: now }, [])
    if (count < envelopes.length) this.targets.tally(target, "new", "dropped", envelopes.length - count)
    return run
  }

  leapTo(id: number): void {
    this.lastId = id
  }

  reoffer(id: number, now: number): boolean {
    const old = this.all.get(id)
    if (old === undefined || old.progress.state === "pending" || old.handled === "replayed") return false
    old.handled = "replayed"
    this.enqueue({ ...old, offeredAt: now, finishedAt: undefined, handled: undefined }, old.progress.attempts)
    return true
  }

  dismiss(id: number): boolean {
    const delivery = this.all.get(id)
    if (delivery === undefined || delivery.handled || !undelivered.includes(delivery.progress.state)) return false
    delivery.handled = "dismissed"
    return true
  }

  /** Says whether there may be more. */
  abandon(target: string, now: number): boolean {
    const found = kinds.flatMap((kind) => this.queue(target, kind).after(0, PRUNE_ROWS))
    for (const { progress } of found) this.end(progress.id, "abandoned", now)
    return found.length >= PRUNE_ROWS
  }

  load({ target, kind, after, limit }: Cursor): ReadonlyArray<PendingDelivery> {
    return this.queue(target, kind)
      .after(after, limit)
      .map(({ progress, envelope, receiver }) => ({ ...progress, envelope, receiver }))
  }

  advance(target: string, progress: Progress, now: number): void {
    const delivery = this.all.get(progress.id)
    if (delivery?.target !== target || delivery.progress.state === "delivered") return
    const { id, state, attemptCount, attempts, backoff } = progress
    if (delivery.finishedAt !== undefined)
      return void (delivery.progress = { ...delivery.progress, attemptCount, attempts })
    delivery.progress = { id, state, attemptCount, attempts, backoff: state === "pending" ? backoff : undefined }
    if (state === "pending") return
    delivery.finishedAt = now
    this.pending.delete(id)
    this.queue(target, kindOf(delivery.envelope.event.name)).delete(id)
    this.inOrderOfFinishing.add(delivery)
    this.targets.tally(target, "pending", state, 1)
  }

  /** Ends a pending delivery behind its holder's back. */
  end(id: number, state: "dead" | "abandoned", now: number): boolean {
    const delivery = this.pending.get(id)
    if (delivery === undefined) return false
    this.advance(delivery.target, { ...delivery.progress, state }, now)
    this.targets.update(delivery.target, ({ epoch }) => ({ epoch: epoch + 1 }))
    return true
  }

  history(filter: DeliveryFilter, { before = Infinity, limit }: Page): ReadonlyArray<DeliveryRecord> {
    return this.all.before(before, limit, (delivery) => matches(delivery, filter)).map(toRecord)
  }

  replayable(filter: DeliveryFilter, after: number, limit: number): ReadonlyArray<Replayable> {
    const states = filter.state === undefined ? undelivered : [filter.state]
    const wanted = (delivery: Delivery) =>
      delivery.finishedAt !== undefined && states.some((state) => matches(delivery, { ...filter, state }))
    return this.all.after(after, limit, wanted).map((delivery) => ({
      id: delivery.progress.id,
      target: delivery.target,
      envelope: delivery.envelope,
      superseded: this.isSuperseded(delivery)
    }))
  }

  pendingAlerts(topics: ReadonlyArray<string>): ReadonlyArray<{ readonly topic: string; readonly target: string }> {
    const pending = [...this.alerts].filter(({ progress }) => progress.state === "pending")
    return [...new Set(topics)].flatMap((topic) => {
      const targets = pending.filter(({ envelope }) => envelope.topic === topic).map(({ target }) => target)
      return [...new Set(targets)].map((target) => ({ topic, target }))
    })
  }

  /** Says whether there is more to do. */
  prune(cutoff: number, now: number): boolean {
    let budget = PRUNE_ROWS
    for (const delivery of this.inOrderOfFinishing) {
      if ((delivery.finishedAt ?? now) >= cutoff) break
      if (budget-- === 0) return true
      this.remove(delivery)
    }
    const stale = this.pending.after(0, PRUNE_ROWS).filter(({ offeredAt }) => offeredAt < cutoff)
    for (const { progress } of stale) this.end(progress.id, "dead", now)
    return stale.length === PRUNE_ROWS
  }

  subjects(): ReadonlyArray<About> {
    return this.all.after(0, Infinity).flatMap(({ envelope }) => envelope.about ?? [])
  }

  erase(isErased: (delivery: Pick<Delivery, "envelope" | "target">) => boolean, now: number): number {
    const found = this.all.after(0, Infinity, isErased)
    for (const delivery of found) {
      this.end(delivery.progress.id, "abandoned", now)
      this.remove(delivery)
    }
    return found.length
  }

  private isSuperseded({ target, envelope, firstId }: Delivery): boolean {
    const topic = alertTopic(envelope)
    const isLater = (other: Delivery) =>
      other.target === target && other.envelope.topic === topic && other.firstId > firstId
    return topic !== undefined && [...this.alerts].some(isLater)
  }

  private enqueue(offer: Omit<Delivery, "progress">, attempts: Progress["attempts"]): void {
    const id = ++this.lastId
    const kind = kindOf(offer.envelope.event.name)
    const delivery: Delivery = { ...offer, progress: { id, state: "pending", attemptCount: 0, attempts } }
    this.all.add(id, delivery)
    this.pending.add(id, delivery)
    this.queue(offer.target, kind).add(id, delivery)
    if (alertTopic(offer.envelope) !== undefined) this.alerts.add(delivery)
    this.targets.tally(offer.target, "new", "pending", 1)
    this.targets.update(offer.target, ({ tail }) => ({ tail: { ...tail, [kind]: id } }))
  }

  private remove(delivery: Delivery): void {
    this.all.delete(delivery.progress.id)
    this.inOrderOfFinishing.delete(delivery)
    this.alerts.delete(delivery)
  }

  private queue(target: string, kind: Kind): Ascending<Delivery> {
    const key = `${kind} ${target}`
    const queue = this.queues.get(key) ?? new Ascending<Delivery>()
    this.queues.set(key, queue)
    return queue
  }
}
