/** Rates, from the differences between the ledgers that the console has seen. */
import { useMemo, useRef } from "preact/hooks"
import type { Target } from "../../server/wire/targets.ts"

type Ledger = Target["ledger"]

export interface Sample {
  /** Unix milliseconds. */
  readonly at: number
  readonly ledger: Ledger
}

/** The ledger moves in steps, so a rate is taken over several polls. */
const SMOOTHING_MS = 5000
/** After a longer silence, such as that of a hidden tab, the rate is unknown. */
const GAP_MS = 20_000
const WINDOW_MS = 5 * 60_000

/** The ledgers of the last minutes, given the latest and the time at which it was read. */
export const useSamples = (ledger: Ledger | undefined, at: number): ReadonlyArray<Sample> => {
  const kept = useRef<ReadonlyArray<Sample>>([])
  return useMemo(() => {
    if (ledger === undefined) return kept.current
    // A reading from the cache can be older than the latest.
    const others = kept.current.filter((sample) => sample.at !== at && Math.abs(sample.at - at) < WINDOW_MS)
    return (kept.current = [...others, { at, ledger }].sort((a, b) => a.at - b.at))
  }, [ledger, at])
}

/** Per second, at each sample. `null` where there is nothing recent to compare with. */
export const rates = (samples: ReadonlyArray<Sample>, count: (ledger: Ledger) => number): Array<number | null> =>
  samples.map(({ at, ledger }, index) => {
    const recent = samples.slice(0, index).filter((earlier) => at - earlier.at <= GAP_MS)
    const from = recent.findLast((earlier) => at - earlier.at >= SMOOTHING_MS) ?? recent[0]
    // Totals fall when a subject is erased, or a removed name is used again.
    return from ? (Math.max(0, count(ledger) - count(from.ledger)) * 1000) / (at - from.at) : null
  })
