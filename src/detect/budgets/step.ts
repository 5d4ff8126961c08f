/**
 * What one report does to a budget. It is pure, and the same in the cache and in the store.
 *
 * 1. Find the report's period.
 * 2. Ignore it if it is a straggler. Every such rule lasts one `reorder_window`, so none can silence a budget for good.
 * 3. Believe it, and re-arm the levels that the budget is really back under.
 * 4. Tell each target of the reached levels that it has not heard of, under one id for each crossing.
 */
import * as Arr from "effect/Array"
import type { Target } from "../../config/Settings.ts"
import type { IgnoredReason } from "../../events/Budget.ts"
import { derivedId } from "../../events/ids.ts"
import type { Unit } from "../../events/Signal.ts"
import { leadOf, type Pace, rateOf, sample } from "./forecast.ts"
import {
  exact,
  isLimited,
  isUnder,
  isWellUnder,
  type Level,
  type Point,
  reaches,
  spentAt,
  type Standing,
  type WantedLevel
} from "./levels.ts"
import { isEarlierPeriod, isSamePeriod } from "./periods.ts"

/** A level that has fired in a period. */
export interface Mark extends Level {
  /** Where the level stood when it fired. */
  readonly point: Point
  /** The id of its event. Once it is re-armed, the id of its next event. */
  readonly id: string
  readonly at: number
  readonly spent: number
  /** The highest limit under which it has fired. */
  readonly limit: number
  /** Target names; none once it is re-armed. */
  readonly told: ReadonlyArray<string> | "everyone"
}

/** A fall or a new limit. For one window, a report with the old `limit` and a total in this range is from before it. */
export interface Change {
  readonly at: number
  readonly limit: number
  readonly from: number
  readonly to: number
}

/** What is known of a budget under one label. Times are on the `DetectorState`'s clock. */
export interface Period extends Standing {
  readonly label?: string
  /** The times of its first report, of the latest that was believed, and of the latest that raised the total. */
  readonly since: number
  readonly at: number
  readonly raisedAt: number
  readonly resetsAt?: number
  readonly marks: ReadonlyArray<Mark>
  /** The newest first. */
  readonly changes: ReadonlyArray<Change>
  readonly paces: ReadonlyArray<Pace>
}

export interface Ignored extends Standing {
  readonly reason: IgnoredReason
  readonly at: number
  readonly label?: string
}

export interface State {
  /** The one with the latest report first. */
  readonly periods: Arr.NonEmptyReadonlyArray<Period>
  readonly ignored?: Ignored
}

export interface Reading extends Standing, Pick<Period, "label" | "at" | "resetsAt"> {
  readonly kind: "settled" | "adjusted" | "refused"
  readonly unit: Unit
}

export interface Rules {
  readonly levels: ReadonlyArray<WantedLevel>
  readonly windowMs: number
  readonly now: number
  /** The id of a level's first event under the report's period and limit. */
  readonly firstId: (level: Level) => string
}

export interface Firing extends Level {
  readonly id: string
  readonly targets: ReadonlyArray<Target>
  /** On a forecast. */
  readonly runsOutInMs?: number
}

export interface Step {
  readonly state: State
  /** In the order in which spending passed them. */
  readonly fired: ReadonlyArray<Firing>
  readonly ignored?: IgnoredReason
}

const PERIODS_KEPT = 8
const CHANGES_KEPT = 16
const UNWANTED_MARKS_KEPT = 1000
/** Replicas agree on the time to within this. */
const CLOCK_ERROR_MS = 2000
const LONG_AGO = -1e12

export const NONE: ReadonlyArray<never> = []

const compare = (a: number, b: number, unit: Unit) => (a === b ? 0 : Math.sign(exact(a, unit) - exact(b, unit)))

const whyIgnored = (period: Period, report: Reading, windowMs: number): IgnoredReason | undefined => {
  const { at, limit, spent, unit } = report
  const isOvertaken = at < period.at
  if (at < period.at - windowMs) return "straggler"
  // An adjustment is believed at once, unless a change or a crossing has come after it.
  if (report.kind === "adjusted") {
    const isOutdated = at <= (period.changes[0]?.at ?? -Infinity) || period.marks.some((mark) => at < mark.at)
    return isOvertaken && isOutdated ? "before_change" : undefined
  }

  const isFromBefore = (change: Change) =>
    compare(limit, change.limit, unit) === 0 &&
    (at < change.at || (at < change.at + windowMs && spent >= change.from && spent <= change.to))
  if (period.changes.some(isFromBefore)) return "before_change"

  const rise = compare(spent, period.spent, unit)
  if (rise < 0 && (isOvertaken || at < period.raisedAt + windowMs)) return "straggler"
  return rise === 0 && isOvertaken && compare(limit, period.limit, unit) !== 0 ? "before_change" : undefined
}

export const isTold = (mark: Mark | undefined, target?: string): boolean =>
  mark !== undefined &&
  (mark.told === "everyone" || (target === undefined ? mark.told.length > 0 : mark.told.includes(target)))

/** The next id is settled here, so that replicas agree on it even if the commit that fires it is lost. */
const rearm = (mark: Mark, at: number): Mark =>
  isTold(mark) ? { ...mark, id: derivedId(mark.id, at), told: NONE } : mark

/** The period with all its windows closed, so that the next report is believed. */
const timeless = (period: Period): Period => ({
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
const rearmEarlier = (period: Period, report: Reading): Period => ({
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
const disprovedAt = (mark: Mark, limit: number): number =>
  mark.event === "budget.exhausted" && isTold(mark) && mark.spent < limit * 0.75 ? mark.spent + limit / 4 : Infinity

const believe = (period: Period, report: Reading, { levels, windowMs }: Rules): Period => {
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
    at: Math.max(at, period.at),
    // A lower limit can fire a level as a rise does, so a lower total just after it is a straggler too.
    raisedAt: rise > 0 || limit < period.limit ? Math.max(at, period.raisedAt) : period.raisedAt,
    resetsAt: report.resetsAt ?? period.resetsAt,
    marks: marks.some(isDisproved) ? marks.map((mark) => (isDisproved(mark) ? rearm(mark, at) : mark)) : marks,
    changes,
    paces: sample(period.paces, levels, at, spent)
  }
}

/** How long until the budget is spent at this pace, unless it has been, or resets first. */
export const runsOutInMs = ({ at, limit, resetsAt = Infinity, spent }: Period, pace: Pace): number | undefined => {
  const ms = (limit - spent) / rateOf(pace)
  return ms > 0 && at + ms < (resetsAt > at ? resetsAt : Infinity) ? ms : undefined
}

const paceOf = ({ paces }: Period, level: Level) => paces.find(({ lead }) => lead === leadOf(level))

/** Where a level stands now. A forecast stands at the amount that its lead would use up. */
export const pointOf = (level: Level, period: Period): Point => {
  const { threshold = 100 } = level
  if (typeof threshold === "number" || !("runs_out_within" in threshold)) return threshold
  const pace = paceOf(period, level)
  // It stays above zero spent, so that a reset can re-arm it.
  return { remaining: Math.min(pace ? rateOf(pace) * pace.lead * 1000 : 0, period.limit - period.spent / 2) }
}

/** Whether the total is at a level. Only a refusal reaches `budget.exhausted`. */
export const isReached = (level: Level, period: Period, unit: Unit): boolean => {
  const pace = paceOf(period, level)
  if (leadOf(level) !== undefined && (!pace || runsOutInMs(period, pace) === undefined)) return false
  return level.event !== "budget.exhausted" && reaches(pointOf(level, period), period, unit)
}

const untoldOf = (level: WantedLevel, mark: Mark | undefined): ReadonlyArray<Target> => {
  if (mark === undefined) return level.targets
  if (mark.told === "everyone" || mark.told === level.names) return NONE
  const told = new Set(mark.told)
  return level.targets.filter(({ name }) => !told.has(name))
}

export const markOf = ({ marks }: Period, { key }: Level): Mark | undefined => marks.find((mark) => mark.key === key)

export const hasUntold = (period: Period, level: WantedLevel): boolean =>
  untoldOf(level, markOf(period, level)).length > 0

/** The mark of a level that a target still has is never forgotten, or the level would fire again. */
const trimmed = (marks: ReadonlyArray<Mark>, levels: ReadonlyArray<Level>): ReadonlyArray<Mark> => {
  if (marks.length <= UNWANTED_MARKS_KEPT) return marks
  const wanted = new Set(levels.map(({ key }) => key))
  const forgotten = new Set(marks.filter(({ key }) => !wanted.has(key)).slice(0, -UNWANTED_MARKS_KEPT))
  return marks.filter((mark) => !forgotten.has(mark))
}

const tell = (period: Period, reached: ReadonlyArray<WantedLevel>, { firstId, levels }: Rules) => {
  const { at, limit, spent } = period
  const heightOf = (level: Level) =>
    level.event === "budget.exhausted" ? Number.MAX_VALUE : spentAt(pointOf(level, period), limit)
  const fired: Array<Firing> = []
  const satisfied = new Set<Target>()
  let { marks } = period

  for (const level of reached.toSorted((a, b) => heightOf(a) - heightOf(b)).reverse()) {
    const { event, key, threshold } = level
    const [mark, pace] = [markOf(period, level), paceOf(period, level)]
    const untold = untoldOf(level, mark)
    const canBeJumped = event === "budget.threshold" && pace === undefined
    const targets = canBeJumped ? untold.filter((target) => !satisfied.has(target)) : untold
    if (canBeJumped) for (const target of level.targets) if (target.onJump === "highest") satisfied.add(target)
    if (untold.length === 0) continue

    const id = mark && (isTold(mark) || limit <= mark.limit) ? mark.id : firstId(level)
    const next: Mark =
      mark && isTold(mark)
        ? { ...mark, told: [...mark.told, ...untold.map(({ name }) => name)] }
        : {
            key,
            event,
            threshold,
            point: pointOf(level, period),
            id,
            at,
            spent,
            limit: Math.max(limit, mark?.limit ?? 0),
            told: level.names
          }
    marks = [...marks.filter((other) => other !== mark), next]
    if (targets.length > 0)
      fired.unshift({ key, event, threshold, id, targets, runsOutInMs: pace && runsOutInMs(period, pace) })
  }
  return { period: marks === period.marks ? period : { ...period, marks: trimmed(marks, levels) }, fired }
}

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
    const { fired, period } = tell(known, exhausted, rules)
    return { state: { periods: [period, ...others], ignored }, fired, ignored: reason }
  }

  const start = known ?? { spent, limit, since: at, at, raisedAt: at, marks: NONE, changes: NONE, paces: NONE }
  const believed = believe(start, report, rules)
  const reached = [...levels.filter((level) => isReached(level, believed, unit)), ...exhausted]
  const { fired, period } = tell(believed, reached, rules)
  return { state: { periods: [period, ...others.slice(0, PERIODS_KEPT - 1)], ignored: before?.ignored }, fired }
}

/** An amount below `amount` by more than rounding could make up. */
const safelyBelow = (amount: number, unit: Unit): number =>
  amount - Math.abs(amount) * 1e-7 - (exact(1, unit) === 1 ? 2 : 2e-6)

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
