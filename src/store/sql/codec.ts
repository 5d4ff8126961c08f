/**
 * The JSON in the store's rows. A value's `v` is its version, and is left out for version 1, the only one so far. The
 * schemas name the required fields only: optional ones pass through, so that adding one needs no new version.
 */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { Envelope } from "../../events/Envelope.ts"
import { alertTypes, troubles } from "../../events/Event.ts"
import type { AlertRecord, Attempt, DeliveryState } from "../../events/History.ts"
import { isOwnName } from "../../events/own.ts"
import { scopes } from "../../events/Signal.ts"
import type { Progress, QueueRow, SharedHealth } from "../Store.ts"
import type { Database } from "./Database.ts"
import { guardOf } from "../../runtime/guardOf.ts"

const { Literal, Number, optional, String, Struct } = Schema

const v = optional(Literal(1))
const subject = Struct({ scope: Literal(...scopes), id: String })
const event = { id: String, occurredAt: Number, routerId: String }

const alert = {
  key: String,
  type: Literal(...alertTypes),
  severity: Literal("critical", "warning"),
  state: Literal("firing", "resolved"),
  message: String,
  startedAt: Number,
  updatedAt: Number
}

const StoredEnvelope: Schema.Schema<Envelope> = Struct({
  v,
  about: optional(subject),
  event: Schema.Union(
    Struct({ ...event, name: Literal("rate_limit_exceeded"), limitType: String, suppressed: Number }),
    Struct({
      ...event,
      name: Literal("quota_exhausted", "quota_low", "budget.threshold", "budget.exhausted"),
      subject,
      spent: Number,
      limit: optional(Number),
      remaining: optional(Number),
      unit: String
    }),
    Struct({ ...event, name: Literal("key.disabled", "key.rotated", "key.deleted"), subject }),
    Struct({ ...event, name: Literal("alert.firing", "alert.resolved"), alert: Struct(alert) }),
    Struct({
      ...event,
      name: Literal("target.failing", "target.recovered"),
      target: String,
      reason: Literal(...troubles),
      since: Number,
      pending: Number
    }),
    Struct({ ...event, name: Schema.declare(isOwnName), subject, description: String, json: String })
  )
})

const StoredAttempt: Schema.Schema<Attempt> = Struct({ at: Number, durationMs: Number })

type StoredProgress = Omit<Progress, "id" | "state">

const StoredProgress: Schema.Schema<StoredProgress> = Struct({
  v,
  attemptCount: Number,
  attempts: Schema.Array(StoredAttempt),
  backoff: optional(Struct({ failedAt: Number, dueAt: Number }))
})

const StoredHealth: Schema.Schema<SharedHealth> = Struct({
  v,
  settings: String,
  failuresInARow: Number,
  lastAttempt: optional(StoredAttempt),
  inFlight: Schema.Array(Struct({ id: Number, since: Number }))
})

const StoredTimes = Schema.Record({ key: String, value: Number })

const StoredAlert: Schema.Schema<AlertRecord> = Struct({ v, id: String, ...alert })

/** A store logs this many unreadable rows, each once. */
const MAX_LOGGED = 1000

export interface Decoder {
  readonly envelope: (id: number, text: string) => Envelope | undefined
  /** The column is NULL until there is something to tell. Unreadable progress counts as none. */
  readonly progress: (id: number, state: DeliveryState, text: string | null) => Progress
  readonly health: (queue: string, text: string) => SharedHealth | undefined
  readonly replaced: (queue: string, text: string) => QueueRow["replaced"]
  readonly test: (target: string, text: string) => Attempt | undefined
  readonly alert: (id: number, text: string) => AlertRecord | undefined
}

const [isEnvelope, isProgress, isAlert] = [guardOf(StoredEnvelope), guardOf(StoredProgress), guardOf(StoredAlert)]
const [isHealth, isAttempt, isTimes] = [guardOf(StoredHealth), guardOf(StoredAttempt), guardOf(StoredTimes)]

/** It names the rows that it could not decode in `unreadable`. */
export const makeDecoder = (unreadable: Array<string>): Decoder => {
  const parse = <Value>(what: string, is: (value: unknown) => value is Value, id: number | string, text: string) => {
    try {
      const value: unknown = JSON.parse(text)
      if (is(value)) return value
    } catch {
      // The parser's message is dropped, since it quotes the text.
    }
    return void unreadable.push(`${what} ${id}`)
  }
  return {
    envelope: (id, text) => parse("event of delivery", isEnvelope, id, text),
    health: (queue, text) => parse("health of target", isHealth, queue, text),
    replaced: (queue, text) => parse("former queues of target", isTimes, queue, text),
    test: (target, text) => parse("test of target", isAttempt, target, text),
    alert: (id, text) => parse("alert", isAlert, id, text),
    progress: (id, state, text) => {
      const stored = text === null ? undefined : parse("attempts of delivery", isProgress, id, text)
      const { attemptCount = 0, attempts = [], backoff } = stored ?? {}
      return { id, state, attemptCount, attempts, backoff: state === "pending" ? backoff : undefined }
    }
  }
}

const logged = new WeakMap<Database, Set<string>>()

export const logUnreadable = (db: Database, rows: ReadonlyArray<string>): Effect.Effect<void> =>
  Effect.forEach(
    rows,
    (row) => {
      const seen = logged.get(db) ?? new Set<string>()
      if (seen.has(row) || seen.size >= MAX_LOGGED) return Effect.void
      logged.set(db, seen.add(row))
      return Effect.annotateLogs(Effect.logError("A row of Tollbell's store is unreadable, and is skipped"), { row })
    },
    { discard: true }
  )

/** Runs `read`, and logs the rows that it could not decode. */
export const decoding = <A>(db: Database, read: (decode: Decoder) => A): Effect.Effect<A> =>
  Effect.suspend(() => {
    const unreadable: Array<string> = []
    const result = read(makeDecoder(unreadable))
    return Effect.as(logUnreadable(db, unreadable), result)
  })

export const storedPart = ({ attemptCount, attempts, backoff }: Progress): StoredProgress => ({
  attemptCount,
  attempts,
  backoff
})
