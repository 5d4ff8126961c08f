import { performance } from "node:perf_hooks"
import { Line } from "../../runtime/Line.ts"

/** Milliseconds of the event loop: in all, and with nothing to do. */
type LoopClock = () => { readonly now: number; readonly idle: number }

const loopClock: LoopClock = () => ({ now: performance.now(), idle: performance.nodeTiming.idleTime })

export interface Pace {
  /** How much of the thread's busy time earns one dial, and how much of its idle time. */
  readonly busyMs: number
  readonly idleMs: number
  readonly perTurn: number
  /** How many it may save up for a burst. */
  readonly saved: number
}

/** Busy time earns dials in proportion to the targets that wait, up to this many, so that one alone costs the host little. */
const CROWD = 4

/**
 * A TLS handshake holds the thread for as long as twenty requests, so a thousand at once would stop the host for
 * seconds. This spreads dials over turns of the event loop. They are earned with time, and faster while it is idle.
 */
export class DialQueue {
  readonly #waiting = new Line<() => void>()
  readonly #pace: Pace
  readonly #clock: LoopClock
  #earned: number
  #earnedUntil: ReturnType<LoopClock>
  #dialsThisTurn = 0
  #isAwaitingTurn = false

  constructor(pace: Pace, clock: LoopClock = loopClock) {
    this.#pace = pace
    this.#clock = clock
    this.#earned = pace.saved
    this.#earnedUntil = clock()
  }

  /** Whether one dial may start now. If not, `retry` is called when one may. */
  admit(retry: () => void): boolean {
    this.#awaitTurn()
    if (!this.#mayDial) {
      this.#waiting.add(retry)
      return false
    }
    this.#earned--
    this.#dialsThisTurn++
    return true
  }

  get #mayDial(): boolean {
    return this.#earned >= 1 && this.#dialsThisTurn < this.#pace.perTurn
  }

  /** With `setImmediate`, the loop would never be idle while some wait. */
  #awaitTurn(): void {
    if (!this.#isAwaitingTurn) setTimeout(() => this.#beginTurn())
    this.#isAwaitingTurn = true
  }

  #beginTurn(): void {
    const [from, to] = [this.#earnedUntil, this.#clock()]
    const idle = to.idle - from.idle
    const busy = (to.now - from.now - idle) * Math.min(this.#waiting.size / CROWD, 1)
    const { busyMs, idleMs, saved } = this.#pace
    this.#earned = Math.min(this.#earned + busy / busyMs + idle / idleMs, saved)
    this.#earnedUntil = to
    this.#dialsThisTurn = 0
    this.#isAwaitingTurn = false
    while (this.#mayDial && this.#waiting.size > 0) this.#waiting.take()?.()
    if (this.#waiting.size > 0) this.#awaitTurn()
  }
}
