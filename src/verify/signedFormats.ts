import type {
  ContinuumPayload,
  LumenPayload,
  OllamaGatewayPayload,
  StandardPayload
} from "../destinations/webhook/formats/payloads.ts"

/** What `verify` returns, by format. A `standard` body has no id, so it gains that of its signed `webhook-id` header. */
export interface VerifiedEvents {
  readonly continuum: ContinuumPayload
  readonly standard: StandardPayload & { readonly id: string }
  readonly lumen: LumenPayload
  readonly "ollama-gateway": OllamaGatewayPayload
}

export type SignedFormat = keyof VerifiedEvents
