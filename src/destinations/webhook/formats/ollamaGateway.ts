/** The Ollama gateway's alert: `{ version, source, event }`. */
import type { AlertEvent } from "../../../events/Event.ts"
import { alertFields, cannotCarry } from "./fields.ts"
import type { Format } from "../../Format.ts"
import type { OllamaGatewayPayload } from "./payloads.ts"
import { ollamaGatewayScheme as scheme } from "./signing.ts"

const payloadOf = (event: AlertEvent): OllamaGatewayPayload => ({
  version: "1",
  source: event.routerId,
  event: alertFields(event)
})

export const ollamaGateway: Format = {
  name: "ollama-gateway",
  carries: ["alert.firing", "alert.resolved"],
  defaults: { retryOn: "transient" },
  body: (event) => JSON.stringify("alert" in event ? payloadOf(event) : cannotCarry("ollama-gateway", event)),
  headers: ({ attempt, body, event, secrets, timestamp }) => {
    const sentAt = String(timestamp)
    const headers: Record<string, string> = {
      "x-ollama-gateway-event-id": event.id,
      "x-ollama-gateway-delivery-attempt": String(attempt),
      [scheme.timestampHeader]: sentAt
    }
    const secret = secrets[0]
    if (secret !== undefined) headers[scheme.signatureHeader] = scheme.sign(secret, body, sentAt, event.id)
    return headers
  }
}
