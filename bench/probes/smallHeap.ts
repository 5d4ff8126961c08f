/** Work that must fit a small heap. It gives the most megabytes that were in use. */
import assert from "node:assert/strict"
import { setImmediate as nextTurn } from "node:timers/promises"
import { createNotifier } from "tollbell/plain"
import { answer, configOf, keyId } from "../support/inProbe.ts"
import { range } from "../support/numbers.ts"

const SIGNALS_PER_TURN = 100

export const measure = async (input: { work: "targets" | "budgets"; count: number; store: string; url: string }) => {
  const { count, store, url, work } = input
  const address = { url, allow_http: true }
  const events = ["rate_limit_exceeded", "budget.threshold"]
  const targets =
    work === "targets" ? range(count).map((index) => ({ ...address, keys: [keyId(index)] })) : [{ ...address, events }]
  const notifier = await createNotifier({ config: configOf(targets, {}, store), log: () => {} })
  let peak = 0
  setInterval(() => (peak = Math.max(peak, process.memoryUsage().heapUsed)), 50)
  for (let index = 0; index < count; index++) {
    if (work === "targets") notifier.rateLimited({ keyId: keyId(index), limitType: "rpm" })
    else notifier.budgetSettled({ scope: "key", id: keyId(index), unit: "usd", spent: 1, limit: 100 })
    if (index % SIGNALS_PER_TURN === 0) await nextTurn()
  }
  assert(await notifier.flush(120_000))
  const delivered = Object.values(notifier.stats().targets).reduce((sum, each) => sum + each.delivered, 0)
  assert.equal(delivered, work === "targets" ? count : 0)
  return { megabytes: peak / 1e6 }
}

await answer(measure)
