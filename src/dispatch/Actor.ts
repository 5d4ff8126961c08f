/** One target's actor. It owns its queues, connections and retries, and has no fiber or timer while it is idle. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Target } from "../config/Settings.ts"
import type { DeliveryService } from "../destinations/Delivery.ts"
import { type Outcome, outcomeOf } from "../destinations/Destination.ts"
import { isRetryable, makeBackoff, pauseMs } from "./retry.ts"
import type { Kind } from "../events/Event.ts"
import { type Attempt, type DeliveryState, MAX_ATTEMPTS_KEPT } from "../events/History.ts"
import type { Cancel } from "../runtime/Call.ts"
import type { Tasks } from "../runtime/Tasks.ts"
import { makeWatch } from "../runtime/Watch.ts"
import * as Metrics from "../telemetry/metrics.ts"
import { makeWarn } from "../telemetry/warn.ts"
import { makeBacklog } from "./backlog.ts"
import { drain } from "./drain.ts"
import { Gate } from "./Gate.ts"
import type { Health, PauseReason } from "./Health.ts"
import type { Job } from "./Job.ts"
import type { Line } from "./Line.ts"

export interface Actor {
  readonly target: Target
  readonly line: Line
  readonly jobs: ReadonlySet<Job>
  readonly room: (kind: Kind) => number
  /** False if the job's queue is full. Nothing is done for the job before this turn of the event loop is over. */
  readonly offer: (job: Job) => boolean
  /** Ends a job that it holds. An attempt in flight runs on and keeps its turn, but its outcome is ignored. */
  readonly end: (job: Job, state: DeliveryState) => void
  /** With no reason it lifts the pause, and leaves every other wait as it is. */
  readonly pause: (reason: PauseReason | undefined) => void
  /** Lifts every pause, and makes all its jobs due. */
  readonly resume: () => void
  /** Tells it that something outside has changed, such as a journal's `mayStart`. */
  readonly wake: () => void
  readonly health: () => Health
}

export interface Surroundings {
  readonly delivery: DeliveryService
  readonly tasks: Tasks
  /** Whether a scope that closes does so for a shutdown, as opposed to a reload. */
  readonly shuttingDown: () => boolean
}

const WARNINGS_PER_WINDOW = 10

/** Closing the scope drains the actor. */
export const spawn = (
  target: Target,
  line: Line,
  { delivery, tasks, shuttingDown }: Surroundings
): Effect.Effect<Actor, never, Scope.Scope> =>
  Effect.gen(function* () {
    const { time } = tasks
    const series = Metrics.ofTarget(target.name)
    const sender = yield* delivery.open(target)
    const backlog = yield* makeBacklog(target.maxQueue, line, time, () => wake())
    const gate = new Gate(target, line)
    const watch = makeWatch(tasks)
    const warn = makeWarn(tasks, WARNINGS_PER_WINDOW)

    // Not a Set, whose outgrown tables would keep every finished attempt alive until a full collection.
    const flights: Array<Cancel | undefined> = []
    let passing = false
    let woken = false
    let stopped = false
    let lastSuccessAt = -Infinity
    let alarm: { readonly at: number; readonly cancel: () => void } | undefined

    const setAlarm = (at: number) => {
      if (at === (alarm?.at ?? Infinity)) return
      alarm?.cancel()
      alarm = at === Infinity ? undefined : { at, cancel: tasks.after(at - time.monotonic(), ring) }
    }

    const ring = () => {
      alarm = undefined
      pass()
    }

    const end = (job: Job, state: DeliveryState) => {
      if (job.phase === "ended") return
      backlog.remove(job)
      job.message?.close(state)
      job.message = job.backoff = undefined
      job.state = state
      job.finishedAt = time.wall()
      job.journal.ended(job)
      if (backlog.jobs.size === 0) setAlarm(Infinity)
    }

    const report = (job: Job, { failure, status }: Attempt, decision: string) =>
      warn(`A delivery failed; ${decision}`, {
        target: target.name,
        event: job.envelope.event.name,
        event_id: job.envelope.event.id,
        attempt: job.attemptCount,
        failure,
        ...(status && { status })
      })

    const retry = (job: Job, attempt: Attempt, dueAt: number, decision: string) => {
      if (job.phase === "ended") return
      job.dueAt = dueAt
      backlog.sleep(job)
      job.journal.retrying(job)
      report(job, attempt, decision)
    }

    const bury = (job: Job, attempt: Attempt) => {
      end(job, "dead")
      report(job, attempt, "the event is dead")
    }

    const succeeded = (job: Job, attempt: Attempt) => {
      lastSuccessAt = time.monotonic()
      const tookMs = attempt.at + attempt.durationMs - job.offeredAt
      series.deliverySeconds(Math.max(0, tookMs) / 1000)
      job.attemptCount++
      end(job, "delivered")
    }

    /** `early` is a probe ahead of the job's backoff. It is the target's attempt, and costs the job none of its own. */
    const failed = (job: Job, outcome: Outcome, early: boolean): void => {
      const { attempt } = outcome
      const pause = pauseMs(target, outcome)
      if (pause > 0) gate.throttle(time.monotonic() + pause)
      if (outcome._tag === "Gone") {
        gate.pause ??= "gone"
        job.journal.gone()
        return retry(job, attempt, -Infinity, "the target is gone, and paused until it is resumed")
      }
      if (!early) job.attemptCount++
      if (!isRetryable(target, outcome)) return bury(job, attempt)
      if (early) return retry(job, attempt, job.dueAt, "probing on")
      job.backoff ??= makeBackoff(target.retry, job.attemptCount - 1)
      const afterStep = (waitMs: number | undefined) => {
        if (waitMs === undefined) bury(job, attempt)
        else retry(job, attempt, time.monotonic() + waitMs, `retrying in ${Math.max(waitMs, Math.ceil(pause))} ms`)
        // The fiber may have yielded, and then the landing's own pass came too soon to set the alarm.
        pass()
      }
      tasks.fork(Effect.map(job.backoff, afterStep))
    }

    const land = (job: Job, outcome: Outcome, early: boolean) => {
      const { attempt } = outcome
      const wasProbing = gate.probing
      backlog.land(job)
      gate.finished(attempt)
      job.attempts = job.attempts.length === 0 ? [attempt] : [...job.attempts.slice(1 - MAX_ATTEMPTS_KEPT), attempt]
      if (wasProbing && !attempt.failure) backlog.makeAllDue()
      if (attempt.failure) failed(job, outcome, early)
      else succeeded(job, attempt)
      pass()
    }

    const launch = (job: Job, now: number) => {
      const early = job.phase === "sleeping"
      backlog.start(job)
      gate.started(now)
      if (job.attemptCount > 0) series.retries(1)
      const free = flights.indexOf(undefined)
      const slot = free === -1 ? flights.length : free
      const cancel = tasks.start(
        () => (job.message ??= sender.prepare([job.envelope])).attempt(job.attemptCount + 1),
        (outcome) => {
          flights[slot] = undefined
          // A `Delivery` of the user's own may die, and that must not take the slot with it.
          land(job, outcome ?? outcomeOf({ at: time.wall(), durationMs: 0, failure: "internal" }), early)
        }
      )
      if (job.inFlight) flights[slot] = cancel
    }

    /** The job to start now. With none, it sets the alarm for when there will be one. */
    const pick = (now: number): Job | undefined => {
      const { opensAt } = gate
      if (opensAt > now) return void setAlarm(backlog.jobs.size > 0 ? opensAt : Infinity)
      const due = backlog.peek(now)
      const job = gate.probing ? gate.pickProbe(backlog.jobs) : due
      if (!job) return void setAlarm(backlog.nextDueAt())
      return job.journal.mayStart(target) ? job : undefined
    }

    /** Fills the free slots. An attempt that lands at once leaves that to the pass that launched it. */
    const pass = () => {
      if (passing) return
      passing = true
      while (!stopped && gate.inFlight < target.concurrency) {
        const now = time.monotonic()
        const job = pick(now)
        if (!job || sender.admit?.(pass) === false) break
        launch(job, now)
      }
      passing = false
      watch.notify()
    }

    const wake = () => {
      if (woken || gate.inFlight >= target.concurrency) return
      woken = true
      tasks.nextTurn(() => {
        woken = false
        pass()
      })
    }

    const abort = () => {
      setAlarm(Infinity)
      for (const cancel of flights) cancel?.()
    }

    yield* Effect.addFinalizer(() =>
      drain({
        target,
        line,
        gate,
        time,
        watch,
        end,
        shuttingDown,
        jobs: backlog.jobs,
        abort,
        lastSuccessAt: () => lastSuccessAt,
        stop: () => void (stopped = true)
      })
    )

    return {
      target,
      line,
      jobs: backlog.jobs,
      room: backlog.room,
      offer: (job) => {
        if (stopped || !backlog.offer(job)) return false
        if (job.attemptCount > 0) gate.recall(job)
        wake()
        return true
      },
      end: (job, state) => {
        end(job, state)
        watch.notify()
      },
      pause: (reason) => {
        gate.pause = reason
        wake()
      },
      resume: () => {
        gate.resume()
        backlog.makeAllDue()
        wake()
      },
      wake: () => {
        watch.notify()
        if (backlog.jobs.size > 0) wake()
      },
      health: () => gate.health(time.monotonic(), time.wall())
    }
  })
