/** The part of a target that is masked, and the readers that destinations share for it. */
import { createPrivateKey, X509Certificate } from "node:crypto"
import { createSecureContext } from "node:tls"
import * as Arr from "effect/Array"
import * as Either from "effect/Either"
import * as Record from "effect/Record"
import type { Format } from "../../destinations/Format.ts"
import { type Expand, MASK, reveal } from "../file/references.ts"
import type { Field } from "../schema/Field.ts"
import type { Secret } from "../schema/secrets.ts"

type Credential = string | ReadonlyArray<string> | Readonly<Record<string, string>>

/** In the clear, in configuration spelling. */
export type Credentials = Readonly<Record<string, Credential>>

export interface CredentialSource {
  readonly origin: "file" | "object" | "api"
  readonly expand: Expand
  readonly checkPems: CheckPems
}

export const readUrl = (text: string | undefined, field: Field): string | undefined => {
  if (text === undefined) return undefined
  // The parser would drop a line break or escape a space, and so send to another URL than was meant.
  const url = /\s/.test(text.trim()) ? null : URL.parse(text.trim())
  return url?.host ? url.href : field.reject("must be a whole URL with its scheme and host, and no spaces")
}

/** What is wrong with signing `format` with one secret. */
export const secretProblem = (format: Format, secret: string): string | undefined => {
  if (format.secrets === "none") return `is of no use, because the ${format.name} format is not signed: remove it`
  const expected = format.checkSecret?.(secret)
  return expected === undefined ? undefined : `must be ${expected}`
}

export type Pems = Readonly<Partial<Record<"ca" | "cert" | "key", string>>>

type Faults = ReadonlyArray<readonly [key: keyof Pems, message: string]>

const works = (attempt: () => unknown): boolean => Either.isRight(Either.try(attempt))

// Node skips a `ca` that it cannot read, and X509Certificate reads only the first of a bundle.
const areCertificates = (pem: string): boolean => {
  const blocks = pem.split(/(?=-----BEGIN CERTIFICATE-----)/).filter((block) => block.startsWith("-----BEGIN CERT"))
  return blocks.length > 0 && blocks.every((block) => works(() => new X509Certificate(block)))
}

const notCertificates = "must be certificates in PEM; for a path, write { file: PATH }"

/** TLS material is tried at load, so that opening a connection cannot fail on it later. */
const faultsOf = ({ ca, cert, key }: Pems): Faults => {
  const faults: Array<Faults[number]> = []
  if (ca !== undefined && !areCertificates(ca)) faults.push(["ca", notCertificates])
  if (cert !== undefined && !areCertificates(cert)) faults.push(["cert", notCertificates])
  if (key !== undefined && !works(() => createPrivateKey({ key, passphrase: "" }))) {
    faults.push(["key", "must be a private key in PEM with no passphrase; for a path, write { file: PATH }"])
  }
  if (faults.length > 0 || (cert === undefined && key === undefined)) return faults
  if (cert === undefined) return [["cert", "is missing: a key needs its certificate"]]
  if (key === undefined) return [["key", "is missing: a certificate needs its key"]]
  const paired = new X509Certificate(cert).checkPrivateKey(createPrivateKey(key))
  if (!paired) return [["key", "does not belong to the certificate: give the matching pair"]]
  return works(() => createSecureContext({ cert, key })) ? [] : [["cert", "is too weak for TLS: issue a stronger one"]]
}

export type CheckPems = (pems: Pems) => Faults

/** Remembers its verdicts, because thousands of targets may share one authority. */
export const pemChecker = (): CheckPems => {
  const verdicts = new Map<string, Faults>()
  return (pems) => {
    const id = JSON.stringify(pems)
    const faults = verdicts.get(id) ?? faultsOf(pems)
    verdicts.set(id, faults)
    return faults
  }
}

export const readTls = (
  written: Partial<Record<keyof Pems, Secret>> = {},
  source: CredentialSource,
  present: Pems,
  field: Field
): Readonly<Record<string, string>> => {
  const pems = Object.fromEntries(
    (["ca", "cert", "key"] as const).flatMap((key) => {
      const pem = reveal(source.expand, written[key], present[key], field.at(key))
      return pem === undefined ? [] : [[key, pem]]
    })
  )
  for (const [key, message] of source.checkPems(pems)) field.at(key).problem(message)
  return pems
}

const mask = (credential: Credential): Credential => {
  if (typeof credential === "string") return MASK
  return Arr.isArray(credential)
    ? credential.map(() => MASK)
    : Record.map(credential as Record<string, string>, () => MASK)
}

export const maskCredentials = (credentials: Credentials): Credentials => Record.map(credentials, mask)
