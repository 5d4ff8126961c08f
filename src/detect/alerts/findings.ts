/** What readings say about alerts. */
import type { AlertSettings } from "../../config/Settings.ts"
import { alertTypes } from "../../events/Event.ts"
import { conditions } from "./conditions.ts"
import type { Reading } from "./Readings.ts"
import { type Finding, NEVER } from "./step.ts"

/** By topic. Evidence that all is well matters only to an alert that is known. */
export const findingsIn = (
  readings: Iterable<Reading>,
  known: ReadonlySet<string>,
  { thresholds }: AlertSettings
): ReadonlyMap<string, Finding> => {
  const findings = new Map<string, Finding>()
  for (const reading of readings) {
    for (const type of alertTypes) {
      const verdict = conditions[type].judge(reading, thresholds)
      if (!verdict || (!verdict.breached && known.size === 0)) continue
      const topic = `alert:${type}:${reading.id}`
      if (!verdict.breached && !known.has(topic)) continue
      const { breached, ...figures } = verdict
      const { about, at, healthyAt: clearAt = NEVER, unhealthySince: since = at } = reading
      findings.set(topic, { facts: { type, ...about, ...figures }, breached, at, since, clearAt })
    }
  }
  return findings
}

export const onClock = (finding: Finding, convert: (monotonic: number) => number): Finding => ({
  ...finding,
  at: convert(finding.at),
  since: convert(finding.since),
  clearAt: convert(finding.clearAt)
})
