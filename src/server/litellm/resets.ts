/**
 * A record does not say when a team's or user's budget resets, and a low total may only come from a worker's cache. But
 * a cached total was true within the lag, so one that is below a total from before then shows a reset.
 */
import { Recent } from "../../runtime/Recent.ts"

const BUDGETS_KEPT = 100_000

interface Seen {
  readonly highest: number
  /** The last two, over one lag apart, the newest first. */
  readonly samples: ReadonlyArray<{ readonly at: number; readonly spent: number }>
  /** Until then, a total may be from before a fall. */
  readonly unsureUntil: number
}

/** Takes each total with the time at which it was read, in seconds, and tells whether it is the first of a reset. */
export const makeResets = (lag: number): ((budget: string, spent: number, at: number) => boolean) => {
  const budgets = new Recent<Seen>(BUDGETS_KEPT)
  return (budget, spent, at) => {
    const { highest = 0, samples = [], unsureUntil = -Infinity } = budgets.get(budget) ?? {}
    if (at <= unsureUntil) return false
    if (spent < highest / 2) {
      budgets.set(budget, { highest: 0, samples: [], unsureUntil: at + lag })
      return samples.some((earlier) => earlier.at + lag < at && spent < earlier.spent)
    }
    const isDue = samples.every((earlier) => earlier.at + lag < at)
    const next = isDue ? [{ at, spent }, ...samples.slice(0, 1)] : samples
    budgets.set(budget, { highest: Math.max(highest, spent), samples: next, unsureUntil })
    return false
  }
}
