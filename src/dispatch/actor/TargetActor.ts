/**
 * One target's actor: deliveries go in, and feedback comes out. It owns its queues, connections and retries, has no fiber
 * or timer while it is idle, and drains when its Scope closes.
 */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Iterable from "effect/Iterable"
import type * as Scope from "effect/Scope"
import type { Target } from "../../config/Settings.ts"
import type { DeliveryService } from "../../destinations/Delivery.ts"
import { isUnsendable, mayBeTheMessage, type Outcome, outcomeOf } from "../../destinations/Destination.ts"
import type { Envelope } from "../../events/Envelope.ts"
import { isNotice, type Kind, kinds } from "../../events/Event.ts"
import type { Attempt } from "../../events/History.ts"
import type { Tasks } from "../../runtime/Tasks.ts"
import { makeWatch } from "../../runtime/Watch.ts"
import * as Metrics from "../../telemetry/metrics.ts"
import { type Connections, Rank } from "../Connections.ts"
import { type Health, isUnresponsive } from "../Health.ts"
import type { ActorOptions, Feedback } from "../Terms.ts"
import { type Entry, makeBacklog, type QueuedDelivery } from "./Backlog.ts"
import { type Batch, Batches } from "./Batch.ts"
import { drain } from "./drain.ts"
import { openSender } from "./openSender.ts"
import { type Closing, makeOutcomes } from "./Outcomes.ts"
import { Pacing } from "./Pacing.ts"

export interface TargetActor {
  readonly target: Target
  /** The deliveries that have an attempt in flight, and since when, in Unix milliseconds. */
  readonly inFlight: () => ReadonlyArray<{ readonly id: number; readonly since: number }>
  readonly has: (id: number) => boolean
  readonly room: (kind: Kind) => number
  /** False if its queue is full, unless it is forced. Nothing is sent before this turn of the event loop is over. */
  readonly offer: (delivery: QueuedDelivery, force?: boolean) => boolean
  /** Takes back the chosen deliveries that are not in flight, with no feedback, and gives their ids. */
  readonly recall: (isChosen: (delivery: QueuedDelivery) => boolean) => ReadonlyArray<number>
  /** Starts no more attempts. What it holds, and what fails in flight, is returned. */
  readonly stop: () => void
  /** Cuts off the attempts in flight. They cost their deliveries no attempt. */
  readonly abort: () => void
  /** Sets or lifts the operator's pause. */
  readonly setPaused: (isPaused: boolean) => void
  /** Lifts every pause, and ends every backoff. */
  readonly resume: () => void
  /** Tells it that its `Terms` have changed. */
  readonly wake: () => void
  /** Whether its Scope has yet to begin closing. */
  readonly isOpen: () => boolean
  /** Whether it is in line for its first connection. */
  readonly isStarting: () => boolean
  /** Whether it is healthy, may send, and has an attempt in flight, a delivery ready, or `moreToCome`. */
  readonly isBusy: (moreToCome: boolean) => boolean
  /** Whether it is paused, or its last attempt failed. Unlike in its health, a batch that was split counts. */
  readonly isAiling: () => boolean
  /** Whether its receiver wants no more events. */
  readonly isGone: () => boolean
  readonly health: () => Health
}

interface Shared {
  readonly connections: Connections
  readonly delivery: DeliveryService
  readonly tasks: Tasks
}

/** Enough to halve the largest batch down to one event. After more failures in a row, the receiver is to blame. */
const MAX_FAILURES_TO_SPLIT = 16
const CHANGED: Feedback = { _tag: "Changed" }

const matters = ({ envelope }: Entry) => !isNotice(envelope.event.name)

const envelopesOf = ({ entries }: Batch) => entries.map(({ envelope }) => envelope) as Arr.NonEmptyArray<Envelope>

export const makeActor = (
  options: ActorOptions,
  { connections, delivery, tasks }: Shared
): Effect.Effect<TargetActor, never, Scope.Scope> =>
  Effect.gen(function* () {
    const { target, tell, terms, waits } = options
    const { name, shutdown } = target
    const { time } = tasks
    const sender = yield* openSender(delivery, target, tasks)
    const oncePolicy = target.once ?? target
    const closing: Closing = { hasBegun: false, isStopped: false, oncePolicy, lastSuccessAt: -Infinity }
    const capacity = { once: oncePolicy.maxQueue, repeating: target.maxQueue }
    const backlog = yield* makeBacklog(capacity, options.topics, () => wake())
    const { entries } = backlog
    const batches = new Batches(target, backlog, tasks)
    const pacing = new Pacing(options)
    const watch = makeWatch(tasks)
    const alarm = tasks.alarm(() => fillSlots())
    // Its counters are exported from now on, at zero.
    const series = Metrics.ofTarget(name)

    // Not a Set, whose outgrown tables would keep every finished attempt alive until a full collection.
    const slots: Array<Batch | undefined> = []
    const sending = () => slots.filter((batch) => batch !== undefined)
    let isFilling = false
    let isWoken = false
    let isInLine = false
    let wasSplit = false

    const onRemoved = () => {
      if (entries.size === 0) alarm.set(Infinity)
      watch.notify()
    }
    const outcomes = makeOutcomes({ ...options, batches, closing, tasks, onRemoved, onDue: () => fillSlots() })
    const endBackoffs = () => batches.all().forEach(outcomes.backoffs.end)
    const returnIfReplaced = () => {
      if (closing.isStopped && !terms.isShuttingDown) outcomes.giveBack(backlog.waiting())
    }

    const startAttempt = (head: Entry, rank: Rank, now: number) => {
      const isEarly = head.phase === "backoff"
      // A probe is paced by its kind, so it takes no delivery of the other.
      const batch = batches.take(head, pacing.isProbing ? [head.queue.kind] : kinds)
      const free = slots.indexOf(undefined)
      const slot = free === -1 ? slots.length : free
      slots[slot] = batch
      batch.rank = rank
      batch.startedAt = time.wall()
      connections[rank].acquire()
      pacing.started(batch, now)
      tell(CHANGED)
      if (batch.attemptCount > 0) series.retries(batch.entries.length)
      const cancel = tasks.start(
        () => (batch.message ??= sender.prepare(envelopesOf(batch), head.attempts)).attempt(batch.attemptCount + 1),
        (outcome) => finishAttempt(batch, outcome, isEarly),
        name
      )
      if (slots[slot] === batch) batch.cancelAttempt = cancel
    }

    /** The connection is given up last, since whoever waits for it starts at once. */
    const endAttempt = (batch: Batch, settle: () => void) => {
      const { rank } = batch
      slots[slots.indexOf(batch)] = batch.cancelAttempt = undefined
      pacing.stopped(batch)
      settle()
      returnIfReplaced()
      connections[rank].release()
    }

    const observe = ({ entries: sent }: Batch, outcome: Outcome) => {
      const isDelivered = outcome._tag === "Delivered"
      const wasProbing = pacing.isProbing
      const now = time.monotonic()
      pacing.observe(outcome, now, !isDelivered && (sent.some(matters) || Iterable.some(entries.values(), matters)))
      if (isDelivered) closing.lastSuccessAt = now
      if (isDelivered && wasProbing) endBackoffs()
    }

    /** A retry that fails may have one event that breaks the receiver, and that must not hold up the others. */
    const isSuspect = ({ attemptCount }: Batch, { attempt }: Outcome) =>
      attemptCount > 0 && mayBeTheMessage(attempt) && pacing.observed.failuresInARow < MAX_FAILURES_TO_SPLIT

    /** What the receiver took of a batch is delivered, so that the failure is that of the rest alone. */
    const settleAccepted = (batch: Batch, accepted: ReadonlyArray<number>, { at, durationMs }: Attempt) => {
      const taken = { entries: batch.entries.filter((_, position) => accepted.includes(position)) }
      const success = outcomeOf({ at, durationMs })
      observe(batch, success)
      outcomes.record(taken, success.attempt)
      outcomes.succeeded(taken, success.attempt)
    }

    const settle = (batch: Batch, outcome: Outcome, wasEarly: boolean) => {
      const { accepted, attempt } = outcome
      if (accepted?.length) settleAccepted(batch, accepted, attempt)
      const hasSeveral = batch.entries.length > 1
      // The rejection of several says nothing yet about any one of them, or about the receiver.
      const isRejectedWhole = hasSeveral && outcome._tag === "Rejected"
      const wasSent = !(hasSeveral && isUnsendable(attempt))
      wasSplit = isRejectedWhole && wasSent
      if (!isRejectedWhole) observe(batch, outcome)
      if (wasSent) outcomes.record(batch, attempt)
      if (outcome._tag === "Delivered") outcomes.succeeded(batch, attempt)
      else if (isRejectedWhole || (hasSeveral && isSuspect(batch, outcome))) outcomes.split(batch, attempt)
      else outcomes.failed(batch, outcome, wasEarly)
    }

    const finishAttempt = (batch: Batch, given: Outcome | undefined, wasEarly: boolean) => {
      const outcome = given?.attempt ? given : outcomeOf({ at: time.wall(), durationMs: 0, failure: "internal" })
      endAttempt(batch, () => settle(batch, outcome, wasEarly))
      fillSlots()
    }

    const abort = () => {
      for (const batch of sending()) {
        const at = batch.startedAt
        tasks.guard(() => batch.cancelAttempt?.(), name)
        endAttempt(batch, () => {
          const durationMs = Math.max(0, time.wall() - at)
          outcomes.record(batch, { at, durationMs, failure: "timeout", detail: "cut_off" })
          outcomes.requeue(batch, "the attempt was cut off")
        })
      }
      watch.notify()
    }

    const maySend = (now: number) =>
      !closing.isStopped && now < terms.leasedUntil && now - terms.closingSince < shutdown.drainMs

    /** Holds `head` back while its batch may wait for more events. */
    const onceFull = (head: Entry | undefined, now: number) => {
      if (!head || !target.batch) return head
      const dueAt = closing.hasBegun || terms.flushes > 0 ? now : batches.dueAt(head)
      return dueAt <= now ? head : void alarm.set(dueAt)
    }

    /** The first delivery of the batch to start now. With none, it sets the alarm for when there may be one. */
    const pick = (now: number): Entry | undefined => {
      if (pacing.pause) return void alarm.set(Infinity)
      const { isProbing, nextProbeAt, notBefore } = pacing
      // Of a stored target's waits, only that of `rate_limit` keeps the process alive.
      if (notBefore > now)
        return void alarm.set(notBefore, terms.isDurable && (isProbing || waits.throttledUntil > now))
      if (!isProbing) return onceFull(backlog.peek("once") ?? backlog.peek("repeating"), now)
      const hasHeld = pacing.probingHoldsRepeating || backlog.room("once") < capacity.once
      alarm.set(hasHeld && nextProbeAt > now ? nextProbeAt : Infinity, terms.isDurable)
      const probe = hasHeld && nextProbeAt <= now ? pacing.pickProbe(entries.values()) : undefined
      return probe ?? (pacing.probingHoldsRepeating ? undefined : backlog.peek("repeating"))
    }

    const nextRank = (): Rank =>
      isUnresponsive(pacing.observed) ? Rank.failing : pacing.inFlight === 0 ? Rank.only : Rank.further

    const isAdmitted = (rank: Rank) =>
      connections[rank].admit(fillSlots) && tasks.guard(() => sender.admit?.(fillSlots, rank), name) !== false

    /** Starts attempts while there are free slots. One that ends at once leaves the next to this same loop. */
    const fillSlots = () => {
      if (isFilling) return
      isFilling = true
      isInLine = false
      while (!isInLine && pacing.inFlight < target.concurrency && entries.size > 0) {
        const now = time.monotonic()
        const entry = maySend(now) ? pick(now) : undefined
        if (!entry) break
        const rank = nextRank()
        if (isAdmitted(rank)) startAttempt(entry, rank, now)
        else isInLine = true
      }
      isFilling = false
      watch.notify()
    }

    const wake = () => {
      if (isWoken || pacing.inFlight >= target.concurrency) return
      isWoken = true
      tasks.nextTurn(() => {
        isWoken = false
        fillSlots()
      })
    }

    const stop = () => {
      closing.isStopped = true
      alarm.set(Infinity)
      outcomes.giveBack(backlog.waiting())
    }

    yield* Effect.addFinalizer(() => {
      closing.hasBegun = true
      if (target.batch) wake()
      return drain({ ...options, closing, backlog, batches, pacing, outcomes, time, watch, fillSlots, stop, abort })
    })

    const health = () => pacing.health(time.monotonic(), time.wall())

    return {
      target,
      inFlight: () =>
        Arr.flatMap(sending(), (batch) => batch.entries.map(({ id }) => ({ id, since: batch.startedAt }))),
      has: (id) => entries.has(id),
      room: backlog.room,
      offer: (delivery, force = false) => {
        const entry = backlog.offer(delivery, force)
        if (!entry) return false
        const { observed } = pacing
        if (observed.lastAttempt?.failure && observed.failingSince === undefined && matters(entry)) {
          pacing.observed = { ...observed, failingSince: time.wall() }
          tell(CHANGED)
        }
        const backingOff = batches.add(entry, delivery.hasWaited)
        if (backingOff) outcomes.backoffs.resume(backingOff)
        wake()
        return true
      },
      recall: (isChosen) => {
        const chosen = backlog.waiting().filter(isChosen)
        batches.remove(chosen, "pending")
        onRemoved()
        return chosen.map(({ id }) => id)
      },
      stop,
      abort,
      setPaused: (operator) => {
        if (operator === pacing.pauses.operator) return
        pacing.pauses = { ...pacing.pauses, operator }
        wake()
      },
      resume: () => {
        pacing.resume()
        endBackoffs()
        wake()
      },
      wake: () => {
        watch.notify()
        if (entries.size > 0) wake()
      },
      isOpen: () => !closing.hasBegun,
      isStarting: () =>
        slots.length === 0 && (isWoken || (isInLine && !sender.hasRoomInLine?.())) && nextRank() === Rank.only,
      isBusy: (moreToCome) =>
        maySend(time.monotonic()) &&
        ["idle", "healthy"].includes(health().status) &&
        (moreToCome || pacing.inFlight > 0 || (backlog.peek("once") ?? backlog.peek("repeating")) !== undefined),
      isAiling: () => wasSplit || pacing.pause !== undefined || health().failing,
      isGone: () => pacing.pauses.gone,
      health
    }
  })
