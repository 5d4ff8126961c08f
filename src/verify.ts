/** For receivers: checks a webhook's signature and returns its event. Nothing here loads Effect. */
export type {
  CloudEventsBatch,
  CloudEventsPayload,
  ContinuumPayload,
  InferplanePayload,
  LumenPayload,
  OllamaGatewayPayload,
  StandardBatch,
  StandardPayload
} from "./destinations/webhook/formats/payloads.ts"
export type { SignedFormat, VerifiedEvents } from "./verify/rules.ts"
export { VerificationError, type VerificationReason } from "./verify/VerificationError.ts"
export { type RequestHeaders, verify, type VerifyOptions } from "./verify/verify.ts"
