/**
 * A TLS handshake holds the thread for a millisecond or more, so a thousand at once would stop the host's requests for
 * seconds. This spreads dials over turns of the event loop, and serves the targets that wait in rotation.
 */
import type { Cancel } from "../runtime/Call.ts"

/** A turn has one dial, and one more for each such time that it took, so that a busy host cannot starve them. */
const MS_PER_DIAL = 5

export class DialQueue {
  private readonly lines = new Map<object, Set<() => void>>()
  private readonly now: () => number
  /** True from a dial until a turn passes without one. */
  private isBusy = false

  constructor(now: () => number) {
    this.now = now
  }

  /** Calls `start` when it is `owner`'s turn: at once, if nothing has dialled in this one. */
  join(owner: object, start: () => void): Cancel {
    const line = (this.lines.get(owner) ?? new Set()).add(start)
    this.lines.set(owner, line)
    if (!this.isBusy) this.serve(1)
    return () => void line.delete(start)
  }

  private serve(count: number): void {
    const startedAt = this.now()
    this.isBusy = true
    setImmediate(() => {
      this.isBusy = false
      if (this.lines.size > 0) this.serve(Math.ceil((this.now() - startedAt) / MS_PER_DIAL))
    })
    for (const [owner, line] of this.lines) {
      const [start] = line
      this.lines.delete(owner)
      if (start === undefined) continue
      line.delete(start)
      if (line.size > 0) this.lines.set(owner, line)
      start()
      if (--count <= 0) return
    }
  }
}
