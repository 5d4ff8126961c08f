/**
 * A TLS handshake holds the thread for a millisecond or more, so a thousand at once would stop the host's requests for
 * seconds. This spreads dials over turns of the event loop, and serves the targets that wait in rotation.
 */

/** A turn has one dial for each such time that the last one took, so that a busy host cannot starve them. */
const MS_PER_DIAL = 5

export class DialQueue {
  private readonly waiting = new Set<() => void>()
  private readonly now: () => number
  /** How many more may dial in this turn. Nobody waits unless it is 0. */
  private allowance = 1
  private isTurnTimed = false

  constructor(now: () => number) {
    this.now = now
  }

  /** Whether one dial may start now. If not, `retry` is called when one may. */
  admit(retry: () => void): boolean {
    if (this.allowance === 0) {
      this.waiting.add(retry)
      return false
    }
    this.allowance--
    if (!this.isTurnTimed) setImmediate((startedAt) => this.nextTurn(this.now() - startedAt), this.now())
    this.isTurnTimed = true
    return true
  }

  private nextTurn(lastTookMs: number): void {
    this.isTurnTimed = false
    this.allowance = Math.max(1, Math.ceil(lastTookMs / MS_PER_DIAL))
    for (const retry of this.waiting) {
      if (this.allowance === 0) return
      this.waiting.delete(retry)
      retry()
    }
  }
}
