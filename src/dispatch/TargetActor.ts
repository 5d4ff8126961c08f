/**
 * One target's actor: deliveries go in, and feedback comes out. It owns its queues, connections and retries, has no fiber
 * or timer while it is idle, and drains when its Scope closes.
 */
import type { NonEmptyArray } from "effect/Array"
import * as Effect from "effect/Effect"
import * as Iterable from "effect/Iterable"
import type * as Scope from "effect/Scope"
import type { Target } from "../config/Settings.ts"
import type { DeliveryService } from "../destinations/Delivery.ts"
import { isUnsendable, type Outcome, outcomeOf } from "../destinations/Destination.ts"
import type { Envelope } from "../events/Envelope.ts"
import { isNotice, type Kind, kinds } from "../events/Event.ts"
import type { Tasks } from "../runtime/Tasks.ts"
import { makeWatch } from "../runtime/Watch.ts"
import * as Metrics from "../telemetry/metrics.ts"
import { type Entry, makeBacklog, type QueuedDelivery, type Topics } from "./Backlog.ts"
import { type Batch, Batches } from "./Batch.ts"
import { drain } from "./drain.ts"
import type { Health, Observed, PauseReason } from "./Health.ts"
import { openSender } from "./openSender.ts"
import { type Closing, makeOutcomes } from "./Outcomes.ts"
import { Pacing, type Waits } from "./Pacing.ts"
import type { Feedback, Terms } from "./Terms.ts"

export interface TargetActor {
  readonly target: Target
  /** All that it holds, those in flight too, by id. */
  readonly deliveries: ReadonlyMap<number, QueuedDelivery>
  /** The deliveries that have an attempt in flight, and since when, in Unix milliseconds. */
  readonly inFlight: () => ReadonlyArray<{ readonly id: number; readonly since: number }>
  readonly room: (kind: Kind) => number
  /** False if its queue is full, unless it is forced. Nothing is sent before this turn of the event loop is over. */
  readonly offer: (delivery: QueuedDelivery, force?: boolean) => boolean
  /** False if it holds no such delivery. An attempt in flight runs on, and still blocks its topic. */
  readonly abandon: (id: number) => boolean
  /** Takes back the chosen deliveries that are not in flight, with no feedback, and gives their ids. */
  readonly recall: (isChosen: (delivery: QueuedDelivery) => boolean) => ReadonlyArray<number>
  /** Starts no more attempts. What it holds, and what fails in flight, is returned or abandoned. */
  readonly stop: (fate: "return" | "abandon") => void
  /** Cuts off the attempts in flight. They cost their deliveries no attempt. */
  readonly abort: () => void
  /** With no reason it lifts the pause, and leaves every other wait as it is. */
  readonly pause: (reason: PauseReason | undefined) => void
  /** Lifts every pause, and ends every backoff. */
  readonly resume: () => void
  /** When its `Retry-After` and `rate_limit` allow the next attempt, on the monotonic clock. */
  readonly notBefore: () => number
  /** Goes on from where another actor, or another replica, left off. */
  readonly takeOver: (observed: Observed, notBefore?: number) => void
  /** Tells it that its `Terms` have changed. */
  readonly wake: () => void
  /** Whether it is healthy, may send, and has an attempt in flight, a delivery ready, or `moreToCome`. */
  readonly isBusy: (moreToCome: boolean) => boolean
  /** Whether it is paused, or its last attempt failed. Unlike in its health, a batch that was rejected counts. */
  readonly isAiling: () => boolean
  readonly health: () => Health
}

export interface ActorOptions {
  readonly target: Target
  readonly topics: Topics
  readonly waits: Waits
  readonly terms: Terms
  readonly delivery: DeliveryService
  readonly tasks: Tasks
}

const matters = ({ envelope }: Entry) => !isNotice(envelope.event.name)

const envelopesOf = ({ entries }: Batch) => entries.map(({ envelope }) => envelope) as NonEmptyArray<Envelope>

export const makeActor = (options: ActorOptions): Effect.Effect<TargetActor, never, Scope.Scope> =>
  Effect.gen(function* () {
    const { target, tasks, terms, waits } = options
    const { name, shutdown } = target
    const { time } = tasks
    const sender = yield* openSender(options.delivery, target, tasks)
    const oncePolicy = target.once ?? target
    const closing: Closing = { hasBegun: false, fate: undefined, oncePolicy, lastSuccessAt: -Infinity }
    const capacity = { once: oncePolicy.maxQueue, repeating: target.maxQueue }
    const backlog = yield* makeBacklog(capacity, options.topics, () => wake())
    const { entries } = backlog
    const batches = new Batches(target, backlog, tasks)
    const pacing = new Pacing(target, waits)
    const watch = makeWatch(tasks)
    const alarm = tasks.alarm(() => fillSlots())
    const started: Feedback = { _tag: "Started", target: name }
    // Its counters are exported from now on, at zero.
    Metrics.ofTarget(name)

    // Not a Set, whose outgrown tables would keep every finished attempt alive until a full collection.
    const slots: Array<Batch | undefined> = []
    const sending = () => slots.filter((batch) => batch !== undefined)
    let isFilling = false
    let isWoken = false
    let wasBatchRejected = false

    const onRemoved = () => {
      if (entries.size === 0) alarm.set(Infinity)
      watch.notify()
    }
    const outcomes = makeOutcomes({ ...options, batches, closing, onRemoved, onDue: () => fillSlots() })
    const endBackoffs = () => batches.all().forEach(outcomes.backoffs.end)
    const letGoIfReplaced = () => void (closing.fate && !terms.isShuttingDown && outcomes.letGo(backlog.waiting()))

    const startAttempt = (head: Entry, now: number) => {
      const isEarly = head.phase === "backoff"
      // A probe is paced by its kind, so it takes no delivery of the other.
      const batch = batches.take(head, pacing.isProbing ? [head.queue.kind] : kinds)
      const free = slots.indexOf(undefined)
      const slot = free === -1 ? slots.length : free
      const sent = batch.entries
      slots[slot] = batch
      batch.sending = sent
      batch.startedAt = time.wall()
      pacing.started(batch, now)
      terms.tell(started)
      if (batch.attemptCount > 0) Metrics.ofTarget(name).retries(sent.length)
      const cancel = tasks.start(
        () => (batch.message ??= sender.prepare(envelopesOf(batch))).attempt(batch.attemptCount + 1),
        (outcome) => finishAttempt(batch, outcome, isEarly),
        name
      )
      if (slots[slot] === batch) batch.cancelAttempt = cancel
    }

    /** Gives the deliveries that were sent. */
    const freeSlot = (batch: Batch) => {
      const sent = batch.sending ?? []
      slots[slots.indexOf(batch)] = batch.sending = batch.cancelAttempt = undefined
      pacing.stopped(batch)
      if (sent !== batch.entries) for (const entry of sent) entry.queue.release(entry)
      return sent
    }

    const observe = (sent: ReadonlyArray<Entry>, outcome: Outcome) => {
      const isDelivered = outcome._tag === "Delivered"
      const wasProbing = pacing.isProbing
      const now = time.monotonic()
      pacing.observe(outcome, now, !isDelivered && (sent.some(matters) || Iterable.some(entries.values(), matters)))
      if (outcome._tag === "Gone") terms.tell({ _tag: "Gone", target: name })
      if (isDelivered) closing.lastSuccessAt = now
      if (isDelivered && wasProbing) endBackoffs()
    }

    const finishAttempt = (batch: Batch, given: Outcome | undefined, wasEarly: boolean) => {
      const outcome = given?.attempt ? given : outcomeOf({ at: time.wall(), durationMs: 0, failure: "internal" })
      const { attempt } = outcome
      const sent = freeSlot(batch)
      // The rejection of several says nothing yet about any one of them, or about the receiver.
      const isSplit = outcome._tag === "Rejected" && sent.length > 1
      wasBatchRejected = isSplit && !isUnsendable(attempt)
      if (!isSplit) observe(sent, outcome)
      if (!isSplit || wasBatchRejected) outcomes.record(sent, attempt)
      if (batch.entries.length > 0) {
        if (isSplit) outcomes.split(batch, attempt)
        else if (outcome._tag === "Delivered") outcomes.succeeded(batch, attempt)
        else outcomes.failed(batch, outcome, wasEarly)
      }
      letGoIfReplaced()
      fillSlots()
    }

    const abort = () => {
      for (const batch of sending()) {
        const at = batch.startedAt
        tasks.guard(() => batch.cancelAttempt?.(), name)
        const durationMs = Math.max(0, time.wall() - at)
        outcomes.record(freeSlot(batch), { at, durationMs, failure: "timeout", detail: "cut_off" })
        if (batch.entries.length > 0) outcomes.requeue(batch, "the attempt was cut off")
      }
      letGoIfReplaced()
      watch.notify()
    }

    const maySend = (now: number) =>
      !closing.fate && !target.routeOnly && now < terms.leasedUntil && now - terms.closingSince < shutdown.drainMs

    /** Holds `head` back while its batch may wait for more events. */
    const onceFull = (head: Entry | undefined, now: number) => {
      if (!head || !target.batch) return head
      const dueAt = closing.hasBegun || terms.flushes?.isOn ? now : batches.dueAt(head)
      if (dueAt <= now) return head
      terms.flushes?.waiting.add(wake)
      return void alarm.set(dueAt)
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

    /** Starts attempts while there are free slots. One that ends at once leaves the next to this same loop. */
    const fillSlots = () => {
      if (isFilling) return
      isFilling = true
      while (pacing.inFlight < target.concurrency && entries.size > 0) {
        const now = time.monotonic()
        const entry = maySend(now) ? pick(now) : undefined
        if (!entry || tasks.guard(isAdmitted, name) === false) break
        startAttempt(entry, now)
      }
      isFilling = false
      watch.notify()
    }

    const isAdmitted = () => sender.admit?.(fillSlots)

    const wake = () => {
      if (isWoken || pacing.inFlight >= target.concurrency) return
      isWoken = true
      tasks.nextTurn(() => {
        isWoken = false
        fillSlots()
      })
    }

    const stop: TargetActor["stop"] = (how) => {
      closing.fate = how === "return" || terms.isDurable ? "pending" : "abandoned"
      alarm.set(Infinity)
      outcomes.letGo(backlog.waiting())
    }

    yield* Effect.addFinalizer(() => {
      closing.hasBegun = true
      terms.flushes?.waiting.delete(wake)
      if (target.batch) wake()
      return drain({ ...options, closing, backlog, batches, pacing, outcomes, time, watch, fillSlots, stop, abort })
    })

    const health = () => pacing.health(time.monotonic(), time.wall())

    return {
      target,
      deliveries: entries,
      inFlight: () =>
        sending().flatMap(({ sending = [], startedAt }) => sending.map(({ id }) => ({ id, since: startedAt }))),
      room: backlog.room,
      offer: (delivery, force = false) => {
        const entry = closing.fate ? undefined : backlog.offer(delivery, force)
        if (!entry) return false
        const { observed } = pacing
        if (observed.lastAttempt?.failure && observed.failingSince === undefined && matters(entry)) {
          pacing.observed = { ...observed, failingSince: time.wall() }
          terms.tell({ _tag: "Stuck", target: name })
        }
        const backingOff = batches.add(entry)
        if (backingOff) outcomes.backoffs.resume(backingOff)
        wake()
        return true
      },
      abandon: (id) => {
        const entry = entries.get(id)
        if (entry) outcomes.end([entry], "abandoned")
        return entry !== undefined
      },
      recall: (isChosen) => {
        const chosen = backlog.waiting().filter(isChosen)
        batches.remove(chosen, "pending")
        onRemoved()
        return chosen.map(({ id }) => id)
      },
      stop,
      abort,
      pause: (reason) => {
        pacing.pause = reason
        wake()
      },
      resume: () => {
        pacing.resume()
        endBackoffs()
        wake()
      },
      notBefore: () => pacing.notBefore,
      takeOver: ({ failingSince, failuresInARow, lastAttempt }, notBefore = -Infinity) => {
        pacing.observed = { failingSince, failuresInARow, lastAttempt }
        pacing.waitUntil(notBefore, time.monotonic())
      },
      wake: () => {
        watch.notify()
        if (entries.size > 0) wake()
      },
      isBusy: (moreToCome) =>
        maySend(time.monotonic()) &&
        ["idle", "healthy"].includes(health().status) &&
        (moreToCome || pacing.inFlight > 0 || (backlog.peek("once") ?? backlog.peek("repeating")) !== undefined),
      isAiling: () => wasBatchRejected || pacing.pause !== undefined || health().failing,
      health
    }
  })
