/**
 * What one report does to a budget. It is pure, and the same in the cache and in the store.
 *
 * 1. Find the report's period.
 * 2. Re-arm the levels whose dip it shows to be over.
 * 3. Take its total, unless it is a straggler.
 * 4. Tell each target of the reached levels that it has not heard of, under one id for each dip.
 */
import type { Mutable } from "effect/Types"
import type { IgnoredReason } from "../../events/Budget.ts"
import { derivedId } from "../../events/ids.ts"
import { haveVersions, isSameWrite, order, type Stamp, VERSIONS_HOLD_MS } from "../../events/order.ts"
import type { Unit } from "../../events/Signal.ts"
import { firstPace, sample } from "./forecast.ts"
import { exact, hasPlace, type Level, safelyBelow, spentAt } from "./levels.ts"
import { isEarlierPeriod, isSamePeriod, mayRecur } from "./periods.ts"
import { disprovedAt, isClear, isNearLimitChange, rearm } from "./rearm.ts"
import { type Budget, LONG_AGO, NONE, type Period, periodOf, type Reading, type Rules, withIgnored } from "./state.ts"
import { cover, type Firing, pointOf, tell } from "./tell.ts"

export interface Step {
  readonly budget: Budget
  /** In the order in which spending passed them. */
  readonly fired: ReadonlyArray<Firing>
  readonly ignored?: IgnoredReason
}

const PERIODS_KEPT = 8
/** Enough for the days of a year. */
const RETIRED_KEPT = 400
/** Replicas agree on the time to within this. */
const CLOCK_ERROR_MS = 2000

/** Makes a total the latest. It works in place, because most reports need nothing else: see `quietBelow`. */
export const advance = (period: Mutable<Period>, kind: Reading["kind"], spent: number, stamp: Stamp): void => {
  period.isRefused = kind === "refused" || (period.isRefused && isSameWrite(stamp, period))
  period.spent = spent
  period.version = stamp.version
  period.at = Math.max(stamp.at, period.at)
  sample(period, period.at, spent)
}

const believe = (period: Mutable<Period>, report: Reading, windowMs: number): void => {
  const { at, limit } = report
  if (limit !== period.limit) {
    const recent = isNearLimitChange(period, report, windowMs) ? (period.limitChange?.highest ?? 0) : 0
    period.limitChange = { at, highest: Math.max(recent, period.limit, limit) }
  }
  period.limit = limit
  period.period = report.period ?? period.period
  period.resetsAt = report.resetsAt ?? period.resetsAt
  period.ignoredSpent = undefined
  advance(period, report.kind, report.spent, report)
}

/** Whether a later period has followed the report's, and neither the report nor `latest` shows that one to go on. */
const hasPeriodEnded = (periods: ReadonlyArray<Period>, latest: Period, report: Reading, windowMs: number): boolean =>
  report.kind !== "adjusted" &&
  periods.some(
    ({ period, since, version }) =>
      isEarlierPeriod(report.period, period) &&
      [report, latest].every((stamp) => order(stamp, { at: since, version }, windowMs) <= 0)
  )

const isBeforeLimitChange = (latest: Period, report: Reading, windowMs: number): boolean => {
  if (report.limit === latest.limit || haveVersions(report, latest)) return false
  const isFormer = isNearLimitChange(latest, report, windowMs) && report.limit <= (latest.limitChange?.highest ?? 0)
  // The change itself may have gone unseen. Then a report from before it gives itself away by its time or its total.
  const looksOlder = report.limit > latest.limit ? report.at < latest.at : report.spent < latest.spent
  const mayBeFormer = report.kind !== "adjusted" && looksOlder && order(report, latest, windowMs) === 0
  return isFormer || mayBeFormer
}

/** An earlier period is the present again only if it goes on after the other has fallen silent, as a mistyped one does. */
const takesOver = (present: Period, known: Period | undefined, report: Reading, windowMs: number): boolean => {
  if (isEarlierPeriod(report.period, present.period)) return (known?.at ?? -Infinity) > present.at + VERSIONS_HOLD_MS
  return !known || isEarlierPeriod(present.period, report.period) || order(report, present, windowMs) >= 0
}

const firstPeriod = ({ at, limit, period, spent, version }: Reading): Period => ({
  period,
  since: at,
  at,
  version,
  spent,
  limit,
  isRefused: false,
  resetsAt: undefined,
  limitChange: undefined,
  ignoredSpent: undefined,
  marks: NONE,
  ...firstPace(at, spent)
})

/** Times that lie ahead mean that the clock was set back. They would make a straggler of every report. */
const timeless = (period: Period, now: number): Period => ({
  ...period,
  ...LONG_AGO,
  ...firstPace(now, period.spent),
  since: LONG_AGO.at,
  limitChange: undefined,
  marks: period.marks.map((mark) => ({
    ...mark,
    fired: { ...mark.fired, ...LONG_AGO },
    rearmed: mark.rearmed && { ...mark.rearmed, ...LONG_AGO }
  }))
})

const withPeriod = (others: ReadonlyArray<Period>, own: Period, isPresent: boolean, retired: Budget["retired"]) => {
  const [first = own, ...rest] = others.toSpliced(isPresent ? 0 : 1, 0, own)
  const forgotten = rest.splice(PERIODS_KEPT - 1).flatMap(({ period }) => (period && mayRecur(period) ? period : []))
  const names = forgotten.length > 0 ? [...new Set([...forgotten, ...retired])].slice(0, RETIRED_KEPT) : retired
  return [[first, ...rest], names] as const
}

export const step = (before: Budget | undefined, reading: Reading, rules: Rules): Step => {
  const { at, period: name, spent, topUpFor, unit, version, window } = reading
  const { now, windowMs } = rules
  const book = reading.book ?? before?.book
  const all = (before?.periods ?? NONE).map((each) => (each.at > now + CLOCK_ERROR_MS ? timeless(each, now) : each))
  // A report that names no period, and the first that names one, go on with the present period.
  const known = all.find(({ period }) => !name || !period || isSamePeriod(period, name))
  const latest = known ?? firstPeriod(reading)
  const present = all[0] ?? latest
  // Float error is no change of limit.
  const limit = !reading.book && exact(reading.limit, unit) === exact(latest.limit, unit) ? latest.limit : reading.limit
  const report = limit === reading.limit ? reading : { ...reading, limit }

  const place = order(report, latest, windowMs)
  const hasEnded = hasPeriodEnded(all, latest, report, windowMs)
  const isBeforeChange = isBeforeLimitChange(latest, report, windowMs)
  const outdated = hasEnded ? "earlier_period" : isBeforeChange ? "before_change" : undefined
  const isOld = outdated !== undefined || place < 0
  // Totals mostly rise. So of two reports of which neither is the later, the higher stands, though both can fire.
  const isLower = report.kind !== "adjusted" && limit === latest.limit && exact(spent, unit) < exact(latest.spent, unit)
  const reason = outdated ?? (isOld || (place === 0 && isLower) ? "straggler" : undefined)
  const ignored = reason ? withIgnored(before, { reason, at, spent, limit, period: name }) : before?.ignored
  if (before && !known && reason) return { budget: { ...before, ignored, book }, fired: NONE, ignored: reason }

  const isPresent = latest === present || (!reason && takesOver(present, known, report, windowMs))
  const isNewest = isPresent && !reason && (place > 0 || at >= latest.at)
  const { about, subject } = isNewest || !before ? report : before
  const levels = rules.levelsOf({ about, subject, unit, window })
  // Receivers deduplicate by these ids, so what they derive from cannot change.
  const origin = reading.book ? `${name ?? ""} ${reading.book.openedAt}` : name
  const firstId = ({ event, threshold }: Level, under: number) =>
    origin === undefined || before?.retired.includes(origin)
      ? rules.uniqueId()
      : derivedId(event, about.scope, about.id, unit, window, origin, exact(under, unit), threshold)

  const covered = cover(latest, levels, unit, firstId)
  const period = periodOf(covered)
  // A period that seems to have ended may go on, if the next was mistyped. So its reports still re-arm.
  period.marks = rearm(covered, report, windowMs, isBeforeChange)
  if (!reason) believe(period, report, windowMs)
  else if (hasEnded && at > latest.at) period.ignoredSpent = Math.max(spent, latest.ignoredSpent ?? spent)
  // An old report can only show that the latest total, which arrived before it, was in a new dip.
  const total = isOld
    ? period
    : Object.assign(periodOf(period), { spent, at, version, topUpFor, isRefused: report.kind === "refused" })
  const mayFire = !isOld || (!hasEnded && period.marks !== covered.marks)
  const { fired, marks } = tell(total, mayFire ? levels : NONE, { unit, windowMs, firstId })
  period.marks = marks

  const others = all.filter((each) => each !== known)
  const [periods, retired] = withPeriod(others, period, isPresent, before?.retired ?? NONE)
  const hasFallen = report.kind === "settled" && version === undefined && spent < latest.spent * 0.9
  const fellFrom = hasFallen ? latest.spent : before?.fellFrom
  return { budget: { about, subject, unit, window, periods, retired, ignored, fellFrom, book }, fired, ignored: reason }
}

/** A report that `continues` the period with a total below this neither fires nor re-arms, so `advance` is its step. */
export const quietBelow = (period: Period, untold: ReadonlyArray<Level>, unit: Unit): number => {
  const { limit, spent } = period
  let below = Infinity
  for (const level of untold) {
    if (level.event === "budget.exhausted") continue
    const point = pointOf(level, period, unit)
    if (hasPlace(point, limit, unit)) below = Math.min(below, safelyBelow(spentAt(point, limit), unit))
  }
  for (const mark of period.marks) {
    if (mark.rearmed) continue
    if (isClear(mark, { kind: "settled", spent, limit, unit })) return -Infinity
    below = Math.min(below, disprovedAt(mark, limit))
  }
  return below
}
