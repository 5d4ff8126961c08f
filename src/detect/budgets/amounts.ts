/** Comparisons between amounts of one budget, free of float error. */
import type { Unit } from "../../events/Signal.ts"
import { isDollars, toMajor, toMicros } from "../../events/money.ts"

export type Threshold = number | { readonly remaining: number }

export interface Standing {
  readonly spent: number
  readonly limit: number
}

/** Money in whole micro-dollars, and counts as they are. */
export const exact = (amount: number, unit: Unit): number => (isDollars(unit) ? toMicros(amount, unit) : amount)

export const reaches = (threshold: Threshold, standing: Standing, unit: Unit): boolean => {
  const [spent, limit] = [exact(standing.spent, unit), exact(standing.limit, unit)]
  if (limit === 0) return false
  // Whole numbers on both sides: products that are equal round to the same float, however large.
  return typeof threshold === "number"
    ? spent * 1e8 >= limit * Math.round(threshold * 1e6)
    : limit - spent <= exact(threshold.remaining, unit)
}

/** The highest percentage that `standing` reaches. */
export const percentOf = (standing: Standing, unit: Unit): number => {
  const limit = exact(standing.limit, unit)
  return limit === 0 ? 0 : Math.floor((exact(standing.spent, unit) * 1e8) / limit) / 1e6
}

/** About how much is spent when `threshold` is reached. */
export const spentAt = (threshold: Threshold, limit: number): number =>
  typeof threshold === "number" ? (limit * threshold) / 100 : limit - threshold.remaining

/** An amount a little below `amount`: by more than rounding could make up. */
export const safelyBelow = (amount: number, unit: Unit): number =>
  amount - Math.abs(amount) * 1e-7 - (unit === "usd" ? 2e-6 : 2)

export const remainingOf = ({ limit, spent }: Standing, unit: Unit): number => {
  const left = Math.max(0, exact(limit, unit) - exact(spent, unit))
  return unit === "usd" ? Math.min(toMajor(left, "usd_micros"), limit) : left
}
