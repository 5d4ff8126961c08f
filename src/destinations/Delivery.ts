import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Record from "effect/Record"
import * as Redacted from "effect/Redacted"
import type * as Scope from "effect/Scope"
import type { Target } from "../config/Settings.ts"
import type { Attempt } from "../events/History.ts"
import type { TraceContext } from "../events/Envelope.ts"
import { type Channel, type Reply, type Request, Transport } from "./webhook/Transport.ts"
import { Call } from "../runtime/Call.ts"
import * as Tasks from "../runtime/Tasks.ts"
import * as Spans from "../telemetry/spans.ts"
import { type Outcome, outcomeOf, type Sender } from "./Destination.ts"

export interface DeliveryService {
  /** Closing the scope closes the target's connections. */
  readonly open: (target: Target) => Effect.Effect<Sender, never, Scope.Scope>
}

const formatFailed = Effect.succeed<Reply>({ _tag: "Failed", failure: "format" })

/** The wait that a `Retry-After` header asks for. One that makes no sense asks for none. */
const retryAfterMs = (header: string, now: number): number | undefined => {
  const seconds = Number(header)
  const askedMs = Number.isNaN(seconds) ? Date.parse(header) - now : seconds * 1000
  return askedMs > 0 ? askedMs : undefined
}

const judge = ({ format }: Target, reply: Reply, at: number, durationMs: number): Outcome => {
  if (reply._tag === "Failed") return outcomeOf({ at, durationMs, failure: reply.failure })
  const { status, retryAfter } = reply
  if (status >= 200 && status < 300) return outcomeOf({ at, durationMs, status })
  const attempt: Attempt = { at, durationMs, status, failure: status < 400 ? "redirect" : "status" }
  if (status === 410 && format.pausesWhenGone) return { _tag: "Gone", attempt }
  const asksToWait = retryAfter !== undefined && (status === 429 || status === 503)
  return outcomeOf(attempt, asksToWait ? retryAfterMs(retryAfter, at + durationMs) : undefined)
}

const makeSender = (target: Target, channel: Channel, tasks: Tasks.Tasks, spans: Spans.Spans | undefined): Sender => {
  const { time } = tasks
  const { format } = target
  const secrets = target.secrets.map(Redacted.value)
  const ownHeaders = Record.map(target.headers, Redacted.value)
  const fixedHeaders = { "content-type": "application/json", "user-agent": "tollbell", ...ownHeaders }
  const startSpan = spans?.(target)

  const prepare: Sender["prepare"] = (envelopes) => {
    const envelope = envelopes[0]
    const { event } = envelope
    const span = startSpan?.(envelope)
    let body: Uint8Array | undefined

    const sign = (attempt: number, at: number, trace: TraceContext | undefined): Request | undefined => {
      if (envelopes.length > 1) return undefined
      try {
        body ??= Buffer.from(format.body(event))
        const signed = format.headers?.({ event, body, attempt, timestamp: Math.floor(at / 1000), secrets })
        const headers: Record<string, string> = Object.assign({}, fixedHeaders, signed)
        if (trace && target.propagateTrace) headers["traceparent"] = Spans.traceparent(trace)
        return { headers, body }
      } catch {
        // A format of the user's own may throw anything, a secret included.
        return undefined
      }
    }

    return {
      attempt: (number) =>
        new Call((done) => {
          const at = time.wall()
          const started = time.monotonic()
          const attemptSpan = span?.attempt(number)
          const request = sign(number, at, attemptSpan?.context ?? envelope.trace)
          const cancel = tasks.start(
            () => (request ? channel.post(request) : formatFailed),
            (reply) => {
              const outcome = judge(
                target,
                reply ?? { _tag: "Failed", failure: "internal" },
                at,
                Math.round(time.monotonic() - started)
              )
              attemptSpan?.end(outcome.attempt)
              done(outcome)
            }
          )
          return () => {
            cancel()
            attemptSpan?.end(undefined)
          }
        }),
      close: (state) => span?.end(state)
    }
  }

  return { prepare, admit: channel.admit }
}

const make = Effect.gen(function* () {
  const transport = yield* Transport
  const tasks = yield* Tasks.make
  const spans = yield* Spans.current
  return Delivery.of({
    open: (target) => Effect.map(transport.open(target), (channel) => makeSender(target, channel, tasks, spans))
  })
})

/**
 * Serialises, signs, traces and posts an event. When and how often is up to the target's actor.
 *
 * @example
 * Notifier.layer({ config }).pipe(Layer.provide(Layer.provide(Delivery.layer, myTransport)))
 */
export class Delivery extends Context.Tag("tollbell/Delivery")<Delivery, DeliveryService>() {
  static readonly layer: Layer.Layer<Delivery, never, Transport> = Layer.scoped(this, make)
}
