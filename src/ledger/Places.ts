/**
 * Keeps the ledger's sums and credits on `memory` under `max_subjects`. A row that was forgotten would start a total again from zero,
 * so those that are there stay, and a new one is turned away.
 */
import { constFalse, constTrue, constVoid } from "effect/Function"
import type { Environment } from "../detect/Detector.ts"
import type { Notes } from "../detect/notes.ts"
import type { About } from "../events/Envelope.ts"
import type { Clean } from "../events/readSignal.ts"
import { fittingHeap } from "../runtime/heap.ts"
import { type Stored, StoreError } from "../store/Store.ts"
import * as Metrics from "../telemetry/metrics.ts"
import type { Warn } from "../telemetry/warn.ts"

/** Of the usages that have just been reported, those that are missing from a sum because `memory` is full. */
export type TurnedAway = <Item extends { readonly signal: Clean<"usageRecorded"> }>(
  items: ReadonlyArray<Item>
) => Stored<ReadonlyArray<Item>>

export interface Places {
  /** Finds or makes a place for a row that is about to be saved, and says whether it could. */
  readonly take: (key: string, about: About, keepMs: number) => boolean
  /** Whether a row has a place, or could be given one. */
  readonly hasRoomFor: (key: string) => boolean
  readonly isFull: () => boolean
  readonly leave: (key: string) => void
  /** Tells that a subject's usage was not counted. */
  readonly turnAway: (about: About) => void
  readonly forget: (isChosen: (about: About) => boolean) => void
}

/** A row, with what the detector and the ledger cache of it. */
const MAX_ROWS = fittingHeap(1500, Infinity)
const SWEEP_EVERY_MS = 60_000

const FULL = "The memory store holds as many sums as max_subjects and the heap allow"
export const NOT_COUNTED: string = `${FULL}, so a new subject's usage was not counted: raise them, or use a durable store.`

const notCounted = () => new StoreError({ reason: "full", message: NOT_COUNTED })

export const noPlace = (): StoreError => new StoreError({ reason: "full", message: `${FULL}, so nothing was changed.` })

const unlimited: Places = {
  take: constTrue,
  hasRoomFor: constTrue,
  isFull: constFalse,
  leave: constVoid,
  turnAway: constVoid,
  forget: constVoid
}

export const makePlaces = ({ outbox, settings, time }: Environment, notes: Notes, warn: Warn): Places => {
  if (outbox.isDurable) return unlimited
  const places = new Map<string, { readonly about: About; readonly expiresAt: number }>()
  let sweptAt = -Infinity

  const isFull = () => places.size >= Math.min(settings().maxSubjects, MAX_ROWS)

  const hasRoomFor = (key: string) => {
    if (!isFull() || places.has(key)) return true
    const now = time.monotonic()
    if (now - sweptAt >= SWEEP_EVERY_MS) {
      sweptAt = now
      for (const [other, { expiresAt }] of places) if (expiresAt <= now) places.delete(other)
    }
    return !isFull()
  }

  return {
    take: (key, about, keepMs) => {
      if (!hasRoomFor(key)) return false
      places.set(key, { about, expiresAt: time.monotonic() + keepMs })
      return true
    },
    hasRoomFor,
    isFull,
    leave: (key) => void places.delete(key),
    turnAway: (about) => {
      Metrics.evicted("ledger")(1)
      warn(NOT_COUNTED, {})
      outbox.committer.reject(notCounted)
      notes.add(about, "no_room", "")
    },
    forget: (isChosen) => {
      for (const [key, { about }] of places) if (isChosen(about)) places.delete(key)
    }
  }
}
