import * as Effect from "effect/Effect"
import * as Effectable from "effect/Effectable"

export type Cancel = () => void

/**
 * An Effect that is a callback underneath, so that `Tasks.start` can run it with no fiber. Suspending and resuming one
 * would add a fifth to the cost of a request. To any other caller it is an ordinary `Effect.async`.
 */
export class Call<A> extends Effectable.Class<A> {
  /** Calls `done` once, unless it is cancelled first. */
  readonly unsafeStart: (done: (value: A) => void) => Cancel

  constructor(start: (done: (value: A) => void) => Cancel) {
    super()
    this.unsafeStart = start
  }

  commit(): Effect.Effect<A> {
    return Effect.async((resume) => Effect.sync(this.unsafeStart((value) => resume(Effect.succeed(value)))))
  }
}
