import { readFileSync } from "node:fs"
import {
  type AlertEvent,
  type BudgetEvent,
  type Event,
  eventNames,
  type RateLimitEvent
} from "../../src/events/Event.ts"
import { sampleEvent } from "../../src/events/sample.ts"
import { builtinFormats } from "../../src/destinations/all.ts"

export const stamp = { id: "evt_1", occurredAt: Date.parse("2027-01-15T10:00:00Z"), routerId: "router-1" }
export const sentAt = stamp.occurredAt / 1000 + 7

export const whsec = (fill: string, bytes = 32) => `whsec_${Buffer.alloc(bytes, fill).toString("base64")}`

export const rateLimit: RateLimitEvent = {
  ...stamp,
  name: "rate_limit_exceeded",
  subject: { scope: "key", id: "key-42" },
  limitType: "rpm",
  limit: 600,
  remaining: 0,
  retryAfterSeconds: 30,
  window: "minute",
  suppressed: 0
}

export const crossing: BudgetEvent = {
  ...stamp,
  name: "budget.threshold",
  subject: { scope: "key", id: "key-42", name: "Checkout", team: "acme" },
  spent: 83,
  limit: 100,
  remaining: 17,
  unit: "usd",
  period: "2027-01",
  threshold: 80
}

export const firing: AlertEvent = {
  ...stamp,
  name: "alert.firing",
  alert: {
    key: "queue_depth",
    type: "queue_depth",
    severity: "warning",
    state: "firing",
    message: "The queue is 150 deep.",
    value: 150,
    threshold: 100,
    startedAt: stamp.occurredAt,
    updatedAt: stamp.occurredAt
  }
}

export const formatNamed = (name: string) => {
  const format = builtinFormats.find((each) => each.name === name)
  if (format === undefined) throw new Error(`No format is named ${name}`)
  return format
}

export const samplesFor = (format: string) =>
  (formatNamed(format).carries ?? eventNames).map((name) => sampleEvent(name, stamp))

export const payload = (format: string, event: Event) => JSON.parse(formatNamed(format).body(event))

/** What a receiver gets for one attempt. */
export const request = (name: string, event: Event, secrets: ReadonlyArray<string>, timestamp = sentAt) => {
  const format = formatNamed(name)
  const body = Buffer.from(format.body(event))
  return { body, headers: format.headers?.({ event, body, attempt: 2, timestamp, secrets }) ?? {} }
}

export const codeBlocks = (page: string, language: string) =>
  readFileSync(new URL(`../../docs/${page}`, import.meta.url), "utf8")
    .split(`\`\`\`${language}\n`)
    .slice(1)
    .map((rest) => rest.slice(0, rest.indexOf("\n```")))
