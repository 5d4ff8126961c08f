/** When a target's next attempt may start: pauses, `Retry-After`, `rate_limit` and probing. Times are monotonic. */
import type { Target } from "../../config/Settings.ts"
import { isTransient, isUnsendable, mayBeTheMessage, type Outcome } from "../../destinations/Destination.ts"
import type { Entry } from "./Backlog.ts"
import type { Batch } from "./Batch.ts"
import { type Health, healthOf, type Observed, type PauseReason, type Pauses, reasonOf } from "../Health.ts"
import type { ActorOptions, Waits } from "../Terms.ts"

const PROBE_EVERY_MS = 10_000

/** How long the target waits because its receiver asked it to. */
export const throttleMs = (target: Target, outcome: Outcome): number =>
  outcome._tag === "Retry" ? Math.min(outcome.retryAfterMs ?? 0, target.maxRetryAfterMs) : 0

/** A probe may cut a backoff short, but never the order of a topic. */
const canProbe = ({ ahead, envelope, isInLine, phase }: Entry) =>
  phase === "ready" || (phase === "backoff" && (envelope.topic === undefined || (isInLine && !ahead)))

export class Pacing {
  pauses: Pauses
  inFlight = 0
  observed: Observed
  /** Without a store it may be higher than the target's own, and then probing holds once-only deliveries alone. */
  probeAfter: number

  readonly #target: Target
  readonly #waits: Waits
  /** Among the deliveries that probing holds. */
  #heldInFlight = 0
  #heldStartedAt = -Infinity
  #probes = 0

  constructor({ observed, pauses, target, waits }: ActorOptions) {
    this.pauses = pauses
    this.observed = observed
    this.#target = target
    this.#waits = waits
    this.probeAfter = (target.once ?? target).probeAfter
  }

  get pause(): PauseReason | undefined {
    return reasonOf(this.pauses)
  }

  get isProbing(): boolean {
    return this.probeAfter > 0 && this.observed.failuresInARow >= this.probeAfter
  }

  get probingHoldsRepeating(): boolean {
    return this.#target.probeAfter > 0
  }

  /** When the waits that the receiver is owed are over. */
  get notBefore(): number {
    return Math.max(this.#waits.throttledUntil, this.#waits.nextStartAt)
  }

  get nextProbeAt(): number {
    return this.#heldInFlight > 0 ? Infinity : this.#heldStartedAt + PROBE_EVERY_MS
  }

  started(batch: Batch, now: number): void {
    this.inFlight++
    if (this.#target.spacingMs > 0) this.#waits.nextStartAt = now + this.#target.spacingMs
    if (!this.#isHeldByProbing(batch)) return
    this.#heldInFlight++
    this.#heldStartedAt = now
    if (this.isProbing) this.#probes++
  }

  stopped(batch: Batch): void {
    this.inFlight--
    if (this.#isHeldByProbing(batch)) this.#heldInFlight--
  }

  /** `counts` is false while only notices fail, so that one notice never leads to another. */
  observe(outcome: Outcome, now: number, counts: boolean): void {
    const { attempt } = outcome
    const { failingSince, failuresInARow } = this.observed
    this.observed = {
      failuresInARow: isTransient(attempt) ? failuresInARow + 1 : isUnsendable(attempt) ? failuresInARow : 0,
      lastAttempt: attempt,
      failingSince: attempt.failure && (failingSince ?? (counts ? attempt.at + attempt.durationMs : undefined))
    }
    const waitMs = throttleMs(this.#target, outcome)
    if (waitMs > 0) this.#waits.throttledUntil = Math.max(this.#waits.throttledUntil, now + waitMs)
    if (outcome._tag === "Gone") this.pauses = { ...this.pauses, gone: true }
  }

  resume(): void {
    this.pauses = { operator: false, gone: false }
    this.observed = { ...this.observed, failuresInARow: 0 }
    this.#waits.throttledUntil = -Infinity
  }

  /**
   * A probe takes the oldest delivery, so that a backlog drains in order. Where that one may itself be what fails,
   * every third probe takes another, from the newest back, so that one bad event cannot keep a healthy target down.
   */
  pickProbe(entries: Iterable<Entry>): Entry | undefined {
    const { lastAttempt } = this.observed
    const free = [...entries].filter((entry) => canProbe(entry) && this.#isHeldByProbing(entry.queue))
    const rotates = this.#probes % 3 === 2 && lastAttempt !== undefined && mayBeTheMessage(lastAttempt)
    if (rotates) return free.at(-1 - (Math.floor(this.#probes / 3) % free.length))
    return free.find(({ queue }) => queue.kind === "once") ?? free[0]
  }

  health(now: number, wall: number): Health {
    const { inFlight, pause } = this
    const throttledMs = this.#waits.throttledUntil - now
    const throttledUntil = throttledMs > 0 ? Math.round(wall + throttledMs) : undefined
    return healthOf(this.observed, this.probeAfter, { inFlight, pause, throttledUntil })
  }

  #isHeldByProbing({ kind }: Pick<Batch, "kind">): boolean {
    return this.probingHoldsRepeating || kind === "once"
  }
}
