/** One span per delivery, and under it one client span per attempt. They talk to the Tracer directly, for speed. */
import * as Context from "effect/Context"
import * as DefaultServices from "effect/DefaultServices"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Option from "effect/Option"
import * as Tracer from "effect/Tracer"
import type { Attempt, DeliveryState } from "../events/History.ts"
import type { Envelope, TraceContext } from "../events/Envelope.ts"
import { sdkSpanOf } from "./ActiveSpan.ts"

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

/** OpenTelemetry's `SpanStatusCode.ERROR`. */
const STATUS_ERROR = 2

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
      const now = clock.unsafeCurrentTimeNanos()
      if (errorType !== undefined) span.attribute("error.type", errorType)
      // Ended through Effect, a failed span of the SDK would record an exception that nothing threw.
      const sdkSpan = errorType === undefined ? undefined : sdkSpanOf(span)
      if (sdkSpan) return sdkSpan.setStatus({ code: STATUS_ERROR, message: errorType }).end(Number(now) / 1e6)
      span.end(now, errorType === undefined ? Exit.void : Exit.fail(errorType))
    }

    return (target, template) => {
      const attemptUnder = (delivery: Tracer.Span, state: string | undefined) =>
        harmless((number: number): AttemptSpan => {
          const span = start(template.name, delivery, "client")
          for (const [key, value] of Object.entries(template.attributes)) span.attribute(key, value)
          if (number > 1) span.attribute(template.resendCount, number - 1)
          return {
            context: { traceId: span.traceId, spanId: span.spanId, sampled: span.sampled, state },
            end: harmless((result) => {
              if (result?.status !== undefined) span.attribute("http.response.status_code", result.status)
              end(span, !result ? "aborted" : result.failure && String(result.status ?? result.failure))
            })
          }
        })

      return harmless(({ event, trace }: Envelope): DeliverySpan | undefined => {
        // The reporter chose not to record this trace, and receivers get its context as it is.
        if (trace?.sampled === false) return undefined
        const delivery = start("tollbell.deliver", trace && Tracer.externalSpan(trace), "internal")
        delivery.attribute("tollbell.target", target)
        delivery.attribute("tollbell.event.name", event.name)
        delivery.attribute("tollbell.event.id", event.id)
        return {
          attempt: attemptUnder(delivery, trace?.state),
          end: harmless((state) => {
            delivery.attribute("tollbell.state", state)
            end(delivery, state === "delivered" || state === "pending" ? undefined : state)
          })
        }
      })
    }
  }
)

/** The W3C Trace Context headers. */
export const traceHeaders = ({ sampled, spanId, state, traceId }: TraceContext): Record<string, string> => ({
  traceparent: `00-${traceId}-${spanId}-${sampled ? "01" : "00"}`,
  ...(state !== undefined && { tracestate: state })
})
