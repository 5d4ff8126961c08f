import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import type { Endpoint } from "../../destinations/webhook/Transport.ts"
import { checkAddresses, checkUrl } from "../../destinations/webhook/guard.ts"
import type { Resolver } from "../../network/Resolver.ts"
import type { Place } from "../schema/Place.ts"

const LOOKUPS_AT_ONCE = 64

/** With the resolver down each lookup waits out its own timeout, which thousands of hosts must not add up. */
const ALL_LOOKUPS_MS = 10_000

interface Candidate {
  readonly destination: Endpoint
  /** Where the same target sends now, if it is on. */
  readonly before: Endpoint | undefined
  readonly on: boolean
  readonly place: Place
}

const origin = (url: Redacted.Redacted<URL> | undefined): string | undefined =>
  url && `${Redacted.value(url).protocol}${Redacted.value(url).hostname}`

/** Equal for destinations that the guard cannot tell apart. */
const route = ({ addresses, proxy, url }: Endpoint): string => JSON.stringify([origin(url), origin(proxy), addresses])

/** Checks every URL, and looks up each host that is on and is new to its target. */
export const checkDestinations = (candidates: ReadonlyArray<Candidate>): Effect.Effect<void, never, Resolver> => {
  const lookups = new Map<string, { readonly destination: Endpoint; readonly places: Array<Place> }>()
  for (const { before, destination, on, place } of candidates) {
    if (destination === before) continue
    const problem = checkUrl(destination)
    if (problem !== undefined) place.at("url").problem(problem)
    if (problem !== undefined || !on) continue
    const key = route(destination)
    if (before !== undefined && route(before) === key) continue
    const lookup = lookups.get(key) ?? { destination, places: [] }
    lookup.places.push(place)
    lookups.set(key, lookup)
  }
  if (lookups.size === 0) return Effect.void
  const verdicts = new Map<ReadonlyArray<Place>, string | undefined>()
  return Effect.forEach(
    lookups.values(),
    ({ destination, places }) => Effect.map(checkAddresses(destination), (problem) => verdicts.set(places, problem)),
    { concurrency: LOOKUPS_AT_ONCE, discard: true }
  ).pipe(
    Effect.interruptible,
    Effect.timeoutOption(ALL_LOOKUPS_MS),
    Effect.map(() => {
      for (const { places } of lookups.values()) {
        const problem = verdicts.get(places)
        if (problem !== undefined) for (const place of places) place.at("url").problem(problem)
      }
    })
  )
}
