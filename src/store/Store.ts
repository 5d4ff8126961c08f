/**
 * The port to durable state. It moves plain data and decides nothing about detection or retries.
 *
 * Every method but `erase` is atomic. Times are Unix milliseconds on the store's clock, which all replicas share; the stamps
 * inside events and attempts are opaque to it. Any string may hold any character. No id, revision, epoch or version
 * is given out twice, even after a failover that lost commits.
 *
 * A method that is given audit entries, or an `Act` to make them from, stores them with its change, if it makes one.
 */
import * as Context from "effect/Context"
import * as Data from "effect/Data"
import type * as Effect from "effect/Effect"
import type { SubjectRef } from "../events/Budget.ts"
import type * as Scope from "effect/Scope"
import type { Act, AuditEntry, NewEntry } from "../events/Audit.ts"
import type { AlertRecord, Attempt, DeliveryFilter, DeliveryRecord, Page } from "../events/History.ts"
import type { About } from "../events/Envelope.ts"
import type * as Rows from "./rows.ts"

export type * from "./rows.ts"

/** Its message is one plain sentence that names the cause and holds no password. */
export class StoreError extends Data.TaggedError("StoreError")<{
  readonly reason: "unreachable" | "full" | "locked" | "not_a_store" | "newer_schema" | "failed"
  readonly message: string
}> {}

/** A replica that has not called `sync` for this long loses its queues to whoever asks. */
export const LEASE_MS = 7000

/** A store may grant this much more, so that most calls of `sync` only read. */
export const LEASE_SLACK_MS = 500

/** A queue with this many pending events has further repeating ones counted as dropped. */
export const MAX_PENDING = 1_000_000

/** The result of a call to the store. */
export type Stored<A> = Effect.Effect<A, StoreError>

/** What the host's own transactions have reported. One replica at a time takes them, so that they keep their order. */
export interface Reports {
  /** A bounded number of the oldest that have one of `types`. None while another replica has claimed some, for `LEASE_MS`. */
  readonly claim: (
    replica: string,
    types: ReadonlyArray<string>
  ) => Stored<{ readonly claimed: ReadonlyArray<Rows.Report>; readonly hasMore: boolean }>
  /** Deletes these, and ends the claim. */
  readonly finish: (replica: string, keys: ReadonlyArray<string>) => Stored<void>
  /** A type that waits and is not among `types`. Such reports are deleted after `retentionMs`. */
  readonly unknown: (types: ReadonlyArray<string>, retentionMs: number) => Stored<string | undefined>
  /** Deletes the own events that wait about a subject, or about a team's keys. */
  readonly erase: (subject: SubjectRef) => Stored<void>
}

export interface StoreService {
  readonly kind: "memory" | "sqlite" | "postgres"
  /** Whether it outlasts the process, and may be shared. If not, an event that finds its actor's queue full is dropped. */
  readonly durable: boolean

  /** The states that exist among `keys`, and the time. They may lack `about` and `percent`. */
  readonly readStates: (
    keys: ReadonlyArray<string>
  ) => Stored<{ readonly now: number; readonly states: ReadonlyArray<Rows.StateRow> }>
  readonly watchedStates: Stored<ReadonlyArray<Rows.StateRow>>
  /** Pages have a fixed order, so a state that exists throughout is listed exactly once. */
  readonly findStates: (query: Rows.StateQuery) => Stored<Rows.StatePage>
  /** Those among `ids` that a changeset has had. They are known for `ID_KEPT_MS` at least. */
  readonly knownIds: (ids: ReadonlyArray<string>) => Stored<ReadonlyArray<string>>
  readonly commit: (changeset: Rows.Changeset) => Stored<Rows.CommitResult>

  /** Renews the replica's lease, and tells what changed after revision `since`. */
  readonly sync: (replica: string, since: number) => Stored<Rows.Snapshot>
  /** Renews the lease, and takes each queue that is free or whose holder's lease ran out. */
  readonly acquire: (replica: string, queues: ReadonlyArray<string>) => Stored<void>
  /** Lets go of those among `queues` that the replica holds. */
  readonly release: (replica: string, queues: ReadonlyArray<string>) => Stored<void>
  /** Ends the replica's lease. */
  readonly leave: (replica: string) => Stored<void>
  /** Tells other replicas that a process has these queues' receivers. A field that is left out keeps its value. */
  readonly announce: (queues: ReadonlyArray<Rows.Announcement>) => Stored<void>
  /** Moves a bounded number of one queue's oldest pending deliveries to another. */
  readonly move: (from: string, to: string) => Stored<void>
  /** One list per cursor, oldest first. */
  readonly load: (cursors: ReadonlyArray<Rows.Cursor>) => Stored<ReadonlyArray<ReadonlyArray<Rows.PendingDelivery>>>
  /**
   * Records progress on deliveries that are still pending, and the ledger with it, so it is safe to repeat. From a
   * replica that no longer holds the queue, only `delivered` counts. A delivery that was given up or expired
   * meanwhile takes the attempts, and keeps its state unless the new one is `delivered`.
   */
  readonly saveProgress: (replica: string, byQueue: ReadonlyArray<Rows.QueueProgress>) => Stored<void>
  /** Pauses or resumes a target, unless it was removed. */
  readonly setPaused: (target: string, isPaused: boolean, trail?: ReadonlyArray<NewEntry>) => Stored<void>
  /** Keeps the attempt of a target's latest test. */
  readonly saveTest: (target: string, attempt: Attempt) => Stored<void>
  /** Calls `wake` soon after another replica offers, releases, pauses or gives up. A hint: polling still covers it. */
  readonly onChange: (wake: () => void) => Effect.Effect<void, never, Scope.Scope>

  /** Newest first. */
  readonly history: (filter: DeliveryFilter, page: Page) => Stored<ReadonlyArray<DeliveryRecord>>
  /** The first `limit` matching deliveries with an id above `after`, oldest first. With no `state`: dead and dropped. They may lack own events' data. */
  readonly replayable: (filter: DeliveryFilter, after: number, limit: number) => Stored<ReadonlyArray<Rows.Replayable>>
  /**
   * Offers finished deliveries again, to the queues and in the order given: each is marked as replayed, unless it was already,
   * and gets a pending copy with a new id and `offeredAt` and an `attemptCount` of 0. Returns how many there were.
   */
  readonly reoffer: (deliveries: ReadonlyArray<Pick<Rows.Replayable, "id" | "queue">>, act?: Act) => Stored<number>
  /** Makes a pending delivery `abandoned`. False if there is no such pending delivery. */
  readonly giveUp: (id: number, act?: Act) => Stored<boolean>
  /** Marks those of `ids` that are dead or dropped, and not yet handled, as dismissed. Returns how many there were. */
  readonly dismiss: (ids: ReadonlyArray<number>, act?: Act) => Stored<number>
  /** Gives up on a bounded number of a target's pending deliveries, and says whether there may be more. */
  readonly abandon: (target: string, when: "if removed" | "always") => Stored<boolean>
  /**
   * If the target was removed, it deletes a bounded number of its deliveries, and says whether there may be more. With
   * the last of them it resets the target's pause, and its queues' ledgers, health and holders.
   */
  readonly purge: (target: string) => Stored<boolean>
  /** Which targets have a pending alert event for each of `topics`. */
  readonly pendingAlerts: (
    topics: ReadonlyArray<string>
  ) => Stored<ReadonlyArray<{ readonly topic: string; readonly target: string }>>
  /** Newest first. */
  readonly alertHistory: (limit: number) => Stored<ReadonlyArray<AlertRecord>>
  /**
   * Deletes deliveries that finished over `retentionMs` ago, expired states, ids and audit entries, and long-gone
   * replicas. It makes pending deliveries offered before then dead. It does a bounded amount of work, and says whether
   * there is more.
   */
  readonly prune: (retentionMs: number) => Stored<boolean>
  /**
   * Deletes a subject's states and deliveries; pending ones count as abandoned. For a team it also deletes its
   * members' rows, and those rows of its keys that name no team. Their ids leave the audit trail.
   * It takes many small transactions, so it is not
   * atomic, but after a failure a second call finishes the work.
   */
  readonly erase: (subject: Pick<About, "scope" | "id">, trail?: ReadonlyArray<NewEntry>) => Stored<Rows.Erased>

  /** Adds audit entries that go with no change to the store. */
  readonly record: (trail: ReadonlyArray<NewEntry>) => Stored<void>
  /** Newest first. */
  readonly trail: (query: Rows.TrailQuery) => Stored<ReadonlyArray<AuditEntry>>

  /** Only PostgreSQL has them. */
  readonly reports?: Reports

  /** Rises whenever a setting is written. Cheap to poll. */
  readonly settingsVersion: Stored<number>
  /** Opaque text by name: stored targets and sealed secrets. */
  readonly settings: Stored<{ readonly version: number; readonly values: ReadonlyMap<string, string> }>
  /** The settings written after `version` (`undefined` was deleted), or nothing if the store cannot tell any more. */
  readonly settingsSince?: (version: number) => Stored<Rows.SettingsChanges | undefined>
  /**
   * Writes settings (`undefined` deletes one) if they are still at `version`, and says whether they were. With them,
   * the pause of the target `removed` becomes `removed`.
   */
  readonly writeSettings: (
    version: number,
    changes: ReadonlyMap<string, string | undefined>,
    removed?: string,
    trail?: ReadonlyArray<NewEntry>
  ) => Stored<boolean>
  /** Notes that a setting, such as a token, is in use now. The version stays, and the next write forgets it. */
  readonly markUsed: (name: string) => Stored<void>
  /** When each of `names` was last marked, if it was. */
  readonly lastUses: (names: ReadonlyArray<string>) => Stored<ReadonlyMap<string, number>>
}

/**
 * Where events, detector state and stored targets live. `tollbell.store` picks the driver.
 *
 * @example
 * Notifier.layer({ config }).pipe(Layer.provide(Layer.succeed(Store, myStore)))
 */
export class Store extends Context.Tag("tollbell/Store")<Store, StoreService>() {}
