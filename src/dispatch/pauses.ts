/** A target's pauses, between its shared row and the actors of each replica. */
import * as Effect from "effect/Effect"
import type { StoreError, StoreService, TargetRow } from "../store/Store.ts"
import type { Actor } from "./Actor.ts"
import type { SharedClock } from "../outbox/Offer.ts"

export const BY_OPERATOR = "operator"

/** Takes the place of an outdated mark. Clearing it would be a resume, and cut short every backoff and `Retry-After`. */
const LIFTED = "lifted"

/** A 410 pauses the settings that drew it, so a reconfigured target is free, also after a restart. */
const goneMark = ({ target }: Actor): string => `gone:${target.fingerprint.slice(0, 8)}`

const isOutdated = ({ pause }: TargetRow, actor: Actor): boolean =>
  pause !== undefined && pause !== BY_OPERATOR && pause !== LIFTED && pause !== goneMark(actor)

/** The marks that a holder has yet to write. None of them replaces an operator's pause. */
export interface PauseMarks {
  /** The actor has met a 410. */
  readonly gone: (actor: Actor) => void
  /** Lifts a mark that was made under other settings. */
  readonly review: (actor: Actor, row: TargetRow) => void
  readonly isWaiting: () => boolean
  readonly write: Effect.Effect<void, StoreError>
}

export const makePauseMarks = (store: StoreService): PauseMarks => {
  const marks = new Map<string, string>()
  return {
    gone: (actor) => {
      if (actor.health().pause === "gone") marks.set(actor.target.name, goneMark(actor))
    },
    review: (actor, row) => {
      if (isOutdated(row, actor) && !marks.has(row.name)) marks.set(row.name, LIFTED)
    },
    isWaiting: () => marks.size > 0,
    write: Effect.gen(function* () {
      for (const [name, mark] of Array.from(marks)) {
        yield* store.setPause(name, mark, BY_OPERATOR)
        if (marks.get(name) === mark) marks.delete(name)
      }
    })
  }
}

export const followPause = (actor: Actor, row: TargetRow, before: TargetRow | undefined): void => {
  const wasResumed =
    before && (row.resumedAt !== before.resumedAt || (before.pause !== undefined && row.pause === undefined))
  if (wasResumed) actor.resume()
  if (row.pause === BY_OPERATOR) actor.pause("operator")
  else if (row.pause === goneMark(actor)) actor.pause("gone")
  else if (row.pause === LIFTED && before?.pause === goneMark(actor)) actor.pause(undefined)
}

/** Takes over the wait that the last holder owed to `Retry-After` or `rate_limit`. */
export const inheritWait = (
  { line, target }: Actor,
  { notBefore }: TargetRow,
  clock: SharedClock,
  now: number
): void => {
  const opensAt = clock.toMonotonic(notBefore)
  if (opensAt - now > target.spacingMs) line.throttledUntil = Math.max(line.throttledUntil, opensAt)
  else if (opensAt > now) line.nextStartAt = Math.max(line.nextStartAt, opensAt)
}
