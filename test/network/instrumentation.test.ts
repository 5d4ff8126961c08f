import { createRequire } from "node:module"
import { expect, it } from "@effect/vitest"
import { trace } from "@opentelemetry/api"
import { HttpInstrumentation } from "@opentelemetry/instrumentation-http"
import { UndiciInstrumentation } from "@opentelemetry/instrumentation-undici"
import { InMemorySpanExporter, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-base"
import { NodeTracerProvider } from "@opentelemetry/sdk-trace-node"
import * as Effect from "effect/Effect"
import { receiver } from "../support/receiver.ts"
import { registerForTest } from "../support/tracing.ts"
import { answered, eventually, poster } from "./harness.ts"

it.scopedLive("automatic instrumentation sees the host's requests and spans, and none of a channel's", () =>
  Effect.gen(function* () {
    const server = yield* receiver({ replies: [204, "reset", 204] })
    const post = yield* poster(`${server.url}/MARKER?token=MARKER`)

    const exporter = new InMemorySpanExporter()
    registerForTest(new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }))
    const instrumentations = [
      new UndiciInstrumentation(),
      new HttpInstrumentation({ disableIncomingRequestInstrumentation: true })
    ]
    yield* Effect.addFinalizer(() => Effect.sync(() => instrumentations.forEach((each) => each.disable())))
    createRequire(import.meta.url)("node:http")

    // The second is sent twice, the second time from a socket's callback.
    expect([yield* post, yield* post]).toEqual([answered(204), answered(204)])
    trace.getTracer("host").startSpan("after").end()
    yield* Effect.promise(() => fetch(`${server.url}/own`))

    const spans = () => exporter.getFinishedSpans().map(({ attributes, name }) => attributes["url.path"] ?? name)
    yield* eventually(() => expect(spans()).toContain("/own"))
    expect(spans()).toEqual(["after", "/own"])
    expect(server.requests.map(({ headers }) => "traceparent" in headers)).toEqual([false, false, false, true])
  })
)
