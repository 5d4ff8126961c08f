/** The plain data that goes into the `Store` and comes out of it. */
import type { AuditQuery, NewEntry } from "../events/Audit.ts"
import type { About, Envelope } from "../events/Envelope.ts"
import type { Kind } from "../events/Event.ts"
import { type AlertRecord, type Attempt, type DeliveryState, emptyLedger, type Ledger } from "../events/History.ts"

/** No target's name has two slashes in a row. */
export const RECEIVER_MARK = "//"

/**
 * Deliveries wait in queues. Processes may disagree about where a target of the file sends, so it has a queue for each
 * receiver. Any other target has one queue, which goes by the target's name.
 */
export const queueName = (target: string, receiver?: string): string =>
  receiver === undefined ? target : target + RECEIVER_MARK + receiver

export const targetOfQueue = (queue: string): string => {
  const end = queue.lastIndexOf(RECEIVER_MARK)
  return end === -1 ? queue : queue.slice(0, end)
}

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
  /** What `findStates` searches. A row that is read may lack it. */
  readonly words?: string
}

export type StateVersion = Pick<StateRow, "key" | "version">

/** Picks states that have not expired. Every field that is given must match, and ids are whole ids (see `wholeId`). */
export interface StateQuery extends Partial<Pick<About, "scope" | "id">> {
  /** The start of the key. */
  readonly prefix: string
  /** The team's own states and its members'. */
  readonly team?: string
  readonly minPercent?: number
  /** A part of its `words`, not empty. A page looks through `MAX_SEARCHED` states, so it can be short. */
  readonly search?: string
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
export interface Changeset {
  readonly replica: string
  /**
   * Ascends per replica. A changeset whose number is not above the last one committed is a `Duplicate`. So after a failure,
   * another changeset with the same number makes sure that the first one has landed already or never will.
   */
  readonly number: number
  readonly states: ReadonlyArray<StateRow>
  /** States that it was decided on and does not write. If one has another version by now, it is a `Conflict`. */
  readonly unchanged?: ReadonlyArray<StateVersion>
  /** Digests in base64url of what the states now count, each once. If the store knows one already, it is a `Conflict`. */
  readonly ids?: ReadonlyArray<string>
  /** One pending delivery per envelope and queue. Each queue gets consecutive ids for each kind, in this order. */
  readonly offers: ReadonlyArray<{ readonly envelope: Envelope; readonly queues: ReadonlyArray<string> }>
  /** The version of the settings that it was routed under. If the store has a later one, the changeset is a `Conflict`. */
  readonly settingsVersion?: number
  /** The replica holds every queue that it offers to, so `onChange` need not wake the others. */
  readonly isSentHere?: boolean
  /** Events shed before they reached the store: counted as offered and dropped. */
  readonly shed: ReadonlyArray<{ readonly queue: string; readonly count: number }>
  readonly trail?: ReadonlyArray<NewEntry>
  /** Entries for the alert history, of which the newest `keep` stay. */
  readonly alerts?: { readonly records: ReadonlyArray<AlertRecord>; readonly keep: number }
}

/** The deliveries of one kind that a changeset added to one queue. */
export interface Run {
  readonly queue: string
  readonly kind: Kind
  /** The queue's `tail` before the changeset. */
  readonly after: number
  readonly firstId: number
  /** Fewer than were offered if the queue was full. */
  readonly count: number
}

export interface Receipt {
  /** The version that the states which it wrote now have. */
  readonly version: number
  /** One for each queue that was offered to, in the order of `additionsOf`. */
  readonly runs: ReadonlyArray<Run>
}

/** On `Conflict`, a state or the settings changed since they were read. Without a receipt nothing changes, the changeset number included. */
export type CommitResult = Receipt | "Conflict" | "Duplicate"

/** What a queue's holder has seen of its receiver. The store keeps it as it is given. */
export interface SharedHealth {
  /** Digests of the settings that the holder has, and of where they send. */
  readonly settings: string
  readonly receiver?: string
  /** The `resumedAt` of the target that the holder knew of. */
  readonly resumedAt?: number
  /** The receiver wants no more events. */
  readonly isGone?: boolean
  /** The ends of the waits for `Retry-After` and for `rate_limit`. */
  readonly throttledUntil?: number
  readonly nextStartAt?: number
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

/** A stretch of time. */
export interface Span {
  readonly from: number
  readonly to: number
}

/** A queue's shared state. Its row appears when it is first written to. A target's ledger is the sum of its queues'. */
export interface QueueRow {
  readonly name: string
  readonly ledger: Ledger
  /** The highest delivery id offered so far, or 0. Ids ascend in commit order, so a reader's cursor skips none. */
  readonly tail: Readonly<Record<Kind, number>>
  /** The replica that last acquired it and has not released it, alive or not. */
  readonly holder?: string
  /** Rises when it is acquired anew, and when anyone but its holder ends or moves a delivery: the holder must start over. */
  readonly epoch: number
  readonly health?: SharedHealth
  /** When it was last offered to or announced. */
  readonly seenAt?: number
  /** When a process with its receiver last ran beside one with another receiver for the same target. */
  readonly beside?: Span
  /** The queues that processes left by a reload on their way to this one, and when. */
  readonly replaced?: Readonly<Record<string, number>>
  /** This and `resumedAt` hold for all the target's queues, and are in the row that has the target's name. */
  readonly pause?: "operator" | "removed"
  /** Deliveries that last failed before this time are due, whatever their backoff. It rises with each resume. */
  readonly resumedAt: number
  /** In the row that has the target's name. */
  readonly lastTest?: Attempt
}

export type Announcement = Pick<QueueRow, "name" | "beside" | "replaced">

export const blankRow = (name: string): QueueRow => ({
  name,
  ledger: emptyLedger,
  tail: { once: 0, repeating: 0 },
  epoch: 0,
  resumedAt: 0
})

export interface Snapshot {
  readonly now: number
  /** Rises with every change to a queue's row. */
  readonly revision: number
  /** The rows that changed after the revision asked for. */
  readonly queues: ReadonlyArray<QueueRow>
  /** Commits may have been lost since the revision asked for. `queues` then has every row that still exists. */
  readonly rewound?: true
  /** The replicas whose lease has not run out. */
  readonly alive: ReadonlyArray<string>
  readonly settingsVersion: number
}

/** Asks for the first `limit` pending deliveries with an id above `after`. */
export interface Cursor {
  readonly queue: string
  readonly kind: Kind
  readonly after: number
  readonly limit: number
  /** The list ends with the delivery at which own events' data reaches this size (see `sizeOf`). */
  readonly size?: number
}

/** How far a delivery has got. */
export interface Progress {
  readonly id: number
  readonly state: DeliveryState
  readonly attemptCount: number
  readonly attempts: ReadonlyArray<Attempt>
  /** Of a pending delivery that has failed: when, under which settings, and when it is due again. */
  readonly backoff?: { readonly failedAt: number; readonly settings?: string; readonly dueAt: number }
}

export interface PendingDelivery extends Progress {
  readonly envelope: Envelope
  readonly isReplay: boolean
  /** Whether it came from another queue. If so, its reader checks it against the filter. */
  readonly wasMoved: boolean
}

/** What a holder saves about one queue. */
export interface QueueProgress {
  readonly queue: string
  /** At most one per delivery. With `lastId`, it holds for every id up to that one. */
  readonly progress: ReadonlyArray<Progress & { readonly lastId?: number }>
  readonly health?: SharedHealth
}

/** A finished delivery that could be offered again. */
export interface Replayable {
  readonly id: number
  readonly queue: string
  readonly envelope: Envelope
  /** It is an alert, and the same target has since been offered a later event (by first offer) with the same topic. */
  readonly superseded: boolean
}

export interface SettingsChanges {
  readonly version: number
  readonly values: ReadonlyMap<string, string | undefined>
}

export type TrailQuery = AuditQuery & { readonly limit: number }

/** A signal or an own event that a transaction has given to `tollbell_report`. */
export interface Report {
  /** No other report has it. */
  readonly key: string
  /** When it was given. */
  readonly at: number
  readonly type: string
  /** JSON: the object without its `data`, and that `data`. */
  readonly fields: string
  readonly data: string | null
}
