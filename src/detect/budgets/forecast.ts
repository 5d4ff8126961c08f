/** How fast a budget is being spent, from a few samples of its total. */
import type { Level } from "./levels.ts"

export interface Pace {
  /** The `runs_out_within` that it serves, in seconds. A longer lead looks further back. */
  readonly lead: number
  /** Pairs of time and total, the newest first. */
  readonly samples: ReadonlyArray<readonly [at: number, spent: number]>
  /** Sums of amounts and of times over all intervals, in which each fades over about one lead. */
  readonly faded: readonly [amount: number, ms: number]
}

const SAMPLES_PER_LEAD = 16
const INTERVALS_KEPT = 5
/** A spike can straddle two intervals, so a pace counts once it has been kept up in three. */
const INTERVALS_SUSTAINED = 3
/** Chance alone seldom puts two estimates of a steady pace this far apart. */
const BEYOND_NOISE = 1.3

export const leadOf = ({ threshold }: Level): number | undefined =>
  typeof threshold === "object" && "runs_out_within" in threshold ? threshold.runs_out_within : undefined

export const nextSampleAt = ({ lead, samples }: Pace): number =>
  (samples[0]?.[0] ?? -Infinity) + (lead * 1000) / SAMPLES_PER_LEAD

const withSample = ({ faded: [amount, ms], lead, samples }: Pace, at: number, spent: number): Pace => {
  const [lastAt, lastSpent] = samples[0] ?? [at, spent]
  const kept = Math.exp((lastAt - at) / (lead * 1000))
  return {
    lead,
    samples: [[at, spent], ...samples.slice(0, INTERVALS_KEPT)],
    faded: [amount * kept + spent - lastSpent, ms * kept + at - lastAt]
  }
}

/** One pace for each forecast among `levels`. The same list, if no sample is due. */
export const sample = (
  paces: ReadonlyArray<Pace>,
  levels: ReadonlyArray<Level>,
  at: number,
  spent: number
): ReadonlyArray<Pace> => {
  const next = levels
    .flatMap((level) => leadOf(level) ?? [])
    .map((lead): Pace => {
      const pace = paces.find((each) => each.lead === lead) ?? { lead, samples: [], faded: [0, 0] }
      return at < nextSampleAt(pace) ? pace : withSample(pace, at, spent)
    })
  return next.length === paces.length && next.every((pace, index) => pace === paces[index]) ? paces : next
}

/** The amount spent in a millisecond, or 0 while that is not known. */
export const rateOf = ({ faded: [amount, ms], samples }: Pace): number => {
  const between = (newer: number, older: number) => {
    const [to, from] = [samples[newer], samples[older]]
    return to && from ? (to[1] - from[1]) / (to[0] - from[0]) : 0
  }
  const rates = samples.slice(1).map((_, index) => between(index, index + 1))
  const sustained = rates.toSorted((a, b) => b - a)[INTERVALS_SUSTAINED - 1]
  if (sustained === undefined) return 0
  const mean = amount / ms
  const slowest = Math.min(...rates.slice(0, INTERVALS_SUSTAINED))
  const recent = Math.min(sustained, between(0, INTERVALS_SUSTAINED))
  // The long mean is the steadiest guess, unless a spike has swollen it or the pace has changed.
  const isOff = mean > recent * BEYOND_NOISE || slowest > mean * BEYOND_NOISE
  return Math.max(0, isOff ? recent : mean)
}
