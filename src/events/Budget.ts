/** What an operator can learn about budgets and subjects. Times are Unix milliseconds. */
import type { EventName, EventType, Subject, Threshold } from "./Event.ts"
import type { DeliveryRecord } from "./History.ts"
import type { Amount, Id, Instant, SubjectScope, Unit } from "./Signal.ts"

/**
 * The kinds of straggler: a total that is lower or older than the one known, a report from before a fall or a new
 * limit, and a report from the last period just after a new one began.
 */
export const ignoredReasons = ["straggler", "before_change", "earlier_period"] as const
export type IgnoredReason = (typeof ignoredReasons)[number]

export interface FiredLevel {
  readonly event: EventName
  readonly threshold?: Threshold
  /** Left out, as is `at`, if it fired under version 0.1. */
  readonly eventId?: string
  readonly at?: number
  /** Those that have been told. `*` is every target. */
  readonly targets: ReadonlyArray<string>
}

export interface IgnoredReport {
  readonly reason: IgnoredReason
  readonly at: number
  readonly spent: number
  readonly limit?: number
  readonly period?: string
}

export interface BudgetStatus extends Subject {
  readonly unit: Unit
  readonly window?: string
  readonly period?: string
  readonly spent: number
  /** Left out, as is `percent`, if the budget is unlimited. */
  readonly limit?: number
  readonly percent?: number
  readonly resetsAt?: number
  /** Its period has ended since the last report, so the figures are those of the period before. */
  readonly hasReset?: true
  /** When its key was deleted. */
  readonly deletedAt?: number
  /** At its recent pace, while a target asks for a forecast. */
  readonly runsOutAt?: number
  readonly reportedAt: number
  /** The levels that have fired in this period, and are not re-armed. */
  readonly fired: ReadonlyArray<FiredLevel>
  /** The last report that was not believed. */
  readonly ignored?: IgnoredReport
  /** Up to four from before that, newest first. */
  readonly ignoredEarlier?: ReadonlyArray<IgnoredReport>
}

/** Every field that is given must match. */
export interface BudgetQuery {
  /** Part of a subject's id or name, in any letter case. One page looks through 20,000 budgets, so it can be short. */
  readonly search?: string
  /** A subject's id. */
  readonly subject?: string
  /** A team's own budgets, and its keys'. */
  readonly team?: string
  readonly scope?: SubjectScope
  readonly minPercent?: number
  /** The `next` of the page before. */
  readonly after?: string
  /** 100 unless given, and 1,000 at most. */
  readonly limit?: number
}

/** What a `search` looks through. */
export const wordsOf = ({ id, name }: Pick<Subject, "id" | "name">): string =>
  (name === undefined ? id : `${id} ${name}`).toLowerCase()

export interface BudgetPage {
  readonly budgets: ReadonlyArray<BudgetStatus>
  /** Left out on the last page. */
  readonly next?: string
}

export type SubjectRef = Pick<Subject, "scope" | "id">

export const keptUnits = ["usd", "tokens", "requests"] as const
/** What Tollbell can sum from usage. */
export type KeptUnit = (typeof keptUnits)[number]

export const recurrences = ["day", "week", "month"] as const

/** A budget that Tollbell keeps. */
export interface Terms {
  readonly limit: number
  readonly unit: KeptUnit
  /** Left out, the budget is prepaid and never resets. */
  readonly every?: (typeof recurrences)[number]
  readonly timeZone?: string
  /** ISO 8601. With no offset, it is in `timeZone`. */
  readonly anchor?: string
}

/** What `setBudget` takes: the keys of a budget in the file. */
export interface BudgetTerms extends Pick<Terms, "every"> {
  readonly limit: Amount
  /** `usd` unless given. */
  readonly unit?: KeptUnit
  /** Such as `Asia/Tokyo`; UTC unless given. */
  readonly time_zone?: string
  /** The start of any one period, for a plan that is billed from the 17th. */
  readonly anchor?: Instant
}

/** Raises the prepaid balance or, with none, the present period's limit. It needs one of the last two fields. */
export interface Credit {
  readonly scope: SubjectScope
  readonly id: Id
  readonly amount: Amount
  /** `usd` unless given. */
  readonly unit?: KeptUnit
  /** The id of the event that it answers. If the budget is still at that level, a new event follows. */
  readonly topUpFor?: string
  /** A repeat is known by this, or else by `topUpFor`. */
  readonly idempotencyKey?: Id
}

export const reasonCodes = [
  "never_reported",
  "keys_only",
  "malformed",
  "not_callers_doing",
  "unpriced_model",
  "no_budget",
  "no_room",
  "closed_period",
  "sums_lost",
  "looks_like_cost",
  "no_team",
  "no_subscriber",
  "unlimited",
  "under_level",
  "not_yet_told",
  "already_told",
  "straggler",
  "in_cooldown",
  "pending",
  "delivered",
  "dead",
  "dropped",
  "abandoned"
] as const

/** One reason why an event was or was not sent. */
export interface Reason {
  readonly reason: (typeof reasonCodes)[number]
  /** The same as a sentence. It can hold users' text. */
  readonly message: string
  readonly event?: EventType
  readonly threshold?: Threshold
  readonly targets?: ReadonlyArray<string>
}

export interface Explanation extends SubjectRef {
  readonly reasons: ReadonlyArray<Reason>
  readonly budgets: ReadonlyArray<BudgetStatus>
  /** The budgets that Tollbell keeps for it: its `own`, or the file's. A limit is without credit. */
  readonly kept: ReadonlyArray<Terms & { readonly own: boolean }>
  /** The latest, newest first. */
  readonly deliveries: ReadonlyArray<DeliveryRecord>
  /** The latest delivery of events that their targets have never had, the gravest first. For a team, its keys' too. */
  readonly undelivered: ReadonlyArray<DeliveryRecord>
}

/** How much `erase` removed. */
export interface Erasure {
  readonly budgets: number
  readonly deliveries: number
}

/** Completes "must be …", for a gateway's total of a budget that Tollbell keeps. */
export const NOT_A_TOTAL = "usage or credit, since Tollbell keeps this budget's total"

/** Whether a gateway's total is that of one of its subject's kept `budgets`. With no window, it is that of any. */
export const isKept = (
  budgets: ReadonlyArray<Terms> | undefined,
  { unit, window }: { readonly unit: Unit; readonly window?: string }
): boolean => budgets?.some((terms) => terms.unit === unit && (window ?? terms.every) === terms.every) ?? false
