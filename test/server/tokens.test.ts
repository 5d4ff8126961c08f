import { once } from "node:events"
import { readFileSync } from "node:fs"
import { get } from "node:http"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { describe, expect, it } from "vitest"
import { makeMemoryStore, Store, StoreError, type StoreService } from "../../src/index.ts"
import { intercepted } from "../../src/testing/simulator/database.ts"
import { paths, sqlite, startPortal, storeOf, stores } from "../portal/harness.ts"
import { caller, patiently, refused, startServer, startWithTarget } from "./harness.ts"

const make = async (call, name: string, role: string, more = {}) =>
  (await call("POST /admin/tokens", { body: { name, role, ...more } })).json

const down = new StoreError({ reason: "unreachable", message: "The store is down." })

const downWhile = (store: StoreService, isDown: () => boolean) =>
  intercepted(store, (name, callOn) => Effect.suspend(() => (isDown() && name !== "onChange" ? down : callOn(store))))

describe.each(stores.slice(1))("two replicas on %s", (kind) => {
  const start = async () => {
    const store = await storeOf(kind)
    return [await startPortal({ store }), await startPortal({ store })]
  }

  it("take a token at once, list its last use, and both drop it", async () => {
    const [one, other] = await start()
    const { token } = await make(one.call, "sam", "support")
    const listed = async () => (await one.call("GET /admin/tokens")).json.tokens
    expect(await listed()).toEqual([
      { name: "sam", role: "support", created_at: expect.any(String), expires_at: null, last_used_at: null }
    ])
    expect((await other.call("GET /admin/session", { token })).json).toEqual({ name: "sam", role: "support" })
    await expect.poll(listed, patiently).toMatchObject([{ last_used_at: expect.any(String) }])

    expect((await one.call("DELETE /admin/tokens/sam")).status).toBe(204)
    expect((await one.call("GET /admin/session", { token })).status).toBe(401)
    await expect.poll(async () => (await other.call("GET /admin/session", { token })).status, patiently).toBe(401)
    expect((await one.call("DELETE /admin/tokens/sam")).status).toBe(404)

    // The name is free again, and brings neither the old token nor its use back.
    await make(other.call, "sam", "viewer")
    expect(await listed()).toMatchObject([{ role: "viewer", last_used_at: null }])
    expect((await one.call("GET /admin/session", { token })).status).toBe(401)
  })

  it("let only one of two edits of a target through", async () => {
    const [one, other] = await start()
    const body = { url: "https://hooks.test/a", keys: ["k"] }
    const etag = (await one.call("PUT /admin/targets/app", { body })).headers.get("etag") ?? ""
    const etagAt = async ({ call }) => (await call("GET /admin/targets/app")).headers.get("etag")
    await expect.poll(() => etagAt(other), patiently).toBe(etag)

    const headers = { "if-match": etag }
    const edits = await Promise.all(
      [one, other].map(({ call }, index) =>
        call("PUT /admin/targets/app", { headers, body: { ...body, url: `https://hooks.test/${index}` } })
      )
    )
    expect(edits.map(({ status }) => status).toSorted()).toEqual([200, 412])
    for (const { call } of [one, other]) expect((await call("DELETE /admin/targets/app", { headers })).status).toBe(412)
    const latest = edits.find(({ status }) => status === 200)?.headers.get("etag") ?? ""
    expect((await other.call("DELETE /admin/targets/app", { headers: { "if-match": latest } })).status).toBe(204)
    expect((await one.call("PUT /admin/targets/app", { body, headers: { "if-match": "*" } })).status).toBe(412)
  })
})

describe("If-Match", () => {
  it("holds for a target of the file, in the spellings that proxies and shells leave", async () => {
    const { call } = await startWithTarget({ keys: ["k"] })
    for (const spell of [(tag) => `W/${tag}`, (tag) => tag.slice(1, -1), (tag) => `"other", ${tag}`]) {
      const { headers, json } = await call("GET /admin/targets/app")
      const put = () =>
        call("PUT /admin/targets/app", { body: json, headers: { "if-match": spell(headers.get("etag")) } })
      expect([(await put()).status, (await put()).json.error]).toEqual([200, "precondition_failed"])
    }
  })

  it.each(["/portal/targets/hook", "/admin/webhooks"])("holds at %s", async (path) => {
    const server = await startPortal()
    const call = path.startsWith("/portal") ? await server.link("acme") : server.call
    const body = { url: "https://hooks.test/a" }
    await call(`PUT ${path}`, { body })
    const headers = { "if-match": (await call(`GET ${path}`)).headers.get("etag") ?? "" }
    const routes = [`PUT ${path}`, `PUT ${path}`, `DELETE ${path}`]
    const statuses: Array<number> = []
    for (const route of routes) statuses.push((await call(route, { body, headers })).status)
    expect(statuses).toEqual([200, 412, 412])
  })
})

it("stores only a token's hash, and ends it when it expires", async () => {
  const store = sqlite()
  const { call, clock, stop } = await startPortal({ store })
  const { token } = await make(call, "prometheus", "viewer", { expires_in: "90 days" })
  clock.aheadMs = 89 * 86_400_000
  expect((await call("GET /admin/targets", { token })).status).toBe(200)
  clock.aheadMs = 90 * 86_400_000
  expect((await call("GET /admin/targets", { token })).json.message).toBe("The token has expired.")
  await stop()
  const file = readFileSync(store.slice("sqlite:".length), "latin1")
  expect([file.includes("prometheus"), file.includes(token.slice(4))]).toEqual([true, false])
})

it("names what is wrong with a request for a token", async () => {
  const { call } = await startServer()
  await make(call, "sam", "Viewer")
  for (const [body, wrong] of [
    [{ name: "sam", role: "admin" }, ["name"]],
    [{ name: "master_key", role: "admin" }, ["name"]],
    [{ name: "tenant:acme", role: "admin" }, ["name"]],
    [{ name: "ann", role: "root" }, ["role"]],
    [{ name: "ann", role: "admin", expires_in: "soon" }, ["expires_in"]],
    [{ name: "ann", role: "admin", expires: "1d" }, ["expires"]],
    [null, ["name", "role"]]
  ] as const) {
    expect(paths(await call("POST /admin/tokens", { body: JSON.stringify(body) }))).toEqual(wrong)
  }
  const inSeconds = await call("POST /admin/tokens", { body: { name: "ann", role: "admin", expires_in: 3600 } })
  expect(inSeconds.text).toContain("has no unit")
  expect((await call("GET /admin/tokens")).json.tokens).toMatchObject([{ name: "sam", role: "viewer" }])
})

it("counts every refused token, and logs a few, without the token", async () => {
  const { call, logs } = await startServer()
  const count = async () =>
    Number(/refused_tokens_total\{reason="unknown"\} (\d+)/.exec((await call("GET /metrics")).text)?.[1] ?? 0)
  const before = await count()
  for (let each = 0; each < 30; each++) await call("GET /admin/targets", { token: "tbk_MARKER" })
  expect((await count()) - before).toBe(30)
  expect(logs.filter((line) => line.includes("refused for its token"))).toHaveLength(5)
  expect(logs.join()).not.toContain("MARKER")
})

it("never tells a gateway that its token is wrong because the store is down", async () => {
  const store = Effect.runSync(makeMemoryStore({ durable: true }))
  let isDown = false
  const flaky = downWhile(store, () => isDown)
  const other = await startWithTarget({}, {}, Layer.succeed(Store, store))
  const { call, origin } = await startWithTarget({}, {}, Layer.succeed(Store, flaky))
  const known = caller(origin, (await make(call, "known", "ingest")).token)
  isDown = true
  const unread = caller(origin, (await make(other.call, "unread", "ingest")).token)

  const post = async (gateway: typeof call) => (await gateway("POST /v1/signals", { body: refused("k") })).status
  expect([await post(known), await post(unread)]).toEqual([503, 503])
  expect((await known("GET /admin/targets")).status).toBe(403)
  isDown = false
  await expect.poll(() => post(unread), patiently).toBe(202)
  // What happened meanwhile reaches the trail too.
  await expect.poll(async () => (await call("GET /admin/audit?actor=known")).json.entries, patiently).toHaveLength(1)
})

it("a replica that is cut off from the store opens only its metrics to a token that may have been removed", async () => {
  const store = Effect.runSync(makeMemoryStore({ durable: true }))
  let isCutOff = false
  const other = await startWithTarget({}, {}, Layer.succeed(Store, store))
  const { call, port } = await startWithTarget(
    {},
    {},
    Layer.succeed(
      Store,
      downWhile(store, () => isCutOff)
    )
  )
  const [removed, kept] = [await make(call, "removed", "admin"), await make(call, "kept", "admin")]
  const statusOf = async (route: string, { token }) => (await call(route, { token })).status
  expect(await statusOf("GET /admin/config", removed)).toBe(200)
  isCutOff = true
  await other.call("DELETE /admin/tokens/removed")

  await expect.poll(() => statusOf("GET /admin/config", removed), patiently).toBe(503)
  expect((await call("GET /admin/config")).status).toBe(200)
  // Under a name other than loopback's, the metrics need a token.
  const headers = { host: "tollbell.test", authorization: `Bearer ${kept.token}` }
  const [scraped] = await once(get({ host: "127.0.0.1", port, path: "/metrics", headers }), "response")
  expect(scraped.resume().statusCode).toBe(200)
  isCutOff = false
  expect([await statusOf("GET /admin/config", removed), await statusOf("GET /admin/config", kept)]).toEqual([401, 200])
})
