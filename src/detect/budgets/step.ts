/**
 * What one report does to a budget. It is pure, and the same in the cache and in the store.
 *
 * 1. Find the report's period.
 * 2. Ignore it if it is a straggler. Every such rule lasts one `reorder_window`, so none can silence a budget for good.
 * 3. Believe it, and re-arm the levels that the budget is really back under.
 * 4. Tell each target of the reached levels that it has not heard of, under one id for each crossing.
 */
import * as Arr from "effect/Array"
import type { IgnoredReason } from "../../events/Budget.ts"
import type { Unit } from "../../events/Signal.ts"
import { believe, compare, disprovedAt, rearmEarlier, safelyBelow, timeless, whyIgnored } from "./believe.ts"
import { isLimited, spentAt } from "./levels.ts"
import { isEarlierPeriod, isSamePeriod } from "./periods.ts"
import { NONE, type Period, type Reading, type Rules, type State } from "./state.ts"
import { type Firing, hasUntold, isReached, pointOf, tell } from "./tell.ts"

export interface Step {
  readonly state: State
  /** In the order in which spending passed them. */
  readonly fired: ReadonlyArray<Firing>
  readonly ignored?: IgnoredReason
}

const PERIODS_KEPT = 8
/** Replicas agree on the time to within this. */
const CLOCK_ERROR_MS = 2000

export const step = (before: State | undefined, report: Reading, rules: Rules): Step => {
  const { at, label, limit, spent, unit } = report
  const { levels, windowMs } = rules
  // Times that lie ahead mean that the clock was set back. They would make a straggler of every report.
  const periods = (before?.periods ?? NONE).map((each) =>
    each.at > rules.now + CLOCK_ERROR_MS ? timeless(each) : each
  )
  // A report with no label, and the first that has one, go on with the present period.
  const known = periods.find((each) => !label || !each.label || isSamePeriod(each.label, label))
  const isSuperseded = ({ label: later, since }: Period) =>
    label !== undefined && later !== undefined && at < since + windowMs && isEarlierPeriod(label, later)

  const others = periods.filter((each) => each !== known)
  const reason =
    report.kind !== "adjusted" && others.some(isSuperseded)
      ? "earlier_period"
      : known && whyIgnored(known, report, windowMs)
  const isRefusal = report.kind === "refused" && limit !== Infinity
  const exhausted = isRefusal ? levels.filter(({ event }) => event === "budget.exhausted") : NONE

  if (before && reason) {
    const ignored = { reason, at, spent, limit, label }
    if (known && report.kind === "adjusted") {
      const rearmed = Arr.map(before.periods, (each) => (each === known ? rearmEarlier(each, report) : each))
      return { state: { periods: rearmed, ignored }, fired: NONE, ignored: reason }
    }
    // A request can be refused because it would not fit, so a refusal with a lower total is still a refusal.
    const isStillNews = known && reason === "straggler" && limit === known.limit && at >= known.at - windowMs
    if (!isStillNews) return { state: { ...before, ignored }, fired: NONE, ignored: reason }
    // If it fires, what comes from before it, or lower just after it, must not re-arm the level.
    const firedAt = Math.max(at, known.at)
    const { fired, period } = tell({ ...known, at: firedAt, raisedAt: firedAt }, exhausted, rules)
    return { state: { periods: [fired.length > 0 ? period : known, ...others], ignored }, fired, ignored: reason }
  }

  const start = known ?? {
    spent,
    baseline: spent,
    limit,
    since: at,
    at,
    raisedAt: at,
    marks: NONE,
    changes: NONE,
    paces: NONE
  }
  const believed = believe(start, report, rules)
  const reached = [...levels.filter((level) => isReached(level, believed, unit)), ...exhausted]
  const { fired, period: told } = tell(believed, reached, rules)
  // A refusal, a fall or a new target can fire a level with no rise. A lower total just after it must not re-arm it.
  const period = fired.length > 0 ? { ...told, raisedAt: told.at } : told
  return { state: { periods: [period, ...others.slice(0, PERIODS_KEPT - 1)], ignored: before?.ignored }, fired }
}

/** While nothing else changes, a report that raises the total to less than this is believed and fires nothing. */
export const quietBelow = (period: Period, unit: Unit, { levels, windowMs }: Rules): number => {
  const { at, limit } = period
  let next = Math.min(...period.marks.map((mark) => disprovedAt(mark, limit)))
  for (const level of isLimited(limit, unit) ? levels : NONE) {
    if (level.event === "budget.exhausted" || !hasUntold(period, level)) continue
    next = Math.min(next, safelyBelow(spentAt(pointOf(level, period), limit), unit))
  }
  for (const change of period.changes) {
    if (at < change.at + windowMs && compare(limit, change.limit, unit) === 0) next = Math.min(next, change.from)
  }
  return next
}
