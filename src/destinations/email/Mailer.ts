import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Redacted from "effect/Redacted"
import type { Failed } from "../webhook/Transport.ts"

export interface Mailbox {
  readonly name: string
  readonly address: string
}

export interface Relay {
  readonly host: string
  readonly port: number
  /** TLS from the first byte, or else when to use STARTTLS. */
  readonly tls: "implicit" | "required" | "if_offered" | "never"
  readonly ca?: Redacted.Redacted
  readonly login?: Redacted.Redacted<{ readonly user: string; readonly pass: string }>
}

export interface Mail {
  /** The Message-ID, without its brackets. */
  readonly id: string
  readonly date: Date
  readonly from: Mailbox
  readonly to: ReadonlyArray<string>
  readonly subject: string
  readonly text: string
  readonly html: string
}

export type SmtpReply =
  /** The relay's code for each recipient. */
  | { readonly _tag: "Answered"; readonly codes: ReadonlyMap<string, number> }
  /** It would not start a session or accept the login, whatever the mail. */
  | { readonly _tag: "Refused"; readonly code: number }
  | Failed

export interface MailerService {
  /** Sends to some of the mail's recipients, on behalf of the target of that name. Interrupting it hangs up. */
  readonly send: (
    relay: Relay,
    mail: Mail,
    recipients: ReadonlyArray<string>,
    target: string
  ) => Effect.Effect<SmtpReply>
}

/** Carries mail to the relay. The built-in one loads nodemailer with the first mail; `TestBed` replaces it. */
export class Mailer extends Context.Reference<Mailer>()("tollbell/Mailer", {
  defaultValue: (): MailerService => ({
    send: (relay, mail, recipients) =>
      Effect.flatMap(
        Effect.promise(() => import("./smtp.ts")),
        ({ send }) => send(relay, mail, recipients)
      )
  })
}) {}
