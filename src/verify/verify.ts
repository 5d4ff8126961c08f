import { timingSafeEqual } from "node:crypto"
import { unixSeconds } from "../events/time.ts"
import { type RequestHeaders, requiredHeader } from "./headers.ts"
import { keysOf, rawBody, requireOption, rulesOf } from "./options.ts"
import type { SignedFormat, VerifiedEvents } from "./signedFormats.ts"
import { VerificationError } from "./VerificationError.ts"

export interface VerifyOptions<Name extends SignedFormat = SignedFormat> {
  /** The target's `format`. */
  readonly format: Name
  /** The target's signing secret, or several during a rotation. An unset one is an error, never a pass. */
  readonly secret: string | undefined | ReadonlyArray<string | undefined>
  readonly headers: RequestHeaders
  /** The body as it arrived, before any JSON parser saw it. */
  readonly body: Uint8Array | ArrayBuffer | string
  /** How far the request's timestamp may be from `now`, either way; 300 unless given. */
  readonly toleranceSeconds?: number
  /** A date or Unix milliseconds; the system's time unless given. */
  readonly now?: Date | number
}

const DEFAULT_TOLERANCE_SECONDS = 300

const decoder = new TextDecoder()

/** Takes the same time wherever the two differ. A signature's length is no secret. */
const isSame = (expected: Buffer, given: Buffer): boolean =>
  expected.length === given.length && timingSafeEqual(expected, given)

const checkAge = (ageSeconds: number, toleranceSeconds: number): void => {
  if (Math.abs(ageSeconds) <= toleranceSeconds) return
  const [reason, side] =
    ageSeconds > 0 ? (["timestamp_too_old", "past"] as const) : (["timestamp_too_new", "future"] as const)
  throw new VerificationError(
    reason,
    `The timestamp is ${Math.abs(ageSeconds)} s in the ${side} and the tolerance is ${toleranceSeconds} s. ` +
      "The request is a replay, or one of the two clocks is wrong."
  )
}

const parseJson = (body: Uint8Array | string): unknown => {
  try {
    return JSON.parse(typeof body === "string" ? body : decoder.decode(body))
  } catch {
    // The parser's error quotes the body.
    return undefined
  }
}

/**
 * Checks a webhook's signature and timestamp, and returns its event. Throws a `VerificationError` otherwise.
 *
 * A `lumen` signature leaves out the timestamp, so with that format only deduplication by `id` stops a replay.
 *
 * @example
 * const event = verify({ format: "continuum", secret: process.env.WEBHOOK_SECRET, headers: request.headers, body })
 * if (event.event === "quota_low") console.log(event.subject.key_id, event.detail.remaining)
 */
export const verify = <Name extends SignedFormat>(options: VerifyOptions<Name>): VerifiedEvents[Name] => {
  requireOption(typeof options === "object" && options !== null, "options", "{ format, secret, headers, body }")
  const { format, headers, now = Date.now(), toleranceSeconds = DEFAULT_TOLERANCE_SECONDS } = options
  const rules = rulesOf(format)
  const keys = keysOf(options.secret, rules)
  const body = rawBody(options.body)
  requireOption(typeof headers === "object" && headers !== null, "headers", "the request's headers")
  requireOption(
    typeof toleranceSeconds === "number" && toleranceSeconds >= 0,
    "toleranceSeconds",
    "a number, 0 or more"
  )
  requireOption(Number.isFinite(now instanceof Date ? now.getTime() : now), "now", "a date or Unix milliseconds")

  const signatures = requiredHeader(headers, rules.signatureHeader)
    .split(" ")
    .map((text) => Buffer.from(text))
  const id = rules.idHeader === undefined ? undefined : requiredHeader(headers, rules.idHeader)
  const timestamp = requiredHeader(headers, rules.timestampHeader)
  if (!/^\d{1,15}$/.test(timestamp)) {
    throw new VerificationError("malformed_timestamp", `The ${rules.timestampHeader} header is not in Unix seconds.`)
  }

  const isAuthentic = keys.some((key) => {
    const expected = Buffer.from(rules.sign(key, body, timestamp, id ?? ""))
    return signatures.some((given) => isSame(expected, given))
  })
  if (!isAuthentic) {
    throw new VerificationError(
      "signature_mismatch",
      "The signature does not match. Check that the secret is the target's, and that the body is exactly as it arrived."
    )
  }
  checkAge(unixSeconds(Number(now)) - Number(timestamp), toleranceSeconds)

  const payload = parseJson(body)
  if (typeof payload !== "object" || payload === null || !rules.fields.every((field) => field in payload)) {
    throw new VerificationError(
      "malformed_payload",
      `The signature matches, but the body is not in the ${format} format.`
    )
  }
  // Only a holder of the secret could have written the body, so its finer shape is taken on trust.
  return (id === undefined ? payload : { ...payload, id }) as VerifiedEvents[Name]
}
