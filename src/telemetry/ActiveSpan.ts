import type * as Otel from "@opentelemetry/api"
import * as Context from "effect/Context"
import * as Fiber from "effect/Fiber"
import * as Option from "effect/Option"
import type * as Tracer from "effect/Tracer"
import type { TraceContext } from "../events/Envelope.ts"

// `@effect/opentelemetry` is slow to load, so its tag and its mark are named here by their keys.
const OtelTraceState = Context.GenericTag<Otel.TraceState>("@effect/opentelemetry/Tracer/OtelTraceState")
const OtelSpanTypeId = Symbol.for("@effect/opentelemetry/Tracer/OtelSpan")

/** The SDK's own span, if `span` wraps one. */
export const sdkSpanOf = (span: Tracer.AnySpan): Otel.Span | undefined =>
  OtelSpanTypeId in span && "span" in span ? (span.span as Otel.Span) : undefined

/** The `tracestate` header that came with an external span. */
export class TraceState extends Context.Tag("tollbell/TraceState")<TraceState, string>() {}

const MAX_STATE_LENGTH = 1024

/** It is stored with the event and sent as a header, so one that could not be sent is left out. */
export const withTraceState = (trace: TraceContext, state: string | undefined): TraceContext =>
  state && state.length <= MAX_STATE_LENGTH && /^[\t\x20-\x7e]+$/.test(state) ? { ...trace, state } : trace

const stateOf = (span: Tracer.AnySpan): string | undefined =>
  Option.getOrUndefined(Context.getOption(span.context, TraceState)) ??
  (
    sdkSpanOf(span)?.spanContext().traceState ?? Option.getOrUndefined(Context.getOption(span.context, OtelTraceState))
  )?.serialize()

const ofCurrentFiber = (): TraceContext | undefined => {
  const span = Option.getOrUndefined(Fiber.getCurrentFiber())?.currentSpan
  // Where tracing is turned off, Effect stands in a span whose ids are "noop".
  if (span === undefined || span.spanId === "noop") return undefined
  return withTraceState({ traceId: span.traceId, spanId: span.spanId, sampled: span.sampled }, stateOf(span))
}

/** Finds the span under which a signal is being reported. It is asked only when the signal makes an event. */
export class ActiveSpan extends Context.Reference<ActiveSpan>()("tollbell/ActiveSpan", {
  defaultValue: (): (() => TraceContext | undefined) => ofCurrentFiber
}) {}
