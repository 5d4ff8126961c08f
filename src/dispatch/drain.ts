/** What an actor does when its Scope closes, on a reload or at shutdown. */
import * as Effect from "effect/Effect"
import * as Iterable from "effect/Iterable"
import type { Target } from "../config/Settings.ts"
import type { DeliveryState, FinalState } from "../events/History.ts"
import type { Time } from "../runtime/Time.ts"
import type { Watch } from "../runtime/Watch.ts"
import type { Gate } from "./Gate.ts"
import type { Job } from "./Job.ts"
import type { Line } from "./Line.ts"

interface Draining {
  readonly target: Target
  readonly line: Line
  readonly gate: Gate
  readonly time: Time
  readonly watch: Watch
  readonly jobs: ReadonlySet<Job>
  readonly end: (job: Job, state: DeliveryState) => void
  readonly shuttingDown: () => boolean
  readonly lastSuccessAt: () => number
  /** No attempt starts afterwards. */
  readonly stop: () => void
  /** Interrupts the attempts in flight. */
  readonly abort: () => void
}

const GIVE_UP_AFTER_MS = 60_000

/** After a reload, it delivers under its old settings for as long as it gets anywhere. */
const retire = ({ jobs, time, watch, shuttingDown, lastSuccessAt }: Draining) =>
  Effect.gen(function* () {
    const retiredAt = time.monotonic()
    const patienceMs = () => Math.max(retiredAt, lastSuccessAt()) + GIVE_UP_AFTER_MS - time.monotonic()
    const isOver = () => jobs.size === 0 || shuttingDown()
    while (!isOver() && patienceMs() > 0) yield* watch.until(isOver, patienceMs())
  })

const windDown = ({ target, line, gate, jobs, time, watch, end }: Draining) =>
  Effect.gen(function* () {
    // Stored jobs lose nothing by waiting for the next start, and a stalled target would hold the process for hours.
    if (Iterable.some(jobs, (job) => job.journal.durable)) return
    const isFarOff = (at: number) => at - time.monotonic() > target.retry.maxDelayMs
    const isOver = () => jobs.size === 0 || gate.pause !== undefined || gate.probing || isFarOff(line.throttledUntil)

    yield* watch.until(isOver, target.shutdown.drainMs)
    if (target.shutdown.inFlight === "abort") return
    for (const job of jobs) if (job.attemptCount === 0 && job.phase !== "flying") end(job, "abandoned")
    yield* watch.until(() => isOver() || isFarOff(line.nextStartAt))
  })

export const drain = (actor: Draining): Effect.Effect<void> =>
  Effect.gen(function* () {
    const { target, gate, jobs, watch, shuttingDown } = actor
    if (jobs.size > 0) yield* retire(actor)
    const fate: FinalState = shuttingDown() ? "abandoned" : "dead"
    if (jobs.size > 0 && shuttingDown()) yield* windDown(actor)

    actor.stop()
    const aborts = () => shuttingDown() && target.shutdown.inFlight === "abort"
    yield* watch.until(() => gate.inFlight === 0 || aborts())
    actor.abort()

    const unsent = [...jobs].filter((job) => !job.journal.durable).length
    for (const job of jobs) actor.end(job, job.journal.durable ? "pending" : fate)
    if (unsent > 0) {
      yield* Effect.annotateLogs(Effect.logWarning(`A target closed with events unsent; they are ${fate}`), {
        target: target.name,
        events: unsent
      })
    }
  })
