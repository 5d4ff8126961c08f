/** One span per delivery, and under it one client span per attempt. They talk to the Tracer directly, for speed. */
import * as Context from "effect/Context"
import * as DefaultServices from "effect/DefaultServices"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Option from "effect/Option"
import * as Tracer from "effect/Tracer"
import type { Attempt, DeliveryState } from "../events/History.ts"
import type { Envelope, TraceContext } from "../events/Envelope.ts"

/** What the span of each attempt at one target starts with. */
export interface SpanTemplate {
  readonly name: string
  readonly attributes: Readonly<Record<string, string | number>>
  /** The attribute that counts earlier attempts. */
  readonly resendCount: string
}

export interface AttemptSpan {
  readonly context: TraceContext
  /** With no result, the attempt was aborted. */
  readonly end: (result: Attempt | undefined) => void
}

export interface DeliverySpan {
  readonly attempt: (number: number) => AttemptSpan | undefined
  readonly end: (state: DeliveryState) => void
}

export type Spans = (target: string, template: SpanTemplate) => (envelope: Envelope) => DeliverySpan | undefined

const builtInTracer = Context.get(DefaultServices.liveServices, Tracer.Tracer)

/** The host's tracer may throw, and that must cost no event. */
const harmless =
  <A, B>(trace: (input: A) => B) =>
  (input: A): B | undefined => {
    try {
      return trace(input)
    } catch {
      return undefined
    }
  }

/** Nothing while no tracer is installed. */
export const current: Effect.Effect<Spans | undefined> = Effect.zipWith(
  Effect.tracer,
  Effect.clock,
  (tracer, clock) => {
    if (tracer === builtInTracer) return undefined

    const start = (name: string, parent: Tracer.AnySpan | undefined, kind: Tracer.SpanKind) =>
      tracer.span(name, Option.fromNullable(parent), Context.empty(), [], clock.unsafeCurrentTimeNanos(), kind, {
        root: parent === undefined
      })

    const end = (span: Tracer.Span, errorType: string | undefined) => {
      if (errorType !== undefined) span.attribute("error.type", errorType)
      span.end(clock.unsafeCurrentTimeNanos(), errorType === undefined ? Exit.void : Exit.fail(errorType))
    }

    return (target, template) => {
      const attemptUnder = (delivery: Tracer.Span) =>
        harmless((number: number): AttemptSpan => {
          const span = start(template.name, delivery, "client")
          for (const [key, value] of Object.entries(template.attributes)) span.attribute(key, value)
          if (number > 1) span.attribute(template.resendCount, number - 1)
          return {
            context: span,
            end: harmless((result) => {
              if (result?.status !== undefined) span.attribute("http.response.status_code", result.status)
              end(span, !result ? "aborted" : result.failure && String(result.status ?? result.failure))
            })
          }
        })

      return harmless(({ event, trace }: Envelope): DeliverySpan => {
        const delivery = start("tollbell.deliver", trace && Tracer.externalSpan(trace), "internal")
        delivery.attribute("tollbell.target", target)
        delivery.attribute("tollbell.event.name", event.name)
        delivery.attribute("tollbell.event.id", event.id)
        return {
          attempt: attemptUnder(delivery),
          end: harmless((state) => {
            delivery.attribute("tollbell.state", state)
            end(delivery, state === "delivered" || state === "pending" ? undefined : state)
          })
        }
      })
    }
  }
)

/** The W3C `traceparent` header. */
export const traceparent = ({ traceId, spanId, sampled }: TraceContext): string =>
  `00-${traceId}-${spanId}-${sampled ? "01" : "00"}`
