import type { SharedClock } from "./Offer.ts"

/**
 * The store's clock, as an offset from this process's monotonic one. The offset moves only when a reading rules it
 * out, so that the length of a round trip does not jitter the cooldowns that are judged by it.
 */
export class StoreClock implements SharedClock {
  readonly replica: string
  #offset: number

  constructor(replica: string, firstGuess: number) {
    this.replica = replica
    this.#offset = firstGuess
  }

  readonly toShared = (monotonic: number): number => monotonic + this.#offset

  readonly toMonotonic = (shared: number): number => shared - this.#offset

  /** The store read `now`, in whole milliseconds, between `askedAt` and `answeredAt`. */
  observe(now: number, askedAt: number, answeredAt: number): void {
    this.#offset = Math.min(Math.max(this.#offset, now - 1 - answeredAt), now + 1 - askedAt)
  }
}
