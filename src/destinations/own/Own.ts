/** The destinations of the program's own. Their targets have a `url` and `options`, and both are secrets. */
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Record from "effect/Record"
import * as Redacted from "effect/Redacted"
import * as Schema from "effect/Schema"
import * as Struct from "effect/Struct"
import { MASK, reveal } from "../../config/file/references.ts"
import type { Field } from "../../config/schema/Field.ts"
import type { Secret } from "../../config/schema/secrets.ts"
import { optional } from "../../config/schema/values.ts"
import { readUrl } from "../../config/target/credentials.ts"
import type { Destination, ReadContext, Reading } from "../Destination.ts"
import type { Format } from "../Format.ts"
import { clientOf, forQueues } from "../queue/client.ts"
import type { OwnDestination, OwnTarget } from "../queue/Connection.ts"
import { addressCheck } from "../webhook/guard.ts"
import { addressRulesOf, fields as webhookFields } from "../webhook/settings.ts"
import type { Endpoint } from "../webhook/Transport.ts"

/** It has no type annotation because the types come from it. */
export const fields = <S>(secret: Schema.Schema<S>) => ({
  ...Struct.pick(webhookFields(secret), "url", "allow_private_network", "allow_http"),
  options: optional(Schema.Record({ key: Schema.String, value: secret }))
})

export const sharedFields = {}

type Written = Schema.Struct.Type<ReturnType<typeof fields<Secret>>>

export interface OwnFormat extends Format {
  readonly own: OwnDestination
}

export const isOwnFormat = (format: Format | undefined): format is OwnFormat => format !== undefined && "own" in format

export const formatOf = (own: OwnDestination): OwnFormat => ({
  ...forQueues,
  name: own.name,
  body: own.body ?? forQueues.body,
  maxMessages: own.maxMessages,
  own
})

interface OwnSettings {
  readonly own: OwnDestination
  readonly given: Redacted.Redacted<Omit<OwnTarget, "name">>
  readonly endpoint: Endpoint | undefined
}

/** The guard knows two schemes, so any other goes by the rules of https. */
const forGuard = ({ host, protocol }: URL): URL | null =>
  URL.parse(`${protocol === "http:" ? "http" : "https"}://${host}`)

const read = (written: Written, context: ReadContext<null>, field: Field): Reading<OwnSettings> | undefined => {
  const { expand, format } = context
  if (!isOwnFormat(format)) return undefined
  const kept: { readonly url?: string; readonly options?: OwnTarget["options"] } = context.kept
  const problems = field.problems.length
  const url = readUrl(reveal(expand, written.url, kept.url, field.at("url")), field.at("url"))
  const options = Record.map(written.options ?? {}, (value, key) => {
    const at = field.at("options").at(key)
    if (value === MASK && url !== kept.url) at.reject("must be given again, because the URL has changed")
    return reveal(expand, value, kept.options?.[key], at) ?? ""
  })
  const addresses = addressRulesOf(written, context)
  const guarded = url === undefined ? undefined : forGuard(new URL(url))
  if (guarded === null) field.at("url").problem("must have one host name or address")
  if (field.problems.length > problems) return undefined

  const said = Either.try(() => format.own.check?.({ url, options }))
  const problem = Either.getOrElse(said, () => "its check threw an error")
  if (problem !== undefined) field.problem(`does not suit the ${format.name} destination: ${problem}`)
  return {
    settings: {
      own: format.own,
      given: Redacted.make({ url, options }),
      endpoint: guarded ? { url: Redacted.make(guarded), addresses } : undefined
    },
    credentials: { ...(url && { url }), ...(!Record.isEmptyRecord(options) && { options }) },
    shown: { allow_private_network: addresses.allowPrivateNetwork, allow_http: addresses.allowHttp },
    inherited: addresses,
    defaultName: guarded?.hostname ?? format.name
  }
}

const origin = ({ given, own }: OwnSettings): string => {
  const url = URL.parse(Redacted.value(given).url ?? "")
  return url ? `${url.protocol}//${url.host}` : own.name
}

export const destination: Destination<Written, OwnSettings, null> = {
  formats: [],
  readShared: () => Effect.succeed({ value: null, masked: {} }),
  read,
  addressCheck: ({ endpoint }) => endpoint && addressCheck(endpoint),
  receiver: ({ given }) => JSON.stringify(Redacted.value(given)),
  origin,
  open: (target) => clientOf(target, () => target.own.open({ name: target.name, ...Redacted.value(target.given) }))
}
