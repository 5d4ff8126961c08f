/**
 * One target's actor: deliveries go in, and reports come out. It owns its queues, connections and retries, has no fiber
 * or timer while it is idle, and drains when its Scope closes.
 */
import * as Effect from "effect/Effect"
import * as Iterable from "effect/Iterable"
import * as Scope from "effect/Scope"
import type { Target } from "../config/Settings.ts"
import type { DeliveryService } from "../destinations/Delivery.ts"
import { type Outcome, outcomeOf, type Sender } from "../destinations/Destination.ts"
import { isNotice, type Kind } from "../events/Event.ts"
import { type Attempt, type DeliveryState, type FinalState, MAX_ATTEMPTS_KEPT } from "../events/History.ts"
import type { Tasks } from "../runtime/Tasks.ts"
import { makeWatch } from "../runtime/Watch.ts"
import * as Metrics from "../telemetry/metrics.ts"
import { makeWarn } from "../telemetry/warn.ts"
import { type Entry, makeBacklog, type QueuedDelivery, type Topics } from "./Backlog.ts"
import { isRetryable, makeBackoffs } from "./Backoff.ts"
import type { Health, Observed, PauseReason } from "./Health.ts"
import { Pacing, type Waits } from "./Pacing.ts"
import type { Report, Terms } from "./Report.ts"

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
  /** Takes back the chosen deliveries that are not in flight, with no report, and gives their ids. */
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

const WARNINGS_PER_WINDOW = 10
/** After a reload, an actor stops draining once it has had no success for this long. */
const DRAIN_PATIENCE_MS = 60_000

const plain = ({ attemptCount, attempts, dueAt, envelope, id, offeredAt, replayOf }: Entry): QueuedDelivery => {
  return { id, envelope, offeredAt, attemptCount, attempts, dueAt, replayOf }
}

const matters = ({ envelope }: Entry) => !isNotice(envelope.event.name)

/** If a user's Layer dies while it opens the target, each attempt opens it again, and fails or succeeds with that. */
const openSender = ({ delivery, target, tasks }: ActorOptions): Effect.Effect<Sender, never, Scope.Scope> =>
  Effect.gen(function* () {
    const open = Scope.extend(
      Effect.suspend(() => delivery.open(target)),
      yield* Effect.scope
    )
    const first = target.routeOnly
      ? undefined
      : yield* Effect.catchAllDefect(open, (defect) => Effect.sync(() => tasks.logDefect(defect, target.name)))
    if (first) return first
    let sender: Sender | undefined
    const reopen = Effect.suspend(() =>
      sender ? Effect.succeed(sender) : Effect.tap(open, (opened) => void (sender = opened))
    )
    return {
      prepare: (envelopes) => {
        let message: ReturnType<Sender["prepare"]> | undefined
        return {
          attempt: (number) =>
            Effect.flatMap(reopen, ({ prepare }) => (message ??= prepare(envelopes)).attempt(number)),
          close: (state) => message?.close(state)
        }
      }
    }
  })

export const makeActor = (options: ActorOptions): Effect.Effect<TargetActor, never, Scope.Scope> =>
  Effect.gen(function* () {
    const { target, tasks, terms, waits } = options
    const { name, shutdown } = target
    const { time } = tasks
    const sender = yield* openSender(options)
    let oncePolicy = target.once ?? target
    const capacity = { once: oncePolicy.maxQueue, repeating: target.maxQueue }
    const backlog = yield* makeBacklog(capacity, options.topics, () => wake())
    const { entries } = backlog
    const pacing = new Pacing(target, waits)
    const watch = makeWatch(tasks)
    const warn = makeWarn(tasks, WARNINGS_PER_WINDOW)
    const alarm = tasks.alarm(() => fillSlots())
    const started: Report = { _tag: "Started", target: name }
    // Its counters are exported from now on, at zero.
    Metrics.ofTarget(name)

    // Not a Set, whose outgrown tables would keep every finished attempt alive until a full collection.
    const slots: Array<Entry | undefined> = []
    const sending = () => slots.filter((entry) => entry !== undefined)
    let isFilling = false
    let isWoken = false
    /** Set once it has stopped: what becomes of the deliveries that it still holds. */
    let fate: "pending" | "abandoned" | undefined
    let lastSuccessAt = -Infinity

    const remove = (entry: Entry, state: DeliveryState) => {
      const { message } = entry
      entry.cancelBackoff?.()
      entry.message = entry.retries = entry.cancelBackoff = entry.dueAt = undefined
      backlog.remove(entry)
      if (entries.size === 0) alarm.set(Infinity)
      if (message) tasks.guard(() => message.close(state), name)
    }

    const end = (entry: Entry, state: FinalState) => {
      remove(entry, state)
      terms.report({ _tag: "Ended", target: name, delivery: plain(entry), state })
    }

    const takeBack = (chosen: ReadonlyArray<Entry>) => {
      for (const entry of chosen) remove(entry, "pending")
      watch.notify()
      return chosen
    }

    const waiting = () => [...entries.values()].filter(({ phase }) => phase !== "sending")

    const letGo = () => {
      const chosen = waiting()
      if (chosen.length === 0) return
      if (fate === "pending")
        return terms.report({ _tag: "Returned", target: name, deliveries: takeBack(chosen).map(plain) })
      for (const entry of chosen) end(entry, "abandoned")
      warn("A target closed with events unsent; they are abandoned", { target: name, events: chosen.length })
      watch.notify()
    }

    const logFailure = ({ attemptCount, attempts, envelope: { event } }: Entry, decision: string) => {
      const { failure, status } = attempts.at(-1) ?? {}
      const fields = { target: name, event: event.name, event_id: event.id, attempt: attemptCount, failure }
      warn(`A delivery failed; ${decision}`, status ? { ...fields, status } : fields)
    }

    const retrying = (entry: Entry, decision: string) => {
      terms.report({ _tag: "Retrying", target: name, delivery: plain(entry) })
      logFailure(entry, decision)
    }

    const backoffs = makeBackoffs({
      tasks,
      isDurable: () => terms.isDurable,
      onDue: () => fillSlots(),
      onScheduled: (entry) => {
        const waitMs = Math.max(entry.dueAt ?? 0, waits.throttledUntil) - time.monotonic()
        retrying(entry, `retrying in ${Math.round(waitMs)} ms`)
      }
    })

    const requeue = (entry: Entry, decision: string) => {
      backoffs.end(entry)
      entry.queue.add(entry)
      retrying(entry, decision)
    }

    /** A probe that comes before the delivery is due costs it no attempt, and nor does a receiver that is gone. */
    const failed = (entry: Entry, outcome: Outcome, wasEarly: boolean) => {
      if (outcome._tag === "Gone") return requeue(entry, "the target is gone, and paused until it is resumed")
      const { retry } = entry.queue.kind === "once" ? oncePolicy : target
      if (!wasEarly) entry.attemptCount++
      if (!isRetryable(target, outcome) || (!wasEarly && entry.attemptCount >= retry.maxAttempts)) {
        end(entry, "dead")
        return logFailure(entry, "the event is dead")
      }
      if (fate && !terms.isShuttingDown) return requeue(entry, "the target has changed meanwhile")
      if (!wasEarly) entry.dueAt = time.monotonic()
      entry.queue.add(entry)
      if (wasEarly) retrying(entry, "probing on")
      else backoffs.next(entry, retry)
    }

    const succeeded = (entry: Entry, { at, durationMs }: Attempt) => {
      Metrics.ofTarget(name).deliverySeconds(Math.max(0, at + durationMs - entry.offeredAt) / 1000)
      entry.attemptCount++
      end(entry, "delivered")
    }

    /** False for a delivery that was abandoned meanwhile. Its attempt is reported, and changes nothing else. */
    const recordAttempt = (entry: Entry, attempt: Attempt) => {
      slots[slots.indexOf(entry)] = entry.cancelAttempt = undefined
      pacing.stopped(entry)
      entry.queue.release(entry)
      entry.attempts =
        entry.attempts.length === 0 ? [attempt] : [...entry.attempts.slice(1 - MAX_ATTEMPTS_KEPT), attempt]
      if (entry.phase !== "ended") return true
      terms.report({
        _tag: "LateAttempt",
        target: name,
        delivery: { ...plain(entry), attemptCount: entry.attemptCount + 1 }
      })
      return false
    }

    const finishAttempt = (entry: Entry, given: Outcome | undefined, wasEarly: boolean) => {
      const outcome = given?.attempt ? given : outcomeOf({ at: time.wall(), durationMs: 0, failure: "internal" })
      const wasProbing = pacing.isProbing
      const now = time.monotonic()
      pacing.observe(
        outcome,
        now,
        outcome._tag !== "Delivered" && (matters(entry) || Iterable.some(entries.values(), matters))
      )
      if (outcome._tag === "Gone") terms.report({ _tag: "Gone", target: name })
      const isHeld = recordAttempt(entry, outcome.attempt)
      if (outcome._tag === "Delivered") {
        lastSuccessAt = now
        if (wasProbing) entries.forEach(backoffs.end)
        if (isHeld) succeeded(entry, outcome.attempt)
      } else if (isHeld) failed(entry, outcome, wasEarly)
      if (fate && !terms.isShuttingDown) letGo()
      fillSlots()
    }

    const startAttempt = (entry: Entry, now: number) => {
      const isEarly = entry.phase === "backoff"
      const free = slots.indexOf(undefined)
      const slot = free === -1 ? slots.length : free
      slots[slot] = entry
      entry.startedAt = time.wall()
      entry.queue.take(entry, "sending")
      pacing.started(entry, now)
      terms.report(started)
      if (entry.attemptCount > 0) Metrics.ofTarget(name).retries(1)
      const cancel = tasks.start(
        () => (entry.message ??= sender.prepare([entry.envelope])).attempt(entry.attemptCount + 1),
        (outcome) => finishAttempt(entry, outcome, isEarly),
        name
      )
      if (slots[slot] === entry) entry.cancelAttempt = cancel
    }

    const abort = () => {
      for (const entry of sending()) {
        const at = entry.startedAt
        tasks.guard(() => entry.cancelAttempt?.(), name)
        const attempt: Attempt = {
          at,
          durationMs: Math.max(0, time.wall() - at),
          failure: "timeout",
          detail: "cut_off"
        }
        if (recordAttempt(entry, attempt)) requeue(entry, "the attempt was cut off")
      }
      if (fate && !terms.isShuttingDown) letGo()
      watch.notify()
    }

    const maySend = (now: number) =>
      !fate && !target.routeOnly && now < terms.leasedUntil && now - terms.closingSince < shutdown.drainMs

    /** The delivery to start now. With none, it sets the alarm for when there may be one. */
    const pick = (now: number): Entry | undefined => {
      if (pacing.pause) return void alarm.set(Infinity)
      const { isProbing, nextProbeAt, notBefore } = pacing
      // Of a stored target's waits, only that of `rate_limit` keeps the process alive.
      if (notBefore > now)
        return void alarm.set(notBefore, terms.isDurable && (isProbing || waits.throttledUntil > now))
      if (!isProbing) return backlog.peek("once") ?? backlog.peek("repeating")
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
      fate = how === "return" || terms.isDurable ? "pending" : "abandoned"
      alarm.set(Infinity)
      letGo()
    }

    /** After a reload it delivers under its old settings, for as long as that gets anywhere. */
    const drainAfterReload = Effect.gen(function* () {
      const since = time.monotonic()
      const patienceMs = () => Math.max(since, lastSuccessAt) + DRAIN_PATIENCE_MS - time.monotonic()
      const isOver = () => entries.size === 0 || terms.isShuttingDown || fate !== undefined
      while (!isOver() && patienceMs() > 0) yield* watch.until(isOver, patienceMs())
    })

    /** Without a store, what is not sent at shutdown is lost. So deliveries that have begun get a few retries. */
    const drainAtShutdown = Effect.gen(function* () {
      const isFarOff = (at: number) => at - time.monotonic() > target.retry.maxDelayMs
      if (oncePolicy !== target) {
        oncePolicy = target
        pacing.probeAfter = target.probeAfter
        for (const entry of entries.values()) {
          entry.retries = undefined
          if (entry.attemptCount >= target.retry.maxAttempts || isFarOff(entry.dueAt ?? 0)) backoffs.end(entry)
        }
        fillSlots()
      }
      const isOver = () => entries.size === 0 || !!pacing.pause || pacing.isProbing || isFarOff(waits.throttledUntil)
      yield* watch.until(isOver, shutdown.drainMs)
      if (shutdown.inFlight === "abort") return
      for (const entry of waiting()) if (entry.attemptCount === 0) end(entry, "abandoned")
      yield* watch.until(() => isOver() || isFarOff(waits.nextStartAt))
    })

    yield* Effect.addFinalizer(() =>
      Effect.gen(function* () {
        if (entries.size > 0) yield* drainAfterReload
        if (entries.size > 0 && !fate && terms.isShuttingDown && !terms.isDurable) yield* drainAtShutdown
        const stopNow = () => stop(terms.isShuttingDown || fate === "abandoned" ? "abandon" : "return")
        stopNow()
        yield* watch.until(() => pacing.inFlight === 0 || (terms.isShuttingDown && shutdown.inFlight === "abort"))
        abort()
        stopNow()
      })
    )

    const health = () => pacing.health(time.monotonic(), time.wall())

    return {
      target,
      deliveries: entries,
      inFlight: () => sending().map(({ id, startedAt }) => ({ id, since: startedAt })),
      room: backlog.room,
      offer: (delivery, force = false) => {
        const entry = fate ? undefined : backlog.offer(delivery, force)
        if (!entry) return false
        const { observed } = pacing
        if (observed.lastAttempt?.failure && observed.failingSince === undefined && matters(entry)) {
          pacing.observed = { ...observed, failingSince: time.wall() }
          terms.report({ _tag: "Stuck", target: name })
        }
        if (entry.dueAt !== undefined) backoffs.resume(entry)
        wake()
        return true
      },
      abandon: (id) => {
        const entry = entries.get(id)
        if (entry) end(entry, "abandoned")
        watch.notify()
        return entry !== undefined
      },
      recall: (isChosen) => takeBack(waiting().filter(isChosen)).map(({ id }) => id),
      stop,
      abort,
      pause: (reason) => {
        pacing.pause = reason
        wake()
      },
      resume: () => {
        pacing.resume()
        entries.forEach(backoffs.end)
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
      health
    }
  })
