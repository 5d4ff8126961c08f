/** How often a tenant may do what costs the operator something. Each process counts for itself. */
import * as Clock from "effect/Clock"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"

export const WINDOW_MS = 60_000

const perWindow = { tests: 10, replays: 10, changes: 60, searches: 600 } as const

export type Action = keyof typeof perWindow

export class RateLimited extends Data.TaggedError("RateLimited")<{ readonly message: string }> {}

export type Allowance = (tenant: string, action: Action) => Effect.Effect<void, RateLimited>

export const makeAllowance = (): Allowance => {
  // Oldest first, so that those which are over are found at the front.
  const windows = new Map<string, { readonly since: number; used: number }>()
  return (tenant, action) =>
    Effect.flatMap(Clock.currentTimeMillis, (now) => {
      for (const [key, { since }] of windows) {
        if (Math.abs(now - since) < WINDOW_MS) break
        windows.delete(key)
      }
      const key = `${tenant}/${action}`
      const window = windows.get(key) ?? { since: now, used: 0 }
      windows.set(key, window)
      return ++window.used <= perWindow[action]
        ? Effect.void
        : new RateLimited({ message: `The limit is ${perWindow[action]} ${action} a minute; try again shortly.` })
    })
}
