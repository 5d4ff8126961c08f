/** Signals as requests to `POST /v1/signals`, and what the replies mean. */
import { JsonText, stringifyWith } from "../events/JsonText.ts"
import type { Buffered } from "./SignalBuffer.ts"

/** It never changes once it is made, so that its key tells the server when it comes a second time. */
export interface Batch {
  readonly key: string
  readonly lines: ReadonlyArray<string>
}

export type Outcome =
  | { readonly kind: "stored" | "too_large" }
  /** Waiting may mend an `unreachable` server. A `misconfigured` one needs a person, and the signals wait for them. */
  | { readonly kind: "unreachable" | "misconfigured"; readonly message: string }
  | { readonly kind: "refused"; readonly message: string; readonly accepted: number }

const MAX_BATCH_SIGNALS = 5000
/** Under the 1 MiB that proxies commonly allow. */
const MAX_BATCH_CHARACTERS = 300_000
const REQUEST_TIMEOUT_MS = 15_000

export const batchOf = (lines: ReadonlyArray<string>): Batch => ({ key: crypto.randomUUID(), lines })

/** An own event has a `type` of its own. */
const lineOf = ({ signal, type }: Buffered): string => {
  if ("data" in signal && signal.data instanceof JsonText)
    return stringifyWith({ ...signal, data: undefined }, "data", signal.data.text)
  const json = JSON.stringify(signal)
  return `{"type":"${type}"${json === "{}" ? "" : ","}${json.slice(1)}`
}

/** Serialises one batch at a time, so that a backlog does not hold up the host. */
export function* batchesOf(signals: Iterable<Buffered>): Generator<Batch> {
  let lines: Array<string> = []
  let characters = 0
  for (const buffered of signals) {
    const line = lineOf(buffered)
    if (lines.length === MAX_BATCH_SIGNALS || (lines.length > 0 && characters + line.length > MAX_BATCH_CHARACTERS)) {
      yield batchOf(lines)
      lines = []
      characters = 0
    }
    lines.push(line)
    characters += line.length
  }
  if (lines.length > 0) yield batchOf(lines)
}

const outcomeOf = (status: number, reply: { error?: unknown; accepted?: unknown }): Outcome => {
  const answered = `The Tollbell server answered ${status}`
  // A proxy's own page, such as its sign-in, must not pass for a confirmation.
  if (status === 202 && typeof reply.accepted === "number") return { kind: "stored" }
  if (status === 413) return { kind: "too_large" }
  if (status >= 500 || [202, 408, 429].includes(status)) return { kind: "unreachable", message: `${answered}.` }
  if (status === 401 || reply.error === "forbidden")
    return { kind: "misconfigured", message: `${answered}: token must be its ingest token, or have the role ingest.` }
  if (reply.error === "disabled") {
    return { kind: "refused", accepted: 0, message: `${answered}: it has no section or stored target that is on.` }
  }
  if (reply.error === "invalid_signals") {
    const message = `${answered}: it does not take some of the signals. A type is not in its event_types, a total is for a budget that it keeps itself, its memory store is full, or it is older than this client.`
    return { kind: "refused", accepted: Number(reply.accepted) || 0, message }
  }
  return { kind: "misconfigured", message: `${answered}: url must be its address, with no redirect.` }
}

export interface Server {
  readonly endpoint: string
  readonly token: string
  readonly fetch: typeof fetch
}

/** One attempt. It never rejects, and its messages quote neither the URL nor the reply. */
export const post = async (
  { endpoint, fetch, token }: Server,
  batch: Batch,
  controller: AbortController
): Promise<Outcome> => {
  const timer = setTimeout(() => controller.abort(), REQUEST_TIMEOUT_MS)
  try {
    const response = await fetch(endpoint, {
      method: "POST",
      headers: { authorization: `Bearer ${token}`, "content-type": "application/json", "idempotency-key": batch.key },
      body: `[${batch.lines.join()}]`,
      redirect: "manual",
      signal: controller.signal
    })
    return outcomeOf(response.status, Object(await response.json().catch(() => undefined)))
  } catch (error) {
    const code: unknown = controller.signal.aborted ? "no answer in time" : Object(Object(error).cause).code
    return { kind: "unreachable", message: `The Tollbell server cannot be reached${code ? ` (${code})` : ""}.` }
  } finally {
    clearTimeout(timer)
  }
}
