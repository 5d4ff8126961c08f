/** The keys of a webhook target: its URL, signing secrets, headers, proxy, TLS material and address rules. */
import * as Record from "effect/Record"
import * as Redacted from "effect/Redacted"
import * as Schema from "effect/Schema"
import { type Expand, isReference, MASK, reveal } from "../../config/file/references.ts"
import type { Field } from "../../config/schema/Field.ts"
import { oneOrMany, type Secret } from "../../config/schema/secrets.ts"
import { Flag, optional } from "../../config/schema/values.ts"
import { type Pems, readTls, readUrl, secretProblem } from "../../config/target/credentials.ts"
import { type Headers, readHeaders } from "../../config/target/headers.ts"
import type { ReadContext, Reading } from "../Destination.ts"
import type { Format } from "../Format.ts"
import { isProxyUrl, type Proxies, proxyFor, readProxy } from "./proxy.ts"
import type { AddressRules, Endpoint } from "./Transport.ts"

/** It has no type annotation because the types come from it. */
export const fields = <S>(secret: Schema.Schema<S>) => ({
  url: optional(secret),
  signing_secret: optional(oneOrMany(secret)),
  routing_key: optional(secret),
  headers: optional(Schema.Record({ key: Schema.String, value: secret })),
  proxy: optional(secret),
  proxy_resolves: optional(Flag),
  tls: optional(Schema.Struct({ ca: optional(secret), cert: optional(secret), key: optional(secret) })),
  allow_private_network: optional(Flag),
  allow_http: optional(Flag)
})

type Fields = Schema.Struct.Type<ReturnType<typeof fields<Secret>>>

/** `secret` is how `alerts.webhooks` spells `signing_secret`. */
export type Written = Partial<Fields & { readonly secret: Fields["signing_secret"] }>

export interface WebhookSettings extends Endpoint {
  readonly secrets: ReadonlyArray<Redacted.Redacted>
  readonly routingKey?: Redacted.Redacted
  /** Extra request headers, by lower-case name. */
  readonly headers: Readonly<Record<string, Redacted.Redacted>>
}

type Kept = {
  readonly url?: string
  readonly signing_secret?: string | ReadonlyArray<string>
  readonly routing_key?: string
  readonly headers?: Headers
  readonly proxy?: string
  readonly tls?: Pems
}

const MAX_SECRETS = 16

const readSecrets = (
  written: Secret | ReadonlyArray<Secret> | undefined,
  { expand, format, present }: { expand: Expand; format: Format | undefined; present: ReadonlyArray<string> },
  field: Field
): ReadonlyArray<string> => {
  const secrets = written === MASK && present.length > 0 ? present.map(() => MASK) : [written ?? []].flat()
  const most = format?.secrets === undefined || format.secrets === "one" ? 1 : MAX_SECRETS
  if (format !== undefined && secrets.length > most) {
    return field.problem(`has too many secrets: the ${format.name} format takes ${most} at most`) ?? []
  }
  // In a list of the same length a mask keeps the secret in its position; in any other, the masks keep them in turn.
  let masksSeen = 0
  return secrets.flatMap((secret, index) => {
    const here = Array.isArray(written) ? field.at(index) : field
    const kept = secret === MASK ? present[secrets.length === present.length ? index : masksSeen++] : undefined
    const text = reveal(expand, secret, kept, here)
    const problem = text === undefined || format === undefined ? undefined : secretProblem(format, text)
    if (problem !== undefined) here.problem(problem)
    return text ?? []
  })
}

const readRoutingKey = (
  written: Secret | undefined,
  { expand, format, kept }: ReadContext<Proxies>,
  url: string | undefined,
  field: Field
): string | undefined => {
  const present: Kept = kept
  if (written === undefined) {
    return format?.needsRoutingKey
      ? field.reject("is missing: give the key of an Events API v2 integration")
      : undefined
  }
  if (format && !format.needsRoutingKey) return field.reject(`is not used by the ${format.name} format: remove it`)
  if (written === MASK && present.routing_key && url !== undefined && url !== present.url) {
    return field.reject("must be given again, because the URL has changed")
  }
  const key = reveal(expand, written, present.routing_key, field)?.trim()
  return key === undefined || /^[a-z\d]{32}$/i.test(key)
    ? key
    : field.reject("must be 32 letters and digits: the key of an Events API v2 integration, not a REST API key")
}

/** The query as written stays as it is, since it may be signed. */
const withQuery = (text: string, query: Format["query"] = {}): URL => {
  const url = new URL(text)
  const missing = new URLSearchParams(Record.filter(query, (_, name) => !url.searchParams.has(name)))
  if (missing.size > 0) url.search += `${url.search && "&"}${missing}`
  return url
}

const redact = (text: string): Redacted.Redacted => Redacted.make(text)

export const addressRulesOf = (
  { allow_http: allowHttp = false, allow_private_network: allowPrivateNetwork = false }: Written,
  { allowedNetworks, origin }: ReadContext<unknown>
): AddressRules => ({ allowPrivateNetwork, allowHttp, allowedNetworks, confined: origin === "api" })

export const read = (
  written: Written,
  context: ReadContext<Proxies>,
  field: Field
): Reading<WebhookSettings> | undefined => {
  const { allowedNetworks, expand, format, origin, shared } = context
  const present: Kept = context.kept
  // A format that is not known may need no URL.
  const writtenUrl = written.url ?? (format && (format.defaultUrl ?? field.at("url").reject("is missing: add it")))
  const inline = written.url !== undefined && written.url !== MASK && !isReference(written.url)
  if (inline && format?.urlIsSecret && origin === "file") {
    field
      .at("url")
      .problem(`is the credential of a ${format.name} target: write \${VAR}, { env: VAR } or { file: PATH }`)
  }
  const url = readUrl(reveal(expand, writtenUrl, present.url, field.at("url")), field.at("url"))
  const ownProxy = readProxy(reveal(expand, written.proxy, present.proxy, field.at("proxy")), field.at("proxy"))
  const secretKey = written.secret === undefined ? "signing_secret" : "secret"
  const kept = [present.signing_secret ?? []].flat()
  const secrets = readSecrets(written[secretKey], { expand, format, present: kept }, field.at(secretKey))
  const headers = readHeaders(written.headers, { expand, present, url }, field.at("headers"))
  const routingKey = readRoutingKey(written.routing_key, context, url, field.at("routing_key"))
  const tls = readTls(written.tls, context, present.tls ?? {}, field.at("tls"))

  const addresses = addressRulesOf(written, context)
  const { allowHttp, allowPrivateNetwork, confined } = addresses
  if (confined && written.proxy_resolves) {
    field.at("proxy_resolves").problem("cannot be set through the API: set it under notifications, in the file")
  }
  if (url === undefined) return undefined

  const parsed = withQuery(url, format?.query)
  const hasOwnProxy = ownProxy !== undefined && isProxyUrl(ownProxy)
  const proxy = proxyFor(parsed, ownProxy ?? shared.proxy, shared, field.at("proxy"))
  const proxyIsTrusted = !(confined && hasOwnProxy)
  const proxyResolves = proxyIsTrusted && (written.proxy_resolves ?? shared.resolves)
  const hasTls = Object.keys(tls).length > 0
  return {
    settings: {
      url: Redacted.make(parsed),
      secrets: secrets.map(redact),
      headers: Record.map(headers, redact),
      ...(routingKey && { routingKey: redact(routingKey) }),
      addresses,
      ...(proxy && { proxy: Redacted.make(proxy), proxyIsTrusted, proxyResolves }),
      ...(hasTls && { tls: Record.map(tls, redact) })
    },
    credentials: {
      url,
      ...(secrets.length > 0 && { signing_secret: secrets.length > 1 ? secrets : secrets[0] }),
      ...(Object.keys(headers).length > 0 && { headers }),
      ...(routingKey && { routing_key: routingKey }),
      ...(hasOwnProxy && { proxy: ownProxy }),
      ...(hasTls && { tls })
    },
    shown: {
      allow_private_network: allowPrivateNetwork,
      allow_http: allowHttp,
      ...(ownProxy !== undefined && !hasOwnProxy && { proxy: ownProxy }),
      ...(written.proxy_resolves !== undefined && { proxy_resolves: written.proxy_resolves })
    },
    inherited: [allowedNetworks, proxy && [proxy.href, proxyResolves]],
    defaultName: parsed.hostname
  }
}
