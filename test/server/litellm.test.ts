/** The records are our own, written to the shape that LiteLLM's source gives them. */
import { hash } from "node:crypto"
import { describe, expect, it } from "vitest"
import { makePicker } from "../../src/server/litellm/pick.ts"
import { eventsAt, standard, unsteadyStore } from "../client/harness.ts"
import { INGEST_TOKEN, patiently, startWithTarget } from "./harness.ts"

const KEY = hash("sha256", "sk-test")
const PROMPT = 'PRIVATE {"metadata": {"user_api_key_spend": 99}} \\ é ]'
const START = Date.now() / 1000 - 3600
let requests = 0

const record = (second: number, metadata: object, rest: object = {}) => ({
  id: `chatcmpl-${++requests}`,
  call_type: "acompletion",
  status: "success",
  response_cost: 0.01,
  startTime: START + second,
  endTime: START + second + 1,
  messages: [{ role: "user", content: PROMPT }],
  response: { id: "inner", status: "failure", choices: [{ message: { content: PROMPT } }] },
  metadata: {
    user_api_key_hash: KEY,
    requester_metadata: { user_api_key_spend: 99 },
    ...Object.fromEntries(Object.entries(metadata).map(([name, value]) => [`user_api_key_${name}`, value]))
  },
  error_information: { error_code: "", error_class: "", llm_provider: "", error_message: "" },
  ...rest
})

const spend = (second: number, spent: number, rest?: object) =>
  record(second, { spend: spent, max_budget: 100, alias: "prod", team_id: "acme" }, rest)

const teamSpend = (second: number, spent: number) =>
  record(second, { team_id: "acme", team_spend: spent, team_max_budget: 100 })

/** As when authentication refuses: of the key, only its hash is known. */
const failure = (error_class: string, error_message: string, more: object = {}) =>
  record(
    900,
    { spend: 0, max_budget: null, team_id: null },
    {
      status: "failure",
      response_cost: 0,
      error_information: { error_class, error_message, traceback: PROMPT, ...more }
    }
  )

const start = async () => {
  const server = await startWithTarget(standard, {}, unsteadyStore().layer)
  const post = async (body: unknown) => (await server.call("POST /v1/litellm", { body, token: INGEST_TOKEN })).json
  const events = async () => {
    const { offered } = (await server.call("GET /admin/targets/app")).json.ledger
    await server.receiver.received(offered)
    return eventsAt(server.receiver)
  }
  const heard = async () =>
    (await events())
      .map(({ data, type }) => `${type} ${data.subject.scope} ${data.spent ?? data.limit_type}`)
      .toSorted()
  return { ...server, post, events, heard }
}

describe("spend", () => {
  it("makes budgets of a key's, a team's and a user's, with the request's own cost", async () => {
    const { events, heard, post } = await start()
    const resetsAt = new Date(Date.now() + 86_400_000).toISOString().replace("Z", "000+00:00")
    const key = { spend: 79, max_budget: 100, alias: "prod", budget_reset_at: resetsAt }
    const others = {
      team_id: "acme",
      team_spend: 799,
      team_max_budget: 1000,
      user_id: "u",
      user_spend: 7,
      user_max_budget: 10
    }
    expect(await post([record(0, { ...key, ...others }, { response_cost: 2 })])).toEqual({ accepted: 1, skipped: 0 })
    expect(await heard()).toEqual(["budget.threshold key 81", "budget.threshold team 801", "budget.threshold user 9"])
    expect((await events()).find(({ data }) => data.subject.scope === "key").data).toMatchObject({
      subject: { id: KEY, name: "prod", team: "acme" },
      period: resetsAt,
      resets_at: expect.stringContaining(resetsAt.slice(0, 19))
    })
  })

  it("crosses once while one worker lags by two minutes", async () => {
    const { heard, post } = await start()
    await post([spend(0, 85)])
    for (let second = 15; second <= 120; second += 15) await post([spend(second, 30), spend(second + 1, 85)])
    await post([spend(400, 86)])
    expect(await heard()).toEqual(["budget.threshold key 85.01"])
  })

  it("does not take a long stream's old total for a fall", async () => {
    const { heard, post } = await start()
    await post([spend(100, 85), spend(0, 30, { endTime: START + 600 }), spend(900, 86)])
    expect(await heard()).toEqual(["budget.threshold key 85.01"])
  })

  it("adds up requests that were let in on one total, and each only once", async () => {
    const { heard, post } = await start()
    const batch = [1, 2, 3, 4].map((second) => spend(second, 70, { response_cost: 2 }))
    await post(batch)
    await post(batch)
    expect(await heard()).toEqual([])
    await post([...batch, spend(5, 70, { response_cost: 3 })])
    expect(await heard()).toEqual(["budget.threshold key 81"])
  })

  it("crosses again after a key's reset, at once, and after a team's, which has no reset time", async () => {
    const { heard, post } = await start()
    const key = (second: number, spent: number, day: number) =>
      record(second, { spend: spent, max_budget: 100, budget_reset_at: `2099-01-0${day}T00:00:00+00:00` })
    await post([key(0, 85, 1), key(5, 0, 2), key(20, 85, 1), key(30, 90, 2)])
    await post([teamSpend(0, 85), teamSpend(5, 0), teamSpend(20, 85), teamSpend(300, 3), teamSpend(900, 90)])
    expect(await heard()).toEqual(
      ["key 85.01", "key 90.01", "team 85.01", "team 90.01"].map((end) => `budget.threshold ${end}`)
    )
  })

  it("crosses again when a team resets and is back over the level within three minutes", async () => {
    const { heard, post } = await start()
    await post([teamSpend(0, 70), teamSpend(200, 85), teamSpend(210, 1), teamSpend(220, 85), teamSpend(230, 40)])
    await post([teamSpend(300, 88)])
    expect(await heard()).toEqual(["budget.threshold team 85.01"])
    await post([teamSpend(400, 90), teamSpend(410, 40), teamSpend(900, 91)])
    expect(await heard()).toEqual(["budget.threshold team 85.01", "budget.threshold team 90.01"])
  })
})

describe("refusals", () => {
  const refused = (scope: string) => [
    `budget.exhausted ${scope} 101`,
    `budget.threshold ${scope} 101`,
    `quota_exhausted ${scope} 101`
  ]
  const figures = "Current cost: 101.0, Max budget: 100.0"
  const fields = {
    error_budget_limit: 100,
    error_budget_spend: 101,
    error_rate_limit_type: "budget",
    error_rate_limit_category: "litellm_rate_limit"
  }
  const v3 = `Rate limit exceeded for api_key: ${KEY}. Limit type: tokens. Current limit: 100, Remaining: 0.`
  const v1 =
    "429: LiteLLM Rate Limit Handler for rate limit type = key. Crossed TPM / RPM / Max Parallel Request Limit. current rpm: 1, rpm limit: 9, current tpm: 5, tpm limit: 9223372036854775807, current max_parallel_requests: 2, max_parallel_requests: 2"

  it.each([
    [
      "a key's budget, by its fields",
      "BudgetExceededError",
      "",
      { ...fields, error_budget_entity_type: "key" },
      refused("key")
    ],
    [
      "an organization's",
      "BudgetExceededError",
      "",
      { ...fields, error_budget_entity_type: "organization", error_budget_entity_id: "o" },
      refused("organization")
    ],
    ["a key's, in old words", "BudgetExceededError", `Budget has been exceeded! ${figures}`, {}, refused("key")],
    [
      "a key's, by name",
      "BudgetExceededError",
      `Budget has been exceeded! Key=prod (sk-...abcd) ${figures}`,
      {},
      refused("key")
    ],
    ["a team's", "BudgetExceededError", `Budget has been exceeded! Team=acme ${figures}`, {}, refused("team")],
    [
      "a user's",
      "BudgetExceededError",
      "ExceededBudget: User=u over budget. Spend=101.0, Budget=100.0",
      {},
      refused("user")
    ],
    [
      "the proxy's own",
      "BudgetExceededError",
      "Budget has been exceeded! Current cost: 5001, Max budget: 5000",
      {},
      []
    ],
    ["a member's", "BudgetExceededError", `Budget has been exceeded! User=u in Team=acme ${figures}`, {}, []],
    ["an end user's", "BudgetExceededError", "ExceededBudget: End User=e over budget. Spend=101, Budget=100", {}, []],
    [
      "one model's",
      "BudgetExceededError",
      "exceeded budget for model=m",
      { ...fields, error_budget_entity_type: "key" },
      []
    ],
    ["a provider's budget", "BadRequestError", `Budget has been exceeded! ${figures}`, {}, []],
    [
      "its rate limit, by category",
      "ProxyRateLimitError",
      "",
      { error_rate_limit_category: "litellm_rate_limit", error_rate_limit_type: "requests" },
      ["rate_limit_exceeded key rpm"]
    ],
    ["its rate limit, in words", "HTTPException", `429: ${v3}`, {}, ["rate_limit_exceeded key tpm"]],
    ["its rate limit, in old words", "HTTPException", v1, {}, ["rate_limit_exceeded key concurrency"]],
    ["a provider's 429", "RateLimitError", v3, { error_rate_limit_category: "vendor_rate_limit" }, []],
    [
      "a provider's 429, with no category",
      "RateLimitError",
      `litellm.RateLimitError: ${v3}`,
      { error_code: "429" },
      []
    ],
    ["a 429 that was passed through", "HTTPException", "429: Too many requests", { error_code: "429" }, []]
  ])("%s", async (_, errorClass, message, more, expected) => {
    const { events, heard, post } = await start()
    await post([spend(0, 1)])
    const reason = errorClass === "BudgetExceededError" ? "other_budget" : "other_failure"
    const skipped = { accepted: 0, skipped: 1, reasons: { [reason]: 1 } }
    const reply = await post([failure(errorClass, message, more)])
    expect(reply).toEqual(expected.length === 0 ? skipped : { accepted: 1, skipped: 0 })
    expect(await heard()).toEqual(expected)
    for (const { data, type } of await events()) {
      if (data.subject.scope === "key" && type !== "rate_limit_exceeded") expect(data.subject.team).toBe("acme")
    }
  })
})

describe("the body", () => {
  it("may be one record, NDJSON, or have Python's NaN and Infinity", async () => {
    const { heard, post } = await start()
    const lines = [teamSpend(0, 1), spend(0, 90)].map((each) => JSON.stringify(each).replace('"inner"', "NaN"))
    expect(await post(spend(0, 1))).toEqual({ accepted: 1, skipped: 0 })
    expect(await post(lines.join("\n"))).toEqual({ accepted: 2, skipped: 0 })
    expect(await post(`[${lines[1]?.replace(":100", ": Infinity")}, null, 7, {}, {"metadata": "x"}]`)).toEqual({
      accepted: 0,
      skipped: 3,
      reasons: { no_budget: 1, no_status: 2 }
    })
    expect(await heard()).toEqual(["budget.threshold key 90.01"])
  })

  it("needs the token, and whole JSON", async () => {
    const { call, post } = await start()
    expect((await call("POST /v1/litellm", { body: [], token: null })).status).toBe(401)
    expect((await post(JSON.stringify([spend(0, 90)]).slice(0, -1))).error).toBe("invalid_json")
    expect((await post("hello")).error).toBe("invalid_json")
  })

  it("may hold 512 prompts of 200 KB, of which nothing is kept", async () => {
    const { call, events, logs, post } = await start()
    const messages = [{ role: "user", content: PROMPT.repeat(3600) }]
    const batch = Array.from({ length: 511 }, (_, index) => spend(index, index / 6, { messages }))
    const inTheClear = record(0, { hash: "PRIVATE-key", spend: 90, max_budget: 100 })
    expect(await post([...batch, inTheClear])).toEqual({ accepted: 511, skipped: 1, reasons: { unhashed_key: 1 } })
    const shown = [await events(), logs, await call("GET /admin/budgets"), await call("GET /admin/deliveries")]
    expect(shown[0]).toHaveLength(1)
    expect(JSON.stringify(shown)).not.toContain("PRIVATE")
    await expect
      .poll(async () => (await call("GET /metrics")).text, patiently)
      .toMatch(/litellm_records_total\{outcome="unhashed_key"\} [1-9]/)
  })

  it("gives the same fields wherever it is cut", () => {
    const value = {
      a: 'x\\"\\',
      skip: [{ a: 1 }, '\\\\"]}'],
      inner: { constructor: { b: 0 }, b: -1.5e-7, c: "é\n" },
      d: []
    }
    const text = Buffer.from(JSON.stringify([value, value], null, 1))
    for (let size = 1; size < 12; size++) {
      const picker = makePicker({ a: true, d: true, inner: { b: true, c: true } })
      const chunks = Array.from({ length: Math.ceil(text.length / size) }, (_, n) =>
        text.subarray(n * size, (n + 1) * size)
      )
      const line = `${JSON.stringify({ a: value.a, inner: { b: -1.5e-7, c: "é\n" } })}\n`
      expect([String(Buffer.concat(chunks.map(picker.reduce))), picker.isComplete()]).toEqual([line + line, true])
    }
  })
})
