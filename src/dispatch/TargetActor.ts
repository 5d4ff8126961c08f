/**
 * One target's actor: deliveries go in, and reports come out. It owns its queues, connections and retries, has no fiber
 * or timer while it is idle, and drains when its Scope closes.
 */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import * as ScheduleDecision from "effect/ScheduleDecision"
import type * as Scope from "effect/Scope"
import type { Target } from "../config/Settings.ts"
import type { DeliveryService } from "../destinations/Delivery.ts"
import { type Outcome, outcomeOf } from "../destinations/Destination.ts"
import type { Kind } from "../events/Event.ts"
import { type DeliveryState, type FinalState, MAX_ATTEMPTS_KEPT } from "../events/History.ts"
import type { Tasks } from "../runtime/Tasks.ts"
import { makeWatch } from "../runtime/Watch.ts"
import * as Metrics from "../telemetry/metrics.ts"
import { makeWarn } from "../telemetry/warn.ts"
import { type Entry, makeBacklog, type QueuedDelivery, type Topics } from "./Backlog.ts"
import type { Health, PauseReason } from "./Health.ts"
import { isRetryable, Pacing, retrySchedule, type Waits } from "./Pacing.ts"

export type Report =
  /** An attempt failed, and the delivery waits for the next. */
  | { readonly _tag: "Retrying"; readonly target: string; readonly delivery: QueuedDelivery }
  | { readonly _tag: "Ended"; readonly target: string; readonly delivery: QueuedDelivery; readonly state: FinalState }
  /** The actor has closed with stored deliveries unsent. They are still pending. */
  | { readonly _tag: "Returned"; readonly target: string; readonly deliveries: ReadonlyArray<QueuedDelivery> }
  /** The receiver wants no more events, and the actor has paused. */
  | { readonly _tag: "Gone"; readonly target: string }
  /** The target has left the configuration, and its last actor has closed. */
  | { readonly _tag: "Removed"; readonly target: string }

export interface TargetActor {
  readonly target: Target
  /** All that it holds, those in flight too, by id. */
  readonly deliveries: ReadonlyMap<number, QueuedDelivery>
  readonly room: (kind: Kind) => number
  /** False if its queue is full, unless it is forced. Nothing is sent before this turn of the event loop is over. */
  readonly offer: (delivery: QueuedDelivery, force?: boolean) => boolean
  /** False if it holds no such delivery. An attempt in flight runs on, and still blocks its topic. */
  readonly abandon: (id: number) => boolean
  /** Takes back the chosen deliveries that are not in flight, with no report, and gives their ids. */
  readonly recall: (isChosen: (delivery: QueuedDelivery) => boolean) => ReadonlyArray<number>
  /** With no reason it lifts the pause, and leaves every other wait as it is. */
  readonly pause: (reason: PauseReason | undefined) => void
  /** Lifts every pause, and ends every backoff. */
  readonly resume: () => void
  /** When its `Retry-After` and `rate_limit` allow the next attempt, on the monotonic clock. */
  readonly notBefore: () => number
  readonly waitUntil: (notBefore: number) => void
  /** Tells it that its `Terms` have changed. */
  readonly wake: () => void
  /** Whether it is healthy, may send, and has an attempt in flight, a delivery ready, or `moreToCome`. */
  readonly isBusy: (moreToCome: boolean) => boolean
  readonly health: () => Health
}

/** What holds for all actors. The registry keeps it up to date. Times are monotonic. */
export interface Terms {
  /** Deliveries are also in a store, so an actor that closes can leave them pending. */
  readonly isDurable: boolean
  /** No attempt starts from then on, because another replica may take over. */
  readonly leasedUntil: number
  /** When a shutdown with a store began. Attempts start for `shutdown.drain` after it. */
  readonly closingSince: number
  /** Whether a scope that closes does so for a shutdown, as opposed to a reload. */
  readonly isShuttingDown: boolean
  readonly report: (report: Report) => void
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
/** After a reload, an actor gives up once it has had no success for this long. */
const DRAIN_PATIENCE_MS = 60_000

const plain = ({ attemptCount, attempts, dueAt, envelope, id, offeredAt }: Entry): QueuedDelivery => ({
  id,
  envelope,
  offeredAt,
  attemptCount,
  attempts,
  dueAt
})

export const makeActor = (options: ActorOptions): Effect.Effect<TargetActor, never, Scope.Scope> =>
  Effect.gen(function* () {
    const { target, tasks, terms, waits } = options
    const { name, shutdown } = target
    const { time } = tasks
    const sender = yield* options.delivery.open(target)
    const backlog = yield* makeBacklog(target.maxQueue, options.topics, () => wake())
    const { entries } = backlog
    const pacing = new Pacing(target, waits)
    // Its counters are exported from now on, at zero.
    Metrics.ofTarget(name)
    const watch = makeWatch(tasks)
    const warn = makeWarn(tasks, WARNINGS_PER_WINDOW)
    const alarm = tasks.alarm(() => fillSlots())

    // Not a Set, whose outgrown tables would keep every finished attempt alive until a full collection.
    const slots: Array<Entry | undefined> = []
    let isFilling = false
    let isWoken = false
    let isStopped = false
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
      if (entry.phase === "ended") return
      remove(entry, state)
      terms.report({ _tag: "Ended", target: name, delivery: plain(entry), state })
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

    const die = (entry: Entry) => {
      end(entry, "dead")
      logFailure(entry, "the event is dead")
    }

    const endBackoff = (entry: Entry) => {
      entry.cancelBackoff?.()
      entry.cancelBackoff = undefined
      entry.queue.endBackoff(entry)
    }

    /** The delivery becomes due when `wait` succeeds, and dead if it fails. */
    const backOff = (entry: Entry, wait: Effect.Effect<unknown, unknown>) => {
      const finish = (then: (entry: Entry) => void) => () => {
        entry.cancelBackoff = undefined
        then(entry)
        fillSlots()
      }
      const cancel = tasks.fork(Effect.match(wait, { onSuccess: finish(endBackoff), onFailure: finish(die) }))
      if (entry.phase === "backoff") entry.cancelBackoff ??= cancel
      else cancel()
    }

    /** Sleeps for the next delay of the delivery's Schedule, and fails once that has no more. */
    const nextRetry = (entry: Entry) => {
      const schedule = () =>
        Schedule.onDecision(retrySchedule(target.retry, entry.attemptCount - 1), (delay, decision) =>
          Effect.sync(() => {
            if (ScheduleDecision.isDone(decision)) return
            const now = time.monotonic()
            entry.dueAt = now + Duration.toMillis(delay)
            retrying(entry, `retrying in ${Math.round(Math.max(entry.dueAt, waits.throttledUntil) - now)} ms`)
          })
        )
      const driver = entry.retries ? Effect.succeed(entry.retries) : Schedule.driver(schedule())
      return Effect.flatMap(driver, (retries) => (entry.retries = retries).next(undefined))
    }

    /** A probe that comes before the delivery is due costs it no attempt, and nor does a receiver that is gone. */
    const failed = (entry: Entry, outcome: Outcome, wasEarly: boolean) => {
      if (outcome._tag === "Gone") {
        terms.report({ _tag: "Gone", target: name })
        if (entry.phase === "ended") return
        endBackoff(entry)
        entry.queue.add(entry)
        return retrying(entry, "the target is gone, and paused until it is resumed")
      }
      if (entry.phase === "ended") return
      if (!wasEarly) entry.attemptCount++
      if (!isRetryable(target, outcome)) return die(entry)
      if (!wasEarly) entry.dueAt = time.monotonic()
      entry.queue.add(entry)
      if (wasEarly) retrying(entry, "probing on")
      else backOff(entry, nextRetry(entry))
    }

    const succeeded = (entry: Entry, { attempt }: Outcome) => {
      Metrics.ofTarget(name).deliverySeconds(Math.max(0, attempt.at + attempt.durationMs - entry.offeredAt) / 1000)
      entry.attemptCount++
      end(entry, "delivered")
    }

    const freeSlot = (entry: Entry) => {
      slots[slots.indexOf(entry)] = entry.cancelAttempt = undefined
      pacing.inFlight--
      entry.queue.release(entry)
    }

    const finishAttempt = (entry: Entry, outcome: Outcome, wasEarly: boolean) => {
      const { attempt } = outcome
      const wasProbing = pacing.isProbing
      const now = time.monotonic()
      freeSlot(entry)
      pacing.finished(outcome, now)
      entry.attempts =
        entry.attempts.length === 0 ? [attempt] : [...entry.attempts.slice(1 - MAX_ATTEMPTS_KEPT), attempt]
      if (outcome._tag === "Delivered") {
        lastSuccessAt = now
        if (wasProbing) entries.forEach(endBackoff)
        succeeded(entry, outcome)
      } else failed(entry, outcome, wasEarly)
      fillSlots()
    }

    const startAttempt = (entry: Entry, now: number) => {
      const isEarly = entry.phase === "backoff"
      const free = slots.indexOf(undefined)
      const slot = free === -1 ? slots.length : free
      slots[slot] = entry
      entry.queue.take(entry, "sending")
      pacing.started(now)
      if (entry.attemptCount > 0) Metrics.ofTarget(name).retries(1)
      const cancel = tasks.start(
        () => (entry.message ??= sender.prepare([entry.envelope])).attempt(entry.attemptCount + 1),
        (outcome) =>
          finishAttempt(entry, outcome ?? outcomeOf({ at: time.wall(), durationMs: 0, failure: "internal" }), isEarly),
        name
      )
      if (slots[slot] === entry) entry.cancelAttempt = cancel
    }

    const maySend = (now: number) => now < terms.leasedUntil && now - terms.closingSince < shutdown.drainMs

    /** Starts attempts while there are free slots. One that ends at once leaves the next to this same loop. */
    const fillSlots = () => {
      if (isFilling) return
      isFilling = true
      while (!isStopped && pacing.inFlight < target.concurrency && entries.size > 0) {
        const now = time.monotonic()
        const { opensAt } = pacing
        alarm.set(opensAt > now ? opensAt : Infinity)
        if (opensAt > now || !maySend(now)) break
        const entry = pacing.isProbing ? pacing.pickProbe(entries.values()) : backlog.peek()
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

    const recall = (isChosen: (entry: Entry) => boolean) => {
      const chosen = [...entries.values()].filter(isChosen)
      const deliveries = chosen.map(plain)
      for (const entry of chosen) remove(entry, "pending")
      watch.notify()
      return deliveries
    }

    /** After a reload it delivers under its old settings, for as long as that gets anywhere. */
    const drainAfterReload = Effect.gen(function* () {
      const since = time.monotonic()
      const patienceMs = () => Math.max(since, lastSuccessAt) + DRAIN_PATIENCE_MS - time.monotonic()
      const isOver = () => entries.size === 0 || terms.isShuttingDown
      while (!isOver() && patienceMs() > 0) yield* watch.until(isOver, patienceMs())
    })

    /** Without a store, what is not sent at shutdown is lost. So deliveries that have begun get their retries. */
    const drainAtShutdown = Effect.gen(function* () {
      const isFarOff = (at: number) => at - time.monotonic() > target.retry.maxDelayMs
      const isOver = () => entries.size === 0 || !!pacing.pause || pacing.isProbing || isFarOff(waits.throttledUntil)
      yield* watch.until(isOver, shutdown.drainMs)
      if (shutdown.inFlight === "abort") return
      for (const entry of entries.values()) {
        if (entry.attemptCount === 0 && entry.phase !== "sending") end(entry, "abandoned")
      }
      yield* watch.until(() => isOver() || isFarOff(waits.nextStartAt))
    })

    yield* Effect.addFinalizer(() =>
      Effect.gen(function* () {
        if (entries.size > 0) yield* drainAfterReload
        const fate = terms.isShuttingDown ? "abandoned" : "dead"
        if (entries.size > 0 && terms.isShuttingDown && !terms.isDurable) yield* drainAtShutdown

        isStopped = true
        alarm.set(Infinity)
        yield* watch.until(() => pacing.inFlight === 0 || (terms.isShuttingDown && shutdown.inFlight === "abort"))
        for (const entry of slots.filter((each) => each !== undefined)) {
          entry.cancelAttempt?.()
          freeSlot(entry)
        }

        const events = entries.size
        if (events === 0) return
        if (terms.isDurable) return terms.report({ _tag: "Returned", target: name, deliveries: recall(() => true) })
        for (const entry of entries.values()) end(entry, fate)
        const warning = Effect.logWarning(`A target closed with events unsent; they are ${fate}`)
        yield* Effect.annotateLogs(warning, { target: name, events })
      })
    )

    const health = () => pacing.health(time.monotonic(), time.wall())

    return {
      target,
      deliveries: entries,
      room: backlog.room,
      offer: (delivery, force = false) => {
        const entry = isStopped ? undefined : backlog.offer(delivery, force)
        if (!entry) return false
        if (entry.attemptCount > 0) pacing.countFailures(entry)
        if (entry.dueAt !== undefined) backOff(entry, Effect.sleep(Math.ceil(entry.dueAt - time.monotonic())))
        wake()
        return true
      },
      abandon: (id) => {
        const entry = entries.get(id)
        if (entry) end(entry, "abandoned")
        watch.notify()
        return entry !== undefined
      },
      recall: (isChosen) => recall((entry) => entry.phase !== "sending" && isChosen(entry)).map(({ id }) => id),
      pause: (reason) => {
        pacing.pause = reason
        wake()
      },
      resume: () => {
        pacing.resume()
        entries.forEach(endBackoff)
        wake()
      },
      notBefore: () => pacing.notBefore,
      waitUntil: (notBefore) => pacing.waitUntil(notBefore, time.monotonic()),
      wake: () => {
        watch.notify()
        if (entries.size > 0) wake()
      },
      isBusy: (moreToCome) =>
        maySend(time.monotonic()) &&
        ["idle", "healthy"].includes(health().status) &&
        (moreToCome || pacing.inFlight > 0 || backlog.peek() !== undefined),
      health
    }
  })
