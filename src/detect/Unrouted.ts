/**
 * Refusals that no target took. Another process may just have stored one that does, so they are kept until the store
 * has been asked. Events that are committed need none of this, since each commit checks its routes.
 */
import * as Effect from "effect/Effect"
import { constVoid } from "effect/Function"
import type * as Scope from "effect/Scope"
import type { Outbox } from "../outbox/Outbox.ts"
import type { Tasks } from "../runtime/Tasks.ts"
import type { StoreError } from "../store/Store.ts"

export interface Unrouted {
  /** Whether the subject has none waiting, and there is room for one. */
  readonly wants: (key: string) => boolean
  /** `again` runs once the routes are at least as new as the refusal. */
  readonly add: (key: string, again: () => void) => void
  /** Asks the store now, if any waits. */
  readonly ask: Effect.Effect<void, StoreError>
  /** How many have run again so far. */
  readonly answered: () => number
}

const MAX_WAITING = 10_000
const ASK_AFTER_MS = 250
/** How long a flush or a shutdown waits for the answer. */
const LAST_ASK_MS = 1000

export const makeUnrouted = (catchUp: Effect.Effect<void, StoreError>, tasks: Tasks): Unrouted => {
  const inTurn = Effect.unsafeMakeSemaphore(1).withPermits(1)
  let waiting = new Map<string, () => void>()
  /** Those that the store is being asked about. They stay here if it does not answer. */
  let asked: ReadonlyArray<() => void> = []
  let isTimed = false
  let answered = 0

  const askNow = Effect.gen(function* () {
    asked = [...asked, ...waiting.values()].slice(0, MAX_WAITING)
    waiting = new Map()
    if (asked.length > 0) yield* catchUp
    for (const again of asked) tasks.guard(again)
    answered += asked.length
    asked = []
  })

  const ask = Effect.suspend(() => (waiting.size + asked.length === 0 ? Effect.void : inTurn(askNow)))

  const askLater = () => {
    if (isTimed) return
    isTimed = true
    const ring = () => {
      isTimed = false
      tasks.fork(Effect.catchAll(ask, () => Effect.sync(askLater)))
    }
    tasks.nextTurn(() => tasks.after(ASK_AFTER_MS, ring, true))
  }

  return {
    wants: (key) => waiting.size < MAX_WAITING && !waiting.has(key),
    add: (key, again) => {
      waiting.set(key, again)
      askLater()
    },
    ask,
    answered: () => answered
  }
}

/** The outbox, made to confirm nothing while a refusal may still find a target. Closing the scope asks a last time. */
export const awaitingRoutes = (
  outbox: Outbox,
  { answered, ask }: Unrouted
): Effect.Effect<Outbox, never, Scope.Scope> => {
  const within = (ms: number) => Effect.ignore(Effect.timeout(Effect.interruptible(ask), ms))
  return Effect.as(
    Effect.addFinalizer(() => within(LAST_ASK_MS)),
    {
      ...outbox,
      ingest: (report) =>
        Effect.suspend(() => {
          // The timer may be the one to ask, and what that makes must be committed too.
          const before = answered()
          return Effect.flatMap(Effect.zipRight(outbox.ingest(report), ask), () =>
            answered() > before ? outbox.ingest(constVoid) : Effect.void
          )
        }),
      persisted: Effect.zipRight(ask, outbox.persisted),
      flush: (timeoutMs) => Effect.zipRight(within(Math.min(timeoutMs, LAST_ASK_MS)), outbox.flush(timeoutMs))
    }
  )
}
