/** What one report does to a budget. Pure, and the same whether the state is in memory or in the store. */
import type { Unit } from "../../events/Signal.ts"
import { exact, percentOf, reaches, safelyBelow, spentAt, type Standing, type Threshold } from "./amounts.ts"

/** What has been said about a budget under one limit. */
export interface Marks {
  /** Every percentage up to this one. */
  readonly percent: number
  /** Every `remaining` down to this one. */
  readonly remaining?: number
  readonly low: boolean
  readonly exhausted: boolean
}

export interface Position extends Standing {
  readonly period?: string
}

/** A limit as it was left. `leftAt` is on the clock that the state lives by. */
interface Former extends Standing {
  readonly marks: Marks
  readonly leftAt: number
}

export interface State extends Position {
  readonly marks: Marks
  /** The other limits seen in this period, the latest first. */
  readonly earlier: ReadonlyArray<Former>
}

export interface Reading extends Position {
  readonly unit: Unit
  readonly refused: boolean
}

/** The points at which some target wants to hear of a budget. */
export interface Levels {
  readonly thresholds: ReadonlyArray<Threshold>
  /** The percentage of `quota_low`, if any target wants that. */
  readonly low?: number
  readonly exhausted: boolean
}

export interface Step {
  readonly state: State
  /** In no particular order. */
  readonly crossed: ReadonlyArray<Threshold>
  readonly low: boolean
  readonly exhausted: boolean
}

const LIMITS_KEPT = 16

/** For this long after a limit has changed, a report that carries it may come from a worker that has not yet heard. */
const STRAGGLING_MS = 5 * 60_000

export const unmarked: Marks = { percent: 0, low: false, exhausted: false }
const noLimits: State["earlier"] = []

const isMarked = (threshold: Threshold, marks: Marks) =>
  typeof threshold === "number" ? threshold <= marks.percent : threshold.remaining >= (marks.remaining ?? Infinity)

const mark = (marks: Marks, threshold: Threshold): Marks =>
  typeof threshold === "number"
    ? { ...marks, percent: Math.max(marks.percent, threshold) }
    : { ...marks, remaining: Math.min(marks.remaining ?? Infinity, threshold.remaining) }

/** Keeps the marks of what `standing` still reaches, also of a percentage that no target wants at the moment. */
const rearm = (marks: Marks, standing: Standing, unit: Unit, levels: Levels): Marks => {
  const percent = Math.min(marks.percent, percentOf(standing, unit))
  const low = marks.low && reaches(levels.low ?? 0, standing, unit)
  return levels.thresholds
    .filter((threshold) => isMarked(threshold, marks) && reaches(threshold, standing, unit))
    .reduce(mark, percent > 0 || low ? { ...unmarked, percent, low } : unmarked)
}

const shapeOf = (label: string) => label.replace(/\d+/g, "0")
const padded = (label: string) => label.replace(/\d+/g, (digits) => digits.padStart(20, "0"))

/** Labels that differ only in their numbers compare by value, so that `2027-9` comes before `2027-10`. */
export const comparePeriods = (a: string, b: string): number => {
  if (a === b) return 0
  const [left, right] = shapeOf(a) === shapeOf(b) ? [padded(a), padded(b)] : [a, b]
  return left === right ? 0 : left < right ? -1 : 1
}

const hasFallen = (from: Standing, to: Reading) =>
  (exact(from.spent, to.unit) - exact(to.spent, to.unit)) * 10 > exact(to.limit, to.unit)

/** With no period, a fall is a reset, unless it looks like a report from just before the limit changed. */
const isReset = (state: State, report: Reading, recent: Former | undefined) =>
  hasFallen(state, report) && (!recent || hasFallen(recent, report) || state.spent - report.spent > report.limit)

/** The state before anything is crossed, or nothing for a report that is late. */
const follow = (state: State, report: Reading, levels: Levels, now: number): State | undefined => {
  const { limit, spent, unit } = report
  const period = report.period ?? state.period
  const order = report.period && state.period ? comparePeriods(report.period, state.period) : undefined
  if (order !== undefined && order !== 0) {
    return order > 0 ? { spent, limit, period, marks: unmarked, earlier: noLimits } : undefined
  }

  const change = Math.sign(exact(limit, unit) - exact(state.limit, unit))
  const known = state.earlier.find((other) => exact(other.limit, unit) === exact(limit, unit))
  const kept = change > 0 ? { ...state.marks, remaining: undefined } : state.marks
  // Within a period a limit names its events, so however late it comes back, they have been said.
  const recent = known && (order === 0 || now - known.leftAt < STRAGGLING_MS) ? known : undefined
  if (order === undefined && isReset(state, report, recent)) {
    return { spent, limit, period, marks: rearm(kept, report, unit, levels), earlier: noLimits }
  }

  const isBehind = exact(spent, unit) < exact(state.spent, unit)
  // A refusal can be for a request that would not fit, so one with less spent is still news.
  if (change === 0) return isBehind ? (report.refused ? state : undefined) : { ...state, spent, limit, period }
  if (isBehind && (recent || (change < 0 && !report.refused))) return undefined

  const left = { spent: state.spent, limit: state.limit, marks: state.marks, leftAt: now }
  const earlier = [left, ...state.earlier.filter((other) => other !== known)].slice(0, LIMITS_KEPT)
  const carried = change > 0 ? rearm(kept, { spent: Math.min(spent, state.spent), limit }, unit, levels) : kept
  if (!known) return { spent, limit, period, marks: carried, earlier }
  // A threshold fires once per limit, whereas every raise re-arms the first refusal.
  const marks: Marks = {
    percent: Math.max(known.marks.percent, carried.percent),
    remaining: known.marks.remaining,
    low: known.marks.low || carried.low,
    exhausted: recent ? known.marks.exhausted : carried.exhausted
  }
  return { spent, limit, period, marks, earlier }
}

/** Nothing for a report that is late. */
export const step = (before: State | undefined, report: Reading, levels: Levels, now: number): Step | undefined => {
  const { limit, period, spent, unit } = report
  const state = before
    ? follow(before, report, levels, now)
    : { spent, limit, period, marks: unmarked, earlier: noLimits }
  if (!state) return undefined

  const { marks } = state
  const crossed = levels.thresholds.filter((each) => !isMarked(each, marks) && reaches(each, report, unit))
  const low = !marks.low && levels.low !== undefined && reaches(levels.low, report, unit)
  const exhausted = !marks.exhausted && levels.exhausted && report.refused
  if (crossed.length === 0 && !low && !exhausted) return { state, crossed, low, exhausted }
  const said = crossed.reduce(mark, { ...marks, low: marks.low || low, exhausted: marks.exhausted || exhausted })
  return { state: { ...state, marks: said }, crossed, low, exhausted }
}

/** While the limit and the period stay, a total below this crosses nothing. */
export const quietBelow = ({ limit, marks }: State, unit: Unit, levels: Levels): number => {
  let next = marks.low || levels.low === undefined ? Infinity : spentAt(levels.low, limit)
  for (const threshold of levels.thresholds) {
    if (!isMarked(threshold, marks)) next = Math.min(next, spentAt(threshold, limit))
  }
  return next === Infinity || limit === 0 ? Infinity : safelyBelow(next, unit)
}
