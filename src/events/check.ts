/**
 * Finds what is wrong with a signal. These run on the request path, where a Schema would cost ten times the rest of
 * the work. A fault names the field and never quotes its value.
 */
import type * as Signal from "./Signal.ts"
import { keyChanges, reasons, scopes, units } from "./Signal.ts"

export interface Fault {
  /** The field's camelCase path, such as `workers[2].vramPercent`; empty for the signal itself. */
  readonly field: string
  readonly expected: string
}

type Unchecked<A> = { readonly [Field in keyof A]?: unknown }
type Check = (signal: unknown) => Fault | undefined

const MAX_WORKERS = 100_000

const isObject = (value: unknown): value is object => typeof value === "object" && value !== null

const name = (field: string, value: unknown): Fault | undefined =>
  typeof value === "string" && value !== "" ? undefined : { field, expected: "a non-empty string" }

const amount = (field: string, value: unknown): Fault | undefined =>
  typeof value === "number" && value >= 0 && value < Infinity
    ? undefined
    : { field, expected: "a finite number, 0 or more" }

/** What is left falls below zero when requests in flight overspend, and that is when its event matters most. */
const balance = (field: string, value: unknown): Fault | undefined =>
  Number.isFinite(value) ? undefined : { field, expected: "a finite number" }

const flag = (field: string, value: unknown): Fault | undefined =>
  typeof value === "boolean" ? undefined : { field, expected: "true or false" }

const oneOf = (field: string, value: unknown, choices: ReadonlyArray<unknown>): Fault | undefined =>
  choices.includes(value) ? undefined : { field, expected: `one of ${choices.join(", ")}` }

const maybeText = (field: string, value: unknown): Fault | undefined =>
  value == null || typeof value === "string" ? undefined : { field, expected: "a string" }

const maybeAmount = (field: string, value: unknown): Fault | undefined =>
  value == null ? undefined : amount(field, value)

const maybeOneOf = (field: string, value: unknown, choices: ReadonlyArray<unknown>): Fault | undefined =>
  value == null ? undefined : oneOf(field, value, choices)

const notAnObject: Fault = { field: "", expected: "an object" }

const rateLimited = (signal: Unchecked<Signal.RateLimited>): Fault | undefined =>
  name("limitType", signal.limitType) ??
  maybeText("keyId", signal.keyId) ??
  maybeText("team", signal.team) ??
  maybeAmount("limit", signal.limit) ??
  balance("remaining", signal.remaining ?? 0) ??
  maybeAmount("retryAfterSeconds", signal.retryAfterSeconds) ??
  maybeText("window", signal.window) ??
  maybeText("dimension", signal.dimension) ??
  maybeOneOf("reason", signal.reason, reasons)

const budgetSettled = (signal: Unchecked<Signal.BudgetSettled>): Fault | undefined =>
  oneOf("scope", signal.scope, scopes) ??
  name("id", signal.id) ??
  amount("spent", signal.spent) ??
  amount("limit", signal.limit) ??
  maybeText("name", signal.name) ??
  maybeText("team", signal.team) ??
  maybeOneOf("unit", signal.unit, units) ??
  maybeText("period", signal.period) ??
  maybeText("window", signal.window)

const budgetRefused = (signal: Unchecked<Signal.BudgetRefused>): Fault | undefined =>
  budgetSettled(signal) ??
  maybeText("limitType", signal.limitType) ??
  maybeAmount("retryAfterSeconds", signal.retryAfterSeconds) ??
  maybeText("dimension", signal.dimension) ??
  maybeOneOf("reason", signal.reason, reasons)

const keyChanged = (signal: Unchecked<Signal.KeyChanged>): Fault | undefined =>
  oneOf("change", signal.change, keyChanges) ??
  name("id", signal.id) ??
  maybeText("name", signal.name) ??
  maybeText("team", signal.team) ??
  maybeAmount("spent", signal.spent) ??
  maybeAmount("limit", signal.limit) ??
  maybeText("idempotencyKey", signal.idempotencyKey)

const quotaObserved = (signal: Unchecked<Signal.QuotaObserved>): Fault | undefined =>
  name("tenant", signal.tenant) ??
  maybeText("actor", signal.actor) ??
  balance("remainingPercent", signal.remainingPercent)

const worker = (status: Unchecked<Signal.WorkerStatus>): Fault | undefined =>
  name("name", status.name) ??
  flag("healthy", status.healthy) ??
  flag("circuitOpen", status.circuitOpen ?? false) ??
  maybeAmount("vramPercent", status.vramPercent) ??
  maybeText("lastError", status.lastError)

const workers = (list: unknown): Fault | undefined => {
  if (!Array.isArray(list) || list.length > MAX_WORKERS) {
    return { field: "workers", expected: `a list of at most ${MAX_WORKERS} workers` }
  }
  for (const [index, status] of list.entries()) {
    const fault = isObject(status) ? worker(status) : notAnObject
    if (fault) return { ...fault, field: `workers[${index}]${fault.field && `.${fault.field}`}` }
  }
  return undefined
}

const statusReported = (signal: Unchecked<Signal.StatusReported>): Fault | undefined =>
  maybeText("source", signal.source) ??
  maybeAmount("queueDepth", signal.queueDepth) ??
  maybeAmount("oldestWaitSeconds", signal.oldestWaitSeconds) ??
  maybeAmount("storageBytes", signal.storageBytes) ??
  workers(signal.workers ?? [])

/** One check per signal. Each is its own function, so that V8 compiles each for the one shape it sees. */
export const faultIn: Readonly<Record<Signal.SignalType, Check>> = {
  rateLimited: (signal) => (isObject(signal) ? rateLimited(signal) : notAnObject),
  budgetSettled: (signal) => (isObject(signal) ? budgetSettled(signal) : notAnObject),
  budgetRefused: (signal) => (isObject(signal) ? budgetRefused(signal) : notAnObject),
  keyChanged: (signal) => (isObject(signal) ? keyChanged(signal) : notAnObject),
  quotaObserved: (signal) => (isObject(signal) ? quotaObserved(signal) : notAnObject),
  statusReported: (signal) => (isObject(signal) ? statusReported(signal) : notAnObject)
}
