import { expect, it } from "vitest"
import { onSqlite, patiently, settled, startServer, startWithTarget } from "./harness.ts"
import { costing, metered, request, span } from "./traces/harness.ts"

it("budgets are listed, explained, reset and erased, whatever their id holds", async () => {
  const { call, receiver } = await startWithTarget({ events: ["budget.*"] })
  const id = `a/b;c %é${"x".repeat(200)}`
  const path = `/admin/subjects/key/${encodeURIComponent(id)}`
  const report = (spent: number) => call("POST /v1/signals", { body: { ...settled(id, spent), team: "acme" } })
  await report(85)
  await report(84)
  await call("POST /v1/signals", { body: { ...settled("free", 1), limit: null } })
  await expect
    .poll(async () => (await call(`GET ${path}`)).json.deliveries, patiently)
    .toMatchObject([{ state: "delivered" }])

  const time = expect.stringMatching(/^\d{4}-.*Z$/)
  expect((await call("GET /admin/budgets?team=acme&min_percent=80&scope=key")).json).toEqual({
    budgets: [
      {
        ...{ scope: "key", id: id.slice(0, 127), team: "acme", unit: "usd", window: null, period: null },
        ...{ spent: 85, limit: 100, percent: 85, reported_at: time },
        fired: [{ event: "budget.threshold", threshold: 80, targets: ["app"], event_id: expect.any(String), at: time }],
        ignored: { reason: "straggler", spent: 84, limit: 100, at: time }
      }
    ],
    next: null
  })
  expect((await call("GET /admin/budgets?subject=free")).json.budgets).toMatchObject([{ limit: null }])

  expect((await call("POST /admin/budgets/reset", { body: { scope: "key", id } })).json).toEqual({ budgets: 1 })
  await report(86)
  await receiver.received(2)
  expect((await call(`DELETE ${path}`)).json).toEqual({ budgets: 1, deliveries: 2 })
  expect((await call(`GET ${path}`)).json.reasons).toMatchObject([{ reason: "never_reported" }])
})

it.each(["..", ".", "a+b &c=%2e"])("the id %s is explained and erased through the query", async (id) => {
  const { call, receiver } = await startWithTarget()
  await call("POST /v1/signals", { body: settled(id, 85) })
  await receiver.received(1)
  const path = `/admin/subjects?${new URLSearchParams({ scope: "key", id })}`
  expect((await call(`GET ${path}`)).json).toMatchObject({ id, budgets: [{ id }], deliveries: [{ subject: { id } }] })
  expect((await call(`DELETE ${path}`)).json).toEqual({ budgets: 1, deliveries: 1 })
})

it.each([
  ["DELETE /admin/subjects?scope=key&id=", undefined, "id"],
  ["GET /admin/budgets?min_percent=most", undefined, "min_percent"],
  ["GET /admin/budgets?tema=acme", undefined, ""],
  ["DELETE /admin/subjects/customer/x", undefined, "scope"],
  ["PUT /admin/budgets/key/k", { limit: 1, every: "year" }, "every"],
  ["POST /admin/budgets/credit", { scope: "key", id: "k", amount: 1, top_up_for: "e" }, "id"],
  ["POST /admin/budgets/reset", { scope: "key" }, "id"]
])("%s is refused, and needs the master key", async (route, body, path) => {
  const { call } = await startWithTarget()
  expect(await call(route, { body })).toMatchObject({ status: 400, json: { problems: [{ path }] } })
  expect((await call(route, { body, token: null })).status).toBe(401)
})

it("a kept budget is set, used, credited and removed", async () => {
  const { call, receiver } = await startWithTarget({ events: ["budget.*"] })
  const path = "/admin/budgets/end_user/a%2Fb"
  const usage = { type: "usage_recorded", end_user: "a/b", id: "r1", input_tokens: 80, output_tokens: 5, cost: 0 }
  const credit = { scope: "end_user", id: "a/b", amount: 50, unit: "tokens", idempotency_key: "pay-1" }
  const set = await call(`PUT ${path}`, { body: { limit: "100", unit: "Tokens", every: "day", anchor: null } })
  expect(set.json.budgets).toMatchObject([{ id: "a/b", spent: 0, limit: 100, window: "day" }])
  expect(await call("POST /v1/signals", { body: [usage, { ...usage, output_tokens: -1 }, usage] })).toMatchObject({
    json: { accepted: 2, problems: [{ path: "[1].output_tokens" }] }
  })
  await receiver.received(1)
  for (const added of [true, false])
    expect((await call("POST /admin/budgets/credit", { body: credit })).json).toEqual({ added })
  expect((await call("GET /admin/budgets")).json.budgets).toMatchObject([{ spent: 85, limit: 150 }])
  for (const [query, status] of [
    ["?unit=usd", 404],
    ["", 204]
  ])
    expect((await call(`DELETE ${path}${query}`)).status).toBe(status)
  expect((await call("GET /admin/budgets")).json.budgets).toEqual([])
})

it.each(["memory", "sqlite"])("on %s, a total for a kept budget is refused with the reason", async (kind) => {
  const store = kind === "memory" ? kind : onSqlite().tollbell.store
  const notifications = { enabled: true, budgets: [{ scope: "key", limit: 9 }] }
  const { call } = await startServer({ notifications, tollbell: { store } })
  const ofTeam = { ...settled("t", 1), scope: "team" }
  await call("PUT /admin/budgets/team/t", { body: { limit: 5, every: "day" } })
  const { json, status } = await call("POST /v1/signals", {
    body: [settled("k", 1), { ...settled("k", 1), unit: "eur" }, { type: "none" }, ofTeam]
  })
  const message = expect.stringContaining("Tollbell keeps this budget's total")
  const problems = [{ path: "[0]", message }, { path: "[2].type" }, { path: "[3]", message }]
  expect({ status, ...json }).toMatchObject({ status: 400, accepted: 1, problems })

  await call("DELETE /admin/budgets/team/t")
  expect((await call("POST /v1/signals", { body: ofTeam })).status).toBe(202)
  expect((await call("GET /admin/budgets?scope=team")).json.budgets).toMatchObject([{ spent: 1, window: null }])
})

it("a full memory store names the usages that it could not count, in signals and in traces", async () => {
  const notifications = { ...metered, max_subjects: 1 }
  const { call } = await startWithTarget({}, { notifications, tollbell: { trace_subjects: { team: "app.tenant" } } })
  const body = ["a", "b", "a"].map((team) => ({ type: "usage_recorded", team, cost: 1 }))
  expect(await call("POST /v1/signals", { body })).toMatchObject({
    status: 400,
    json: { accepted: 2, problems: [{ path: "[1]", message: expect.stringContaining("max_subjects") }] }
  })
  expect((await call("POST /v1/signals", { body: body[0] })).status).toBe(202)

  const spans = ["a", "b"].map((team) => span({ ...costing(1), "app.tenant": team }))
  expect((await call("POST /v1/traces", { body: request(spans) })).json).toEqual({
    partialSuccess: { rejectedSpans: 1, errorMessage: expect.stringContaining("max_subjects") }
  })
  expect((await call("GET /admin/budgets")).json.budgets).toMatchObject([{ id: "a", spent: 4 }])
})
