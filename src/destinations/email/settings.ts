/** The keys of an email target, and `notifications.smtp`, the relay that all mail goes through. */
import { unescape } from "node:querystring"
import { domainToASCII } from "node:url"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import * as Schema from "effect/Schema"
import { MASK, reveal } from "../../config/file/references.ts"
import type { Field } from "../../config/schema/Field.ts"
import { oneOrMany, Secret } from "../../config/schema/secrets.ts"
import { Flag, optional } from "../../config/schema/values.ts"
import { type CredentialSource, readTls } from "../../config/target/credentials.ts"
import { isAddress, isLoopback } from "../../network/address.ts"
import type { ReadContext, Reading, SharedReading } from "../Destination.ts"
import type { Mailbox, Relay } from "./Mailer.ts"

const Address = Schema.String.annotations({ description: "an email address" })

// These have no type annotation because the types come from them.
export const fields = () => ({ to: optional(oneOrMany(Address)) })

export const sharedFields = {
  smtp: optional(
    Schema.Struct({
      url: Secret,
      from: Address,
      reply_to: optional(Address),
      name: optional(Schema.String.annotations({ description: "a domain name" })),
      starttls: optional(Flag),
      tls: optional(Schema.Struct({ ca: optional(Secret) }))
    })
  )
}

export type Written = Schema.Struct.Type<ReturnType<typeof fields>>

export interface Smtp {
  readonly url: string
  readonly from: Mailbox
  readonly replyTo?: Mailbox
  readonly name?: string
  readonly starttls: boolean
  readonly ca?: string
}

export interface EmailSettings {
  readonly relay: Relay
  readonly from: Mailbox
  readonly replyTo?: Mailbox
  readonly to: ReadonlyArray<string>
}

/** Amazon SES takes no more for one message. */
const MAX_RECIPIENTS = 50
const MAX_MAILBOX_LENGTH = 500

// `%` and `!` are left out, since old relays take them for a route to another host.
const LOCAL_PART = /^(?=.{1,64}$)[\w#$&'*+/=?^`{|}~-]+(\.[\w#$&'*+/=?^`{|}~-]+)*$/
const DOMAIN = /^(?=.{1,253}$)[a-z\d-]+(\.[a-z\d-]+)*$/

const parseDomain = (text: string): string | undefined => {
  const domain = /^[\p{L}\p{M}\p{N}.-]+$/u.test(text) ? domainToASCII(text) : ""
  return DOMAIN.test(domain) ? domain : undefined
}

/** Reads `ada@example.com` or `Ada <ada@example.com>`. The domain becomes lower-case ASCII. */
export const parseMailbox = (text: string): Mailbox | undefined => {
  if (text.length > MAX_MAILBOX_LENGTH) return undefined
  const [, name = "", address = text.trim()] = /^([^\p{Cc}<>]*)<([^<>]+)>$/u.exec(text.trim()) ?? []
  const [, local = "", host = ""] = /^([^@]+)@(.+)$/.exec(address) ?? []
  const domain = parseDomain(host)
  if (!LOCAL_PART.test(local) || domain === undefined) return undefined
  return { name: name.trim().replace(/^"(.*)"$/, "$1"), address: `${local}@${domain}` }
}

export const domainOf = (address: string): string => address.slice(address.indexOf("@") + 1)

const readMailbox = (text: string, field: Field): Mailbox | undefined =>
  parseMailbox(text) ?? field.reject("must be an email address, such as ops@example.com or Ops <ops@example.com>")

/** RFC 5321 asks for a domain, or else an address in brackets. */
const readName = (text: string, field: Field): string | undefined => {
  const name = text.trim().replace(/\.$/, "")
  const address = name.replace(/^\[(?:IPv6:)?(.*)\]$/i, "$1")
  if (isAddress(address)) return address.includes(":") ? `[IPv6:${address}]` : `[${address}]`
  return parseDomain(name) ?? field.reject("must be a domain name, such as mail.example.com")
}

const readSmtpUrl = (text: string, field: Field): string | undefined => {
  const url = /\s/.test(text.trim()) ? null : URL.parse(text.trim())
  const isWhole = url !== null && url.hostname !== "" && /^\/?$/.test(url.pathname + url.search + url.hash)
  return isWhole && /^smtps?:$/.test(url.protocol)
    ? url.href
    : field.reject(
        "must be smtp://USER:PASSWORD@HOST:PORT or smtps://…, with no path or query: percent-encode any / ? # or space in the password"
      )
}

export const readShared = (
  { smtp }: { readonly smtp?: Partial<NonNullable<Schema.Struct.Type<typeof sharedFields>["smtp"]>> },
  source: CredentialSource,
  kept: Smtp | null | undefined,
  section: Field
): Effect.Effect<SharedReading<Smtp | null>> =>
  Effect.sync(() => {
    if (smtp === undefined) return { value: null, masked: {} }
    const field = section.at("smtp")
    const text = reveal(source.expand, smtp.url, kept?.url, field.at("url"))
    const url = text === undefined ? undefined : readSmtpUrl(text, field.at("url"))
    const from = smtp.from === undefined ? undefined : readMailbox(smtp.from, field.at("from"))
    const replyTo = smtp.reply_to === undefined ? undefined : readMailbox(smtp.reply_to, field.at("reply_to"))
    const name = smtp.name === undefined ? undefined : readName(smtp.name, field.at("name"))
    const { ca } = readTls(smtp.tls, source, { ca: kept?.ca }, field.at("tls"))
    const { starttls = true } = smtp
    return {
      // What is missing has been reported. The stand-ins keep each target from reporting it again.
      value: { url: url ?? "smtp://invalid", from: from ?? { name: "", address: "" }, replyTo, name, starttls, ca },
      masked: {
        smtp: {
          url: MASK,
          from: smtp.from,
          ...(replyTo && { reply_to: smtp.reply_to }),
          ...(name && { name }),
          starttls,
          ...(ca && { tls: { ca: MASK } })
        }
      }
    }
  })

const relayOf = ({ ca, from, name, starttls, url: text }: Smtp): Relay => {
  const url = new URL(text)
  const host = url.hostname.replace(/^\[|\]$/g, "").toLowerCase()
  const isImplicit = url.protocol === "smtps:"
  const login = { user: unescape(url.username), pass: unescape(url.password) }
  return {
    host,
    port: Number(url.port || (isImplicit ? 465 : 587)),
    // A container's host name has no dot, and relays distrust the `[127.0.0.1]` that nodemailer would then give.
    name: name ?? domainOf(from.address),
    tls: isImplicit ? "implicit" : !starttls ? "never" : isLoopback(host) ? "if_offered" : "required",
    ca: ca === undefined ? undefined : Redacted.make(ca),
    login: login.user === "" ? undefined : Redacted.make(login)
  }
}

export const read = (
  written: Written,
  { shared: smtp }: ReadContext<Smtp | null>,
  field: Field
): Reading<EmailSettings> | undefined => {
  const at = field.at("to")
  const listed =
    typeof written.to === "string" ? written.to.split(/[,;]/).filter((each) => each.trim()) : (written.to ?? [])
  if (listed.length === 0) return at.reject("is missing: give one or more email addresses")
  if (listed.length > MAX_RECIPIENTS)
    return at.reject(`has more than the limit of ${MAX_RECIPIENTS}: use a mailing list`)
  const addresses = listed.flatMap(
    (text, index) => readMailbox(text, typeof written.to === "string" ? at : at.at(index))?.address ?? []
  )
  const to = [...new Set(addresses)]
  if (smtp === null) return field.at("format").problem("needs a mail relay: set notifications.smtp.url and from")
  if (to[0] === undefined) return undefined
  return {
    settings: { relay: relayOf(smtp), from: smtp.from, replyTo: smtp.replyTo, to },
    credentials: {},
    shown: { to },
    inherited: smtp,
    // A name is a label of metrics, which is no place for a person's address.
    defaultName: domainOf(to[0])
  }
}
