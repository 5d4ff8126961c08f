import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { gzipSync } from "node:zlib"
import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire"
import { describe, expect, it, onTestFinished } from "vitest"
import { makeSpanReader } from "../../../src/traces/attributes.ts"
import { settle } from "../../../src/traces/calls.ts"
import { unsteadyStore } from "../../client/harness.ts"
import { freshDatabase, hasPostgres } from "../../support/postgres.ts"
import { INGEST_TOKEN } from "../harness.ts"
import { costing, PROMPT, request, span, start } from "./harness.ts"

const acme = { "app.tenant": "acme" }
const HASH = "0a".repeat(32)
const asProtobuf = { "content-type": "application/x-protobuf" }

it.each([
  [
    "LiteLLM",
    {
      "gen_ai.cost.total_cost": 0.5,
      "metadata.user_api_key_hash": HASH,
      "metadata.user_api_key_team_id": "t",
      "metadata.user_api_key_user_id": "",
      "metadata.user_api_key_org_id": "None"
    },
    { [`key:${HASH}`]: 0.5, "team:t": 0.5 }
  ],
  [
    "LiteLLM's second exporter",
    {
      "litellm.cost.total": 0.5,
      "litellm.api_key.hash": HASH,
      "litellm.team.id": "t",
      "litellm.metadata.user_api_key_user_id": "u",
      "litellm.metadata.user_api_key_org_id": "o"
    },
    { [`key:${HASH}`]: 0.5, "team:t": 0.5, "user:u": 0.5, "organization:o": 0.5 }
  ],
  [
    "LiteLLM, but for a key that it left in the clear",
    { ...acme, "metadata.user_api_key_hash": "a-secret", "litellm.api_key.hash": "a-secret" },
    { "team:acme": 3 }
  ],
  [
    "Bifrost",
    { "gen_ai.usage.cost": 0.5, "bifrost.virtual_key.id": "k", "bifrost.team.id": "t", "bifrost.customer.id": "c" },
    { "key:k": 0.5, "team:t": 0.5, "organization:c": 0.5 }
  ],
  [
    "Portkey",
    {
      "portkey.usage.cost": 300,
      "portkey.user.id": "u",
      "portkey.workspace.slug": "t",
      "portkey.organisation.id": "o"
    },
    { "user:u": 3, "team:t": 3, "organization:o": 3 }
  ],
  [
    "OpenRouter",
    { "gen_ai.usage.total_cost": 0.5, "trace.metadata.openrouter.api_key_name": "k", "user.id": "u" },
    { "key:k": 0.5, "user:u": 0.5 }
  ],
  ["older conventions", { ...acme, "bifrost.team.id": "t", "gen_ai.usage.prompt_tokens": 10 }, { "team:acme": 4 }]
])("knows the attributes of %s, and counts a repeat once", async (_, attributes, expected) => {
  const { post, spent } = await start()
  const call = span({ ...costing(3), ...attributes })
  for (const _ of [1, 2]) expect(await post(call)).toMatchObject({ status: 200, json: {} })
  expect(await spent()).toEqual(expected)
})

it("a reply from LiteLLM's cache is free, as it is there", async () => {
  const { post, spent } = await start()
  for (const [cost, key] of [
    [0.5, "null"],
    [2, `"${HASH}"`]
  ]) {
    const hidden_params = `{"model_id": "m", "cache_key": ${key}, "response_cost": ${cost}}`
    await post(span({ ...costing(3), ...acme, "gen_ai.cost.total_cost": cost, hidden_params }))
  }
  expect(await spent()).toEqual({ "team:acme": 0.5 })
})

describe("in whichever order and requests a trace's spans come", () => {
  const { read } = makeSpanReader({ team: "app.tenant" })
  const at = (spanId: string, parentSpanId: string, attributes: object) =>
    read({
      traceId: "t",
      spanId,
      parentSpanId,
      endMs: 0,
      resource: new Map(),
      attributes: new Map(Object.entries(attributes))
    })
  const doing = (name: string) => ({ "gen_ai.operation.name": name })
  const key = { "bifrost.virtual_key.id": "k" }

  const orders = <A>(items: ReadonlyArray<A>): Array<Array<A>> =>
    items.length === 0
      ? [[]]
      : items.flatMap((item, index) => orders(items.toSpliced(index, 1)).map((rest) => [item, ...rest]))

  it.each([
    [
      "an agent's calls count, and its sum does not",
      [
        at("root", "", acme),
        at("agent", "root", { ...doing("invoke_agent"), ...costing(3) }),
        at("step", "agent", { ...doing("agent_step"), ...key }),
        at("one", "step", costing(1)),
        at("two", "step", costing(2))
      ],
      { team: 3, keyId: 3 }
    ],
    [
      "a call that an application and its gateway both saw counts once for the subjects of each",
      [at("app", "elsewhere", { ...costing(2), ...acme }), at("gateway", "app", { ...costing(2), ...key, ...acme })],
      { team: 2, keyId: 2 }
    ],
    [
      "a call that a tool makes is a call of its own",
      [
        at("outer", "elsewhere", { ...costing(1), ...acme }),
        at("tool", "outer", doing("execute_tool")),
        at("inner", "tool", costing(2))
      ],
      { team: 3 }
    ]
  ])("%s", (_, spans, expected) => {
    for (const requests of [[spans], ...orders(spans).map((order) => order.map((one) => [one]))]) {
      const usages = new Map()
      let kept
      for (const posted of [...requests, ...requests]) {
        const settled = settle(kept, posted)
        kept = settled.keep ? JSON.parse(JSON.stringify(settled.keep)) : kept
        for (const usage of settled.usages) if (!usages.has(usage.id)) usages.set(usage.id, usage)
      }
      const sumOf = (field: string) =>
        [...usages.values()].reduce((sum, usage) => sum + (usage[field] ? usage.usage.outputTokens : 0), 0)
      expect(Object.fromEntries(Object.keys(expected).map((field) => [field, sumOf(field)]))).toEqual(expected)
    }
  })

  it("keeps nothing of a whole trace, or of one with no model call", () => {
    expect(settle(undefined, [at("call", "root", { ...costing(1), ...key }), at("root", "", {})]).keep).toBeUndefined()
    expect(settle(undefined, [at("query", "elsewhere", {})]).keep).toBeUndefined()
  })
})

it("counts children, and not a parent that sums them in a later request", async () => {
  const { post, spent } = await start()
  const parent = span({ ...costing(3), ...acme })
  await post(span({ ...costing(1), ...acme }, parent), span({ ...costing(2), ...acme }, parent))
  await post(parent)
  expect(await spent()).toEqual({ "team:acme": 3 })
})

const sqlite = async () => {
  const directory = mkdtempSync(join(tmpdir(), "tollbell-"))
  onTestFinished(() => rmSync(directory, { recursive: true }))
  const rows = () =>
    readdirSync(directory)
      .filter((name) => /\.db(-wal)?$/.test(name))
      .map((name) => readFileSync(join(directory, name), "latin1"))
  return { store: `sqlite:${join(directory, "tollbell.db")}`, rows }
}

const postgres = async () => ({ store: (await freshDatabase()).url, rows: undefined })

it.each([["SQLite", sqlite] as const, ...(hasPostgres("traces") ? [["PostgreSQL", postgres] as const] : [])])(
  "on %s a call waits through a restart for the span that names its team",
  async (_, open) => {
    const { rows, store } = await open()
    const root = span(acme)
    const first = await start({ store })
    await first.post(span(costing(2), root))
    await first.stop()
    const second = await start({ store })
    await Promise.all([second.post(root), second.post(root)])
    expect(await second.spent()).toEqual({ "team:acme": 2 })
    await second.stop()
    if (!rows) return
    expect(rows().join()).toContain(root.traceId)
    expect(rows().join()).not.toContain("PRIVATE")
  }
)

it("asks for a retry while the store is down, and then counts once", async () => {
  const store = unsteadyStore()
  const { post, spent } = await start({}, store.layer)
  const call = span({ ...costing(2), ...acme })
  store.state.isDown = true
  expect((await post(call)).status).toBe(503)
  store.state.isDown = false
  await expect.poll(async () => (await post(call)).status, { timeout: 20_000 }).toBe(200)
  expect(await spent()).toEqual({ "team:acme": 2 })
})

it("tells of the calls that it could not count, and counts the rest", async () => {
  const { logs, post, spent } = await start()
  const { json } = await post(
    span(costing(1)),
    span({ ...costing(-1), ...acme }),
    span({ ...costing(1), ...acme, "gen_ai.usage.cost": PROMPT }),
    { ...span({ ...costing(1), ...acme }), spanId: "" },
    span({ ...costing(2), ...acme })
  )
  expect(json.partialSuccess).toEqual({ rejectedSpans: 4, errorMessage: expect.stringContaining("trace_subjects") })
  expect(await spent()).toEqual({ "team:acme": 2 })
  await expect.poll(() => logs.join()).toContain("name no subject")
  expect(logs.join() + JSON.stringify(json)).not.toContain("PRIVATE")
})

describe("a body", () => {
  const field = (number: number, bytes: Uint8Array) =>
    new BinaryWriter().tag(number, WireType.LengthDelimited).bytes(bytes).finish()
  const empties = (number: number, count: number) => Buffer.alloc(2 * count, Buffer.from([number * 8 + 2, 0]))
  const good = JSON.stringify(request([span({ ...costing(1), ...acme })]))

  it.each([
    ["that is empty JSON", "{}", {}, 200],
    ["with no spans", '{"resourceSpans":[]}', {}, 200],
    ["that is empty protobuf", new Uint8Array(), asProtobuf, 200],
    ["of signals", '{"type":"usage_recorded"}', {}, 400],
    ["that is cut short", good.slice(0, -3), {}, 400],
    ["with a good span and a broken one", good.replace(/]}]}]}$/, ",{PRIVATE}]}]}]}"), {}, 400],
    ["with a number for a span", good.replace(/]}]}]}$/, ",0]}]}]}"), {}, 400],
    ["of JSON that is called protobuf", good, asProtobuf, 400],
    ["of protobuf that is cut short", field(1, field(2, empties(2, 3))).subarray(0, -1), asProtobuf, 400],
    ["of 20,001 spans", field(1, field(2, empties(2, 20_001))), asProtobuf, 413],
    ["of millions of fields", empties(9, 4_000_001), asProtobuf, 413],
    ["of millions of numbers", `[${"0,".repeat(2_000_000)}0]`, {}, 413],
    ["that inflates past 32 MiB", gzipSync(Buffer.alloc(33 << 20)), { "content-encoding": "gzip" }, 413]
  ])("%s counts nothing", async (_, body, headers, status) => {
    const { logs, send, spent } = await start()
    const reply = await send(body, headers)
    expect(reply.status).toBe(status)
    expect(reply.text + logs.join()).not.toContain("PRIVATE")
    expect(await spent()).toEqual({})
  })

  it.each([
    [400, INGEST_TOKEN, "The body is not an OTLP trace request in protobuf."],
    [401, "wrong", "The token is wrong, or has been removed."]
  ])("in protobuf gets its %i as a Status in protobuf", async (status, token, message) => {
    const { call } = await start()
    const reply = await call("POST /v1/traces", { body: good, token, headers: asProtobuf })
    expect([reply.status, reply.headers.get("content-type")]).toEqual([status, "application/x-protobuf"])
    expect(Buffer.from(reply.text)).toEqual(Buffer.from(field(2, Buffer.from(message))))
  })

  it("needs the ingest token", async () => {
    const { call } = await start()
    expect((await call("POST /v1/traces", { body: good, token: null })).status).toBe(401)
  })
})
