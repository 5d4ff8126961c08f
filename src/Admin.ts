import * as Context from "effect/Context"
import * as Data from "effect/Data"
import type * as Duration from "effect/Duration"
import type * as Effect from "effect/Effect"
import type { ConfigError } from "./config/ConfigError.ts"
import type { Route, Target } from "./config/Settings.ts"
import type { AuditPage, AuditQuery } from "./events/Audit.ts"
import type { BudgetPage, BudgetQuery, BudgetTerms, Credit, Erasure, Explanation, SubjectRef } from "./events/Budget.ts"
import type { EventType } from "./events/Event.ts"
import type {
  AlertRecord,
  Attempt,
  DeliveryDetail,
  DeliveryFilter,
  DeliveryRecord,
  Ledger,
  Page,
  Replayed
} from "./events/History.ts"
import type { TypedSignal } from "./events/Signal.ts"
import type { TurnedAway } from "./ledger/Places.ts"
import type { Total } from "./ledger/Totals.ts"
import type { PortalLink, PortalLinkOptions, TenantList, TenantQuery } from "./portal/PortalLink.ts"
import type { StoreError } from "./store/Store.ts"
import type { Condition, Health } from "./dispatch/Health.ts"
import type { TakeTraces } from "./traces/Traces.ts"

export class UnknownTarget extends Data.TaggedError("UnknownTarget")<{ readonly target: string }> {
  override get message(): string {
    return `No target named ${JSON.stringify(this.target)} is on.`
  }
}

export interface TargetStatus<Shown extends Route = Target> {
  readonly target: Shown
  readonly health: Health
  readonly ledger: Ledger
}

export interface TestOptions {
  /** The first event that the target subscribes to, unless given. */
  readonly event?: EventType
  /** Follow the target's retry policy instead of making one attempt. */
  readonly retry?: boolean
  readonly onAttempt?: (attempt: Attempt) => Effect.Effect<void>
}

export interface TestResult {
  readonly eventId: string
  readonly event: EventType
  readonly delivered: boolean
  readonly attempts: ReadonlyArray<Attempt>
}

/** For the server alone. */
export const eachTarget: unique symbol = Symbol.for("tollbell/Admin/eachTarget")

/** For the server alone. */
export const takeTraces: unique symbol = Symbol.for("tollbell/Admin/takeTraces")

/** For the server alone. */
export const isKeptTotal: unique symbol = Symbol.for("tollbell/Admin/isKeptTotal")

/** For the server alone. */
export const turnedAway: unique symbol = Symbol.for("tollbell/Admin/turnedAway")

export interface AdminService {
  /**
   * Takes signals under the current span, and succeeds once they are in the store. After a failure the
   * same signals can be sent again. Under the same `idempotencyKey` they then count once, on any replica.
   */
  readonly ingest: (signals: ReadonlyArray<TypedSignal>, idempotencyKey?: string) => Effect.Effect<void, StoreError>
  readonly [takeTraces]: TakeTraces
  /** Whether a total that has just been ingested was refused, because Tollbell keeps its budget. */
  readonly [isKeptTotal]: (total: Total) => boolean
  readonly [turnedAway]: TurnedAway
  /** Whether the store is reachable, as last seen. */
  readonly ready: Effect.Effect<boolean>
  readonly targets: Effect.Effect<ReadonlyArray<TargetStatus>>
  /** As `targets`, but no stored target is unsealed, and a status is worked out only when it is asked for. */
  readonly [eachTarget]: Effect.Effect<{
    readonly routes: ReadonlyArray<Route>
    readonly conditionOf: (route: Route) => Condition
    readonly statusOf: (route: Route) => TargetStatus<Route>
  }>
  /** The sum of all ledgers, those of removed targets included. */
  readonly totalLedger: Effect.Effect<Ledger>
  readonly target: (name: string) => Effect.Effect<TargetStatus, UnknownTarget>
  /** Sends a sample event along the target's real path, past its queues, pauses and ledger. Its health shows the result. An own type must be declared. */
  readonly test: (name: string, options?: TestOptions) => Effect.Effect<TestResult, UnknownTarget | ConfigError>
  readonly pause: (name: string) => Effect.Effect<void, UnknownTarget | StoreError>
  readonly resume: (name: string) => Effect.Effect<void, UnknownTarget | StoreError>
  /** Newest first. */
  readonly deliveries: (filter: DeliveryFilter, page: Page) => Effect.Effect<ReadonlyArray<DeliveryRecord>, StoreError>
  /** One delivery, with the body that was sent. It shows only events that `among` picks. */
  readonly delivery: (id: number, among?: DeliveryFilter) => Effect.Effect<DeliveryDetail | undefined, StoreError>
  /** As `Notifier.replay`, with the running totals after each step. */
  readonly replay: (
    filter: DeliveryFilter,
    onProgress?: (soFar: Replayed) => Effect.Effect<void>
  ) => Effect.Effect<Replayed, StoreError>
  /** Takes dead and dropped deliveries off the list of those to replay, and says how many. They stay in the history. */
  readonly dismiss: (filter: DeliveryFilter) => Effect.Effect<number, StoreError>
  /** Abandons a pending delivery. False if there is no such pending delivery. */
  readonly giveUp: (id: number) => Effect.Effect<boolean, StoreError>
  readonly budgets: (query?: BudgetQuery) => Effect.Effect<BudgetPage, StoreError>
  /** Gives a subject a budget of its own, in place of the file's in that unit. What it has spent stays. */
  readonly setBudget: (subject: SubjectRef, terms: BudgetTerms) => Effect.Effect<void, ConfigError | StoreError>
  /** Takes away a subject's own budgets, or the one in `unit`. False if it has none. */
  readonly removeBudget: (
    subject: SubjectRef,
    which?: Pick<BudgetTerms, "unit">
  ) => Effect.Effect<boolean, ConfigError | StoreError>
  /** Succeeds once the credit is stored. A repeat adds nothing. */
  readonly addCredit: (credit: Credit) => Effect.Effect<{ readonly added: boolean }, ConfigError | StoreError>
  /** Why a subject did or did not get an event. */
  readonly explain: (subject: SubjectRef) => Effect.Effect<Explanation, ConfigError | StoreError>
  /** Re-arms a subject's budgets on every replica, and counts them. */
  readonly resetBudget: (subject: SubjectRef) => Effect.Effect<number, ConfigError | StoreError>
  /** Removes a subject, and a team's keys, from the store and the metrics. Its pending events are abandoned. */
  readonly erase: (subject: SubjectRef) => Effect.Effect<Erasure, ConfigError | StoreError>
  /** A link with which a customer manages its own targets. It needs the master key. */
  readonly portalLink: (
    options: PortalLinkOptions<string | Duration.Duration>
  ) => Effect.Effect<PortalLink, ConfigError | StoreError>
  readonly tenants: (query?: TenantQuery) => Effect.Effect<TenantList, ConfigError | StoreError>
  /** Ends every link that a tenant has been given. Its targets stay. */
  readonly endPortalLinks: (tenant: string) => Effect.Effect<void, ConfigError | StoreError>
  /** Who changed what, newest first. */
  readonly audit: (query?: AuditQuery) => Effect.Effect<AuditPage, StoreError>
  readonly alerts: Effect.Effect<
    { readonly active: ReadonlyArray<AlertRecord>; readonly history: ReadonlyArray<AlertRecord> },
    StoreError
  >
}

/** What an operator can see and do. The server, the console and the commands are shells around it. */
export class Admin extends Context.Tag("tollbell/Admin")<Admin, AdminService>() {}
