import { Turns } from "./Turns.ts"

/**
 * What concerns the receiver rather than a target's settings: whose turn it is, and when the next attempt may start.
 * A reload that keeps the URL hands the line from the old actor to the new, and they share it while the old one drains.
 */
export class Line {
  readonly turns: Turns = new Turns()
  /** From `Retry-After`, on the monotonic clock. */
  throttledUntil = -Infinity
  /** From `rate_limit`, on the monotonic clock. */
  nextStartAt = -Infinity

  get opensAt(): number {
    return Math.max(this.throttledUntil, this.nextStartAt)
  }
}
