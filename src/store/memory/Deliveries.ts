/** The memory store's outbox and history. */
import * as Record from "effect/Record"
import { type About, alertTopic, type Envelope } from "../../events/Envelope.ts"
import { type Kind, kindOf, kinds } from "../../events/Event.ts"
import type { DeliveryFilter, DeliveryRecord, Page } from "../../events/History.ts"
import {
  type Addition,
  admitted,
  listsAllData,
  MAX_LISTED_DATA,
  PRUNE_ROWS,
  undelivered,
  upToSize,
  withJson
} from "../limits.ts"
import { targetOfQueue } from "../rows.ts"
import type { Cursor, PendingDelivery, QueueProgress, Replayable, Run } from "../Store.ts"
import type { Touched } from "../trail.ts"
import { Ascending } from "./Ascending.ts"
import { type Delivery, matches, sizeOfDelivery, toRecord } from "./Delivery.ts"
import { Finished } from "./Finished.ts"
import type { Queues } from "./Queues.ts"

const UNTRIED: Delivery["progress"] = { state: "pending", attemptCount: 0, attempts: [] }

export class Deliveries {
  private lastId = 0
  private readonly all = new Ascending<Delivery>()
  /** By queue. An empty one is left out. */
  private readonly pending: Record<Kind, Map<string, Ascending<Delivery>>> = { once: new Map(), repeating: new Map() }
  private readonly alertsByTopic = new Map<string, Set<Delivery>>()
  private readonly queues: Queues
  private readonly finished: Finished

  constructor(queues: Queues, isBounded: boolean) {
    this.queues = queues
    this.finished = new Finished(isBounded, (delivery) => this.forget(delivery))
  }

  offer({ envelopes, kind, queue }: Addition, now: number): Run {
    const { ledger, tail } = this.queues.get(queue)
    const count = admitted(kind, envelopes.length, ledger.pending)
    const run = { queue, kind, after: tail[kind], firstId: this.lastId + 1, count }
    for (const envelope of envelopes.slice(0, count)) this.add(queue, envelope, this.lastId + 1, UNTRIED, now)
    this.enter(queue, kind, count, now)
    this.queues.tally(queue, "new", "dropped", envelopes.length - count)
    return run
  }

  leapTo(id: number): void {
    this.lastId = id
  }

  reoffer(id: number, queue: string, now: number): boolean {
    const old = this.all.get(id)
    if (old === undefined || old.progress.state === "pending" || old.handled === "replayed") return false
    old.handled = "replayed"
    this.add(queue, old.envelope, old.firstId, { ...UNTRIED, attempts: old.progress.attempts }, now)
    this.enter(queue, kindOf(old.envelope.event.name), 1, now)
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
    const found = this.queues.of(target).flatMap((queue) => this.oldest(queue, PRUNE_ROWS))
    for (const { id } of found) this.end(id, "abandoned", now)
    return found.length >= PRUNE_ROWS
  }

  /** It moves them all, since that is quick here. */
  move(from: string, to: string): void {
    const moved = this.oldest(from, Infinity)
    const merged = [...moved, ...this.oldest(to, Infinity)].sort((a, b) => a.id - b.id)
    this.queues.tally(from, "new", "pending", -moved.length)
    this.queues.update(from, ({ epoch }) => ({ epoch: epoch + 1 }))
    if (moved.length === 0) return
    for (const delivery of merged) this.dequeue(delivery)
    for (const delivery of merged) this.enqueue(delivery, to)
    for (const delivery of moved) delivery.wasMoved = true
    this.queues.tally(to, "new", "pending", moved.length)
    this.queues.update(to, ({ epoch }) => ({ epoch: epoch + 1 }))
  }

  load({ queue, kind, after, limit, size }: Cursor): ReadonlyArray<PendingDelivery> {
    const found = this.pending[kind].get(queue)?.after(after, limit) ?? []
    return upToSize(found, sizeOfDelivery, size).map(
      ({ envelope, firstId, id, progress: { attemptCount, attempts, backoff, state }, wasMoved }) => {
        return { id, state, attemptCount, attempts, backoff, envelope, isReplay: firstId !== id, wasMoved }
      }
    )
  }

  advance(queue: string, steps: QueueProgress["progress"], now: number): void {
    const ended = { delivered: 0, dead: 0, dropped: 0, abandoned: 0 }
    for (const step of steps) {
      for (let id = step.id; id <= (step.lastId ?? step.id); id++) {
        const delivery = this.all.get(id)
        if (delivery?.queue !== queue || delivery.progress.state === "delivered") continue
        const wasEnded = delivery.progress.state === "abandoned" || delivery.progress.state === "dead"
        if (wasEnded && step.state === "delivered") this.reopen(delivery)
        const isPending = delivery.finishedAt === undefined
        delivery.progress = isPending ? step : { ...step, state: delivery.progress.state }
        if (!isPending || step.state === "pending") continue
        ended[step.state]++
        this.finish(delivery, now)
      }
    }
    for (const state of Record.keys(ended)) this.queues.tally(queue, "pending", state, ended[state])
  }

  /** Ends a pending delivery behind its holder's back. */
  end(id: number, state: "dead" | "abandoned", now: number): boolean {
    const delivery = this.all.get(id)
    if (delivery?.progress.state !== "pending") return false
    this.advance(delivery.queue, [{ ...delivery.progress, id, lastId: id, state }], now)
    this.queues.restart(delivery.queue)
    return true
  }

  touched(ids: ReadonlyArray<number>): ReadonlyArray<Touched> {
    return ids
      .flatMap((id) => this.all.get(id) ?? [])
      .map(({ envelope, id, queue }) => ({ id, target: targetOfQueue(queue), about: envelope.about }))
  }

  history(filter: DeliveryFilter, { before = Infinity, limit }: Page): ReadonlyArray<DeliveryRecord> {
    const listed = (delivery: Delivery) =>
      sizeOfDelivery(delivery) <= MAX_LISTED_DATA || listsAllData(filter)
        ? delivery
        : { ...delivery, envelope: withJson(delivery.envelope, "") }
    return this.all
      .before(before, limit, (delivery) => matches(delivery, filter))
      .map(listed)
      .map(toRecord)
  }

  replayable(filter: DeliveryFilter, after: number, limit: number): ReadonlyArray<Replayable> {
    const states = filter.state === undefined ? undelivered : [filter.state]
    const wanted = (delivery: Delivery) =>
      delivery.finishedAt !== undefined && states.some((state) => matches(delivery, { ...filter, state }))
    return this.all.after(after, limit, wanted).map(({ envelope, firstId, id, queue }) => {
      const isLater = (other: Delivery) =>
        other.firstId > firstId && targetOfQueue(other.queue) === targetOfQueue(queue)
      return { id, queue, envelope, superseded: this.alertsOf(alertTopic(envelope)).some(isLater) }
    })
  }

  pendingAlerts(topics: ReadonlyArray<string>): ReadonlyArray<{ readonly topic: string; readonly target: string }> {
    return [...new Set(topics)].flatMap((topic) => {
      const pending = this.alertsOf(topic).filter(({ progress }) => progress.state === "pending")
      return [...new Set(pending.map(({ queue }) => targetOfQueue(queue)))].map((target) => ({ topic, target }))
    })
  }

  /** Says whether there is more to do. */
  prune(cutoff: number, now: number): boolean {
    if (this.finished.prune(cutoff, PRUNE_ROWS)) return true
    const isStale = ({ offeredAt }: Delivery) => offeredAt < cutoff
    const stale = Object.values(this.pending)
      .flatMap((byQueue) => [...byQueue.values()])
      .flatMap((queue) => (queue.after(0, 1).some(isStale) ? queue.after(0, PRUNE_ROWS).filter(isStale) : []))
      .slice(0, PRUNE_ROWS)
    for (const { id } of stale) this.end(id, "dead", now)
    return stale.length === PRUNE_ROWS
  }

  subjects(): ReadonlyArray<About> {
    return this.all.after(0, Infinity).flatMap(({ envelope }) => envelope.about ?? [])
  }

  erase(isErased: (delivery: Pick<Delivery, "envelope" | "queue">) => boolean, now: number): number {
    const found = this.all.after(0, Infinity, isErased)
    for (const { id } of found) this.end(id, "abandoned", now)
    this.finished.erase(isErased)
    return found.length
  }

  private oldest(queue: string, limit: number): ReadonlyArray<Delivery> {
    return kinds.flatMap((kind) => this.pending[kind].get(queue)?.after(0, limit) ?? [])
  }

  private alertsOf(topic: string | undefined): ReadonlyArray<Delivery> {
    return topic === undefined ? [] : [...(this.alertsByTopic.get(topic) ?? [])]
  }

  private add(queue: string, envelope: Envelope, firstId: number, progress: Delivery["progress"], now: number): void {
    const id = ++this.lastId
    const delivery = {
      id,
      firstId,
      envelope,
      offeredAt: now,
      queue,
      wasMoved: false,
      progress,
      finishedAt: undefined,
      handled: undefined
    }
    this.all.add(id, delivery)
    this.enqueue(delivery, queue)
    const topic = alertTopic(envelope)
    if (topic !== undefined) this.alertsByTopic.set(topic, (this.alertsByTopic.get(topic) ?? new Set()).add(delivery))
  }

  /** Enters the last `count` deliveries in their queue's row. */
  private enter(queue: string, kind: Kind, count: number, now: number): void {
    this.queues.tally(queue, "new", "pending", count)
    if (count > 0) this.queues.update(queue, ({ tail }) => ({ tail: { ...tail, [kind]: this.lastId }, seenAt: now }))
  }

  private enqueue(delivery: Delivery, queue: string): void {
    const byQueue = this.pending[kindOf(delivery.envelope.event.name)]
    let waiting = byQueue.get(queue)
    if (!waiting) byQueue.set(queue, (waiting = new Ascending()))
    waiting.add(delivery.id, delivery)
    delivery.queue = queue
  }

  private dequeue({ envelope, id, queue }: Delivery): void {
    const byQueue = this.pending[kindOf(envelope.event.name)]
    const waiting = byQueue.get(queue)
    waiting?.delete(id)
    if (waiting?.size === 0) byQueue.delete(queue)
  }

  private finish(delivery: Delivery, now: number): void {
    delivery.finishedAt = now
    this.dequeue(delivery)
    this.finished.add(delivery)
  }

  /** Undoes `finish`, for a delivery that was given up or expired while an attempt that succeeded was in flight. */
  private reopen(delivery: Delivery): void {
    this.finished.takeBack(delivery)
    this.queues.tally(delivery.queue, "pending", delivery.progress.state, -1)
    delivery.finishedAt = undefined
  }

  private forget(delivery: Delivery): void {
    this.all.delete(delivery.id)
    const topic = alertTopic(delivery.envelope)
    if (topic === undefined) return
    const alerts = this.alertsByTopic.get(topic)
    if (alerts?.delete(delivery) && alerts.size === 0) this.alertsByTopic.delete(topic)
  }
}
