/** Where detectors put their events: straight to the actors, or through the store. */
import type * as Effect from "effect/Effect"
import type { Settings, Target } from "../config/Settings.ts"
import type { Kind } from "../events/Event.ts"
import type { AlertRecord, DeliveryFilter, DeliveryRecord, Ledger, Page, Replayed } from "../events/History.ts"
import type { Notice } from "../events/Notice.ts"
import type { StoreError } from "../store/Store.ts"

/** An event and who gets it. An alert enters the alert history even if nobody does. */
export interface Offer {
  readonly notice: Notice
  readonly targets: ReadonlyArray<Target>
}

/** The clock that all replicas share, as seen from this process's monotonic one. */
export interface SharedClock {
  readonly replica: string
  readonly toShared: (monotonic: number) => number
  readonly toMonotonic: (shared: number) => number
}

export interface Decision<State> {
  /** Left out, the memo stays as it is. */
  readonly memo?: { readonly state: State; readonly keepMs: number; readonly watched?: boolean }
  readonly offers?: ReadonlyArray<Offer>
  readonly onCommit?: () => void
}

/** Something that may be news, depending on what any replica has said before. */
export interface Claim<State = unknown> {
  readonly key: string
  /** Repeating claims are the first to be shed. */
  readonly kind: Kind
  /** Runs again if another replica changes the memo first, so all that it changes belongs in `onCommit`. */
  decide(state: State | undefined, clock: SharedClock, now: number): Decision<State>
  /** The claim found no room. Returns one target for each delivery that it would have made. */
  readonly shed?: () => ReadonlyArray<Target>
}

/** The memory of what was said, which survives a restart and holds across replicas. */
export interface Memory {
  readonly clock: SharedClock
  readonly claim: <State>(claim: Claim<State>) => void
  /** Claims in a while, once for any number of calls with the same `owner`, and before `persisted` succeeds. */
  readonly defer: <Owner extends object>(owner: Owner, make: (owner: Owner) => Claim | undefined) => void
  /** The watched memos that have not expired, by key, once the claims made so far are committed. */
  readonly watched: <State>() => Effect.Effect<ReadonlyMap<string, State>, StoreError>
}

type Stored<A> = Effect.Effect<A, StoreError>

export interface Outbox {
  /** Left out when there is no store, and a detector's own state is all there is. */
  readonly memory: Memory | undefined
  readonly offer: (offer: Offer) => void
  /** Runs `report`, and succeeds once all that it offered and claimed is in the store. */
  readonly ingest: (report: () => void) => Stored<void>
  readonly persisted: Stored<void>
  /** Whether nothing was pending any more within `timeoutMs`. */
  readonly flush: (timeoutMs: number) => Effect.Effect<boolean>
  /** Whether nothing is pending, as far as is known without asking the store. */
  readonly isIdle: () => boolean
  readonly isReachable: () => boolean

  /** The names of the targets that have been offered an event, present or not. */
  readonly targets: () => Iterable<string>
  readonly ledger: (target: string) => Ledger
  /** The latest budget fires, newest first. */
  readonly recent: () => ReadonlyArray<DeliveryRecord>
  /** Brings `recent` up to date. */
  readonly refreshRecent: Stored<void>
  readonly deliveries: (filter: DeliveryFilter, page: Page) => Stored<ReadonlyArray<DeliveryRecord>>
  readonly replay: (filter: DeliveryFilter, onProgress: (soFar: Replayed) => Effect.Effect<void>) => Stored<Replayed>
  readonly giveUp: (id: number) => Stored<boolean>
  readonly setPaused: (target: string, paused: boolean) => Stored<void>
  /** Tells whether a target has yet to get an event about one of `topics`. */
  readonly pendingAlerts: (topics: ReadonlyArray<string>) => Stored<(topic: string, target: string) => boolean>
  /** Newest first. */
  readonly alertHistory: Stored<ReadonlyArray<AlertRecord>>
}

export const RECENT_FIRES = 50

export const historyLimitOf = ({ alerts }: Settings): number => alerts?.historyLimit ?? 0

export const alertRecord = ({ event }: Notice): AlertRecord | undefined =>
  "alert" in event ? { ...event.alert, id: event.id } : undefined
