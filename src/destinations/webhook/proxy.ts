/** Which proxy a webhook goes through: its own, that of `notifications`, or the environment's. */
import * as Effect from "effect/Effect"
import type * as Schema from "effect/Schema"
import { MASK, readVariable, reveal } from "../../config/file/references.ts"
import type { Field } from "../../config/schema/Field.ts"
import { Secret } from "../../config/schema/secrets.ts"
import { Flag, optional } from "../../config/schema/values.ts"
import { type CredentialSource, readUrl } from "../../config/target/credentials.ts"
import { isAddress, isCidr, isInside } from "../../network/address.ts"
import type { SharedReading } from "../Destination.ts"

/** It has no type annotation because the types come from it. */
export const sharedFields = { proxy: optional(Secret), proxy_resolves: optional(Flag) }

export interface Proxies {
  /** `notifications.proxy`: a URL, `env` or `none`. */
  readonly proxy: string
  readonly resolves: boolean
  readonly environment: { readonly https?: string; readonly http?: string; readonly except?: string }
}

export const isProxyUrl = (proxy: string): boolean => proxy !== "env" && proxy !== "none"

/** A URL, `env` or `none`. */
export const readProxy = (text: string | undefined, field: Field): string | undefined => {
  const word = text?.trim().toLowerCase()
  return word === undefined || isProxyUrl(word) ? readUrl(text, field) : word
}

/** The lower-case name wins, as it does in Node and curl. */
const eitherCase = (name: string) =>
  Effect.zipWith(readVariable(name.toLowerCase()), readVariable(name), (lower, upper) => (lower ?? upper)?.trim())

export const readShared = (
  written: Schema.Struct.Type<typeof sharedFields>,
  { expand }: CredentialSource,
  kept: Proxies | undefined,
  field: Field
): Effect.Effect<SharedReading<Proxies>> =>
  Effect.gen(function* () {
    const environment = yield* Effect.all({
      https: eitherCase("HTTPS_PROXY"),
      http: eitherCase("HTTP_PROXY"),
      except: eitherCase("NO_PROXY")
    })
    const fallback = (yield* readVariable("NODE_USE_ENV_PROXY")) === "1" ? "env" : "none"
    const at = field.at("proxy")
    const proxy = readProxy(reveal(expand, written.proxy, kept?.proxy, at), at) ?? fallback
    const resolves = written.proxy_resolves ?? false
    return {
      value: { proxy, resolves, environment },
      masked: {
        ...((proxy !== "none" || fallback === "env") && { proxy: isProxyUrl(proxy) ? MASK : proxy }),
        ...(resolves && { proxy_resolves: true })
      }
    }
  })

/** Whether one entry of `NO_PROXY` covers a URL: `*`, a CIDR, or a host with its subdomains and an optional port. */
const covers = (entry: string, url: URL): boolean => {
  const host = url.hostname.replace(/^\[|\]$|\.$/g, "")
  if (entry === "*" || entry === host) return true
  if (isCidr(entry)) return isAddress(host) && isInside(host, [entry])
  const [, name, port] = /^\*?\.?\[?(.+?)\]?\.?(?::(\d+))?$/.exec(entry) ?? []
  if (port !== undefined && port !== (url.port || (url.protocol === "https:" ? "443" : "80"))) return false
  return host === name || (name !== undefined && !isAddress(host) && host.endsWith(`.${name}`))
}

/** The URL of the proxy that a choice comes to for one receiver, if any. */
export const proxyFor = (url: URL, choice: string, { environment }: Proxies, field: Field): URL | undefined => {
  if (choice === "none") return undefined
  if (isProxyUrl(choice)) return new URL(choice)
  const [variable, text] =
    url.protocol === "https:" ? ["HTTPS_PROXY", environment.https] : ["HTTP_PROXY", environment.http]
  const exceptions = environment.except?.toLowerCase().split(/[\s,]+/) ?? []
  if (text === undefined || exceptions.some((entry) => covers(entry, url))) return undefined
  return (
    URL.parse(text.includes("://") ? text : `http://${text}`) ??
    field.problem(`follows ${variable}, which is not a URL: mend it`)
  )
}
