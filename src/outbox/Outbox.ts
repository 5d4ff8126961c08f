/** Where detectors put their events: straight to the actors, or through the store. */
import type * as Effect from "effect/Effect"
import type { Settings } from "../config/Settings.ts"
import type { Health, HealthListener } from "../dispatch/Health.ts"
import type { UnwantedListener } from "../dispatch/SharedState.ts"
import type { TargetActor } from "../dispatch/TargetActor.ts"
import type { AlertRecord, DeliveryFilter, DeliveryRecord, Ledger, Page, Replayed } from "../events/History.ts"
import type { About } from "../events/Envelope.ts"
import type { Erased, Stored } from "../store/Store.ts"
import type { Committer } from "./Committer.ts"
import type { Offer } from "./Offer.ts"

export interface Outbox {
  /** Left out when events do not go through a store. */
  readonly committer?: Committer
  readonly offer: (offer: Offer) => void
  /** Runs `report`, and succeeds once all that it offered and updated is in the store. */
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
  readonly totalLedger: () => Ledger
  readonly health: (actor: TargetActor) => Health
  /** Sets the one listener, and tells it of every target that is known so far. */
  readonly onHealthChange: (listener: HealthListener) => void
  /** Sets the one listener for deliveries that are abandoned because their target no longer takes them. */
  readonly onUnwanted: (listener: UnwantedListener) => void
  /** The latest budget fires, newest first. */
  readonly recent: () => ReadonlyArray<DeliveryRecord>
  /** Brings `recent` up to date. */
  readonly refreshRecent: Stored<void>
  readonly deliveries: (filter: DeliveryFilter, page: Page) => Stored<ReadonlyArray<DeliveryRecord>>
  readonly replay: (filter: DeliveryFilter, onProgress: (soFar: Replayed) => Effect.Effect<void>) => Stored<Replayed>
  readonly dismiss: (filter: DeliveryFilter) => Stored<number>
  readonly giveUp: (id: number) => Stored<boolean>
  /** Removes the deliveries about a subject, or about a team and its members, and with a store their states. */
  readonly erase: (subject: About) => Stored<Erased>
  readonly setPaused: (target: string, paused: boolean) => Stored<void>
  /** Tells whether a target has yet to get an event about one of `topics`. */
  readonly pendingAlerts: (topics: ReadonlyArray<string>) => Stored<(topic: string, target: string) => boolean>
  /** Newest first. */
  readonly alertHistory: Stored<ReadonlyArray<AlertRecord>>
}

export const RECENT_FIRES = 50

export const historyLimitOf = ({ alerts }: Settings): number => alerts?.historyLimit ?? 0
