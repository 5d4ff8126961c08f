/** The keys of an `sqs`, `sns` or `eventbridge` target. It reaches its service as a webhook reaches its receiver. */
import * as Record from "effect/Record"
import * as Redacted from "effect/Redacted"
import * as Schema from "effect/Schema"
import * as Struct from "effect/Struct"
import { MASK, reveal } from "../../config/file/references.ts"
import type { Field } from "../../config/schema/Field.ts"
import type { Secret } from "../../config/schema/secrets.ts"
import { optional } from "../../config/schema/values.ts"
import type { ReadContext, Reading } from "../Destination.ts"
import type { Proxies } from "../webhook/proxy.ts"
import * as Webhook from "../webhook/settings.ts"
import type { Endpoint } from "../webhook/Transport.ts"
import { canFindHostKeys, type Keys, PROVIDER } from "./hostKeys.ts"
import { type Service, services } from "./services.ts"

const routeKeys = ["url", "proxy", "proxy_resolves", "tls", "allow_private_network", "allow_http"] as const

const text = (description: string) => optional(Schema.String.annotations({ description }))

/** It has no type annotation because the types come from it. */
export const fields = <S>(secret: Schema.Schema<S>) => ({
  ...Struct.pick(Webhook.fields(secret), ...routeKeys),
  topic_arn: text("a topic's ARN"),
  event_bus: text("an event bus's name or ARN"),
  aws: optional(
    Schema.Struct({
      region: text("a region, such as us-east-1"),
      access_key_id: optional(secret),
      secret_access_key: optional(secret),
      session_token: optional(secret)
    })
  )
})

export type Written = Schema.Struct.Type<ReturnType<typeof fields<Secret>>>

export interface AwsSettings extends Endpoint {
  readonly service: Service
  readonly region: string
  /** The queue's URL, the topic's ARN, or the bus's name or ARN. */
  readonly resource: Redacted.Redacted
  /** Left out where the host's own are used. */
  readonly keys: Redacted.Redacted<Keys> | undefined
}

type Context = ReadContext<Proxies>
type Kept = { readonly url?: string; readonly aws?: Readonly<Record<string, string>> }

const REGION_IN = /^arn:[\w-]+:\w+:([\w-]+):|^https:\/\/(?:[\w.-]+\.)?sqs(?:-fips)?\.([\w-]+)\.(?:vpce\.)?amazonaws\./

const readRegion = (written: string | undefined, resource: string, field: Field): string | undefined => {
  const implied = REGION_IN.exec(resource)?.slice(1).find(Boolean)
  const region = written?.trim().toLowerCase() ?? implied
  if (region === undefined) return field.reject("is missing: add it, such as us-east-1")
  if (!/^[a-z][a-z\d-]{0,30}[a-z\d]$/.test(region)) return field.reject("must be a region, such as us-east-1")
  return (implied ?? region) === region ? region : field.reject(`must be ${implied}, where it sends to`)
}

/** In the configuration's spelling. None stands for the host's own. */
const readKeys = (
  written: Omit<NonNullable<Written["aws"]>, "region">,
  { expand, kept, origin }: Context,
  url: unknown,
  field: Field
): Readonly<Record<string, string>> => {
  const present: Kept = kept
  if (Object.keys(written).length === 0 && origin !== "api") {
    if (canFindHostKeys()) return {}
    return field.problem(`has no keys: give them, or install ${PROVIDER} to use the host's own`) ?? {}
  }
  for (const key of ["access_key_id", "secret_access_key"] as const) {
    if (written[key] === undefined) field.at(key).problem("is missing: add it")
  }
  return Record.map(written as Record<string, Secret>, (value, key) => {
    const at = field.at(key)
    // Or whoever may change a target could have its keys sign for another queue, and read its token.
    if (value === MASK && present.aws && url !== present.url)
      at.reject("must be given again, because the URL has changed")
    const clear = reveal(expand, value, present.aws?.[key], at)?.trim() ?? ""
    if (!/^[!-~]{1,8192}$/.test(clear)) at.problem("must be one word, as AWS gave it")
    return clear
  })
}

/** China and the European Sovereign Cloud have domains of their own. */
const domainOf = (region: string): string =>
  region.startsWith("cn-") ? "amazonaws.com.cn" : region.startsWith("eusc-") ? "amazonaws.eu" : "amazonaws.com"

const endpointOf = ({ signingName }: Service, region: string): string =>
  `https://${signingName}.${region}.${domainOf(region)}`

export const read = (written: Written, context: Context, field: Field): Reading<AwsSettings> | undefined => {
  const service = services.find(({ format }) => format === context.format)
  if (service === undefined) return undefined
  const { aws = {} } = written
  const { expected, fallback, key, pattern } = service.resource
  for (const other of ["topic_arn", "event_bus"] as const) {
    if (other !== key && other in written)
      field.at(other).problem(`is not used by the ${service.format.name} format: remove it`)
  }

  const present: Kept = context.kept
  const given = key === "url" ? reveal(context.expand, written.url, present.url, field.at(key)) : written[key]
  const resource = given?.trim() ?? fallback ?? field.at(key).reject(`is missing: give ${expected}`)
  if (resource === undefined) return undefined
  const name = pattern.exec(resource)?.[1] ?? field.at(key).reject(`must be ${expected}`)
  if (name === undefined) return undefined
  const region = readRegion(aws.region, resource, field.at("aws").at("region"))
  if (region === undefined) return undefined

  const route = { url: endpointOf(service, region), ...Struct.pick(written, ...routeKeys) }
  const webhook = Webhook.read(route, context, field)
  if (webhook === undefined) return undefined
  // The service's own address is not kept, so that it follows a change of region.
  const { url, ...others } = webhook.credentials
  const ownUrl = written.url === undefined ? undefined : url
  const keys = readKeys(Struct.omit(aws, "region"), context, ownUrl, field.at("aws"))
  const { access_key_id: accessKeyId, secret_access_key: secretAccessKey = "", session_token: sessionToken } = keys
  return {
    settings: {
      ...webhook.settings,
      service,
      region,
      resource: Redacted.make(resource),
      keys: accessKeyId === undefined ? undefined : Redacted.make({ accessKeyId, secretAccessKey, sessionToken })
    },
    credentials: { ...others, ...(ownUrl && { url: ownUrl }), aws: { region, ...keys } },
    shown: {
      ...webhook.shown,
      ...(key !== "url" && { [key]: resource }),
      aws: { region, ...Record.map(keys, () => MASK) }
    },
    inherited: webhook.inherited,
    defaultName: name
  }
}
