/**
 * The port to durable state. It moves plain data and decides nothing about detection or retries.
 *
 * Every method but `erase` is atomic. Times are Unix milliseconds on the store's clock, which all replicas share; the stamps
 * inside events and attempts are opaque to it. Any string may hold any character. No id, revision, epoch or version
 * is given out twice, even after a failover that lost commits.
 */
import * as Context from "effect/Context"
import * as Data from "effect/Data"
import type * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Kind } from "../events/Event.ts"
import type {
  AlertRecord,
  Attempt,
  DeliveryFilter,
  DeliveryRecord,
  DeliveryState,
  Ledger,
  Page
} from "../events/History.ts"
import type { About, Envelope } from "../events/Envelope.ts"

/** Its message is one plain sentence that names the cause and holds no password. */
export class StoreError extends Data.TaggedError("StoreError")<{
  readonly reason: "unreachable" | "full" | "locked" | "not_a_store" | "newer_schema" | "failed"
  readonly message: string
}> {}

/** A replica that has not called `sync` for this long loses its targets to whoever asks. */
export const LEASE_MS = 7000

/** The `pause` of a target that was deleted, until it is purged. */
export const REMOVED = "removed"

/** A target with this many pending events has further repeating ones counted as dropped. */
export const MAX_PENDING = 1_000_000

/** What a detector remembers about one key. */
export interface StateRow {
  readonly key: string
  /** JSON. */
  readonly value: string
  /** When read, the present version, which never comes again. When written, the version that was read, or 0 if there was none. */
  readonly version: number
  /** `prune` deletes it from then on; left out, it stays. */
  readonly expiresAt?: number
  /** Whether `watchedStates` lists it. */
  readonly watched?: boolean
  /** Whom it is about, for `findStates` and `erase`. A team's own `team` is not kept. */
  readonly about?: About
  /** How much of a budget is spent, for `findStates`. */
  readonly percent?: number
}

/** Picks states that have not expired. Every field that is given must match, and ids are whole ids (see `wholeId`). */
export interface StateQuery extends Partial<Pick<About, "scope" | "id">> {
  /** The start of the key. */
  readonly prefix: string
  /** The team's own states and its members'. */
  readonly team?: string
  readonly minPercent?: number
  /** The `next` of the page before. */
  readonly after?: string
  readonly limit: number
}

export interface StatePage {
  readonly states: ReadonlyArray<StateRow>
  /** Left out on the last page. */
  readonly next?: string
}

/** How many rows `erase` removed. */
export interface Erased {
  readonly states: number
  readonly deliveries: number
}

/** A group commit: detector state, and the events that follow from it. */
export interface Batch {
  readonly replica: string
  /**
   * Ascends per replica. A batch whose number is not above the last one committed is a `Duplicate`. So after a failure,
   * another batch with the same number makes sure that the first one has landed already or never will.
   */
  readonly number: number
  readonly states: ReadonlyArray<StateRow>
  /** One pending delivery per envelope and target. Each queue gets consecutive ids, in this order. */
  readonly offers: ReadonlyArray<{ readonly envelope: Envelope; readonly targets: ReadonlyArray<string> }>
  /** By target, a digest of where the replica means it to send. It is kept with each delivery, also through a replay. */
  readonly receivers?: ReadonlyArray<readonly [target: string, receiver: string]>
  /** The version of the settings that it was routed under. If the store has a later one, the batch is a `Conflict`. */
  readonly settingsVersion?: number
  /** Events shed before they reached the store: counted as offered and dropped. */
  readonly shed: ReadonlyArray<{ readonly target: string; readonly count: number }>
  /** Entries for the alert history, of which the newest `keep` stay. */
  readonly alerts?: { readonly records: ReadonlyArray<AlertRecord>; readonly keep: number }
}

/** The deliveries that a batch added to one target's queue of one kind. */
export interface Run {
  readonly target: string
  readonly kind: Kind
  /** The queue's `tail` before the batch. */
  readonly after: number
  readonly firstId: number
  /** Fewer than were offered if the target was full. */
  readonly count: number
}

export interface Receipt {
  /** One for each queue that was offered to, in the order of `additionsOf`. */
  readonly runs: ReadonlyArray<Run>
}

/** On `Conflict`, a state or the settings changed since they were read. Without a receipt nothing changes, the batch number included. */
export type CommitResult = Receipt | "Conflict" | "Duplicate"

/** What a target's holder has seen of its receiver. The store keeps it as it is given. */
export interface SharedHealth {
  /** A digest of the settings that the holder has. */
  readonly settings: string
  /** When those took the place of others. Deliveries that last failed before then are due. */
  readonly changedAt?: number
  readonly failuresInARow: number
  readonly lastAttempt?: Attempt
  /** When the first failure since the last success was, on the clock that stamps attempts. */
  readonly failingSince?: number
  /** How many of the ledger's dead were `target.*` events. */
  readonly deadNotices?: number
  /** The deliveries that have an attempt in flight, and when it began. */
  readonly inFlight: ReadonlyArray<{ readonly id: number; readonly since: number }>
  /** How many attempts those are, where they go in batches. */
  readonly attemptsInFlight?: number
}

/** A target's shared state. Its row appears when it is first offered to, acquired or paused. */
export interface TargetRow {
  readonly name: string
  readonly ledger: Ledger
  /** The highest delivery id offered so far, or 0. Ids ascend in commit order, so a reader's cursor skips none. */
  readonly tail: Readonly<Record<Kind, number>>
  /** The replica that last acquired it and has not released it, alive or not. */
  readonly holder?: string
  /** Rises when it is acquired anew, and when `giveUp`, `prune` or `erase` ends a pending delivery: its holder must start over. */
  readonly epoch: number
  /** Why it is paused, in the pipeline's own words. */
  readonly pause?: string
  /** Deliveries that last failed before this time are due, whatever their backoff. 0 until the first resume. */
  readonly resumedAt: number
  /** No attempt starts before this time. */
  readonly notBefore: number
  readonly health?: SharedHealth
}

export interface Snapshot {
  readonly now: number
  /** Rises with every change to a target's row. */
  readonly revision: number
  /** The rows that changed after the revision asked for. */
  readonly targets: ReadonlyArray<TargetRow>
  /** Commits may have been lost since the revision asked for. `targets` then has every row that still exists. */
  readonly rewound?: true
  /** The replicas whose lease has not run out. */
  readonly alive: ReadonlyArray<string>
  /** The digests of the manifests that those replicas have published. */
  readonly manifests: ReadonlyArray<{ readonly replica: string; readonly digest: string }>
  readonly settingsVersion: number
}

/** What a replica tells the others of its own configuration. Equal texts have equal digests. */
export interface Manifest {
  readonly digest: string
  readonly text: string
}

/** Asks for the first `limit` pending deliveries with an id above `after`. */
export interface Cursor {
  readonly target: string
  readonly kind: Kind
  readonly after: number
  readonly limit: number
}

/** How far a delivery has got. */
export interface Progress {
  readonly id: number
  readonly state: DeliveryState
  readonly attemptCount: number
  readonly attempts: ReadonlyArray<Attempt>
  /** Of a pending delivery that has failed: when that was, and when it is due again. */
  readonly backoff?: { readonly failedAt: number; readonly dueAt: number }
}

export interface PendingDelivery extends Progress {
  readonly envelope: Envelope
  /** From the `receivers` of its batch. */
  readonly receiver?: string
}

/** What a holder reports about one target. */
export interface Settlement {
  readonly target: string
  /** At most one per delivery. With `lastId`, it holds for every id up to that one. */
  readonly progress: ReadonlyArray<Progress & { readonly lastId?: number }>
  readonly notBefore?: number
  readonly health?: SharedHealth
}

/** A finished delivery that could be offered again. */
export interface Replayable {
  readonly id: number
  readonly target: string
  readonly envelope: Envelope
  /** It is an alert, and the same target has since been offered a later event (by first offer) with the same topic. */
  readonly superseded: boolean
}

export interface SettingsChanges {
  readonly version: number
  readonly values: ReadonlyMap<string, string | undefined>
}

type Stored<A> = Effect.Effect<A, StoreError>

export interface StoreService {
  readonly kind: "memory" | "sqlite" | "postgres"
  /** Whether events go through it. If not, it holds settings alone and events go straight to the actors. */
  readonly durable: boolean

  /** The states that exist among `keys`, and the time. */
  readonly readStates: (
    keys: ReadonlyArray<string>
  ) => Stored<{ readonly now: number; readonly states: ReadonlyArray<StateRow> }>
  readonly watchedStates: Stored<ReadonlyArray<StateRow>>
  /** Pages have a fixed order, so a state that exists throughout is listed exactly once. */
  readonly findStates: (query: StateQuery) => Stored<StatePage>
  readonly commit: (batch: Batch) => Stored<CommitResult>

  /** Renews the replica's lease, and tells what changed after revision `since`. */
  readonly sync: (replica: string, since: number) => Stored<Snapshot>
  /** Renews the lease, takes each target that is free or whose holder's lease ran out, and returns those it now holds. */
  readonly acquire: (replica: string, targets: ReadonlyArray<string>) => Stored<ReadonlyArray<TargetRow>>
  /** Lets go of those among `targets` that the replica holds. */
  readonly release: (replica: string, targets: ReadonlyArray<string>) => Stored<void>
  /** Keeps the replica's manifest for as long as its lease is kept, or with none withdraws it. */
  readonly publish: (replica: string, manifest: Manifest | undefined) => Stored<void>
  /** The text of a published manifest. */
  readonly manifest: (digest: string) => Stored<string | undefined>
  /** One list per cursor, oldest first. */
  readonly load: (cursors: ReadonlyArray<Cursor>) => Stored<ReadonlyArray<ReadonlyArray<PendingDelivery>>>
  /**
   * Records progress on deliveries that are still pending, and the ledger with it, so it is safe to repeat. From a
   * replica that no longer holds the target, only `delivered` counts. A delivery that was given up or expired
   * meanwhile keeps its state, and takes the attempts.
   */
  readonly settle: (replica: string, settlements: ReadonlyArray<Settlement>) => Stored<void>
  /**
   * Pauses a target, unless its present pause is `yieldsTo`. With no reason it resumes it: clears `pause` and
   * `notBefore`, and sets `resumedAt` to now. It leaves a `REMOVED` target as it is.
   */
  readonly setPause: (target: string, reason: string | undefined, yieldsTo?: string) => Stored<void>
  /** Calls `wake` soon after another replica offers, releases, pauses or gives up. A hint: polling still covers it. */
  readonly onChange: (wake: () => void) => Effect.Effect<void, never, Scope.Scope>

  /** Newest first. */
  readonly history: (filter: DeliveryFilter, page: Page) => Stored<ReadonlyArray<DeliveryRecord>>
  /** The first `limit` matching deliveries with an id above `after`, oldest first. With no `state`: dead and dropped. */
  readonly replayable: (filter: DeliveryFilter, after: number, limit: number) => Stored<ReadonlyArray<Replayable>>
  /**
   * Offers finished deliveries again, in the order given: each is marked as replayed, unless it was already,
   * and gets a pending copy with a new id and `offeredAt` and an `attemptCount` of 0. Returns how many there were.
   */
  readonly reoffer: (ids: ReadonlyArray<number>) => Stored<number>
  /** Makes a pending delivery `abandoned`. False if there is no such pending delivery. */
  readonly giveUp: (id: number) => Stored<boolean>
  /** Marks those of `ids` that are dead or dropped, and not yet handled, as dismissed. Returns how many there were. */
  readonly dismiss: (ids: ReadonlyArray<number>) => Stored<number>
  /** Gives up on a bounded number of a target's pending deliveries, and says whether there may be more. */
  readonly abandon: (target: string, onlyIfPause?: string) => Stored<boolean>
  /**
   * If the target's pause is `REMOVED`, it deletes a bounded number of its deliveries, and says whether there may be
   * more. With the last of them it resets the target's ledger, health and pause.
   */
  readonly purge: (target: string) => Stored<boolean>
  /** Which targets have a pending alert event for each of `topics`. */
  readonly pendingAlerts: (
    topics: ReadonlyArray<string>
  ) => Stored<ReadonlyArray<{ readonly topic: string; readonly target: string }>>
  /** Newest first. */
  readonly alertHistory: (limit: number) => Stored<ReadonlyArray<AlertRecord>>
  /**
   * Deletes deliveries that finished over `retentionMs` ago, expired states and long-gone replicas, and makes pending
   * deliveries offered before then dead. It does a bounded amount of work, and says whether there is more.
   */
  readonly prune: (retentionMs: number) => Stored<boolean>
  /**
   * Deletes a subject's states and deliveries; pending ones count as abandoned. For a team it also deletes its
   * members' rows, and those rows of its keys that name no team. It takes many small transactions, so it is not
   * atomic, but after a failure a second call finishes the work.
   */
  readonly erase: (subject: Pick<About, "scope" | "id">) => Stored<Erased>

  /** Rises whenever a setting is written. Cheap to poll. */
  readonly settingsVersion: Stored<number>
  /** Opaque text by name: stored targets and sealed secrets. */
  readonly settings: Stored<{ readonly version: number; readonly values: ReadonlyMap<string, string> }>
  /** The settings written after `version` (`undefined` was deleted), or nothing if the store cannot tell any more. */
  readonly settingsSince?: (version: number) => Stored<SettingsChanges | undefined>
  /**
   * Writes settings (`undefined` deletes one) if they are still at `version`, and says whether they were. With them,
   * the pause of the target `removed` becomes `REMOVED`.
   */
  readonly writeSettings: (
    version: number,
    changes: ReadonlyMap<string, string | undefined>,
    removed?: string
  ) => Stored<boolean>
}

/**
 * Where events, detector state and stored targets live. `tollbell.store` picks the driver.
 *
 * @example
 * Notifier.layer({ config }).pipe(Layer.provide(Layer.succeed(Store, myStore)))
 */
export class Store extends Context.Tag("tollbell/Store")<Store, StoreService>() {}
