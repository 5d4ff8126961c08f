/** A budget signal, bounded and copied, and the events that are made of it. */
import { capNumber, capText, optional, wholeId } from "../../events/bounds.ts"
import type { BudgetEvent, Subject, Threshold } from "../../events/Event.ts"
import type { About, TraceContext } from "../../events/Envelope.ts"
import type { BudgetRefused, BudgetSettled } from "../../events/Signal.ts"
import { aboutOf, type Environment, subjectOf } from "../Detector.ts"
import { remainingOf } from "./amounts.ts"
import type { Reading } from "./step.ts"

export interface Report extends Reading {
  readonly about: About
  readonly subject: Subject
  /** Whole, as `wholeId` gives it; empty if there is none. */
  readonly window: string
  /** The window and the period as a payload shows them. */
  readonly shown: Pick<BudgetEvent, "window" | "period">
  readonly refusal?: Pick<BudgetEvent, "limitType" | "retryAfterSeconds" | "dimension">
  readonly occurredAt: number
  readonly routerId: string
  readonly trace?: TraceContext
}

/** `refusal` is the signal again, if it is one. */
export const reportOf = (environment: Environment, signal: BudgetSettled, refusal?: BudgetRefused): Report => {
  const { id, period, scope, window } = signal
  return {
    about: aboutOf(scope, id, signal),
    subject: subjectOf(scope, id, signal),
    spent: capNumber(signal.spent),
    limit: capNumber(signal.limit),
    unit: signal.unit ?? "usd",
    period: period ? wholeId(period) : undefined,
    window: wholeId(window ?? ""),
    shown: { window: window ? capText(window) : undefined, period: period ? capText(period) : undefined },
    refused: refusal !== undefined,
    refusal: refusal && {
      limitType: optional(refusal.limitType, capText),
      retryAfterSeconds: optional(refusal.retryAfterSeconds, capNumber),
      dimension: optional(refusal.dimension, capText)
    },
    occurredAt: environment.time.wall(),
    routerId: environment.settings().routerId,
    trace: environment.trace()
  }
}

export const budgetEvent = (
  name: BudgetEvent["name"],
  id: string,
  report: Report,
  threshold?: Threshold
): BudgetEvent => {
  const refusal = threshold === undefined ? report.refusal : undefined
  return {
    id,
    name,
    occurredAt: report.occurredAt,
    routerId: report.routerId,
    subject: report.subject,
    spent: report.spent,
    limit: report.limit,
    remaining: remainingOf(report, report.unit),
    unit: report.unit,
    period: report.shown.period,
    window: report.shown.window,
    threshold,
    suppressed: name === "quota_exhausted" ? 0 : undefined,
    limitType: refusal?.limitType,
    retryAfterSeconds: refusal?.retryAfterSeconds,
    dimension: refusal?.dimension
  }
}
