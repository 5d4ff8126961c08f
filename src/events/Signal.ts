/** The facts that a gateway reports. Only the fields listed here are ever read. */
import type { BigDecimal, DateTime, Duration } from "./effectValues.ts"

/** A number, a BigInt, a decimal string such as `"12.50"`, or Effect's `BigDecimal`. */
export type Amount = number | bigint | string | BigDecimal

/** An amount of seconds, or Effect's `Duration`. */
export type Seconds = Amount | Duration

/** A whole number stands for its digits. */
export type Id = string | number | bigint

/** Unix milliseconds, ISO 8601, a `Date` or Effect's `DateTime`. A time with no zone is UTC. */
export type Instant = number | string | Date | DateTime

export const scopes = ["key", "group", "team", "user", "end_user", "organization"] as const
/** What a budget belongs to. */
export type SubjectScope = (typeof scopes)[number]

/** The key of a target, or of a link, that lists each scope's subjects. */
export const subjectLists = ["keys", "teams", "groups", "users", "end_users", "organizations"] as const
export type SubjectList = (typeof subjectLists)[number]

/** The field of a usage that names each scope's subject, the narrowest first. */
export const subjectFields = [
  ["end_user", "endUser"],
  ["key", "keyId"],
  ["user", "user"],
  ["group", "group"],
  ["team", "team"],
  ["organization", "organization"]
] as const
export type SubjectField = (typeof subjectFields)[number][1]

export const units = ["usd", "usd_micros", "tokens", "requests", "credits"] as const
/** What a budget counts: one of `units`, or an ISO 4217 code such as `eur`. */
export type Unit = (typeof units)[number] | (string & {})

/** ISO 4217 gains codes faster than a runtime's list of them does, so a currency is known by its shape. */
export const UNIT_PATTERN: RegExp = new RegExp(`^(${units.join("|")}|[a-z]{3})$`)

export const reasons = ["limit", "store_unavailable", "tracker_full", "upstream"] as const
/** Why a request was refused. Only `limit`, the default, is the caller's doing and makes an event. */
export type Reason = (typeof reasons)[number]

export const keyChanges = ["disabled", "rotated", "deleted"] as const
export type KeyChange = (typeof keyChanges)[number]

/** The most refusals that one signal may stand for. */
export const MAX_COUNT = 10_000

/** The gateway refused a request for going too fast. */
export interface RateLimited {
  /** The limit that refused, such as `rpm`. */
  readonly limitType: string
  /** The key's identifier, never the key itself. */
  readonly keyId?: Id
  /** The key's name, or without a key the team's. */
  readonly name?: string
  readonly team?: Id
  readonly limit?: Amount | null
  readonly remaining?: Amount
  readonly retryAfterSeconds?: Seconds
  readonly window?: string
  readonly dimension?: string
  readonly reason?: Reason
  /** How many refusals it stands for; 1 unless given. */
  readonly count?: Amount
}

/** The gateway booked a request against a budget, which is identified by `scope`, `id`, `unit` and `window`. */
export interface BudgetSettled {
  readonly scope: SubjectScope
  readonly id: Id
  /** The running total, not an increment. Below zero, it is credit. */
  readonly spent: Amount
  /** Left out, `null`, -1 or infinite, the budget is unlimited. */
  readonly limit?: Amount | null
  readonly name?: string
  readonly team?: Id
  /** `usd` unless given. */
  readonly unit?: Unit
  /** Names one run of the counter, such as `2027-01`. */
  readonly period?: Id
  readonly window?: string
  /** A whole number that the gateway's ledger raises with each write to this budget. It says which report is later. */
  readonly version?: Amount
  /** When the total was read; now, unless given. */
  readonly at?: Instant
  readonly resetsAt?: Instant
  /** How stale the total may be, if that is longer than `reorder_window`. It takes that window's place for this report. */
  readonly lagSeconds?: Seconds
}

/** The gateway refunded, recharged or reset a budget. */
export interface BudgetAdjusted extends BudgetSettled {
  /** The id of the event that this top-up answers. If the budget is still at that level, a new event follows. */
  readonly topUpFor?: string
}

/** The gateway refused a request because its budget is spent. */
export interface BudgetRefused extends BudgetSettled {
  readonly limitType?: string
  readonly retryAfterSeconds?: Seconds
  readonly dimension?: string
  readonly reason?: Reason
  /** How many refusals it stands for; 1 unless given. */
  readonly count?: Amount
}

interface NamedSubjects {
  readonly keyId?: Id
  readonly team?: Id
  readonly group?: Id
  readonly user?: Id
  readonly endUser?: Id
  readonly organization?: Id
}

/** What one request used. It adds to the budgets that Tollbell keeps for each subject that it names, one at least. */
export interface UsageRecorded extends NamedSubjects {
  /** A usage with an id counts once, however often it is reported within 24 hours. */
  readonly id?: Id
  /** It counts in the period of this time; now, unless given. */
  readonly at?: Instant
  /** In dollars, to a billionth. Below zero, it is a refund. Left out, the tokens are priced by `model`. */
  readonly cost?: Amount
  readonly model?: string
  readonly provider?: string
  /** With the cached ones. */
  readonly inputTokens?: Amount
  readonly outputTokens?: Amount
  readonly cachedInputTokens?: Amount
  /** In place of the three counts: the `usage` of an OpenAI, Anthropic or AI SDK reply, or Gemini's `usageMetadata`. */
  readonly usage?: object | null
}

/** An administrator disabled, rotated or deleted a key. */
export interface KeyChanged {
  readonly change: KeyChange
  readonly id: Id
  readonly name?: string
  readonly team?: Id
  readonly spent?: Amount
  readonly limit?: Amount | null
  /** The event id derives from it, so that a repeated report can be recognised. */
  readonly idempotencyKey?: Id
}

/** How much of a tenant's or an actor's quota is left. */
export interface QuotaObserved {
  readonly tenant: Id
  readonly actor?: Id
  readonly remainingPercent: Amount
}

export interface WorkerStatus {
  readonly name: string
  readonly healthy: boolean
  /** Closed unless given. */
  readonly circuitOpen?: boolean
  readonly vramPercent?: number
  /** Searched for signs of memory exhaustion; never stored or sent. */
  readonly lastError?: string
}

/** The gateway's health. A number or a worker that is left out says nothing: it neither raises nor resolves an alert. */
export interface StatusReported {
  readonly source?: string
  readonly queueDepth?: number
  readonly oldestWaitSeconds?: number | Duration
  readonly storageBytes?: number
  readonly workers?: ReadonlyArray<WorkerStatus>
}

/** An event of one's own. Its subject is `keyId`, with its `team`, or else exactly one of the other scopes' fields. */
export interface Published extends NamedSubjects {
  /** One that `notifications.event_types` declares. */
  readonly type: string
  /** JSON of up to 256 KiB. It is copied during the call. */
  readonly data: unknown
  /** With the type and the subject it gives the event's id, and a repeat makes no second delivery. */
  readonly idempotencyKey?: Id
}

/** Every signal, by the name of the method that takes it. */
export interface Signals {
  /** The gateway refused a request for going too fast. */
  readonly rateLimited: RateLimited
  /** The gateway booked a request against a budget. */
  readonly budgetSettled: BudgetSettled
  /** The gateway refunded, recharged or reset a budget. */
  readonly budgetAdjusted: BudgetAdjusted
  /** The gateway refused a request because its budget is spent. */
  readonly budgetRefused: BudgetRefused
  /** A request used tokens or money, and Tollbell keeps the totals. */
  readonly usageRecorded: UsageRecorded
  /** An administrator disabled, rotated or deleted a key. */
  readonly keyChanged: KeyChanged
  /** How much of a tenant's or an actor's quota is left. */
  readonly quotaObserved: QuotaObserved
  /** The health of the gateway and its workers. */
  readonly statusReported: StatusReported
  /** Sends an event of a type that `notifications.event_types` declares. */
  readonly publish: Published
}

export type SignalType = keyof Signals

/** A method for each signal. A malformed signal is counted, and logged at a bounded rate. */
export type SignalMethods<Result> = { readonly [Type in keyof Signals]: (signal: Signals[Type]) => Result }

/** A signal together with its type, as in a batch. */
export type TypedSignal = { [Type in SignalType]: { readonly type: Type; readonly signal: Signals[Type] } }[SignalType]
