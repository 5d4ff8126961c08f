/** What readings say about alerts. */
import type { AlertThresholds } from "../../config/Settings.ts"
import { alertTypes } from "../../events/Event.ts"
import { conditions, isBreached } from "./conditions.ts"
import type { Reading } from "./Readings.ts"
import { type Finding, NEVER } from "./step.ts"

/** Picks the evidence that matters: a breach, or that all is well with an alert which may be open. */
export class Findings {
  readonly #capacity: () => number
  /** The topics that were open at the last evaluation, and those breached since. */
  #suspects = new Set<string>()
  /** Those from before it, since a breach that was stored while it read the states is not among what it read. */
  #earlier = new Set<string>()

  constructor(capacity: () => number) {
    this.#capacity = capacity
  }

  startOver(open: Iterable<string>): void {
    this.#earlier = this.#suspects
    this.#suspects = new Set(open)
  }

  /** By topic. */
  in(readings: Iterable<Reading>, thresholds: AlertThresholds): ReadonlyMap<string, Finding> {
    const findings = new Map<string, Finding>()
    const [suspects, earlier] = [this.#suspects, this.#earlier]
    for (const reading of readings) {
      for (const type of alertTypes) {
        const evidence = conditions[type].evidence(reading)
        if (evidence === undefined) continue
        const breached = isBreached(type, evidence, thresholds)
        if (!breached && suspects.size + earlier.size === 0) continue
        const topic = `alert:${type}:${reading.id}`
        if (!breached && !suspects.has(topic) && !earlier.has(topic)) continue
        if (breached && suspects.size < this.#capacity()) suspects.add(topic)
        const { about, at, healthyAt: clearAt = NEVER, unhealthySince: since = at } = reading
        findings.set(topic, { facts: { type, ...about }, evidence, at, since, clearAt })
      }
    }
    return findings
  }
}

export const onClock = (finding: Finding, convert: (monotonic: number) => number): Finding => ({
  ...finding,
  at: convert(finding.at),
  since: convert(finding.since),
  clearAt: convert(finding.clearAt)
})
