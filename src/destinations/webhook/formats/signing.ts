/** How each signed format signs. The sender and the verifier both go through here, so they cannot drift apart. */
import { createHmac } from "node:crypto"

export type SigningKey = string | Uint8Array

export interface Scheme {
  readonly timestampHeader: string
  readonly signatureHeader: string
  /** One signature as it stands in the header. A scheme covers as many of the arguments as its format says. */
  readonly sign: (key: SigningKey, body: Uint8Array | string, timestamp: string, id: string) => string
}

const signTimestampAndBody: Scheme["sign"] = (key, body, timestamp) =>
  `sha256=${createHmac("sha256", key).update(`${timestamp}.`).update(body).digest("hex")}`

export const continuumScheme: Scheme = {
  timestampHeader: "x-continuum-timestamp",
  signatureHeader: "x-continuum-signature",
  sign: signTimestampAndBody
}

export const ollamaGatewayScheme: Scheme = {
  timestampHeader: "x-ollama-gateway-timestamp",
  signatureHeader: "x-ollama-gateway-signature",
  sign: signTimestampAndBody
}

export const lumenScheme: Scheme = {
  timestampHeader: "x-lumen-timestamp",
  signatureHeader: "x-lumen-signature",
  sign: (key, body) => createHmac("sha256", key).update(body).digest("hex")
}

export const standardScheme: Scheme & { readonly idHeader: string } = {
  idHeader: "webhook-id",
  timestampHeader: "webhook-timestamp",
  signatureHeader: "webhook-signature",
  sign: (key, body, timestamp, id) =>
    `v1,${createHmac("sha256", key).update(`${id}.${timestamp}.`).update(body).digest("base64")}`
}

export const CLOUDEVENTS_CONTENT_TYPE = "application/cloudevents+json"
export const CLOUDEVENTS_BATCH_CONTENT_TYPE = "application/cloudevents-batch+json"

const STANDARD_PREFIX = "whsec_"
const MIN_STANDARD_KEY_BYTES = 24
const MAX_STANDARD_KEY_BYTES = 64

const base64Of = (secret: string): string => secret.replace(/\s/g, "").replace(STANDARD_PREFIX, "")

export const standardKey = (secret: string): Uint8Array => Buffer.from(base64Of(secret), "base64")

/** The receiver's rule. The Standard Webhooks libraries take any length, with or without the prefix and padding. */
export const checkReceivedSecret = (secret: string): string | undefined =>
  /^(whsec_)?[A-Za-z\d+/]{2,}=*$/.test(secret.replace(/\s/g, ""))
    ? undefined
    : `base64, with or without "${STANDARD_PREFIX}" before it`

/** The sender's rule, which is the specification's. Says what a secret looks like, if this is not one. */
export const checkStandardSecret = (secret: string): string | undefined => {
  const key = standardKey(secret)
  // Decoding skips whatever is not base64, so only the way back shows that all of it was.
  const isWhole = secret === STANDARD_PREFIX + Buffer.from(key).toString("base64")
  return isWhole && key.length >= MIN_STANDARD_KEY_BYTES && key.length <= MAX_STANDARD_KEY_BYTES
    ? undefined
    : `"${STANDARD_PREFIX}" and then ${MIN_STANDARD_KEY_BYTES} to ${MAX_STANDARD_KEY_BYTES} bytes in base64, such as the output of \`openssl rand -base64 32\``
}
