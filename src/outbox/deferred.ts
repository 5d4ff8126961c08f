/** Claims that can wait, such as a running count. However often one changes, the store hears of it a few times a second. */
import * as Effect from "effect/Effect"
import type { Tasks } from "../runtime/Tasks.ts"
import type { Claim, Memory } from "./Offer.ts"

export interface Deferred extends Pick<Memory, "defer"> {
  /** Claims all that waits. */
  readonly flush: () => void
}

const EVERY_MS = 250
const AT_A_TIME = 1000

export const makeDeferred = (tasks: Tasks, add: (claim: Claim) => void, isHeldUp: () => boolean): Deferred => {
  const waiting = new Map<object, () => Claim | undefined>()
  let trickling = false

  const release = (count: number) => {
    let left = Math.min(count, waiting.size)
    for (const [owner, make] of waiting) {
      if (left-- === 0) return
      waiting.delete(owner)
      const claim = make()
      if (claim) add(claim)
    }
  }

  const trickle = Effect.gen(function* () {
    while (waiting.size > 0) {
      yield* Effect.sleep(EVERY_MS)
      if (!isHeldUp()) release(AT_A_TIME)
    }
    trickling = false
  })

  return {
    defer: (owner, make) => {
      waiting.set(owner, () => make(owner))
      if (trickling) return
      trickling = true
      tasks.nextTurn(() => tasks.fork(trickle))
    },
    flush: () => release(Infinity)
  }
}
