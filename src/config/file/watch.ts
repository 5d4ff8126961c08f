/**
 * Watches files by their status, not by the system's events, which miss a swapped symbolic link, an editor's rename and
 * a network mount.
 */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Time from "../../runtime/Time.ts"
import { stamp, type Stamps } from "./files.ts"

const POLL_MS = 250
const POLL_MS_PER_FILE = 1

interface Watcher {
  /** Watches these files, from the state that they were read in, and of the others only `keep`. */
  readonly replace: (stamps: Stamps, keep?: string) => Effect.Effect<void>
  /** Also watches those of these files that it does not watch yet. */
  readonly add: (stamps: Stamps) => Effect.Effect<void>
  /** Calls `onChange` with the files that changed, once they have stopped changing. */
  readonly start: (onChange: (changed: Stamps) => Effect.Effect<void>) => Effect.Effect<void, never, Scope.Scope>
}

export const makeWatcher: Effect.Effect<Watcher> = Effect.gen(function* () {
  const time = yield* Time.current
  const hasFiles = yield* Effect.makeLatch(false)
  let watched: Stamps = new Map()

  const replace = (stamps: Stamps, keep?: string): Effect.Effect<void> =>
    Effect.suspend(() => {
      watched = new Map([...[...watched].filter(([path]) => path === keep), ...stamps])
      return watched.size > 0 ? hasFiles.open : hasFiles.close
    })
  const add = (stamps: Stamps): Effect.Effect<void> => Effect.suspend(() => replace(new Map([...stamps, ...watched])))

  const poll = Effect.gen(function* () {
    yield* hasFiles.await
    yield* time.idle(POLL_MS + watched.size * POLL_MS_PER_FILE)
    const changed: Stamps = new Map()
    for (const path of watched.keys()) {
      const now = yield* stamp(path)
      if (watched.has(path) && now !== watched.get(path)) changed.set(path, now)
    }
    return changed
  })

  // The first half of a file may be valid by itself, so a change counts only when two polls agree on it.
  const step = (before: Stamps, onChange: (changed: Stamps) => Effect.Effect<void>): Effect.Effect<Stamps> =>
    Effect.tap(poll, (changed) => {
      const isSteady = changed.size > 0 && [...changed].every(([path, now]) => before.get(path) === now)
      return isSteady ? Effect.zipRight(replace(new Map([...watched, ...changed])), onChange(changed)) : Effect.void
    })

  return {
    replace,
    add,
    start: (onChange) =>
      Effect.iterate<Stamps, never, never>(new Map(), {
        while: () => true,
        body: (before) => step(before, onChange)
      }).pipe(Effect.interruptible, Effect.forkScoped, Effect.asVoid)
  }
})
