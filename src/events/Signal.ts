/** The facts that a gateway reports. Only the fields listed here are ever read. */

export const scopes = ["key", "group", "team", "user", "organization"] as const
/** What a budget belongs to. */
export type SubjectScope = (typeof scopes)[number]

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

/** The gateway refused a request for going too fast. */
export interface RateLimited {
  /** The limit that refused, such as `rpm`. */
  readonly limitType: string
  /** The key's identifier, never the key itself. */
  readonly keyId?: string
  readonly team?: string
  readonly limit?: number
  readonly remaining?: number
  readonly retryAfterSeconds?: number
  readonly window?: string
  readonly dimension?: string
  readonly reason?: Reason
}

/** The gateway booked a request against a budget, which is identified by `scope`, `id`, `unit` and `window`. */
export interface BudgetSettled {
  readonly scope: SubjectScope
  readonly id: string
  /** The running total, not an increment. */
  readonly spent: number
  readonly limit: number
  readonly name?: string
  readonly team?: string
  /** `usd` unless given. */
  readonly unit?: Unit
  /** Labels one run of the counter and sorts ascending, like `2027-01`. */
  readonly period?: string
  readonly window?: string
}

/** The gateway refused a request because its budget is spent. */
export interface BudgetRefused extends BudgetSettled {
  readonly limitType?: string
  readonly retryAfterSeconds?: number
  readonly dimension?: string
  readonly reason?: Reason
}

/** An administrator disabled, rotated or deleted a key. */
export interface KeyChanged {
  readonly change: KeyChange
  readonly id: string
  readonly name?: string
  readonly team?: string
  readonly spent?: number
  readonly limit?: number
  /** The event id derives from it, so that a repeated report can be recognised. */
  readonly idempotencyKey?: string
}

/** How much of a tenant's or an actor's quota is left. */
export interface QuotaObserved {
  readonly tenant: string
  readonly actor?: string
  readonly remainingPercent: number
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
  readonly oldestWaitSeconds?: number
  readonly storageBytes?: number
  readonly workers?: ReadonlyArray<WorkerStatus>
}

/** Every signal, by the name of the method that takes it. */
export interface Signals {
  readonly rateLimited: RateLimited
  readonly budgetSettled: BudgetSettled
  readonly budgetRefused: BudgetRefused
  readonly keyChanged: KeyChanged
  readonly quotaObserved: QuotaObserved
  readonly statusReported: StatusReported
}

export type SignalType = keyof Signals

/** A signal together with its type, as in a batch. */
export type TypedSignal = { [Type in SignalType]: { readonly type: Type; readonly signal: Signals[Type] } }[SignalType]
