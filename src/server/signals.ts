/** From the text of a request to checked signals. Only the listed fields are read. */
import * as Either from "effect/Either"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import { camelToSnake } from "effect/String"
import { type Fault, faultIn } from "../events/check.ts"
import type { Signals, SignalType, TypedSignal, WorkerStatus } from "../events/Signal.ts"
import { notJson, parseJson } from "./json.ts"
import { type BadBody, type Problem, refusal } from "./wire/refusal.ts"

const MAX_SIGNALS = 10_000

type Fields = Readonly<Record<string | symbol, unknown>>
/** Every field of `A`, so that one added to a signal cannot be forgotten here. */
type Unchecked<A> = Record<keyof A, unknown>

const worker = (wire: Fields): Unchecked<WorkerStatus> => ({
  name: wire.name,
  healthy: wire.healthy,
  circuitOpen: wire.circuit_open,
  vramPercent: wire.vram_percent,
  lastError: wire.last_error
})

const readers: { readonly [Type in SignalType]: (wire: Fields) => Unchecked<Signals[Type]> } = {
  rateLimited: (wire) => ({
    limitType: wire.limit_type,
    keyId: wire.key_id,
    team: wire.team,
    limit: wire.limit,
    remaining: wire.remaining,
    retryAfterSeconds: wire.retry_after_seconds,
    window: wire.window,
    dimension: wire.dimension,
    reason: wire.reason
  }),
  budgetSettled: ({ id, limit, name, period, scope, spent, team, unit, window }) => ({
    scope,
    id,
    spent,
    limit,
    name,
    team,
    unit,
    period,
    window
  }),
  budgetRefused: (wire) =>
    Object.assign(readers.budgetSettled(wire), {
      limitType: wire.limit_type,
      retryAfterSeconds: wire.retry_after_seconds,
      dimension: wire.dimension,
      reason: wire.reason
    }),
  keyChanged: ({ change, id, idempotency_key, limit, name, spent, team }) => ({
    change,
    id,
    name,
    team,
    spent,
    limit,
    idempotencyKey: idempotency_key
  }),
  quotaObserved: (wire) => ({ tenant: wire.tenant, actor: wire.actor, remainingPercent: wire.remaining_percent }),
  statusReported: (wire) => ({
    source: wire.source,
    queueDepth: wire.queue_depth,
    oldestWaitSeconds: wire.oldest_wait_seconds,
    storageBytes: wire.storage_bytes,
    workers: Array.isArray(wire.workers)
      ? wire.workers.map((status: unknown) => (Predicate.isRecord(status) ? worker(status) : undefined))
      : wire.workers
  })
}

const types = new Map<unknown, SignalType>(Record.keys(readers).map((type) => [camelToSnake(type), type]))

const unknownType: Fault = { field: "type", expected: `one of ${[...types.keys()].join(", ")}` }

const readSignal = (wire: unknown): TypedSignal | Fault => {
  if (!Predicate.isRecord(wire)) return { field: "", expected: wire === undefined ? "valid JSON" : "an object" }
  const type = types.get(wire.type)
  if (type === undefined) return unknownType
  const signal = readers[type](wire)
  return faultIn[type](signal) ?? ({ type, signal } as TypedSignal)
}

/** The lines that are not blank, and no more of them than it takes to pass the limit. */
const linesOf = (text: string): Array<string> => {
  const lines: Array<string> = []
  for (const [line] of text.matchAll(/\S[^\n]*/g)) {
    if (lines.push(line) > MAX_SIGNALS) break
  }
  return lines
}

/** One value, an array, or NDJSON, which is known by a line that is an object by itself coming first or last. */
const itemsOf = (text: string): ReadonlyArray<unknown> | undefined => {
  const whole = parseJson(text)
  if (whole !== undefined) return Array.isArray(whole) ? whole : [whole]
  const lines = linesOf(text)
  const isNdjson = [lines[0], lines.at(-1)].some((line) => Predicate.isRecord(parseJson(line ?? "")))
  return isNdjson ? lines.map(parseJson) : undefined
}

const tooMany = refusal("too_large", `The request holds more than the limit of ${MAX_SIGNALS} signals.`)

/** All of the signals, or the first fault in each bad one. */
export const readSignals = (text: string): Either.Either<ReadonlyArray<TypedSignal>, BadBody> => {
  const items = itemsOf(text)
  if (items === undefined) return Either.left(notJson)
  if (items.length > MAX_SIGNALS) return Either.left(tooMany)
  const signals: Array<TypedSignal> = []
  const problems: Array<Problem> = []
  items.forEach((item, index) => {
    const read = readSignal(item)
    if ("signal" in read) return void signals.push(read)
    const field = read.field && `.${camelToSnake(read.field)}`
    problems.push({ path: `[${index}]${field}`, message: `must be ${read.expected}` })
  })
  if (problems.length === 0) return Either.right(signals)
  const message = `No signal was taken, because ${problems.length} of ${items.length} did not pass the checks.`
  return Either.left(refusal("invalid_signals", message, problems))
}
