/** Standard Webhooks 1.0: `{ type, timestamp, data }`, with one signature per secret. */
import type { BuiltinEvent, Event } from "../../../events/Event.ts"
import { stringifyWith } from "../../../events/JsonText.ts"
import { isOwn } from "../../../events/own.ts"
import { alertFields, budgetFields, keyFields, rateLimitFields, targetFields } from "./fields.ts"
import type { BatchMessage, Format } from "../../Format.ts"
import type { StandardPayload } from "./payloads.ts"
import { checkStandardSecret, type SigningKey, standardKey, standardScheme as scheme } from "./signing.ts"
import { isoMillis } from "../../../events/time.ts"

export const payloadOf = (event: BuiltinEvent): StandardPayload => {
  const timestamp = isoMillis(event.occurredAt)
  switch (event.name) {
    case "rate_limit_exceeded": {
      const data = Object.assign(rateLimitFields(event), { subject: event.subject, suppressed: event.suppressed })
      return { type: event.name, timestamp, data }
    }
    case "quota_low":
    case "quota_exhausted":
    case "budget.threshold":
    case "budget.exhausted": {
      const data = Object.assign(budgetFields(event), { subject: event.subject, suppressed: event.suppressed })
      return { type: event.name, timestamp, data }
    }
    case "key.disabled":
    case "key.rotated":
    case "key.deleted":
      return { type: event.name, timestamp, data: Object.assign(keyFields(event), { subject: event.subject }) }
    case "alert.firing":
    case "alert.resolved":
      return { type: event.name, timestamp, data: alertFields(event) }
    case "target.failing":
    case "target.recovered":
      return { type: event.name, timestamp, data: targetFields(event) }
  }
}

/** Ids, names and times need no escaping, and `JSON.stringify` is slow for each character that it is given. */
const membersOf = (event: Event): string => {
  const data = isOwn(event) ? event.json : JSON.stringify(payloadOf(event).data)
  return `"type":"${event.name}","timestamp":"${isoMillis(event.occurredAt)}","data":${data}`
}

const bodyOf = (event: Event): string => `{${membersOf(event)}}`

export const bodyWithId = (event: Event): string => `{"id":"${event.id}",${membersOf(event)}}`

const batchOf = (events: ReadonlyArray<Event>): string => {
  const timestamp = isoMillis(Math.max(...events.map(({ occurredAt }) => occurredAt)))
  const members = events.map(bodyWithId)
  return stringifyWith({ type: "batch", timestamp }, "data", `{"events":[${members.join()}]}`)
}

// Keyed by the target's own list, so that a key is decoded once and is forgotten with the target.
const decodedKeys = new WeakMap<ReadonlyArray<string>, ReadonlyArray<SigningKey>>()

const keysOf = (secrets: ReadonlyArray<string>): ReadonlyArray<SigningKey> => {
  const known = decodedKeys.get(secrets)
  if (known !== undefined) return known
  const keys = secrets.map(standardKey)
  decodedKeys.set(secrets, keys)
  return keys
}

export const signedHeaders = (
  id: string,
  { body, secrets, timestamp }: Omit<BatchMessage, "id">
): Record<string, string> => {
  const sentAt = String(timestamp)
  const headers: Record<string, string> = { [scheme.idHeader]: id, [scheme.timestampHeader]: sentAt }
  if (secrets.length > 0) {
    const signatures = keysOf(secrets).map((key) => scheme.sign(key, body, sentAt, id))
    headers[scheme.signatureHeader] = signatures.join(" ")
  }
  return headers
}

export const standard: Format = {
  name: "standard",
  defaultEvents: [
    "rate_limit_exceeded",
    "budget.threshold",
    "budget.exhausted",
    "key.disabled",
    "key.rotated",
    "key.deleted"
  ],
  secrets: "many",
  checkSecret: checkStandardSecret,
  pausesWhenGone: true,
  defaults: { timeoutMs: 15_000 },
  body: bodyOf,
  headers: (message) => signedHeaders(message.event.id, message),
  batch: { body: batchOf, headers: (message) => signedHeaders(message.id, message) }
}
