import * as Effect from "effect/Effect"

/** While somebody waits for everything to be delivered, no batch waits to fill. */
export class Flushes {
  #running = 0
  /** What wakes each actor that is waiting for a batch to fill. */
  readonly waiting: Set<() => void> = new Set()

  get isOn(): boolean {
    return this.#running > 0
  }

  during<A, E>(wait: Effect.Effect<A, E>): Effect.Effect<A, E> {
    const begin = Effect.sync(() => {
      this.#running++
      for (const wake of this.waiting) wake()
      this.waiting.clear()
    })
    return Effect.acquireUseRelease(
      begin,
      () => wait,
      () => Effect.sync(() => this.#running--)
    )
  }
}
