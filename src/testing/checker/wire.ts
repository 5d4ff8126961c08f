/** Reads requests as a receiver would, from the formats' descriptions. */
import { createHmac } from "node:crypto"
import type { Event, Request, Target, Threshold } from "./History.ts"

/** What a body says, as far as its format tells. */
export interface Reading {
  /** Tells which event it is: its id, or for a format with none, its content. */
  readonly tag: string
  readonly name?: string
  readonly subject?: string
  readonly suppressed?: number
}

const level = (threshold: Threshold | undefined) =>
  threshold === undefined ? "" : typeof threshold === "number" ? `${threshold}%` : "remaining"

const readSlack = (text: string): Reading => {
  const [, cause, subject] = /“(s\d+)” \((\w+)\)/.exec(text) ?? []
  const threshold = /has reached (\d+%)/.exec(text)?.[1] ?? (text.includes("down to the last") ? "remaining" : "")
  return { tag: `${cause} ${threshold}`, subject }
}

/** Each event of a batch as the request that it would have had alone. */
export const unbatched = ({ batch }: Target, request: Request): ReadonlyArray<Request> =>
  batch
    ? JSON.parse(request.body).data.events.map(({ id, ...event }: { id: string }) => ({
        ...request,
        headers: { ...request.headers, "webhook-id": id },
        body: JSON.stringify(event)
      }))
    : [request]

export const read = ({ format }: Target, { body, headers }: Request): Reading => {
  const json = JSON.parse(body)
  switch (format) {
    case "continuum": {
      const subject = json.subject.key_id ?? json.subject.team_id ?? json.subject.group_id
      return { tag: json.id, name: json.event, subject, suppressed: json.suppressed }
    }
    case "standard": {
      const { subject, suppressed } = json.data
      return { tag: headers["webhook-id"] ?? "", name: json.type, subject: subject?.id, suppressed }
    }
    case "lumen":
      return { tag: json.id, name: json.event, subject: json.subject_id }
    case "ollama-gateway":
      return { tag: json.event.id, name: `alert.${json.event.state}` }
    case "inferplane": {
      const subject = json.key_id ?? json.group_id ?? json.team
      const amounts = [json.spent_usd_micros / 1e6, json.limit_usd_micros / 1e6, Math.round(json.threshold * 100)]
      return { tag: [subject, ...amounts, Date.parse(json.ts) / 1000].join(), subject }
    }
    case "slack":
      return readSlack(json.text)
  }
}

/** The tag that a request about `event` has. */
export const tagOf = ({ format }: Target, { id, limit, occurredAt, spent, subject, threshold }: Event): string => {
  if (format === "slack") return `${subject?.name} ${level(threshold)}`
  return format === "inferplane" ? [subject?.id, spent, limit, threshold, Math.floor(occurredAt / 1000)].join() : id
}

const hmac = (key: string | Buffer, text: string) => createHmac("sha256", key).update(text)

/** The headers that prove where a request came from and when, as they must be. */
export const proofOf = ({ format, secrets }: Target, { body, headers, wall }: Request): Record<string, string> => {
  const now = String(Math.floor(wall / 1000))
  const [secret = ""] = secrets
  switch (format) {
    case "continuum":
    case "ollama-gateway":
      return {
        [`x-${format}-timestamp`]: now,
        [`x-${format}-signature`]: `sha256=${hmac(secret, `${now}.${body}`).digest("hex")}`
      }
    case "lumen":
      return { "x-lumen-timestamp": String(JSON.parse(body).ts), "x-lumen-signature": hmac(secret, body).digest("hex") }
    case "standard": {
      const keys = secrets.map((each) => Buffer.from(each.replace("whsec_", ""), "base64"))
      const signatures = keys.map((key) => hmac(key, `${headers["webhook-id"]}.${now}.${body}`).digest("base64"))
      return { "webhook-timestamp": now, "webhook-signature": signatures.map((each) => `v1,${each}`).join(" ") }
    }
    default:
      return {}
  }
}
