/** Which levels a budget has reached, and which targets have yet to hear of them. */
import * as Arr from "effect/Array"
import type { Target } from "../../config/Settings.ts"
import type { Unit } from "../../events/Signal.ts"
import { leadOf, type Pace, rateOf } from "./forecast.ts"
import { hearerOf, type Level, NOBODY, type Point, reaches, spentAt, type WantedLevel } from "./levels.ts"
import { isTold, type Mark, markOf, NONE, type Period, type Rules, type State } from "./state.ts"

export interface Firing extends Level {
  readonly id: string
  readonly targets: ReadonlyArray<Target>
  /** On a forecast. */
  readonly runsOutInMs?: number
}

const UNWANTED_MARKS_KEPT = 1000
const FORMER_HEARERS_KEPT = 1000

/** A mean over less time than this says little. */
const LEAST_MEAN_MS = 10 * 60 * 1000

const meanRateOf = ({ at, baseline, changes, since, spent }: Period): number => {
  const ms = at - (changes[0]?.at ?? since)
  return baseline === undefined || since < 0 || ms < LEAST_MEAN_MS ? 0 : (spent - baseline) / ms
}

/** How long until the budget is spent at this pace, or else at its mean one, unless it has been, or resets first. */
export const runsOutInMs = (period: Period, pace: Pace | undefined): number | undefined => {
  const { at, limit, resetsAt = Infinity, spent } = period
  const ms = (limit - spent) / (pace ? rateOf(pace) : meanRateOf(period))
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
  // Just after a reset the pace is still the old one, and a forecast at zero could never be re-armed.
  const mayRunOut = pace && period.spent > 0 && runsOutInMs(period, pace) !== undefined
  if (leadOf(level) !== undefined && !mayRunOut) return false
  return level.event !== "budget.exhausted" && reaches(pointOf(level, period), period, unit)
}

const untoldOf = (level: WantedLevel, mark: Mark | undefined): ReadonlyArray<Target> => {
  if (mark === undefined) return level.targets
  if (mark.told === "everyone" || mark.told === level.hearers) return NONE
  const told = new Set(mark.told)
  return level.targets.filter((target) => !told.has(hearerOf(target)))
}

export const hasUntold = (period: Period, level: WantedLevel): boolean =>
  untoldOf(level, markOf(period, level)).length > 0

/** A target that has the level no more is still remembered, since it may only be missing from this report's route. */
const withHearers = (told: Mark["told"], { hearers }: WantedLevel): Mark["told"] => {
  if (told === "everyone") return told
  const present = new Set(hearers)
  return [...told.filter((hearer) => !present.has(hearer)).slice(-FORMER_HEARERS_KEPT), ...hearers]
}

/** The mark of a level that a target still has is never forgotten, or the level would fire again. */
const trimmed = (marks: ReadonlyArray<Mark>, levels: ReadonlyArray<Level>): ReadonlyArray<Mark> => {
  if (marks.length <= UNWANTED_MARKS_KEPT) return marks
  const wanted = new Set(levels.map(({ key }) => key))
  const forgotten = new Set(marks.filter(({ key }) => !wanted.has(key)).slice(0, -UNWANTED_MARKS_KEPT))
  return marks.filter((mark) => !forgotten.has(mark))
}

export const tell = (
  period: Period,
  reached: ReadonlyArray<WantedLevel>,
  { firstId, levels }: Rules
): { readonly period: Period; readonly fired: ReadonlyArray<Firing> } => {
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
        ? { ...mark, told: withHearers(mark.told, level) }
        : {
            key,
            event,
            threshold,
            point: pointOf(level, period),
            id,
            at,
            spent,
            limit: Math.max(limit, mark?.limit ?? 0),
            told: level.hearers
          }
    marks = [...marks.filter((other) => other !== mark), next]
    if (targets.length > 0)
      fired.unshift({ key, event, threshold, id, targets, runsOutInMs: pace && runsOutInMs(period, pace) })
  }
  return { period: marks === period.marks ? period : { ...period, marks: trimmed(marks, levels) }, fired }
}

/** The state as if `target` had not been told of the event `id`. */
export const untell = <S extends State>(state: S, target: string, id: string): S => {
  const untold = (mark: Mark): Mark =>
    mark.id !== id || mark.told === "everyone"
      ? mark
      : { ...mark, told: [...new Set(mark.told.map((each) => (each.split("\n")[0] === target ? NOBODY : each)))] }
  return { ...state, periods: Arr.map(state.periods, (period) => ({ ...period, marks: period.marks.map(untold) })) }
}
