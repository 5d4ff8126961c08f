import * as Effect from "effect/Effect"
import type { AddressCheck } from "../../destinations/Destination.ts"
import type { Resolver } from "../../network/Resolver.ts"
import type { Field } from "../schema/Field.ts"
import type { Target } from "../Settings.ts"

const LOOKUPS_AT_ONCE = 64

/** With the resolver down each lookup waits out its own timeout, which thousands of hosts must not add up. */
const ALL_LOOKUPS_MS = 10_000

interface Candidate {
  readonly target: Target
  /** The same target as it is now, if it is on. */
  readonly before: Target | undefined
  readonly on: boolean
  readonly field: Field
}

const checkOf = (target: Target): AddressCheck | undefined => target.destination.addressCheck?.(target)

/** Checks every URL, and looks up each host that is on and is new to its target. */
export const checkDestinations = (candidates: ReadonlyArray<Candidate>): Effect.Effect<void, never, Resolver> => {
  const lookups = new Map<string, { readonly check: AddressCheck; readonly fields: Array<Field>; problem?: string }>()
  for (const { before, on, field, target } of candidates) {
    const check = target === before ? undefined : checkOf(target)
    if (check === undefined) continue
    if (check.problem !== undefined) field.at("url").problem(check.problem)
    if (check.problem !== undefined || !on || (before && checkOf(before)?.key) === check.key) continue
    const lookup = lookups.get(check.key) ?? { check, fields: [] }
    lookup.fields.push(field)
    lookups.set(check.key, lookup)
  }
  if (lookups.size === 0) return Effect.void
  return Effect.forEach(
    lookups.values(),
    (lookup) => Effect.map(lookup.check.lookUp, (problem) => (lookup.problem = problem)),
    { concurrency: LOOKUPS_AT_ONCE, discard: true }
  ).pipe(
    Effect.interruptible,
    Effect.timeoutOption(ALL_LOOKUPS_MS),
    Effect.map(() => {
      for (const { fields, problem } of lookups.values()) {
        if (problem !== undefined) for (const field of fields) field.at("url").problem(problem)
      }
    })
  )
}
