/** Which reports are believed, and which levels a believed one re-arms. */
import * as Arr from "effect/Array"
import type { IgnoredReason } from "../../events/Budget.ts"
import { derivedId } from "../../events/ids.ts"
import type { Unit } from "../../events/Signal.ts"
import { sample } from "./forecast.ts"
import { exact, isUnder, isWellUnder, spentAt } from "./levels.ts"
import { type Change, isTold, type Mark, NONE, type Period, type Reading, type Rules, type State } from "./state.ts"

const CHANGES_KEPT = 16
const LONG_AGO = -1e12

export const compare = (a: number, b: number, unit: Unit): number =>
  a === b ? 0 : Math.sign(exact(a, unit) - exact(b, unit))

/** An amount below `amount` by more than rounding could make up. */
export const safelyBelow = (amount: number, unit: Unit): number =>
  amount - Math.abs(amount) * 1e-7 - (exact(1, unit) === 1 ? 2 : 2e-6)

export const whyIgnored = (period: Period, report: Reading, windowMs: number): IgnoredReason | undefined => {
  const { at, limit, spent, unit } = report
  const isOvertaken = at < period.at
  if (at < period.at - windowMs) return "straggler"
  // An adjustment is believed at once, unless a change or a crossing has come after it.
  if (report.kind === "adjusted") {
    const isOutdated = at <= (period.changes[0]?.at ?? -Infinity) || period.marks.some((mark) => at < mark.at)
    return isOvertaken && isOutdated ? "before_change" : undefined
  }

  const isFromBefore = (change: Change) =>
    at < change.at ||
    (compare(limit, change.limit, unit) === 0 &&
      at < change.at + windowMs &&
      spent >= change.from &&
      spent <= change.to)
  const rise = compare(spent, period.spent, unit)
  const raise = compare(limit, period.limit, unit)
  // A total that only repeats the present one may come from a replica that has other targets to tell.
  if (report.kind === "settled" && rise === 0 && raise === 0) return undefined
  if (period.changes.some(isFromBefore)) return "before_change"

  if (rise < 0 && (isOvertaken || at < period.raisedAt + windowMs)) return "straggler"
  // The change itself may have gone unseen. An old, higher limit would pass for a top-up, and re-arm levels.
  return isOvertaken && (raise > 0 || (raise < 0 && rise === 0)) ? "before_change" : undefined
}

/** The next id is settled here, so that replicas agree on it even if the commit that fires it is lost. */
const rearm = (mark: Mark, at: number): Mark =>
  isTold(mark) ? { ...mark, id: derivedId(mark.id, at), told: NONE } : mark

/** The period with all its windows closed, so that the next report is believed. */
export const timeless = (period: Period): Period => ({
  ...period,
  since: LONG_AGO,
  raisedAt: LONG_AGO,
  at: LONG_AGO,
  changes: NONE,
  paces: NONE
})

/** An operator's reset: every level is armed, and the next total is believed. */
export const reset = ({ periods }: State, now: number): State => ({
  periods: Arr.map(periods, (period) => ({
    ...timeless(period),
    at: period.at,
    marks: period.marks.map((mark) => rearm(mark, now))
  }))
})

/** An adjustment that comes too late to set the total still shows that the budget was under what fired before it. */
export const rearmEarlier = (period: Period, report: Reading): Period => ({
  ...period,
  marks: period.marks.map((mark) =>
    mark.at < report.at && isWellUnder(mark.point, report, report.unit) ? rearm(mark, report.at) : mark
  )
})

/** The period after a fall or a new limit. */
const change = (period: Period, report: Reading, windowMs: number): Pick<Period, "marks" | "changes"> => {
  const { at, limit, spent, unit } = report
  const [fall, raise] = [period.spent - spent, compare(limit, period.limit, unit)]
  const isBack = ({ event, point }: Mark) =>
    raise > 0
      ? isUnder(point, { spent: Math.min(spent, period.spent), limit }, unit)
      : fall > 0 && isWellUnder(point, report, unit) && !(event === "budget.exhausted" && report.kind === "refused")
  const rearmed = period.marks.filter((mark) => isTold(mark) && isBack(mark))

  // Under the same limit, a total is from before the fall if it is near the old one, or would fire a level again.
  const lowest = Math.min(...rearmed.map(({ point }) => safelyBelow(spentAt(point, limit), unit)))
  const near = { from: Math.min(period.spent - fall / 2, lowest), to: period.spent + fall / 2 }
  const range = raise !== 0 ? { from: 0, to: Infinity } : rearmed.length > 0 ? { ...near, to: Infinity } : near
  const recent = period.changes.filter(
    (earlier) => earlier.at > at - 2 * windowMs && (raise === 0 || compare(earlier.limit, limit, unit) !== 0)
  )
  return {
    marks: period.marks.map((mark) => (rearmed.includes(mark) ? rearm(mark, at) : mark)),
    changes: [{ at, limit: period.limit, ...range }, ...recent].slice(0, CHANGES_KEPT)
  }
}

/** A refusal with over a quarter of the limit left did not mean that the budget had run out, if that is then spent. */
export const disprovedAt = (mark: Mark, limit: number): number =>
  mark.event === "budget.exhausted" && isTold(mark) && mark.spent < limit * 0.75 ? mark.spent + limit / 4 : Infinity

export const believe = (period: Period, report: Reading, { levels, windowMs }: Rules): Period => {
  const { at, limit, spent, unit } = report
  const rise = compare(spent, period.spent, unit)
  const { changes, marks } =
    rise < 0 || compare(limit, period.limit, unit) !== 0 ? change(period, report, windowMs) : period
  const isDisproved = (mark: Mark) => report.kind === "settled" && spent > disprovedAt(mark, limit)
  return {
    label: report.label ?? period.label,
    spent,
    limit,
    since: period.since,
    baseline: changes === period.changes ? period.baseline : spent,
    at: Math.max(at, period.at),
    // A lower limit can fire a level as a rise does, so a lower total just after it is a straggler too.
    raisedAt: rise > 0 || limit < period.limit ? Math.max(at, period.raisedAt) : period.raisedAt,
    resetsAt: report.resetsAt ?? period.resetsAt,
    marks: marks.some(isDisproved) ? marks.map((mark) => (isDisproved(mark) ? rearm(mark, at) : mark)) : marks,
    changes,
    paces: sample(period.paces, levels, at, spent)
  }
}
