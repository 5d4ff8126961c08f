/** The milliseconds for a batch of LiteLLM's records of 20 KB, each with a key and a team of its own. */
import assert from "node:assert/strict"
import { hash } from "node:crypto"
import { monitorEventLoopDelay } from "node:perf_hooks"
import { setImmediate as nextTurn } from "node:timers/promises"
import { createNotifier } from "tollbell/plain"
import { answer, configOf, keyId, millisecondsOf } from "../support/inProbe.ts"
import { medians, range } from "../support/numbers.ts"

const TEXT = 'A prompt, with a "quotation" and a line end.\n'.repeat(50)
/** A record lists the model's prices and parameters. */
const PRICES = Object.fromEntries(range(150).map((index) => [`input_cost_per_token_${index}`, index / 1e6]))

interface Input {
  readonly store: string
  readonly masterKey: string
  readonly url: string
  readonly records: number
}

/** One in ten is a refusal, for which the store is asked about the key. */
const recordOf = (index: number, turn: number) => ({
  id: `chatcmpl-${turn}-${index}`,
  status: index % 10 === 0 ? "failure" : "success",
  response_cost: 0.01,
  startTime: Date.now() / 1000 - 1,
  endTime: Date.now() / 1000,
  model_map_information: { model_map_value: PRICES },
  messages: range(5).map(() => ({ role: "user", content: TEXT })),
  response: { choices: [{ message: { content: TEXT } }] },
  metadata: {
    user_api_key_hash: hash("sha256", keyId(index)),
    user_api_key_spend: turn,
    user_api_key_max_budget: 100,
    user_api_key_team_id: `team-${index}`,
    user_api_key_team_spend: turn,
    user_api_key_team_max_budget: 1000
  },
  error_information: index % 10 === 0 && {
    error_class: "BudgetExceededError",
    error_message: "Budget has been exceeded! Current cost: 100.0, Max budget: 100.0"
  }
})

/** As a socket gives it. */
async function* inChunks(body: Buffer) {
  for (let at = 0; at < body.length; at += 65_536) yield nextTurn(body.subarray(at, at + 65_536))
}

export const measure = async ({ masterKey, records, store, url }: Input) => {
  const config = { ...configOf([{ url, events: ["budget.threshold"] }]), tollbell: { store, master_key: masterKey } }
  const { handler } = await createNotifier({ config, log: () => {} })
  let turn = 0
  const post = async () => {
    const body = inChunks(Buffer.from(JSON.stringify(range(records).map((index) => recordOf(index, turn)))))
    const headers = { authorization: `Bearer ${masterKey}` }
    const request = new Request("http://localhost/v1/litellm", { method: "POST", headers, body, duplex: "half" })
    const send = async () => assert.equal(JSON.parse(await (await handler(request)).text()).accepted, records)
    const stalls = monitorEventLoopDelay({ resolution: 1 })
    stalls.enable()
    turn++
    return { took: await millisecondsOf(send), stall: stalls.max / 1e6 }
  }
  const result = await medians(3, post)
  return { took: result("took"), stall: result("stall") }
}

await answer(measure)
