/** Checks the arguments of `verify`. JavaScript callers and unset variables get past the types, and must not pass. */
import { types } from "node:util"
import type { SigningKey } from "../destinations/webhook/formats/signing.ts"
import { type Rules, rules } from "./rules.ts"
import type { SignedFormat } from "./signedFormats.ts"
import { VerificationError } from "./VerificationError.ts"

export const requireOption = (isValid: boolean, name: string, expected: string): void => {
  if (!isValid) throw new VerificationError("invalid_option", `\`${name}\` must be ${expected}.`)
}

const signedFormats = `one of the signed formats: ${Object.keys(rules).join(", ")}`

export const rulesOf = (format: SignedFormat): Rules => {
  requireOption(Object.hasOwn(rules, format), "format", signedFormats)
  return rules[format]
}

export const keysOf = (secret: unknown, { checkSecret, keyOf }: Rules): ReadonlyArray<SigningKey> => {
  const isList = Array.isArray(secret)
  const secrets: ReadonlyArray<unknown> = isList ? secret : [secret]
  if (secrets.length === 0) throw new VerificationError("invalid_secret", "`secret` is an empty list.")
  return Array.from(secrets, (each, index) => {
    const name = isList ? `\`secret[${index}]\`` : "`secret`"
    if (typeof each !== "string" || each === "") {
      throw new VerificationError("invalid_secret", `${name} must be a non-empty string. Is its variable set?`)
    }
    const expected = checkSecret?.(each)
    if (expected !== undefined) throw new VerificationError("invalid_secret", `${name} must be ${expected}.`)
    return keyOf?.(each) ?? each
  })
}

export const rawBody = (body: unknown): Uint8Array | string => {
  if (typeof body === "string" || types.isUint8Array(body)) return body
  if (types.isArrayBuffer(body)) return new Uint8Array(body)
  throw new VerificationError(
    "invalid_body",
    "`body` must be the raw bytes or text of the request, not parsed JSON, a stream or a promise: the signature " +
      'covers the exact bytes. Use express.raw({ type: "application/json" }) in Express, or ' +
      "`await request.arrayBuffer()` with fetch."
  )
}
