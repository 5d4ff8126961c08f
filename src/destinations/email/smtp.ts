/** One SMTP session on nodemailer. Its errors quote the relay's replies, so only their codes are passed on. */
import { connect, type Socket } from "node:net"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import type { NodemailerError } from "nodemailer/lib/errors"
import MailComposer from "nodemailer/lib/mail-composer"
import SMTPConnection, { type SMTPConnectionSendInfo } from "nodemailer/lib/smtp-connection"
import { tlsFault } from "../../network/tls.ts"
import { MAX_TIMER_MS } from "../../runtime/Time.ts"
import type { Mail, Relay, SmtpReply } from "./Mailer.ts"

const OK = 250
const LOGIN_REQUIRED = 530

/** The same mail always gives the same bytes. */
const compose = ({ id, to, ...mail }: Mail): Promise<Buffer> =>
  new MailComposer({
    ...mail,
    to: to.map((address) => ({ name: "", address })),
    messageId: `<${id}>`,
    baseBoundary: "tollbell",
    // Keeps out-of-office replies away.
    headers: { "Auto-Submitted": "auto-generated", "X-Auto-Response-Suppress": "All" }
  })
    .compile()
    .build()

const openSocket = ({ host, port }: Relay) =>
  Effect.acquireRelease(
    Effect.sync(() => connect({ host, port, noDelay: true })),
    (socket) => Effect.sync(() => socket.destroy())
  ).pipe(
    Effect.tap((socket) =>
      Effect.async<void, SmtpReply>((resume) => {
        socket.once("connect", () => resume(Effect.void))
        socket.on("error", ({ syscall }: NodeJS.ErrnoException) =>
          resume(Effect.fail({ _tag: "Failed", failure: syscall === "getaddrinfo" ? "dns" : "connect" }))
        )
      })
    )
  )

const openSession = ({ ca, host, port, tls }: Relay, socket: Socket) =>
  Effect.acquireRelease(
    Effect.sync(
      () =>
        new SMTPConnection({
          connection: socket,
          host,
          port,
          secure: tls === "implicit",
          requireTLS: tls === "required",
          ignoreTLS: tls === "never",
          // Stated, so that NODE_TLS_REJECT_UNAUTHORIZED in the host's environment cannot turn it off.
          tls: { rejectUnauthorized: true, ca: ca && Redacted.value(ca) },
          // The target's timeout covers the whole session.
          connectionTimeout: MAX_TIMER_MS,
          greetingTimeout: MAX_TIMER_MS,
          socketTimeout: MAX_TIMER_MS
        })
    ),
    (session) =>
      Effect.sync(() => {
        session.quit()
        session.close()
      })
  )

/** Every recipient has the code of its own refusal, or else that of the mail. */
const answered = (
  recipients: ReadonlyArray<string>,
  code: number,
  refusals: ReadonlyArray<NodemailerError> = []
): SmtpReply => {
  const codeFor = (address: string) => refusals.find(({ recipient }) => recipient === address)?.responseCode ?? code
  return { _tag: "Answered", codes: new Map(recipients.map((address) => [address, codeFor(address)])) }
}

const replyTo = (error: NodemailerError, recipients: ReadonlyArray<string>, inHandshake: boolean): SmtpReply => {
  const { code, originalCode, responseCode = 0 } = error
  if (code === "ETLS" || inHandshake) return { _tag: "Failed", failure: "tls", detail: tlsFault(originalCode) }
  if (responseCode < 400)
    return { _tag: "Failed", failure: code === "ESOCKET" || code === "ECONNECTION" ? "reset" : "protocol" }
  const isAboutTheMail = (code === "EENVELOPE" || code === "EMESSAGE") && responseCode !== LOGIN_REQUIRED
  return isAboutTheMail
    ? answered(recipients, responseCode, error.rejectedErrors)
    : { _tag: "Refused", code: responseCode }
}

export const send = (relay: Relay, mail: Mail, recipients: ReadonlyArray<string>): Effect.Effect<SmtpReply> =>
  Effect.gen(function* () {
    const bytes = yield* Effect.promise(() => compose(mail))
    const session = yield* openSession(relay, yield* openSocket(relay))

    /** nodemailer reports some failures to the callback, and others only as an event. */
    const step = <A>(start: (done: (error?: NodemailerError | null, value?: A) => void) => void) =>
      Effect.async<A | undefined, SmtpReply>((resume) => {
        const done = (error?: NodemailerError | null, value?: A) =>
          resume(error ? Effect.fail(replyTo(error, recipients, session.upgrading === true)) : Effect.succeed(value))
        session.on("error", done)
        start(done)
      })

    const login = relay.login && Redacted.value(relay.login)
    yield* step((done) => session.connect(done))
    if (login && session.allowsAuth) yield* step((done) => session.login({ ...login }, done))
    const envelope = { from: mail.from.address, to: [...recipients] }
    const sent = yield* step<SMTPConnectionSendInfo>((done) => session.send(envelope, bytes, done))
    return answered(recipients, OK, sent?.rejectedErrors)
  }).pipe(Effect.scoped, Effect.merge)
