/** How fast a budget is being spent, from a few samples of its total. */
import type { Level } from "./levels.ts"

export interface Pace {
  /** The `runs_out_within` that it serves, in seconds. A longer lead looks further back. */
  readonly lead: number
  /** Pairs of time and total, the newest first. */
  readonly samples: ReadonlyArray<readonly [at: number, spent: number]>
}

const SAMPLES_PER_LEAD = 16
const INTERVALS_KEPT = 5
/** A spike can straddle two intervals, so a pace counts once it has been kept up in three. */
const INTERVALS_SUSTAINED = 3

export const leadOf = ({ threshold }: Level): number | undefined =>
  typeof threshold === "object" && "runs_out_within" in threshold ? threshold.runs_out_within : undefined

export const nextSampleAt = ({ lead, samples }: Pace): number =>
  (samples[0]?.[0] ?? -Infinity) + (lead * 1000) / SAMPLES_PER_LEAD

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
      const pace = paces.find((each) => each.lead === lead) ?? { lead, samples: [] }
      return at < nextSampleAt(pace) ? pace : { lead, samples: [[at, spent], ...pace.samples.slice(0, INTERVALS_KEPT)] }
    })
  return next.length === paces.length && next.every((pace, index) => pace === paces[index]) ? paces : next
}

/** The amount spent in a millisecond, or 0 while that is not known. */
export const rateOf = ({ samples }: Pace): number => {
  const between = (newer: number, older: number) => {
    const [to, from] = [samples[newer], samples[older]]
    return to && from ? (to[1] - from[1]) / (to[0] - from[0]) : 0
  }
  const rates = samples.slice(1).map((_, index) => between(index, index + 1))
  const sustained = rates.sort((a, b) => b - a)[INTERVALS_SUSTAINED - 1] ?? 0
  // After a lull the older intervals say nothing about now.
  return Math.max(0, Math.min(sustained, between(0, INTERVALS_SUSTAINED)))
}
