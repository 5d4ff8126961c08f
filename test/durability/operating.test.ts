/** What an operator does to targets, on real databases and sockets. `test/pipeline` has the timings, on a test clock. */
import * as Arr from "effect/Array"
import { describe, it, type TestContext } from "vitest"
import { createNotifier, type Notifier } from "../../src/plain.ts"
import { verify } from "../../src/verify.ts"
import { hasPostgres } from "../support/postgres.ts"
import type { Received } from "../support/receiver.ts"
import { factOf } from "./facts.ts"
import { until } from "./processes.ts"
import { openSite, type Settings, type StoreKind } from "./site.ts"

const kinds: ReadonlyArray<StoreKind> = hasPostgres("operating targets") ? ["sqlite", "postgres"] : ["sqlite"]

const secretOf = (letter: string) => `whsec_${Buffer.alloc(32, letter).toString("base64")}`
const [OLD, NEW] = [secretOf("o"), secretOf("n")]
const PATIENT = { initial_delay: "1h", max_delay: "1h" }

const isSignedBy = (secret: string, { body, headers }: Received) => {
  try {
    return Boolean(verify({ format: "standard", secret, headers, body }))
  } catch {
    return false
  }
}

const rotate = (notifier: Notifier, ...ids: ReadonlyArray<string>) =>
  notifier.ingest(ids.map((id) => ({ type: "keyChanged", signal: { change: "rotated", id } })))

const keys = (count: number) => Arr.makeBy(count, (index) => `k${index}`)

const open = async ({ onTestFinished }: TestContext, kind: StoreKind) => {
  const site = await openSite(onTestFinished, kind)
  const start = async (settings: Settings = {}) => {
    const tollbell = { store: settings.store ?? site.store, master_key: "k".repeat(32) }
    const notifier = await createNotifier({ config: { ...site.config(settings), tollbell }, log: () => {} })
    onTestFinished(notifier.close)
    return notifier
  }
  const customer = (path: string, signing_secret: string) => {
    const url = site.receiver.url + path
    return { url, signing_secret, format: "standard", allow_http: true, keys: ["*"], retry: PATIENT, timeout: "1m" }
  }
  return { ...site, start, customer }
}

const noTargets = { notifications: { targets: [] } }

describe.concurrent.each(kinds)("on %s", (kind) => {
  it("pause, 40 events, DELETE: nothing is sent", async (context) => {
    const { customer, receiver, start } = await open(context, kind)
    const notifier = await start(noTargets)
    await notifier.put("acme", customer("/old", OLD))
    await notifier.pause("acme")
    await rotate(notifier, ...keys(40))
    await notifier.remove("acme")
    await until("they are abandoned", () => notifier.stats().targets.acme?.abandoned === 40)
    await notifier.close()
    context.expect(receiver.requests).toEqual([])
  })

  it("pause, 40 events, PUT, resume: all go to the new URL under the new secret", async (context) => {
    const { customer, receiver, start } = await open(context, kind)
    const [notifier, other] = [await start(noTargets), await start(noTargets)]
    await notifier.put("acme", customer("/old", OLD))
    await notifier.pause("acme")
    await rotate(notifier, ...keys(40))
    await other.put("acme", customer("/new", NEW))
    await other.resume("acme")
    await notifier.flush()
    const sent = receiver.requests.map((request) => [request.path, isSignedBy(NEW, request)])
    context.expect(sent).toEqual(Arr.replicate(["/new", true], 40))
  })

  it("10 events that fail on a wrong secret go when the right one is PUT, not an hour later", async (context) => {
    const { customer, receiver, start } = await open(context, kind)
    receiver.script((response, request) => response.writeHead(isSignedBy(NEW, request) ? 204 : 401).end())
    const notifier = await start(noTargets)
    await notifier.put("acme", customer("/hook", OLD))
    await rotate(notifier, ...keys(10))
    await receiver.received(10)
    await notifier.put("acme", customer("/hook", NEW))
    await notifier.flush()
    context.expect([receiver.requests.length, notifier.stats().targets.acme?.delivered]).toEqual([20, 10])
  })

  it("46 failing targets are failing on the other replica and after a restart", async (context) => {
    const { receiver, start } = await open(context, kind)
    receiver.script(503)
    const target = { url: receiver.url, format: "standard", allow_http: true, retry: PATIENT, timeout: "1m" }
    const settings = { notifications: { targets: keys(46).map((name) => ({ ...target, name })) } }
    const failing = async (notifier: Notifier) =>
      (await notifier.targets()).filter(({ health }) => health.failing && health.lastAttempt?.status === 503).length
    const [first, second] = [await start(settings), await start(settings)]
    await rotate(first, "k")
    await until("the other replica knows", async () => (await failing(second)) === 46)
    await Promise.all([first.close(), second.close()])
    context.expect(await failing(await start(settings))).toBe(46)
  })

  it("a holder that has not reloaded sends what another replica's wider filter took", async (context) => {
    const { receiver, start } = await open(context, kind)
    const holder = await start({ target: { keys: ["a"] } })
    await rotate(holder, "a")
    await holder.flush()
    await rotate(await start({ target: { keys: ["a", "b"] } }), "b")
    await holder.flush()
    context.expect(receiver.requests).toHaveLength(2)
    context.expect(holder.stats().targets.app).toMatchObject({ delivered: 2, abandoned: 0 })
  })

  it("a process that reports a queue depth of 500, flushes and closes has sent the alert", async (context) => {
    const { receiver, start } = await open(context, kind)
    const notifier = await start({ alerts: { enabled: true }, target: { events: ["alert.*"] } })
    notifier.statusReported({ queueDepth: 500 })
    await notifier.flush()
    await notifier.close()
    context.expect(receiver.requests.map(({ body }) => JSON.parse(String(body)).type)).toEqual(["alert.firing"])
  })
})

it("on memory, 5,000 budgets that reach 96 in one turn make 15,000 requests", async (context) => {
  const { receiver, start } = await open(context, "sqlite")
  const notifier = await start({ store: "memory", target: { events: ["budget.threshold"], thresholds: [50, 80, 95] } })
  for (const id of keys(5000)) notifier.budgetSettled({ scope: "key", id, spent: 96, limit: 100 })
  await notifier.flush()
  context.expect(new Set(receiver.requests.map(factOf)).size).toBe(15_000)
})
