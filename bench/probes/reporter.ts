/** A gateway that leaves the sending to `tollbell serve`. Its part is over once its events are in the store. */
import { setTimeout as sleep } from "node:timers/promises"
import { answer } from "../support/inProbe.ts"
import { type Storm, storm } from "../support/Sender.ts"

interface Input {
  readonly way: "store" | "client"
  readonly config: object
  readonly store: string
  readonly server: { readonly url: string; readonly token: string }
  readonly work: Storm
}

const PATIENCE_MS = 120_000

export const measure = async ({ config, server, store, way, work }: Input) => {
  const reporter =
    way === "client"
      ? (await import("tollbell/client")).createClient({ ...server, timeoutMs: PATIENCE_MS })
      : await (
          await import("tollbell/plain")
        ).createNotifier({ config: { ...config, tollbell: { store, deliver: false } } })
  const send = (keyIds: ReadonlyArray<string>) => {
    for (const keyId of keyIds) reporter.rateLimited({ keyId, limitType: "rpm", limit: 600, retryAfterSeconds: 30 })
  }
  const result = await storm(async () => ({ send, delivered: () => reporter.persisted() }), work)

  // nginx's count is checked next, so the server must have sent them all.
  const headers = { authorization: `Bearer ${server.token}` }
  const sent = `notification_sent_total{target="target-0"} ${work.warmUp + work.events}`
  const deadline = performance.now() + PATIENCE_MS
  const metrics = async () => (await fetch(`${server.url}/metrics`, { headers })).text()
  while (performance.now() < deadline && !(await metrics()).includes(sent)) await sleep(200)
  return result
}

await answer(measure)
