/** The email destination: one mail for each event, through the relay in `notifications.smtp`. */
import * as Effect from "effect/Effect"
import type { Target } from "../../config/Settings.ts"
import { type Client, type Destination, type Outcome, outcomeOf } from "../Destination.ts"
import type { Format } from "../Format.ts"
import { forPeople } from "../words.ts"
import { type Mail, Mailer, type MailerService, type SmtpReply } from "./Mailer.ts"
import { messageOf } from "./message.ts"
import { domainOf, type EmailSettings, read, readShared, type Smtp, type Written } from "./settings.ts"

export { fields, sharedFields } from "./settings.ts"

const email: Format = {
  ...forPeople,
  name: "email",
  defaults: { ...forPeople.defaults, rateLimit: "1/s", timeoutMs: 30_000 },
  body: (event) => messageOf(event).text
}

/** All targets share the relay, and a relay takes few connections from one client. */
const MAX_SESSIONS = 8

class Sessions {
  #open = 0
  readonly #waiting = new Set<() => void>()

  readonly admit = (retry: () => void): boolean => {
    if (this.#open < MAX_SESSIONS) return true
    this.#waiting.add(retry)
    return false
  }

  counting<A>(session: Effect.Effect<A>): Effect.Effect<A> {
    return Effect.acquireUseRelease(
      Effect.sync(() => this.#open++),
      () => session,
      () => Effect.sync(() => this.#close())
    )
  }

  #close(): void {
    this.#open--
    for (const retry of this.#waiting) {
      if (this.#open >= MAX_SESSIONS) return
      this.#waiting.delete(retry)
      retry()
    }
  }
}

const sessionsByMailer = new WeakMap<MailerService, Sessions>()

/** A mail, and each recipient's latest code. A retry leaves out those who have it already. */
interface Sending {
  readonly mail: Mail
  readonly codes: Map<string, number>
}

const isAccepted = (code: number | undefined): boolean => code !== undefined && code < 400

const judge = (reply: SmtpReply, at: number, durationMs: number): Outcome => {
  if (reply._tag === "Failed") {
    const { _tag, ...failure } = reply
    return outcomeOf({ at, durationMs, ...failure })
  }
  const codes = reply._tag === "Refused" ? [reply.code] : [...reply.codes.values()]
  const deferred = codes.find((code) => code >= 400 && code < 500)
  if (deferred) return outcomeOf({ at, durationMs, failure: "deferred", detail: `SMTP ${deferred}` })
  const refused = codes.filter((code) => !isAccepted(code))
  const detail = `SMTP ${refused[0] ?? codes[0]}`
  if (refused.length === 0) return outcomeOf({ at, durationMs, detail })
  if (refused.length < codes.length) {
    return outcomeOf({ at, durationMs, detail: `${detail} for ${refused.length} of ${codes.length} recipients` })
  }
  // A refused login would lose every mail, so the target waits until the settings are mended.
  return outcomeOf({ at, durationMs, failure: reply._tag === "Refused" ? "gone" : "rejected", detail })
}

const makeClient = (target: Target & EmailSettings, mailer: MailerService): Client<Sending, SmtpReply> => {
  const { from, name, relay, timeoutMs, to } = target
  const sessions = sessionsByMailer.get(mailer) ?? new Sessions()
  sessionsByMailer.set(mailer, sessions)

  const send = ({ codes, mail }: Sending): Effect.Effect<SmtpReply> =>
    mailer
      .send(
        relay,
        mail,
        to.filter((address) => !isAccepted(codes.get(address))),
        name
      )
      .pipe(
        Effect.map((reply): SmtpReply => {
          if (reply._tag !== "Answered") return reply
          for (const [address, code] of reply.codes) codes.set(address, code)
          return { ...reply, codes }
        }),
        Effect.timeoutTo({
          duration: timeoutMs,
          onSuccess: (reply) => reply,
          onTimeout: (): SmtpReply => ({ _tag: "Failed", failure: "timeout" })
        })
      )

  return {
    write: ([{ event }, ...more]) => {
      if (more.length > 0) throw new TypeError("A mail takes one event")
      const id = `${event.id}@${domainOf(from.address)}`
      const sending = {
        mail: { id, date: new Date(event.occurredAt), from, to, ...messageOf(event) },
        codes: new Map()
      }
      return () => sending
    },
    send: (sending) => sessions.counting(send(sending)),
    judge,
    admit: sessions.admit,
    span: {
      name: "SMTP",
      attributes: { "server.address": relay.host, "server.port": relay.port },
      resendCount: "tollbell.resend_count"
    }
  }
}

export const destination: Destination<Written, EmailSettings, Smtp | null> = {
  formats: [email],
  readShared,
  read,
  receiver: ({ to }) => `mailto:${to.toSorted().join()}`,
  origin: ({ to }) => `mailto:${[...new Set(to.map(domainOf))].join()}`,
  open: (target) => Effect.map(Mailer, (mailer) => makeClient(target, mailer))
}
