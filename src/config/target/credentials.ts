/** The part of a target that is masked: its URLs, signing secrets, headers and TLS material. */
import * as Record from "effect/Record"
import * as Redacted from "effect/Redacted"
import type { Format } from "../../destinations/Format.ts"
import { type Headers, readHeaders } from "./headers.ts"
import type { CheckPems, Pems } from "./pem.ts"
import type { Place } from "../schema/Place.ts"
import { type Expand, isReference, MASK, reveal } from "../file/references.ts"
import type { WrittenTarget } from "../schema/schema.ts"
import type { Target } from "../Settings.ts"
import type { Secret } from "../schema/values.ts"

/** In the clear, in configuration spelling. */
export interface Credentials {
  readonly url: string
  readonly signing_secret?: string | ReadonlyArray<string>
  readonly headers?: Headers
  readonly proxy?: string
  readonly tls?: Pems
}

export interface CredentialSource {
  readonly origin: "file" | "object" | "api"
  readonly expand: Expand
  readonly checkPems: CheckPems
}

const MAX_SECRETS = 16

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

const readSecrets = (
  written: Secret | ReadonlyArray<Secret> | undefined,
  { expand, format, present }: { expand: Expand; format: Format | undefined; present: ReadonlyArray<string> },
  place: Place
): ReadonlyArray<string> => {
  const secrets = written === MASK && present.length > 0 ? present.map(() => MASK) : [written ?? []].flat()
  const most = format?.secrets === undefined || format.secrets === "one" ? 1 : MAX_SECRETS
  if (format !== undefined && secrets.length > most) {
    return place.problem(`has too many secrets: the ${format.name} format takes ${most} at most`) ?? []
  }
  // In a list of the same length a mask keeps the secret in its position; in any other, the masks keep them in turn.
  let masksSeen = 0
  return secrets.flatMap((secret, index) => {
    const here = Array.isArray(written) ? place.at(index) : place
    const kept = secret === MASK ? present[secrets.length === present.length ? index : masksSeen++] : undefined
    const text = reveal(expand, secret, kept, here)
    const problem = text === undefined || format === undefined ? undefined : secretProblem(format, text)
    if (problem !== undefined) here.problem(problem)
    return text ?? []
  })
}

const readTls = (written: WrittenTarget["tls"] = {}, source: CredentialSource, present: Pems, place: Place): Pems => {
  const pems = Object.fromEntries(
    (["ca", "cert", "key"] as const).flatMap((field) => {
      const pem = reveal(source.expand, written[field], present[field], place.at(field))
      return pem === undefined ? [] : [[field, pem]]
    })
  )
  for (const [field, message] of source.checkPems(pems)) place.at(field).problem(message)
  return pems
}

/** Undefined when there is no usable URL. Whatever is wrong goes to `place`. */
export const readCredentials = (
  written: WrittenTarget,
  format: Format | undefined,
  present: Partial<Credentials>,
  source: CredentialSource,
  place: Place
): Credentials | undefined => {
  const { expand } = source
  const inline = written.url !== undefined && written.url !== MASK && !isReference(written.url)
  if (inline && format?.urlIsSecret && source.origin === "file") {
    place
      .at("url")
      .problem(`is the credential of a ${format.name} target: write \${VAR}, { env: VAR } or { file: PATH }`)
  }
  const url = readUrl(reveal(expand, written.url, present.url, place.at("url")), place.at("url"))
  const proxy = readUrl(reveal(expand, written.proxy, present.proxy, place.at("proxy")), place.at("proxy"))
  const secretKey = written.secret === undefined ? "signing_secret" : "secret"
  const kept = [present.signing_secret ?? []].flat()
  const secrets = readSecrets(written[secretKey], { expand, format, present: kept }, place.at(secretKey))
  const headers = readHeaders(written.headers, { expand, present, url }, place.at("headers"))
  const tls = readTls(written.tls, source, present.tls ?? {}, place.at("tls"))
  if (url === undefined) return undefined
  return {
    url,
    ...(secrets.length > 0 && { signing_secret: secrets.length > 1 ? secrets : secrets[0] }),
    ...(Object.keys(headers).length > 0 && { headers }),
    ...(proxy !== undefined && { proxy }),
    ...(Object.keys(tls).length > 0 && { tls })
  }
}

export const maskCredentials = ({ headers, proxy, signing_secret: secrets, tls }: Credentials): Credentials => ({
  url: MASK,
  ...(secrets && { signing_secret: typeof secrets === "string" ? MASK : secrets.map(() => MASK) }),
  ...(headers && { headers: Record.map(headers, () => MASK) }),
  ...(proxy && { proxy: MASK }),
  ...(tls && { tls: Object.fromEntries(Object.keys(tls).map((field) => [field, MASK])) })
})

export const redactCredentials = ({
  headers = {},
  proxy,
  signing_secret: secrets = [],
  tls,
  url
}: Credentials): Pick<Target, "url" | "secrets" | "headers" | "proxy" | "tls"> => ({
  url: Redacted.make(new URL(url)),
  secrets: [secrets].flat().map((secret) => Redacted.make(secret)),
  headers: Record.map(headers, (value) => Redacted.make(value)),
  ...(proxy && { proxy: Redacted.make(new URL(proxy)) }),
  ...(tls && { tls: Object.fromEntries(Object.entries(tls).map(([field, pem]) => [field, Redacted.make(pem)])) })
})
