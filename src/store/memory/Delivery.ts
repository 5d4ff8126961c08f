/** One delivery, as the memory store has it. */
import type { Envelope } from "../../events/Envelope.ts"
import { matchesFilter } from "../../events/filter.ts"
import type { DeliveryFilter, DeliveryRecord, Handling } from "../../events/History.ts"
import { sizeOf } from "../../events/own.ts"
import { targetOfQueue } from "../rows.ts"
import type { Progress } from "../Store.ts"

export interface Delivery {
  readonly id: number
  /** Its id before any replay. */
  readonly firstId: number
  readonly envelope: Envelope
  readonly offeredAt: number
  queue: string
  wasMoved: boolean
  /** Deliveries that fared alike share one. */
  progress: Omit<Progress, "id">
  finishedAt: number | undefined
  handled: Handling | undefined
}

export const sizeOfDelivery = ({ envelope }: Delivery): number => sizeOf(envelope)

export const toRecord = (delivery: Delivery): DeliveryRecord => {
  const { envelope, finishedAt, firstId, handled, id, offeredAt, progress, queue } = delivery
  const { state, attemptCount, attempts, backoff } = progress
  const nextAttemptAt = state === "pending" ? backoff?.dueAt : undefined
  const [target, replayOf] = [targetOfQueue(queue), firstId === id ? undefined : firstId]
  const { event } = envelope
  return { id, state, attemptCount, attempts, target, event, nextAttemptAt, replayOf, offeredAt, finishedAt, handled }
}

export const matches = (delivery: Delivery, filter: DeliveryFilter): boolean =>
  matchesFilter(toRecord(delivery), delivery.envelope, filter)
