/** Processes that share a SQLite file, and do not have the same master key. */
import { expect, it, onTestFinished } from "vitest"
import { createNotifier } from "../../src/plain.ts"
import { verify } from "../../src/verify.ts"
import { scratch } from "../config/harness.ts"
import { caller, MASTER_KEY, patiently, settled, startServer, testReceiver } from "../server/harness.ts"

const setUp = async () => {
  const store = `sqlite:${scratch().directory}/t.db`
  const [server, receiver] = [await startServer({ tollbell: { store } }), await testReceiver()]
  const body = {
    url: receiver.url,
    allow_http: true,
    format: "standard",
    teams: ["acme"],
    thresholds: [80],
    events: ["budget.threshold"]
  }
  const put = async () => (await server.call("PUT /admin/targets/acme", { body })).json.signing_secret
  const heard = async (count: number, secret: string) =>
    (await receiver.received(count)).map(
      (request) => verify({ format: "standard", secret, ...request }).data.subject.id
    )
  return { store, server, put, heard }
}

it("a gateway with no master key reports a crossing, and the server's customer hears of it", async () => {
  const { heard, put, store } = await setUp()
  const gateway = await createNotifier({
    config: { notifications: { enabled: true }, tollbell: { store } },
    log: () => {}
  })
  onTestFinished(gateway.close)
  const secret = await put()
  await expect.poll(() => gateway.stats().targets, patiently).toHaveProperty("acme")
  gateway.budgetSettled({ scope: "key", id: "k", team: "acme", spent: 85, limit: 100 })
  expect(await heard(1, secret)).toEqual(["k"])
  expect(await gateway.flush(20_000)).toBe(true)
  expect(gateway.stats().targets.acme).toMatchObject({ offered: 1, delivered: 1 })
})

it("events flow under the same signing secret at every step of a master key's rotation", async () => {
  const { heard, put, server: old, store } = await setUp()
  const secret = await put()
  const report = (call, id: string) => call("POST /v1/signals", { body: { ...settled(id, 85), team: "acme" } })
  const withNewKey = async (more: object) => {
    const { origin, stop } = await startServer({ tollbell: { store, master_key: "new", ...more } })
    return { call: caller(origin, "new"), stop }
  }

  const both = await withNewKey({ previous_master_key: MASTER_KEY })
  await report(old.call, "a")
  await report(both.call, "b")
  await expect.poll(async () => (await both.call("GET /admin/targets/acme")).json.ledger.delivered, patiently).toBe(2)
  await Promise.all([old.stop(), both.stop()])
  await report((await withNewKey({})).call, "c")
  expect((await heard(3, secret)).toSorted()).toEqual(["a", "b", "c"])
})

it("a test of a target that this process only routes to sends nothing", async () => {
  const [store, receiver] = [`sqlite:${scratch().directory}/t.db`, await testReceiver()]
  const sections = { webhooks: { url: receiver.url, allow_http: true } }
  const old = await startServer({ ...sections, tollbell: { store } })
  const rotated = await startServer({
    ...sections,
    tollbell: { store, master_key: "new", previous_master_key: MASTER_KEY }
  })
  await caller(rotated.origin, "new")("PUT /admin/webhooks/signing-key", { body: { secret: "s" } })
  await expect.poll(async () => (await old.call("GET /admin/targets/webhooks")).json.route_only, patiently).toBe(true)
  expect((await old.call("POST /admin/targets/webhooks/test")).json.attempts).toMatchObject([{ detail: "route_only" }])
  expect(receiver.requests).toEqual([])
})
