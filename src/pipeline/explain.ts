/** Why a subject did or did not get an event, in words that an operator can act on. */
import * as Order from "effect/Order"
import { spellDuration } from "../config/schema/durations.ts"
import type { Route } from "../config/Settings.ts"
import {
  fixedPointOf,
  hearerOf,
  leadMsOf,
  type Level,
  sortOf,
  spentAt,
  type WantedLevel
} from "../detect/budgets/levels.ts"
import { type Budget, isTold, LONG_AGO, type Mark, markOf, type Period } from "../detect/budgets/state.ts"
import { cover, isReached } from "../detect/budgets/tell.ts"
import type { Note } from "../detect/notes.ts"
import { type IgnoredReason, isKept, type Reason, type SubjectRef, type Terms } from "../events/Budget.ts"
import { kindOf } from "../events/Event.ts"
import type { DeliveryRecord } from "../events/History.ts"
import { formatAmount, formatFigure } from "../events/money.ts"
import type { Unit } from "../events/Signal.ts"
import { isoSeconds } from "../events/time.ts"
import { DELIVERIES_EXPLAINED, firedOf } from "./arrivals.ts"

export interface Evidence extends SubjectRef {
  readonly budgets: ReadonlyArray<{ readonly budget: Budget; readonly levels: ReadonlyArray<WantedLevel> }>
  /** The terms of the budgets that Tollbell keeps for it. */
  readonly kept: ReadonlyArray<Terms>
  readonly notes: ReadonlyArray<Note>
  /** When the ledger found its sums unreadable. */
  readonly lostAt?: number
  /** It is a team whose keys have been reported. */
  readonly hasKeys: boolean
  /** Its own latest, newest first. */
  readonly deliveries: ReadonlyArray<DeliveryRecord>
  /** As `deliveriesAbout` gives them. */
  readonly history: ReadonlyArray<DeliveryRecord>
  /** As `unarrived` gives them. */
  readonly undelivered: ReadonlyArray<DeliveryRecord>
  /** Deliveries from before this time on the budgets' clock are pruned. */
  readonly keptSince: number
  readonly targets: ReadonlyArray<Route>
  readonly isPaused: (target: string) => boolean
  readonly cooldownMs: number
  readonly reorderWindowMs: number
  readonly now: number
}

const NAMES_SHOWN = 5

const listed = (names: ReadonlyArray<string>): string =>
  names.slice(0, NAMES_SHOWN).join(", ") + (names.length > NAMES_SHOWN ? ` and ${names.length - NAMES_SHOWN} more` : "")

/** A forecast has no place until it fires, and comes first. */
export const inSpendingOrder = ({ limit }: Period, unit: Unit): Order.Order<Level> =>
  Order.mapInput(Order.tuple(Order.number, Order.number), (level: Level): readonly [number, number] => {
    const leadMs = leadMsOf(level)
    const place = spentAt(fixedPointOf(level, unit), limit)
    return leadMs === undefined ? [place, Number(level.threshold === undefined)] : [-Infinity, -leadMs]
  })

const levelName = ({ event, threshold }: Pick<Level, "event" | "threshold">, unit: Unit): string => {
  if (threshold === undefined) return "the first refused request"
  if (typeof threshold === "number") return event === "quota_low" ? `${threshold}% (quota_low)` : `${threshold}%`
  if ("remaining" in threshold) return `${formatAmount(threshold.remaining, threshold.unit ?? unit)} left`
  if ("spent" in threshold) return `${formatAmount(threshold.spent, threshold.unit ?? unit)} spent`
  return `a forecast of running out within ${spellDuration(Math.round(threshold.runs_out_within * 1000))}`
}

const stragglers: Readonly<Record<IgnoredReason, string>> = {
  straggler: "it was older than the latest report, or lower than one from just before",
  before_change: "it had the limit from before a recent change",
  earlier_period: "a later period had just begun"
}

/** The targets that a level's event has not reached. One that got no event for it was to hear of it from a deeper one. */
const lacking = (budget: Budget, mark: Mark | undefined, { history, undelivered }: Evidence): ReadonlySet<string> => {
  const firedWith = firedOf(budget).flatMap(({ fired, id }) => (fired.at === mark?.fired.at ? id : []))
  const offered = new Set(history.flatMap(({ event, target }) => (event.id === mark?.id ? target : [])))
  const stands = ({ event, target }: DeliveryRecord) =>
    offered.has(target) ? event.id === mark?.id : [...firedWith, mark?.coveredBy].includes(event.id)
  return new Set(undelivered.filter(stands).map(({ target }) => target))
}

/** How a level is named, and how it is said that a budget has not reached it. */
const wordsFor = (level: Level, { unit, window }: Budget, { kept }: Evidence): readonly [string, string] => {
  const name = levelName(level, unit)
  if (level.threshold === undefined) {
    return isKept(kept, { unit, window: window || undefined })
      ? ["its limit", "It has not reached its limit"]
      : [name, "No request has been refused for lack of budget"]
  }
  const leadMs = leadMsOf(level)
  if (leadMs === undefined) return [name, `It has not reached ${name}`]
  return [name, `It is not on pace to run out within ${spellDuration(Math.round(leadMs))}`]
}

function* ofLevel(level: WantedLevel, budget: Budget, period: Period, evidence: Evidence): Generator<Reason> {
  const { event, targets, threshold } = level
  const mark = markOf(period, level)
  const [name, notReached] = wordsFor(level, budget, evidence)
  const namesIf = (wasTold: boolean) =>
    targets.filter((target) => isTold(mark, hearerOf(target)) === wasTold).map((target) => target.name)
  const lacks = lacking(budget, mark, evidence)
  const [told, untold] = [namesIf(true).filter((target) => !lacks.has(target)), namesIf(false)]
  if (told.length > 0) {
    const doubt = mark && mark.fired.at < evidence.keptSince ? " The history no longer says whether it arrived." : ""
    const message = `Already told of ${name}: ${listed(told)}.${doubt}`
    yield { reason: "already_told", message, event, threshold, targets: told }
  }
  if (untold.length === 0) return
  const isDue = isReached(level, period, budget.unit)
  // A reset by hand re-arms with no wait.
  const mayWait = mark?.rearmed !== undefined && mark.rearmed.at > LONG_AGO.at
  const wait = mayWait ? ` that comes over ${spellDuration(evidence.reorderWindowMs)} after its fall` : ""
  const message = isDue
    ? `The next report${wait} will tell ${listed(untold)} of ${name}.`
    : `${notReached}, which ${listed(untold)} would hear of.`
  yield { reason: isDue ? "not_yet_told" : "under_level", message, event, threshold, targets: untold }
}

function* ofBudget({ budget, levels }: Evidence["budgets"][number], evidence: Evidence): Generator<Reason> {
  const { about, fellFrom, ignored = [], periods, unit, window } = budget
  const period = cover(periods[0], levels, unit, () => "")
  const it = `Its ${[window, unit].filter(Boolean).join(" ")} budget`
  for (const { at, reason, spent } of ignored) {
    const report = `A report of ${formatAmount(spent, unit)} at ${isoSeconds(at)}`
    yield { reason: "straggler", message: `${report} was ignored as a straggler: ${stragglers[reason]}.` }
  }
  // A running total soon outgrows a small fall.
  if (fellFrom !== undefined && Math.max(fellFrom, period.spent) < Math.min(period.limit / 10, fellFrom * 10)) {
    const message = `${it} has fallen from ${formatAmount(fellFrom, unit)}, as if spent were each request's cost. It must be the running total. To have Tollbell keep that, report usageRecorded.`
    yield { reason: "looks_like_cost", message }
  }
  if (levels.length === 0) {
    const team = about.team === undefined ? "" : ` Its team is ${about.team}.`
    return yield { reason: "no_subscriber", message: `${it} matches no target's filter, events and thresholds.${team}` }
  }
  const isSoft = period.limit === Infinity
  const inForce = levels.filter((level) => !isSoft || sortOf(level) === "spent")
  if (inForce.length < levels.length) {
    yield { reason: "unlimited", message: `${it} has no limit, so only a threshold of an amount spent can fire.` }
  }

  const standing = isSoft
    ? `${it} is at ${formatAmount(period.spent, unit)}`
    : `${it} is at ${formatFigure(period.spent, unit)} of ${formatAmount(period.limit, unit)}`
  const [first, ...rest] = inForce
    .toSorted(inSpendingOrder(period, unit))
    .flatMap((level) => [...ofLevel(level, budget, period, evidence)])
  if (first) yield { ...first, message: `${standing}. ${first.message}` }
  yield* rest
}

const ofNote = ({ at, detail, reason }: Note): Reason => {
  const messages = {
    malformed: `A malformed ${detail}.`,
    no_budget: "A usage was not counted, since no subject that it named had a budget in the file or from setBudget.",
    no_room:
      "A usage was not counted, since the memory store holds no more sums: raise max_subjects, or use a durable store.",
    closed_period: "A usage was not counted, since its at lies before the previous period.",
    no_subscriber: `No target took its ${detail} event.`,
    not_callers_doing: `A refusal with the reason ${detail} was not the caller's doing, and made no event.`,
    unpriced_model: `The model ${detail} has no price, so its usage added no dollars. Add it to notifications.prices.`
  }
  return { reason, message: `${isoSeconds(at)}: ${messages[reason]}` }
}

const ofDelivery = (delivery: DeliveryRecord, evidence: Evidence): Reason => {
  const { attempts, event, handled, offeredAt, state, target } = delivery
  const last = attempts.at(-1)
  const threshold = "threshold" in event ? event.threshold : undefined
  const whose = event.subject?.scope === evidence.scope ? "" : ` about the key ${event.subject?.id}`
  const isWarning = event.name === "budget.threshold" && state !== "delivered"
  const message = [
    `${isoSeconds(offeredAt)}: ${event.name}${whose} to ${target} is ${state}.`,
    isWarning && `It has not heard of ${levelName({ event: event.name, threshold }, event.unit)}.`,
    handled === "dismissed" && "It was dismissed.",
    state === "pending" && evidence.isPaused(target) && "The target is paused.",
    last?.failure && `The last attempt failed: ${[last.failure, last.status, last.detail].filter(Boolean).join(" ")}.`
  ]
  return { reason: state, message: message.filter(Boolean).join(" "), event: event.name, threshold, targets: [target] }
}

export function* explain(evidence: Evidence): Generator<Reason> {
  const { budgets, cooldownMs, deliveries, hasKeys, lostAt, notes, now, scope, targets, undelivered } = evidence
  for (const delivery of undelivered.slice(0, DELIVERIES_EXPLAINED)) yield ofDelivery(delivery, evidence)
  if (lostAt !== undefined) {
    const message = `${isoSeconds(lostAt)}: Its sums could not be read, and started again from zero. Set its own budgets and credit again.`
    yield { reason: "sums_lost", message }
  }
  if (budgets.length + notes.length + deliveries.length === 0) {
    return yield hasKeys
      ? { reason: "keys_only", message: "Its keys have been reported, and the team has no budget of its own." }
      : { reason: "never_reported", message: `No signal about this ${scope} has been reported.` }
  }
  yield* notes.map(ofNote)

  const lacksTeam =
    budgets.some(({ budget }) => budget.about.team === undefined) ||
    notes.some(({ hasTeam, reason }) => reason === "no_subscriber" && !hasTeam)
  if (scope === "key" && lacksTeam && targets.some(({ filter }) => filter?.teams.size)) {
    yield { reason: "no_team", message: "It was reported with no team, so no target that filters by team hears of it." }
  }
  const named = budgets.find(({ budget }) => budget.subject.team !== undefined)?.budget.subject.team
  if (scope !== "key" && named !== undefined) {
    const message = `It names the team ${named}, but only a key belongs to a team, so a target that filters by team misses it. List it under the target's ${scope}s.`
    yield { reason: "no_team", message }
  }
  for (const budget of budgets) yield* ofBudget(budget, evidence)

  const repeating = deliveries.map(({ event }) => event).filter(({ name }) => kindOf(name) === "repeating")
  for (const name of new Set(repeating.map((event) => event.name))) {
    const endsAt =
      Math.max(...repeating.filter((event) => event.name === name).map((event) => event.occurredAt)) + cooldownMs
    if (endsAt <= now) continue
    yield {
      reason: "in_cooldown",
      message: `Until ${isoSeconds(endsAt)}, further ${name} events are only counted.`,
      event: name
    }
  }
  for (const delivery of deliveries.filter(({ state }) => state === "delivered")) yield ofDelivery(delivery, evidence)
}
