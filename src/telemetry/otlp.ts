/** Export of traces and metrics over OTLP/HTTP, as `tollbell.otlp` or the `OTEL_*` variables ask. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Record from "effect/Record"
import * as Redacted from "effect/Redacted"
import { type ConfigError, configError } from "../config/ConfigError.ts"
import type { ProcessSettings } from "../config/Settings.ts"

type Environment = Readonly<Partial<Record<string, string>>>

const signals = {
  traces: { intervalVariable: "OTEL_BSP_SCHEDULE_DELAY", intervalMs: 5000 },
  metrics: { intervalVariable: "OTEL_METRIC_EXPORT_INTERVAL", intervalMs: 60_000 }
} as const
type Signal = keyof typeof signals

/** A signal's own variable wins over the general one, and an empty variable is unset. */
const variable = (env: Environment, signal: Signal, suffix: string): string | undefined =>
  env[`OTEL_EXPORTER_OTLP_${signal.toUpperCase()}_${suffix}`] || env[`OTEL_EXPORTER_OTLP_${suffix}`] || undefined

const invalid = (suffix: string, message: string): ConfigError => configError(`OTEL_EXPORTER_OTLP_${suffix}`, message)

/** A general endpoint is a base; a signal's own is used as it is. */
const endpointOf = (otlp: ProcessSettings["otlp"], env: Environment, signal: Signal): string | undefined => {
  if (env.OTEL_SDK_DISABLED?.toLowerCase() === "true") return undefined
  if (env[`OTEL_${signal.toUpperCase()}_EXPORTER`] === "none") return undefined
  const under = (base: string | undefined) => base?.replace(/\/?(\?|$)/, `/v1/${signal}$1`)
  if (otlp) return under(Redacted.value(otlp.endpoint))
  return env[`OTEL_EXPORTER_OTLP_${signal.toUpperCase()}_ENDPOINT`] || under(variable(env, signal, "ENDPOINT"))
}

const exporter = (signal: Signal, url: string, otlp: ProcessSettings["otlp"], env: Environment) =>
  Effect.gen(function* () {
    const protocol = variable(env, signal, "PROTOCOL") ?? "http/protobuf"
    if (protocol !== "http/protobuf" && protocol !== "http/json") {
      return yield* invalid("PROTOCOL", "must be http/protobuf or http/json")
    }
    if (!/^https?:/i.test(url) || !URL.canParse(url)) return yield* invalid("ENDPOINT", "must be an http or https URL")

    const { layerExporter, parsePairs } = yield* Effect.promise(() => import("./otlpExporter.ts"))
    const { intervalMs, intervalVariable } = signals[signal]
    return layerExporter({
      signal,
      url,
      protocol,
      headers: otlp ? Record.map(otlp.headers, Redacted.value) : parsePairs(variable(env, signal, "HEADERS")),
      serviceName: env.OTEL_SERVICE_NAME || parsePairs(env.OTEL_RESOURCE_ATTRIBUTES)["service.name"] || "tollbell",
      intervalMs: Number(env[intervalVariable]) > 0 ? Number(env[intervalVariable]) : intervalMs
    })
  })

/**
 * Nothing, and nothing loaded, unless an endpoint is set. The layer installs a tracer, so it is provided to
 * `Notifier.layer`; that also makes it close last, and flush the spans of the drain.
 */
export const otlpExport = (
  otlp: ProcessSettings["otlp"],
  env: Environment
): Effect.Effect<Layer.Layer<never> | undefined, ConfigError> =>
  Effect.gen(function* () {
    const layers: Array<Layer.Layer<never>> = []
    for (const signal of Record.keys(signals)) {
      const url = endpointOf(otlp, env, signal)
      if (url !== undefined) layers.push(yield* exporter(signal, url, otlp, env))
    }
    return layers.length === 0 ? undefined : Layer.mergeAll(Layer.empty, ...layers)
  })
