import type { Target } from "../config/Settings.ts"
import { isTransient, isUnsendable, mayBeTheMessage } from "../destinations/Destination.ts"
import type { Attempt } from "../events/History.ts"
import type { Health, PauseReason } from "./Health.ts"
import type { Job } from "./Job.ts"
import type { Line } from "./Line.ts"

const PROBE_EVERY_MS = 10_000

const isAtTheFront = (job: Job) =>
  job.phase === "ready" ||
  (job.phase === "sleeping" && (job.envelope.topic === undefined || (job.onTurn !== undefined && !job.ahead)))

/** When an actor may start its next attempt: pauses, `Retry-After`, `rate_limit` and probing. Times are monotonic. */
export class Gate {
  pause: PauseReason | undefined = undefined
  inFlight = 0

  readonly #target: Target
  readonly #line: Line
  #failuresInARow = 0
  #lastAttempt: Attempt | undefined = undefined
  #lastStartAt = -Infinity
  #probes = 0

  constructor(target: Target, line: Line) {
    this.#target = target
    this.#line = line
  }

  get probing(): boolean {
    return this.#target.probeAfter > 0 && this.#failuresInARow >= this.#target.probeAfter
  }

  /** `Infinity` while it takes more than time to open. */
  get opensAt(): number {
    if (this.pause || (this.probing && this.inFlight > 0)) return Infinity
    const nextProbeAt = this.probing ? this.#lastStartAt + PROBE_EVERY_MS : -Infinity
    return Math.max(this.#line.opensAt, nextProbeAt)
  }

  started(now: number): void {
    this.inFlight++
    this.#lastStartAt = now
    if (this.probing) this.#probes++
    if (this.#target.spacingMs > 0) this.#line.nextStartAt = now + this.#target.spacingMs
  }

  finished(attempt: Attempt): void {
    this.inFlight--
    this.#lastAttempt = attempt
    if (!isUnsendable(attempt)) this.#failuresInARow = isTransient(attempt) ? this.#failuresInARow + 1 : 0
  }

  /** Until it has seen the receiver for itself, it goes by what a stored job went through before a restart. */
  recall({ attempts }: Job): void {
    if (this.#lastAttempt) return
    this.#failuresInARow += attempts.length - 1 - attempts.findLastIndex((attempt) => !isTransient(attempt))
  }

  throttle(until: number): void {
    this.#line.throttledUntil = Math.max(this.#line.throttledUntil, until)
  }

  resume(): void {
    this.pause = undefined
    this.#failuresInARow = 0
    this.#line.throttledUntil = -Infinity
  }

  /**
   * A probe takes the oldest job, so that a backlog drains in order. Where that job may itself be what fails, every
   * third probe takes another, from the newest back, so that one bad event cannot keep a well target down.
   */
  pickProbe(jobs: ReadonlySet<Job>): Job | undefined {
    const free = [...jobs].filter(isAtTheFront)
    const rotates = this.#probes % 3 === 2 && this.#lastAttempt !== undefined && mayBeTheMessage(this.#lastAttempt)
    if (rotates) return free.at(-1 - (Math.floor(this.#probes / 3) % free.length))
    return free.find((job) => job.kind === "once") ?? free[0]
  }

  health(now: number, wall: number): Health {
    const throttledMs = this.#line.throttledUntil - now
    return {
      status: this.#status(throttledMs > 0),
      pause: this.pause,
      throttledUntil: throttledMs > 0 ? Math.round(wall + throttledMs) : undefined,
      failuresInARow: this.#failuresInARow,
      inFlight: this.inFlight,
      lastAttempt: this.#lastAttempt
    }
  }

  #status(throttled: boolean): Health["status"] {
    if (this.pause) return "paused"
    if (throttled) return "throttled"
    if (this.probing) return "probing"
    if (!this.#lastAttempt) return "idle"
    return this.#lastAttempt.failure ? "failing" : "healthy"
  }
}
