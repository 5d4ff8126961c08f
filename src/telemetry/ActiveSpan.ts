import * as Context from "effect/Context"
import * as Fiber from "effect/Fiber"
import * as Option from "effect/Option"
import type { TraceContext } from "../events/Envelope.ts"

const ofCurrentFiber = (): TraceContext | undefined => {
  const span = Option.getOrUndefined(Fiber.getCurrentFiber())?.currentSpan
  // Where tracing is turned off, Effect stands in a span whose ids are "noop".
  if (span === undefined || span.spanId === "noop") return undefined
  return { traceId: span.traceId, spanId: span.spanId, sampled: span.sampled }
}

/** Finds the span under which a signal is being reported. It is asked only when the signal makes an event. */
export class ActiveSpan extends Context.Reference<ActiveSpan>()("tollbell/ActiveSpan", {
  defaultValue: (): (() => TraceContext | undefined) => ofCurrentFiber
}) {}
