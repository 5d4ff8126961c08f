/** When an attempt may start: after a delivery's backoff, and a target's pauses, `Retry-After`, `rate_limit` and probing. */
import * as Duration from "effect/Duration"
import * as Schedule from "effect/Schedule"
import type { RetryPolicy, Target } from "../config/Settings.ts"
import { isRejection, isTransient, isUnsendable, mayBeTheMessage, type Outcome } from "../destinations/Destination.ts"
import { kindOf } from "../events/Event.ts"
import type { Attempt } from "../events/History.ts"
import type { Entry, QueuedDelivery } from "./Backlog.ts"
import type { Health, PauseReason } from "./Health.ts"

/** The waits that a receiver is owed, on the monotonic clock. Actors that send to it share them across a reload. */
export interface Waits {
  /** From `Retry-After`. */
  throttledUntil: number
  /** From `rate_limit`. */
  nextStartAt: number
}

const PROBE_EVERY_MS = 10_000

export const isRetryable = (target: Target, { _tag, attempt }: Outcome): boolean =>
  _tag === "Retry" || (_tag === "Rejected" && target.retryOn === "all" && isRejection(attempt))

/** How long the target waits because its receiver asked it to. */
export const throttleMs = (target: Target, outcome: Outcome): number =>
  outcome._tag === "Retry" ? Math.min(outcome.retryAfterMs ?? 0, target.maxRetryAfterMs) : 0

/** The retries that are left to a delivery which has had `spent` of them, as after a restart. It outputs each delay. */
export const retrySchedule = (
  { initialDelayMs, maxAttempts, maxDelayMs }: RetryPolicy,
  spent: number
): Schedule.Schedule<Duration.Duration> =>
  Schedule.exponential(Math.min(initialDelayMs * 2 ** Math.min(spent, 64), maxDelayMs)).pipe(
    Schedule.union(Schedule.spaced(maxDelayMs)),
    Schedule.jitteredWith({ min: 0.5, max: 1 }),
    Schedule.modifyDelay((_, delay) => Duration.millis(Math.ceil(Duration.toMillis(delay)))),
    Schedule.intersect(Schedule.recurs(maxAttempts - 1 - spent)),
    Schedule.delays
  )

/** A probe may cut a backoff short, but never the order of a topic. */
const canProbe = ({ ahead, envelope, isInLine, phase }: Entry) =>
  phase === "ready" || (phase === "backoff" && (envelope.topic === undefined || (isInLine && !ahead)))

export class Pacing {
  pause: PauseReason | undefined = undefined
  inFlight = 0

  readonly #target: Target
  readonly #waits: Waits
  #failuresInARow = 0
  #lastAttempt: Attempt | undefined = undefined
  #lastStartAt = -Infinity
  #probes = 0

  constructor(target: Target, waits: Waits) {
    this.#target = target
    this.#waits = waits
  }

  get isProbing(): boolean {
    return this.#target.probeAfter > 0 && this.#failuresInARow >= this.#target.probeAfter
  }

  /** When the waits that the receiver is owed are over. */
  get notBefore(): number {
    return Math.max(this.#waits.throttledUntil, this.#waits.nextStartAt)
  }

  /** When the next attempt may start. `Infinity` while it waits for a resume, or for a probe to end. */
  get opensAt(): number {
    if (this.pause || (this.isProbing && this.inFlight > 0)) return Infinity
    return Math.max(this.notBefore, this.isProbing ? this.#lastStartAt + PROBE_EVERY_MS : -Infinity)
  }

  started(now: number): void {
    this.inFlight++
    this.#lastStartAt = now
    if (this.isProbing) this.#probes++
    if (this.#target.spacingMs > 0) this.#waits.nextStartAt = now + this.#target.spacingMs
  }

  finished(outcome: Outcome, now: number): void {
    const { attempt } = outcome
    const waitMs = throttleMs(this.#target, outcome)
    this.#lastAttempt = attempt
    if (!isUnsendable(attempt)) this.#failuresInARow = isTransient(attempt) ? this.#failuresInARow + 1 : 0
    if (waitMs > 0) this.#waits.throttledUntil = Math.max(this.#waits.throttledUntil, now + waitMs)
    if (outcome._tag === "Gone") this.pause ??= "gone"
  }

  /** Before its own first attempt, it counts the failures that a stored delivery had before a restart. */
  countFailures({ attempts }: QueuedDelivery): void {
    if (this.#lastAttempt) return
    this.#failuresInARow += attempts.length - 1 - attempts.findLastIndex((attempt) => !isTransient(attempt))
  }

  /** Takes over another replica's `notBefore`. One that is further off than `rate_limit` came from a `Retry-After`. */
  waitUntil(at: number, now: number): void {
    const wait = at - now > this.#target.spacingMs ? "throttledUntil" : "nextStartAt"
    this.#waits[wait] = Math.max(this.#waits[wait], at)
  }

  resume(): void {
    this.pause = undefined
    this.#failuresInARow = 0
    this.#waits.throttledUntil = -Infinity
  }

  /**
   * A probe takes the oldest delivery, so that a backlog drains in order. Where that one may itself be what fails,
   * every third probe takes another, from the newest back, so that one bad event cannot keep a healthy target down.
   */
  pickProbe(entries: Iterable<Entry>): Entry | undefined {
    const free = [...entries].filter(canProbe)
    const rotates = this.#probes % 3 === 2 && this.#lastAttempt !== undefined && mayBeTheMessage(this.#lastAttempt)
    if (rotates) return free.at(-1 - (Math.floor(this.#probes / 3) % free.length))
    return free.find(({ envelope }) => kindOf(envelope.event.name) === "once") ?? free[0]
  }

  health(now: number, wall: number): Health {
    const throttledMs = this.#waits.throttledUntil - now
    return {
      status: this.#status(throttledMs > 0),
      pause: this.pause,
      throttledUntil: throttledMs > 0 ? Math.round(wall + throttledMs) : undefined,
      failuresInARow: this.#failuresInARow,
      inFlight: this.inFlight,
      lastAttempt: this.#lastAttempt
    }
  }

  #status(isThrottled: boolean): Health["status"] {
    if (this.pause) return "paused"
    if (isThrottled) return "throttled"
    if (this.isProbing) return "probing"
    if (!this.#lastAttempt) return "idle"
    return this.#lastAttempt.failure ? "failing" : "healthy"
  }
}
