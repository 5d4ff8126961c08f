/** When a dip is over, so that its level can fire again. */
import * as Arr from "effect/Array"
import { derivedId } from "../../events/ids.ts"
import { haveVersions, isSameWrite, order, type Stamp } from "../../events/order.ts"
import { isUnder, isWellUnder, type Standing } from "./levels.ts"
import { type Budget, LONG_AGO, type Mark, type Period, type Reading, type Total } from "./state.ts"

const rearmed = (mark: Mark, { at, version }: Stamp, nextId: string, raisedLimit?: number): Mark => ({
  ...mark,
  rearmed: { at, version, nextId: mark.rearmed?.nextId ?? nextId, raisedLimit }
})

const answers = ({ topUpFor }: Pick<Reading, "topUpFor">, { coveredBy, id }: Mark): boolean =>
  topUpFor !== undefined && (topUpFor === id || topUpFor === coveredBy)

/** A top-up for a deeper event is no answer to those who got this level's own. Its dip goes on, and the rest hear of it. */
const uncovered = (mark: Mark, { topUpFor }: Reading): Mark => {
  if (topUpFor === undefined || topUpFor !== mark.coveredBy) return mark
  const told = Arr.difference(mark.told, mark.covered ?? [])
  return told.length > 0 ? { ...mark, told, coveredBy: undefined, covered: undefined } : mark
}

/** A refusal with over a quarter of the limit left did not mean that the budget had run out, if that is then spent. */
export const disprovedAt = ({ event, fired }: Mark, limit: number): number =>
  event === "budget.exhausted" && fired.spent < limit * 0.75 ? fired.spent + limit / 4 : Infinity

/** Whether a report is far enough from a fired level to end its dip, provided that it is the later of the two. */
export const isClear = (mark: Mark, report: Standing & Pick<Reading, "kind" | "unit">): boolean => {
  const { kind, limit, spent, unit } = report
  if (mark.event !== "budget.exhausted") return isWellUnder(mark.point, report, unit)
  // A request can be refused because it would not fit, so a total may have been well under 100% all along.
  const isEased = spent < mark.fired.spent || limit > mark.fired.limit
  return kind !== "refused" && ((isEased && isWellUnder(mark.point, report, unit)) || spent > disprovedAt(mark, limit))
}

/** Whether the report came within a window of a change of limit, with no version to say on which side of it. */
export const isNearLimitChange = (period: Period, report: Reading, windowMs: number): boolean =>
  period.limitChange !== undefined && !haveVersions(report, period) && order(report, period.limitChange, windowMs) <= 0

/** The marks of `latest` after `report`. One that `isOutdated` counts only as a top-up that names its event. */
export const rearm = (latest: Period, report: Reading, windowMs: number, isOutdated: boolean): ReadonlyArray<Mark> => {
  const { limit, spent, unit } = report
  const isAdjustment = report.kind === "adjusted"
  const isVersioned = haveVersions(report, latest)
  const isNearChange = isNearLimitChange(latest, report, windowMs)
  const raises = !isOutdated && limit > latest.limit && order(report, latest, windowMs) >= 0
  // A gap in the versions stands for reports still to come, which will tell what the total was at the raise.
  // That holds however long the budget was quiet before them.
  const hasGap = report.version !== undefined && latest.version !== undefined && report.version !== latest.version + 1
  const lastSpent = Math.max(latest.spent, latest.ignoredSpent ?? -Infinity)
  const atRaise = { limit, spent: raises && !hasGap ? Math.min(spent, lastSpent) : spent }

  const next = (mark: Mark): Mark => {
    const { fired, point, rearmed: end } = mark
    const sinceFiring = order(report, fired, windowMs)
    const ended = (raisedLimit?: number) => rearmed(mark, report, derivedId(mark.id, report.at), raisedLimit)

    // If it took a refund too, a straggler from between the two has the raised limit and the last dip's total.
    const isEnough = isVersioned || isUnder(point, { limit, spent: latest.spent }, unit)
    if (answers(report, mark)) return ended(raises && isEnough ? limit : end?.raisedLimit)
    if (isOutdated) return mark
    const isRaised = raises || (!end && isVersioned && sinceFiring > 0 && limit > fired.limit)
    if (isRaised && isUnder(point, atRaise, unit)) return ended(isEnough ? limit : undefined)

    // Once it is re-armed, an adjustment that again takes the total from over to under starts the wait again.
    const mayEndDip = end
      ? isAdjustment && !haveVersions(report, end) && sinceFiring >= 0 && !isUnder(point, latest, unit)
      : sinceFiring > 0 || (isAdjustment && sinceFiring === 0 && !isNearChange)
    return mayEndDip && isClear(mark, report) ? ended() : mark
  }

  const marks = latest.marks.map((mark) => next(uncovered(mark, report)))
  return marks.some((mark, index) => mark !== latest.marks[index]) ? marks : latest.marks
}

/** Whether a total that is at a re-armed level is surely from a new dip, and no straggler from the last. */
export const isNewDip = (mark: Mark, total: Total, windowMs: number): boolean => {
  const end = mark.rearmed
  if (end === undefined) return false
  const isLater = order(total, end, windowMs) > 0 || isSameWrite(total, end)
  const hasRaise = end.raisedLimit !== undefined && total.limit >= end.raisedLimit && total.at >= end.at
  return isLater || hasRaise || answers(total, mark) || total.spent > disprovedAt(mark, total.limit)
}

/** An operator's reset: every level is armed, and no version holds back the next total. */
export const reset = (budget: Budget, now: number): Budget => ({
  ...budget,
  ignored: undefined,
  periods: Arr.map(budget.periods, (period) => ({
    ...period,
    since: LONG_AGO.at,
    version: undefined,
    limitChange: undefined,
    ignoredSpent: undefined,
    marks: period.marks.map((mark) => rearmed(mark, LONG_AGO, derivedId(mark.id, now)))
  }))
})
