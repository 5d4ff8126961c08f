/** `@effect/opentelemetry`'s OTLP exporters, with a client that keeps secrets and honours `Retry-After`. */
import * as OtlpMetrics from "@effect/opentelemetry/OtlpMetrics"
import { layerJson, layerProtobuf, OtlpSerialization } from "@effect/opentelemetry/OtlpSerialization"
import * as OtlpTracer from "@effect/opentelemetry/OtlpTracer"
import * as FetchHttpClient from "@effect/platform/FetchHttpClient"
import * as HttpClient from "@effect/platform/HttpClient"
import { RequestError } from "@effect/platform/HttpClientError"
import * as HttpClientRequest from "@effect/platform/HttpClientRequest"
import * as HttpClientResponse from "@effect/platform/HttpClientResponse"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { retryAfterMs } from "../events/time.ts"

export { parseKeyPairsIntoRecord as parsePairs } from "@opentelemetry/core"

const EXPORT_TIMEOUT_MS = 10_000
const MAX_WAIT_MS = 600_000
/** Batches held while the collector asks for a pause. Further ones fail, so that memory stays bounded. */
const MAX_WAITING = 64

interface Options {
  readonly signal: "traces" | "metrics"
  readonly url: string
  readonly protocol: "http/json" | "http/protobuf"
  readonly headers: Readonly<Record<string, string>>
  readonly serviceName: string
  readonly intervalMs: number
}

/** The exporter logs a failed request whole, so it never sees the real URL, headers or reply. */
const makeClient = ({ headers, signal, url }: Options) =>
  Effect.map(HttpClient.HttpClient, (fetch) => {
    const warn = (outcome: string) => Effect.logWarning(`The OTLP collector for ${signal} ${outcome}`)
    let notBefore = 0
    let waiting = 0

    const waitTurn = Effect.flatMap(Clock.currentTimeMillis, (now) => {
      if (now >= notBefore) return Effect.void
      if (waiting >= MAX_WAITING) return Effect.fail("too many batches wait")
      waiting++
      return Effect.ensuring(
        Effect.sleep(notBefore - now),
        Effect.sync(() => waiting--)
      )
    })

    return HttpClient.make((request) =>
      Effect.gen(function* () {
        yield* waitTurn
        const real = request.pipe(HttpClientRequest.setUrl(url), HttpClientRequest.setHeaders(headers))
        const reply = yield* fetch.execute(real).pipe(
          Effect.provideService(FetchHttpClient.RequestInit, { redirect: "error" }),
          Effect.timeout(EXPORT_TIMEOUT_MS),
          Effect.tapError(() => warn("is not reachable"))
        )
        if (reply.status >= 300) {
          const now = yield* Clock.currentTimeMillis
          const askedMs = retryAfterMs(reply.headers["retry-after"] ?? "", now) ?? 0
          notBefore = Math.max(notBefore, now + Math.min(askedMs, MAX_WAIT_MS))
          yield* warn(`answered ${reply.status}`)
        }
        return HttpClientResponse.fromWeb(request, new Response(null, { status: Math.min(reply.status, 599) }))
      }).pipe(Effect.mapError(() => new RequestError({ request, reason: "Transport" })))
    )
  })

interface MetricsData {
  readonly resourceMetrics: Array<{ scopeMetrics: Array<{ metrics: Array<{ name: string; unit: string }> }> }>
}

/** The exporter gives every metric the unit 1, for which Prometheus adds `_ratio` to a gauge's name. */
const withUnits = (data: MetricsData): MetricsData => {
  for (const metric of data.resourceMetrics.flatMap((each) => each.scopeMetrics).flatMap((each) => each.metrics)) {
    if (metric.name.endsWith("_seconds")) metric.unit = "s"
    else if (metric.unit === "1" && !metric.name.endsWith("_ratio")) metric.unit = ""
  }
  return data
}

interface Span {
  attributes: Array<{ key: string }>
  events: Array<{ name: string }>
}

interface TracesData {
  readonly resourceSpans: Array<{ scopeSpans: Array<{ spans: Array<Span> }> }>
}

/** The exporter marks every failed span as interrupted, and as having thrown. A failed delivery is neither. */
const withPlainFailures = (data: TracesData): TracesData => {
  for (const span of data.resourceSpans.flatMap((each) => each.scopeSpans).flatMap((each) => each.spans)) {
    if (!span.attributes.some(({ key }) => key === "error.type")) continue
    span.attributes = span.attributes.filter(({ key }) => key !== "span.label" && key !== "status.interrupted")
    span.events = span.events.filter(({ name }) => name !== "exception")
  }
  return data
}

const serialization = Layer.effect(
  OtlpSerialization,
  Effect.map(OtlpSerialization, (encode) => ({
    ...encode,
    metrics: (data) => encode.metrics(withUnits(data as MetricsData)),
    traces: (data) => encode.traces(withPlainFailures(data as TracesData))
  }))
)

export const layerExporter = (options: Options): Layer.Layer<never> =>
  (options.signal === "traces" ? OtlpTracer : OtlpMetrics)
    .layer({
      url: "http://collector.invalid",
      resource: { serviceName: options.serviceName },
      exportInterval: options.intervalMs
    })
    .pipe(
      Layer.provide(
        Layer.provide(Layer.fresh(serialization), options.protocol === "http/json" ? layerJson : layerProtobuf)
      ),
      Layer.provide(Layer.provide(Layer.effect(HttpClient.HttpClient, makeClient(options)), FetchHttpClient.layer))
    )
