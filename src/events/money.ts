/** Amounts in `usd` or `usd_micros`, at the micro-dollar precision at which thresholds are judged. */
import type { Unit } from "./Signal.ts"

const MICROS_PER_DOLLAR = 1e6

/** Whole micro-dollars. The result is finite, but can be past `Number.MAX_SAFE_INTEGER`. */
export const toMicros = (amount: number, unit: Unit): number =>
  Math.round(unit === "usd_micros" ? amount : amount * MICROS_PER_DOLLAR)

export const toDollars = (amount: number, unit: Unit): number => {
  const micros = toMicros(amount, unit)
  // Dollars that large have no digits to round away, and a trip through micro-dollars would add an error.
  return Number.isSafeInteger(micros) ? micros / MICROS_PER_DOLLAR : amount
}

export const isMoney = (unit: Unit): boolean => unit === "usd" || unit === "usd_micros"
