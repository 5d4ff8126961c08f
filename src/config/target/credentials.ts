/** The part of a target that is masked, and the readers that destinations share for it. */
import * as Arr from "effect/Array"
import * as Record from "effect/Record"
import type { Format } from "../../destinations/Format.ts"
import { type Expand, MASK, reveal } from "../file/references.ts"
import type { Place } from "../schema/Place.ts"
import type { Secret } from "../schema/values.ts"
import type { CheckPems, Pems } from "./pem.ts"

type Credential = string | ReadonlyArray<string> | Readonly<Record<string, string>>

/** In the clear, in configuration spelling. */
export type Credentials = Readonly<Record<string, Credential>>

export interface CredentialSource {
  readonly origin: "file" | "object" | "api"
  readonly expand: Expand
  readonly checkPems: CheckPems
}

export const readUrl = (text: string | undefined, place: Place): string | undefined => {
  if (text === undefined) return undefined
  // The parser would drop a line break or escape a space, and so send to another URL than was meant.
  const url = /\s/.test(text.trim()) ? null : URL.parse(text.trim())
  return url?.host ? url.href : place.reject("must be a whole URL with its scheme and host, and no spaces")
}

/** What is wrong with signing `format` with one secret. */
export const secretProblem = (format: Format, secret: string): string | undefined => {
  if (format.secrets === "none") return `is of no use, because the ${format.name} format is not signed: remove it`
  const expected = format.checkSecret?.(secret)
  return expected === undefined ? undefined : `must be ${expected}`
}

export const readTls = (
  written: Partial<Record<keyof Pems, Secret>> = {},
  source: CredentialSource,
  present: Pems,
  place: Place
): Readonly<Record<string, string>> => {
  const pems = Object.fromEntries(
    (["ca", "cert", "key"] as const).flatMap((field) => {
      const pem = reveal(source.expand, written[field], present[field], place.at(field))
      return pem === undefined ? [] : [[field, pem]]
    })
  )
  for (const [field, message] of source.checkPems(pems)) place.at(field).problem(message)
  return pems
}

const mask = (credential: Credential): Credential => {
  if (typeof credential === "string") return MASK
  return Arr.isArray(credential)
    ? credential.map(() => MASK)
    : Record.map(credential as Record<string, string>, () => MASK)
}

export const maskCredentials = (credentials: Credentials): Credentials => Record.map(credentials, mask)
