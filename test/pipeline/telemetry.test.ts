/** Real sockets, real stores and the real OpenTelemetry SDK. */
import { readdirSync, readFileSync } from "node:fs"
import { join } from "node:path"
import * as OtelTracer from "@effect/opentelemetry/Tracer"
import { expect, it, onTestFinished } from "@effect/vitest"
import { SpanKind, SpanStatusCode } from "@opentelemetry/api"
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-node"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Logger from "effect/Logger"
import { inspect } from "node:util"
import { destination as webhook } from "../../src/destinations/webhook/Webhook.ts"
import { Admin, Notifier, StoredTargets } from "../../src/index.ts"
import { createNotifier } from "../../src/plain.ts"
import { unsafePrometheusText } from "../../src/telemetry/prometheus.ts"
import { scratch } from "../config/harness.ts"
import { receiver, startReceiver } from "../support/receiver.ts"
import { registerForTest } from "../support/tracing.ts"
import { relay } from "../support/relay.ts"

const local = { allow_http: true, allow_private_network: true, retry: { max_attempts: 2, initial_delay: "1ms" } }

const sdk = () => {
  const exporter = new InMemorySpanExporter()
  const provider = new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] })
  const layer = Layer.provide(
    OtelTracer.layerWithoutOtelTracer,
    Layer.succeed(OtelTracer.OtelTracer, provider.getTracer("test"))
  )
  return {
    provider,
    layer,
    spans: (name?: string) => exporter.getFinishedSpans().filter((span) => !name || span.name === name)
  }
}

const storeIn = (kind: string, directory = scratch().directory) => ({
  store: kind === "memory" ? kind : `sqlite:${join(directory, "t.db")}`
})

it.scopedLive.each(["memory", "sqlite"])(
  "on %s, a delivery's span is tied to the request, with a client span per attempt",
  (kind) =>
    Effect.gen(function* () {
      const { layer, spans } = sdk()
      const { port, requests, url } = yield* receiver({ replies: [503, 204] })
      const targets = [{ ...local, name: `traced-${kind}`, url: `${url}/path?query`, propagate_trace: true }]
      yield* Effect.gen(function* () {
        const notifier = yield* Notifier
        yield* Effect.withSpan(notifier.rateLimited({ keyId: "k", limitType: "rpm" }), "request")
        yield* notifier.flush()
      }).pipe(
        Effect.provide(
          Notifier.layer({ config: { tollbell: storeIn(kind), notifications: { enabled: true, targets } } })
        ),
        Effect.provide([layer, Logger.remove(Logger.defaultLogger)])
      )

      const [[request], [delivery, ...others], attempts] = [spans("request"), spans("tollbell.deliver"), spans("POST")]
      expect(others).toEqual([])
      expect(delivery?.parentSpanContext?.spanId).toBe(request?.spanContext().spanId)
      const common = {
        "http.request.method": "POST",
        "server.address": "127.0.0.1",
        "server.port": port,
        "url.full": `${url}/REDACTED`
      }
      expect(attempts.map(({ attributes }) => attributes)).toEqual([
        { ...common, "http.response.status_code": 503, "error.type": "503" },
        { ...common, "http.response.status_code": 204, "http.request.resend_count": 1 }
      ])
      expect(attempts).toMatchObject([
        { kind: SpanKind.CLIENT, status: { code: SpanStatusCode.ERROR }, events: [] },
        { kind: SpanKind.CLIENT, status: { code: SpanStatusCode.OK } }
      ])
      expect(attempts.map((span) => span.parentSpanContext?.spanId)).toEqual(
        Array(2).fill(delivery?.spanContext().spanId)
      )
      expect(requests.map(({ headers }) => headers.traceparent)).toEqual(
        attempts.map((span) => `00-${request?.spanContext().traceId}-${span.spanContext().spanId}-01`)
      )
      for (const line of [
        "sent_total% 1",
        "retries_total% 1",
        "dead_total% 0",
        "queue_depth% 0",
        "delivery_seconds_count% 1"
      ]) {
        expect(unsafePrometheusText()).toContain(`notification_${line.replace("%", `{target="traced-${kind}"}`)}\n`)
      }
    })
)

it("the plain API traces under the host's active span, and sends no traceparent unless asked", async () => {
  const { provider, spans } = sdk()
  registerForTest(provider)
  const { close, requests, url } = await startReceiver()
  onTestFinished(close)
  const config = { notifications: { enabled: true, targets: [{ ...local, url }] } }
  const notifier = await createNotifier({ config, store: "memory", tracerProvider: provider })
  provider.getTracer("host").startActiveSpan("request", (span) => {
    notifier.rateLimited({ keyId: "k", limitType: "rpm" })
    span.end()
  })
  await notifier.close()
  expect(spans("tollbell.deliver").map((span) => span.parentSpanContext?.spanId)).toEqual([
    spans("request")[0]?.spanContext().spanId
  ])
  expect(requests.map(({ headers }) => headers.traceparent)).toEqual([undefined])
})

it.scopedLive.each(["memory", "sqlite"])(
  "on %s, no failure in any format gives away a path, query, secret, header, routing key or password",
  (kind) =>
    Effect.gen(function* () {
      const MARKER = "TUFSS0VSTUFSS0VSTUFSS0VSTUFSS0VS"
      const { layer, spans } = sdk()
      const { directory } = scratch()
      const echoing = yield* receiver({
        replies: [(response, { body, path }) => response.writeHead(500, { location: path }).end(path + body)]
      })
      const hanging = yield* receiver({ replies: ["hang"] })
      const refusing = yield* Effect.scoped(receiver())
      const { smtp } = yield* relay(
        (step) => ({ "busy@example.com": 451, "nobody@example.com": 550 })[step],
        {},
        MARKER
      )
      // Only the mailbox that works hears of the failing targets. The others would take minutes over their notices.
      const mailed = ["busy", "nobody", "ada"].map((name) => ({
        name,
        ...(name !== "ada" && { events: ["budget.threshold"] }),
        format: "email",
        to: `${name}@example.com`,
        retry: local.retry,
        rate_limit: 0
      }))
      const targets = webhook.formats.flatMap(({ defaultEvents, name: format, needsRoutingKey, secrets }) =>
        [echoing, hanging, refusing].map(({ url }, index) => ({
          ...local,
          name: `${format}-${index}`,
          format,
          ...(defaultEvents?.includes("target.failing") && { events: ["budget.threshold"] }),
          url: `${url}/${MARKER}?token=${MARKER}`,
          headers: { authorization: MARKER },
          timeout: index === 1 ? "50ms" : "60s",
          rate_limit: "1000/s",
          ...(secrets !== "none" && { signing_secret: `whsec_${MARKER}` }),
          ...(needsRoutingKey && { routing_key: MARKER })
        }))
      )
      const config = (list: ReadonlyArray<object>) => ({
        tollbell: storeIn(kind, directory),
        notifications: { enabled: true, smtp, targets: [...list, ...mailed] }
      })
      const logs: Array<unknown> = []

      const seen = yield* Effect.gen(function* () {
        const [notifier, admin, stored] = yield* Effect.all([Notifier, Admin, StoredTargets])
        yield* notifier.budgetSettled({ scope: "key", id: "k", spent: 90, limit: 100 })
        const tests = yield* Effect.forEach([...targets, ...mailed], ({ name }) => admin.test(name))
        yield* notifier.flush()
        const refused = yield* Effect.flip(notifier.reload(config([{ url: `https://user:${MARKER}@[${MARKER}` }])))
        yield* notifier.reload(config(targets.map((each) => ({ ...each, url: `${each.url}2` }))))
        expect(new Set(tests.map(({ attempts }) => attempts[0]?.failure))).toEqual(
          new Set(["status", "timeout", "connect", "deferred", "rejected", undefined])
        )
        return [
          tests,
          refused,
          yield* admin.deliveries({}, { limit: 100 }),
          yield* admin.targets,
          yield* stored.maskedConfig
        ]
      }).pipe(
        Effect.provide(Notifier.layer({ config: config(targets) })),
        Effect.provide([
          layer,
          Logger.replace(
            Logger.defaultLogger,
            Logger.map(Logger.jsonLogger, (line) => void logs.push(line))
          )
        ])
      )

      const files = readdirSync(directory, { withFileTypes: true })
        .filter((each) => each.isFile())
        .map(({ name }) => readFileSync(join(directory, name), "latin1"))
      const traces = spans().map(({ attributes, events, name, status }) => ({ attributes, events, name, status }))
      const everything = inspect([seen, logs, traces, files, unsafePrometheusText()], {
        depth: 20,
        maxArrayLength: null,
        maxStringLength: null
      })
      expect(everything).toContain("the event is dead")
      expect(everything).toContain("target.failing")
      expect(everything).not.toContain(MARKER)
    })
)
