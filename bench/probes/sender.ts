/** Tollbell as a `Sender`, through the plain API. */
import assert from "node:assert/strict"
import { createNotifier } from "tollbell/plain"
import { answer, configOf, STANDARD_SECRET } from "../support/inProbe.ts"
import { BATCH, drive, IN_FLIGHT, type Storm, type Trickle } from "../support/Sender.ts"

const SPANS_PER_EVENT = 2

/** The SDK as production sets it up, up to an exporter that only counts. */
const startTracing = async () => {
  const { BasicTracerProvider, BatchSpanProcessor } = await import("@opentelemetry/sdk-trace-base")
  let exported = 0
  const processor = new BatchSpanProcessor({
    export: (spans, done) => {
      exported += spans.length
      done({ code: 0 })
    },
    shutdown: async () => {}
  })
  const provider = new BasicTracerProvider({ spanProcessors: [processor] })
  return { provider, exported: () => provider.forceFlush().then(() => exported) }
}

await answer(
  (input: { work: Storm | Trickle; store: string; cooldown?: string; traced?: boolean; batched?: boolean }) =>
    drive(async (url) => {
      const { batched, cooldown = "0s", store, traced, work } = input
      const tracing = traced ? await startTracing() : undefined
      // In memory the queue must hold the whole storm, as the peers' do.
      const queue = store === "memory" ? { max_queue: work.events } : {}
      const batch = batched && { format: "standard", signing_secret: STANDARD_SECRET, batch: { max_events: BATCH } }
      const config = configOf([{ url, ...batch }], { cooldown, concurrency: IN_FLIGHT, ...queue }, store)
      const notifier = await createNotifier({ config, tracerProvider: tracing?.provider })
      return {
        send: (keyIds) => {
          for (const keyId of keyIds)
            notifier.rateLimited({ keyId, limitType: "rpm", limit: 600, retryAfterSeconds: 30 })
        },
        delivered: async (total) => {
          await notifier.flush()
          assert.equal(notifier.stats().targets["target-0"]?.delivered, total)
          if (tracing) assert.equal(await tracing.exported(), total * SPANS_PER_EVENT)
        }
      }
    }, input.work)
)
