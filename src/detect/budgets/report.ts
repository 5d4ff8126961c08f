/** A budget signal as the step takes it, and the events that follow from it. */
import { capText, optional, wholeId } from "../../events/bounds.ts"
import type { About, TraceContext } from "../../events/Envelope.ts"
import type { BudgetEvent, Subject } from "../../events/Event.ts"
import { derivedId } from "../../events/ids.ts"
import { toMajor } from "../../events/money.ts"
import type { Clean } from "../../events/readSignal.ts"
import type { Offer } from "../../outbox/Offer.ts"
import { aboutOf, type Environment, subjectOf, topicOf } from "../Detector.ts"
import { exact, type Level, wantedLevels } from "./levels.ts"
import type { Reading, Rules } from "./state.ts"
import type { Firing } from "./tell.ts"

export type BudgetSignal = Clean<"budgetSettled"> & Partial<Clean<"budgetRefused">>

export interface Report extends Reading, Pick<BudgetEvent, "limitType" | "retryAfterSeconds" | "dimension"> {
  readonly about: About
  readonly lagMs: number
  readonly subject: Subject
  /** Whole, as `wholeId` gives it; empty if there is none. */
  readonly window: string
  /** The window and the period as a payload shows them. */
  readonly shown: Pick<BudgetEvent, "window" | "period">
  readonly occurredAt: number
  readonly routerId: string
  readonly trace?: TraceContext
}

const TEN_YEARS_MS = 3650 * 24 * 60 * 60 * 1000

/** A time that long ago is Unix seconds or a zero value, and says nothing. */
export const plausible = (at: number | undefined, now: number): number | undefined =>
  at !== undefined && at > now - TEN_YEARS_MS ? at : undefined

export const timeOf = ({ at }: BudgetSignal, now: number): number =>
  at === undefined ? now : Math.min(plausible(at, now) ?? now, now)

export const nowOf = ({ state, time }: Environment): number => state.clock.toShared(time.monotonic())

export const reportOf = (environment: Environment, signal: BudgetSignal, kind: Reading["kind"]): Report => {
  const { id, period, scope, window } = signal
  const now = nowOf(environment)
  return {
    kind,
    about: aboutOf(scope, id, signal),
    subject: subjectOf(scope, id, signal),
    spent: signal.spent,
    limit: signal.limit,
    unit: signal.unit,
    label: optional(period, wholeId),
    window: wholeId(window ?? ""),
    shown: { window: optional(window, capText), period: optional(period, capText) },
    at: timeOf(signal, now),
    lagMs: (signal.lagSeconds ?? 0) * 1000,
    resetsAt: plausible(signal.resetsAt, now),
    limitType: optional(signal.limitType, capText),
    retryAfterSeconds: signal.retryAfterSeconds,
    dimension: optional(signal.dimension, capText),
    occurredAt: environment.time.wall(),
    routerId: environment.settings().routerId,
    trace: environment.trace()
  }
}

export const rulesOf = (environment: Environment, report: Report, now: number): Rules => {
  const { about, label, limit, unit, window } = report
  return {
    levels: wantedLevels(environment, about, unit),
    windowMs: Math.max(environment.settings().reorderWindowMs, report.lagMs),
    now,
    // Receivers deduplicate by these ids, so what they derive from cannot change.
    firstId: ({ event, threshold }: Level) =>
      label === undefined
        ? environment.nextId()
        : derivedId(event, about.scope, about.id, unit, window, label, exact(limit, unit), threshold)
  }
}

const remainingOf = ({ limit, spent, unit }: Report): number => {
  const left = Math.max(0, exact(limit, unit) - exact(spent, unit))
  return exact(1, unit) === 1 ? left : Math.min(toMajor(left, "usd_micros"), limit)
}

export const budgetEvent = (
  name: BudgetEvent["name"],
  id: string,
  report: Report,
  { runsOutInMs, threshold }: Partial<Firing> = {}
): BudgetEvent => {
  const refusal = threshold === undefined ? report : undefined
  return {
    id,
    name,
    occurredAt: report.occurredAt,
    routerId: report.routerId,
    subject: report.subject,
    spent: report.spent,
    limit: report.limit,
    remaining: remainingOf(report),
    unit: report.unit,
    period: report.shown.period,
    window: report.shown.window,
    resetsAt: report.resetsAt,
    runsOutAt: optional(runsOutInMs, (ms) => Math.round(report.at + ms)),
    threshold,
    suppressed: name === "quota_exhausted" ? 0 : undefined,
    limitType: refusal?.limitType,
    retryAfterSeconds: refusal?.retryAfterSeconds,
    dimension: refusal?.dimension
  }
}

export const offersOf = (fired: ReadonlyArray<Firing>, report: Report): ReadonlyArray<Offer> =>
  fired.map((firing) => {
    const { about, trace } = report
    const event = budgetEvent(firing.event, firing.id, report, firing)
    return { envelope: { event, about, topic: topicOf(about), trace }, targets: firing.targets }
  })
