/** Where detectors put their events: straight to the actors, or through the store. */
import type * as Effect from "effect/Effect"
import type { Settings } from "../config/Settings.ts"
import type { AlertRecord, DeliveryFilter, DeliveryRecord, Ledger, Page, Replayed } from "../events/History.ts"
import type { Envelope } from "../events/Envelope.ts"
import type { StoreError } from "../store/Store.ts"
import type { Memory, Offer } from "./Offer.ts"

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

export const alertRecord = ({ event }: Envelope): AlertRecord | undefined =>
  "alert" in event ? { ...event.alert, id: event.id } : undefined
