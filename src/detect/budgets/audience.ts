/** Who wants to hear of a budget, at which levels, and what each of them is told of a step. */
import type { Target } from "../../config/Settings.ts"
import type { BudgetEvent } from "../../events/Event.ts"
import { derivedId } from "../../events/ids.ts"
import type { About } from "../../events/Envelope.ts"
import type { Unit } from "../../events/Signal.ts"
import type { Offer } from "../../outbox/Offer.ts"
import { type Environment, topicOf } from "../Detector.ts"
import { exact, spentAt, type Threshold } from "./amounts.ts"
import { budgetEvent, type Report } from "./report.ts"
import type { Levels, Step } from "./step.ts"

type Targets = ReadonlyArray<Target>

export interface Audience extends Levels {
  readonly ofThresholds: Targets
  readonly ofLow: Targets
  readonly ofExhausted: Targets
}

const labelOf = (threshold: Threshold) => (typeof threshold === "number" ? threshold : `${threshold.remaining} left`)

const thresholdsOf = ({ thresholds }: Target) =>
  thresholds.filter((threshold) => typeof threshold === "number" || "remaining" in threshold)

// Routes hand out the same list for every subject that the same targets take.
const unions = new WeakMap<Targets, ReadonlyArray<Threshold>>()

const unionOf = (targets: Targets): ReadonlyArray<Threshold> => {
  const known = unions.get(targets)
  if (known) return known
  const union = [...new Map(targets.flatMap(thresholdsOf).map((each) => [labelOf(each), each])).values()]
  unions.set(targets, union)
  return union
}

/** Nothing if no target wants any once-only event about this budget. */
export const audienceOf = ({ routes, settings }: Environment, about: About, unit: Unit): Audience | undefined => {
  const ofThresholds = routes().match("budget.threshold", about, unit)
  const ofLow = routes().match("quota_low", about, unit)
  const ofExhausted = routes().match("budget.exhausted", about, unit)
  if (ofThresholds.length + ofLow.length + ofExhausted.length === 0) return undefined
  return {
    ofThresholds,
    ofLow,
    ofExhausted,
    thresholds: unionOf(ofThresholds),
    low: ofLow.length > 0 ? Math.round(settings().quotaLowFraction * 1e8) / 1e6 : undefined,
    exhausted: ofExhausted.length > 0
  }
}

interface Fire {
  readonly name: BudgetEvent["name"]
  readonly threshold?: Threshold
  readonly targets: Targets
}

const thresholdFires = (lowestFirst: ReadonlyArray<Threshold>, targets: Targets): ReadonlyArray<Fire> => {
  const fires = lowestFirst.map((threshold): Required<Fire> & { targets: Array<Target> } => ({
    name: "budget.threshold",
    threshold,
    targets: []
  }))
  for (const target of targets) {
    const wanted = new Set(thresholdsOf(target).map(labelOf))
    const own = fires.filter(({ threshold }) => wanted.has(labelOf(threshold)))
    for (const fire of target.onJump === "each" ? own : own.slice(-1)) fire.targets.push(target)
  }
  return fires.filter((fire) => fire.targets.length > 0)
}

/** The events of a step, in the order in which spending passed their levels. */
export const offersOf = (
  step: Step,
  report: Report,
  audience: Audience,
  nextId: () => string
): ReadonlyArray<Offer> => {
  if (step.crossed.length === 0 && !step.low && !step.exhausted) return []
  const { about, limit, period, trace, unit, window } = report
  const levelOf = (threshold?: Threshold) => (threshold === undefined ? Number.MAX_VALUE : spentAt(threshold, limit))

  const crossed = step.crossed.toSorted((a, b) => levelOf(a) - levelOf(b))
  const fires = [...thresholdFires(crossed, audience.ofThresholds)]
  if (step.low) fires.push({ name: "quota_low", threshold: audience.low, targets: audience.ofLow })
  if (step.exhausted) fires.push({ name: "budget.exhausted", targets: audience.ofExhausted })

  return fires
    .sort((a, b) => levelOf(a.threshold) - levelOf(b.threshold))
    .map(({ name, targets, threshold }) => {
      const facts = [name, about.scope, about.id, unit, window, period, exact(limit, unit), threshold]
      const event = budgetEvent(name, period ? derivedId(...facts) : nextId(), report, threshold)
      return { envelope: { event, about, topic: topicOf(about), trace }, targets }
    })
}
