/** A period is a name. This is all that is read into one. */
import { parseIso } from "../../events/time.ts"

/** A reset time that is worked out for each report drifts by a few seconds. */
const DRIFT_MS = 30_000

export const isSamePeriod = (a: string, b: string): boolean => a === b || Math.abs(parseIso(a) - parseIso(b)) < DRIFT_MS

const STARTS_WITH_YEAR = /^(19|20|21)\d\d/

const padded = (label: string) => label.replace(/\d+/g, (digits) => digits.padStart(20, "0"))

/** Only labels that start with a year have an order. Numbers compare by value: `2027-9` is before `2027-10`. */
export const isEarlierPeriod = (a: string, b: string): boolean =>
  STARTS_WITH_YEAR.test(a) && STARTS_WITH_YEAR.test(b) && padded(a) < padded(b)
