/** What detectors hand to the outbox. */
import type { Route } from "../config/Settings.ts"
import type { Routes } from "../dispatch/routes.ts"
import type { NewEntry } from "../events/Audit.ts"
import type { Envelope } from "../events/Envelope.ts"
import type { Kind } from "../events/Event.ts"
import type { AlertRecord } from "../events/History.ts"
import type { StateRow } from "../store/Store.ts"

/** An event and who gets it. An alert enters the alert history even if nobody does. */
export interface Offer {
  readonly envelope: Envelope
  readonly targets: ReadonlyArray<Route>
  /** Given if it was routed ahead of its commit, so that a target which has been stored meanwhile gets it too. */
  readonly routes?: Routes
}

/** The clock that all replicas share, as seen from this process's monotonic one. */
export interface SharedClock {
  readonly replica: string
  readonly toShared: (monotonic: number) => number
  readonly toMonotonic: (shared: number) => number
}

/** One sort of detector state. It is stored as its JSON. */
export interface StateKind<State> {
  readonly name: "budgets" | "cooldowns" | "alerts" | "keys" | "notes" | "targets" | "traces" | "ledger"
  /** Without a store, for states so large that `max_subjects` of them would not fit. */
  readonly mostInMemory?: number
  /** Throws if the JSON is no such state. */
  readonly decode: (json: unknown) => State
  /** Stands in for a row that cannot be read, where that must leave a trace. */
  readonly replacement?: (now: number) => State
}

export interface Decision<State> {
  /** Left out, the state stays as it is. A `keepMs` of 0 deletes it. The next decision may be given this very object. */
  readonly save?: { readonly state: State; readonly keepMs: number } & Pick<
    StateRow,
    "watched" | "about" | "percent" | "words"
  >
  readonly offers?: ReadonlyArray<Offer>
  readonly onCommit?: () => void
}

/** A change to one detector state, which commits together with the events that follow from it. */
export interface Update<State = unknown> {
  readonly of: StateKind<State>
  readonly key: string
  /** Repeating updates are the first to be dropped. */
  readonly kind: Kind
  /** It is passed over unless this allows it. */
  readonly guard?: Guard
  /** The `sizeOf` the event that it holds. */
  readonly dataSize?: number
  /** Runs again if the state turns out to be out of date, so every side effect belongs in `onCommit`. */
  decide(state: State | undefined, now: number): Decision<State>
  /** The update found no room. Returns one target for each delivery that it would have made. */
  readonly onDropped?: () => ReadonlyArray<Route>
}

/** A condition on one other state. */
export interface Guard {
  readonly key: string
  readonly allows: (transaction: Transaction) => boolean
}

/** What a `Posting` decides on. It sees what the writes before it in its changeset have done. */
export interface Transaction {
  readonly now: number
  /** The commit checks that what this gave is still current, so it is not for use in `onCommit`. */
  readonly get: <State>(kind: StateKind<State>, key: string) => State | undefined
  /** Whether `get` gives nothing because the row is damaged. */
  readonly isUnreadable: <State>(kind: StateKind<State>, key: string) => boolean
  readonly apply: <State>(update: Update<State>) => void
  /** Records an id, and says whether it is new. */
  readonly claim: (id: string) => boolean
  /** Adds to the audit trail. */
  readonly record: (entry: NewEntry) => void
  readonly onCommit: (callback: () => void) => void
}

/** A change to several states, which commits whole with the ids that it counts. To drop one is to lose data. */
export interface Posting {
  /** About how many signals it stands for. */
  readonly size: number
  /** The states that it uses: first these, and then those that these point to. */
  keys(): ReadonlyArray<string>
  furtherKeys(transaction: Transaction): ReadonlyArray<string>
  /** All that it may claim, as `Changeset.ids` has them. */
  ids(): ReadonlyArray<string>
  /** As `Update.decide`, it may run again. */
  run(transaction: Transaction): void
  /** It found no room, or was passed over. */
  onDropped?(): void
}

/** Gathers changes that can wait, such as a running count. */
export interface DeferredUpdate {
  readonly take: () => Update | Posting | undefined
}

export const alertRecord = ({ event }: Envelope): AlertRecord | undefined =>
  "alert" in event ? { ...event.alert, id: event.id } : undefined
