/** What one `serve` knew when it was killed, the next one on the same SQLite file knows. */
import { expect, it, type TestContext } from "vitest"
import type { TypedSignal } from "../../src/events/Signal.ts"
import type { Received } from "../support/receiver.ts"
import { crossing, factOf, refusal, rotation, together } from "./facts.ts"
import { finalLedger, get, type Replica, until } from "./processes.ts"
import { openSite, type Settings } from "./site.ts"

const open = async ({ onTestFinished }: TestContext, settings?: Settings) => {
  const site = await openSite(onTestFinished, "sqlite")
  const first = await site.start("serve", settings)
  const restart = async (changed = settings) => {
    await first.stop("SIGKILL")
    return site.start("serve", changed)
  }
  return { first, restart, receiver: site.receiver }
}

/** A replay is answered only after the server has told the store all it knows, and read what is new. */
const catchUp = (server: Replica) => server.request("POST", "/admin/deliveries/replay", { event_id: "none" })

const deliveries = async (server: Replica) => {
  type Page = { deliveries: Array<{ state: string; attempt_count: number; attempts: Array<{ status: number }> }> }
  return (await get<Page>(server, "/admin/deliveries")).deliveries
}

const bodyOf = ({ body }: Received) => JSON.parse(body.toString())

it.concurrent("a threshold that has fired stays fired, and the next is still armed", async (context) => {
  const { first, receiver, restart } = await open(context, { target: { thresholds: [50, 80, 95] } })
  await first.tell(crossing("k").signals)
  await finalLedger(first, 2)
  const second = await restart()
  await second.tell(crossing("k").signals)
  await second.tell([{ type: "budgetSettled", signal: { scope: "key", id: "k", spent: 96, limit: 100 } }])
  await receiver.received(3)
  expect(await deliveries(second)).toHaveLength(3)
  expect(receiver.requests.map((request) => bodyOf(request).data.threshold)).toEqual([50, 80, 95])
})

it.concurrent("a cooldown runs on, and its count reaches the next event", async (context) => {
  const { first, receiver, restart } = await open(context)
  const { signals } = refusal("k")
  await first.tell([...signals, ...signals, ...signals])
  await finalLedger(first, 1)
  const second = await restart()
  expect(await second.tell(signals)).toBe("confirmed")
  expect(await deliveries(second)).toHaveLength(1)
  await second.stop("SIGKILL")

  const third = await restart({ notifications: { cooldown: "1ms" } })
  await third.tell(signals)
  expect((await receiver.received(2)).map((request) => bodyOf(request).data.suppressed)).toEqual([0, 3])
})

it.concurrent("an alert is not fired again, and is resolved by the next process", async (context) => {
  const depth = (queueDepth: number): Array<TypedSignal> => [{ type: "statusReported", signal: { queueDepth } }]
  const alerts = { enabled: true, evaluation_interval: "50ms" }
  const { first, receiver, restart } = await open(context, { alerts, target: { events: ["alert.*"] } })
  await first.tell(depth(150))
  await receiver.received(1)
  await finalLedger(first, 1)

  const second = await restart()
  expect(await get(second, "/admin/alerts")).toMatchObject({ active: [{ key: "queue_depth" }], history: [{}] })
  await second.tell([...depth(160), { type: "quotaObserved", signal: { tenant: "acme", remainingPercent: 1 } }])
  // The other alert shows that the report has been evaluated.
  await receiver.received(2)
  await second.tell(depth(0))
  const [fired, other, resolved] = (await receiver.received(3)).map(bodyOf)
  expect([fired.data.key, other.data.key]).toEqual(["queue_depth", "quota_tenant:acme"])
  expect(resolved).toMatchObject({ type: "alert.resolved", data: { started_at: fired.data.started_at } })
})

it.concurrent("a report that was confirmed but not yet evaluated raises its alert in the next process", async (context) => {
  const every = (interval: string) => ({
    alerts: { enabled: true, evaluation_interval: interval },
    target: { events: ["alert.*"] }
  })
  const { first, receiver, restart } = await open(context, every("1h"))
  expect(await first.tell([{ type: "quotaObserved", signal: { tenant: "acme", remainingPercent: 1 } }])).toBe(
    "confirmed"
  )
  await restart(every("50ms"))
  expect((await receiver.received(1)).map(bodyOf)).toMatchObject([{ data: { key: "quota_tenant:acme", value: 1 } }])
})

it.concurrent.for(["operator", "gone"])(
  "a pause (%s) holds until a resume, and the trace goes with the event",
  async (pause, context) => {
    const { first, receiver, restart } = await open(context, { target: { propagate_trace: true } })
    const traceId = "4bf92f3577b34da6a3ce929d0e0e4736"
    receiver.script(410)
    if (pause === "operator") await first.request("POST", "/admin/targets/app/pause")
    const signal = { type: "key_changed", change: "rotated", id: "k", spent: 1 }
    await first.request("POST", "/v1/signals", signal, { traceparent: `00-${traceId}-00f067aa0ba902b7-01` })
    if (pause === "gone") await until("the 410 is stored", async () => (await deliveries(first))[0]?.attempts.length)
    await catchUp(first)
    const sentBefore = receiver.requests.length
    receiver.script(204)

    const second = await restart()
    await second.tell(rotation("k", 2).signals)
    await catchUp(second)
    expect(await get(second, "/admin/targets/app")).toMatchObject({ health: { pause }, ledger: { pending: 2 } })
    expect(receiver.requests).toHaveLength(sentBefore)

    await second.request("POST", "/admin/targets/app/resume")
    const sent = (await receiver.received(sentBefore + 2)).slice(sentBefore)
    expect(sent.map(factOf)).toEqual(together([rotation("k", 1), rotation("k", 2)]).facts)
    expect(sent.map(({ headers }) => headers.traceparent?.includes(traceId) ?? false)).toEqual([true, false])
  }
)

it.concurrent("attempts count on, a Retry-After is still owed, and the dead event can be replayed", async (context) => {
  const { first, receiver, restart } = await open(context, {
    target: { retry: { max_attempts: 4, initial_delay: "10ms" } }
  })
  receiver.script(500, { status: 503, headers: { "retry-after": "3600" } }, 502)
  await first.tell(rotation("k", 1).signals)
  await until("two attempts are stored", async () => (await deliveries(first))[0]?.attempt_count === 2)

  const second = await restart()
  const status = async () => (await get<{ health: { status: string } }>(second, "/admin/targets/app")).health.status
  await until("it waits out the Retry-After", async () => (await status()) === "throttled")
  expect(receiver.requests).toHaveLength(2)
  await second.request("POST", "/admin/targets/app/resume")
  expect(await finalLedger(second, 1)).toMatchObject({ offered: 1, dead: 1 })
  expect((await deliveries(second))[0]?.attempts.map(({ status }) => status)).toEqual([500, 503, 502, 502])

  receiver.script(204)
  await second.request("POST", "/admin/deliveries/replay", {})
  expect(await finalLedger(second, 2)).toMatchObject({ offered: 2, dead: 1, delivered: 1 })
  expect(new Set(receiver.requests.map(({ headers }) => headers["webhook-id"])).size).toBe(1)
})
