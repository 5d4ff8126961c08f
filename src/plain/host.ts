/** The host's logger, resolver and tracer, as Layers. */
import type { TracerProvider } from "@opentelemetry/api"
import * as Array from "effect/Array"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Logger from "effect/Logger"
import * as LogLevel from "effect/LogLevel"
import { ResolveError, Resolver } from "../network/Resolver.ts"
import { ActiveSpan, withTraceState } from "../telemetry/ActiveSpan.ts"
import type { LogEntry, NotifierOptions } from "./Notifier.ts"

const levelOf = (level: LogLevel.LogLevel): LogEntry["level"] =>
  LogLevel.greaterThan(level, LogLevel.Warning) ? "error" : LogLevel.greaterThan(level, LogLevel.Info) ? "warn" : "info"

const logging = (log: NotifierOptions["log"]) =>
  Logger.replace(
    Logger.defaultLogger,
    log
      ? Logger.make(({ annotations, logLevel, message }) => {
          const entry = {
            level: levelOf(logLevel),
            message: Array.ensure(message).join(" "),
            fields: Object.fromEntries(annotations)
          }
          try {
            log(entry)
          } catch {
            // A logger that throws has nowhere to be reported, and must stop no delivery.
          }
        })
      : Logger.withConsoleError(Logger.logfmtLogger)
  )

const resolving = (resolve: NonNullable<NotifierOptions["resolve"]>) =>
  Layer.succeed(Resolver, {
    resolve: (host) =>
      Effect.tryPromise({
        try: async () => resolve(host),
        catch: () => new ResolveError({ reason: "unavailable" })
      }).pipe(Effect.filterOrFail(Array.isNonEmptyReadonlyArray, () => new ResolveError({ reason: "not_found" })))
  })

const tracing = async (provider: TracerProvider) => {
  const [Tracer, { isSpanContextValid, trace, TraceFlags }] = await Promise.all([
    import("@effect/opentelemetry/Tracer"),
    import("@opentelemetry/api")
  ])
  const activeSpan = () => {
    const span = trace.getActiveSpan()?.spanContext()
    if (!span || !isSpanContextValid(span)) return undefined
    const sampled = (span.traceFlags & TraceFlags.SAMPLED) !== 0
    return withTraceState({ traceId: span.traceId, spanId: span.spanId, sampled }, span.traceState?.serialize())
  }
  return Layer.merge(
    Layer.provide(Tracer.layerWithoutOtelTracer, Layer.succeed(Tracer.OtelTracer, provider.getTracer("tollbell"))),
    Layer.succeed(ActiveSpan, activeSpan)
  )
}

export const layerHost = async ({ log, resolve, tracerProvider }: NotifierOptions): Promise<Layer.Layer<never>> =>
  Layer.mergeAll(
    logging(log),
    resolve ? resolving(resolve) : Layer.empty,
    tracerProvider ? await tracing(tracerProvider) : Layer.empty
  )
