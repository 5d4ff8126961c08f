/** Lets synchronous code, such as a signal on the request path, start work that belongs to a Scope. */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as FiberId from "effect/FiberId"
import * as Runtime from "effect/Runtime"
import type * as Scope from "effect/Scope"
import { Call, type Cancel } from "./Call.ts"
import * as Time from "./Time.ts"

export interface Tasks {
  readonly time: Time.Time
  /** Runs `effect` at once, in a fiber that ends with the scope. */
  readonly fork: (effect: Effect.Effect<unknown>) => Cancel
  /** Runs the effect that `make` gives, and hands `done` its value: nothing, if either throws or dies. */
  readonly start: <A>(make: () => Effect.Effect<A>, done: (value: A | undefined) => void) => Cancel
  /** Runs `task` once this turn of the event loop is over. Those of one turn share a fiber, and a crowd takes several. */
  readonly nextTurn: (task: () => void) => void
  /** Runs `task` after `ms`. */
  readonly after: (ms: number, task: () => void) => Cancel
}

/** One event can wake ten thousand actors, and the host's requests must get through in between. */
const TASKS_PER_TURN = 128

const orDie = <A>(make: () => Effect.Effect<A>): Effect.Effect<A> => {
  try {
    return make()
  } catch (defect) {
    return Effect.die(defect)
  }
}

export const make: Effect.Effect<Tasks, never, Scope.Scope> = Effect.gen(function* () {
  const time = yield* Time.current
  const run = Runtime.runFork(yield* Effect.runtime())
  const fibers = new Set<Fiber.RuntimeFiber<unknown>>()
  let closed = false
  yield* Effect.addFinalizer(() => {
    closed = true
    return Fiber.interruptAll([...fibers])
  })

  const fork: Tasks["fork"] = (effect) => {
    // A layer is built uninterruptibly, and a fork inherits that.
    const fiber = run(Effect.interruptible(effect))
    const cancel = () => fiber.unsafeInterruptAsFork(FiberId.none)
    fibers.add(fiber)
    fiber.addObserver(() => fibers.delete(fiber))
    if (closed) cancel()
    return cancel
  }

  const waiting: Array<() => void> = []
  const runWaiting: Effect.Effect<void> = Effect.map(time.nextTurn, () => {
    const due = waiting.splice(0, TASKS_PER_TURN)
    if (waiting.length > 0) fork(runWaiting)
    for (const task of due) task()
  })

  return {
    time,
    fork,
    start: (make, done) => {
      const effect = orDie(make)
      if (effect instanceof Call) return effect.unsafeStart(done)
      return fork(Effect.matchCause(effect, { onSuccess: done, onFailure: () => done(undefined) }))
    },
    nextTurn: (task) => void (waiting.push(task) === 1 && fork(runWaiting)),
    after: (ms, task) =>
      fork(Effect.map(Effect.sleep(Duration.millis(Math.min(Math.ceil(ms), Time.MAX_TIMER_MS))), task))
  }
})
