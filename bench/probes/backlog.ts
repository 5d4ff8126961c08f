/** Memory and history while a dead receiver's backlog grows in the store. */
import assert from "node:assert/strict"
import { setTimeout as sleep } from "node:timers/promises"
import type { DeliveryFilter } from "tollbell"
import { startNotifier } from "../support/inEffect.ts"
import { answer, configOf, keyId, liveMemory, millisecondsOf } from "../support/inProbe.ts"
import { inTurn, median } from "../support/numbers.ts"

const AT_A_TIME = 5000
const QUERIES = 31

/** V8 gives back the pages of a collection in the background, and until then they count as resident. */
const settledMemory = async () => {
  const { heap } = await liveMemory()
  await sleep(1000)
  return { heap, rss: process.memoryUsage.rss() }
}

export const measure = async ({ rows, store, url }: { rows: number; store: string; url: string }) => {
  const { admin, notifier, run } = await startNotifier(configOf([{ url }], { cooldown: "0s" }, store))
  let stored = 0

  const growTo = async (total: number) => {
    while (stored < total) {
      const until = Math.min(total, stored + AT_A_TIME)
      while (stored < until) notifier.unsafe.rateLimited({ keyId: keyId(stored++), limitType: "rpm" })
      await run(notifier.persisted())
    }
    const page = async (filter: DeliveryFilter, length: number, before?: number) => {
      const query = async () =>
        assert.equal((await run(admin.deliveries(filter, { limit: 100, before }))).length, length)
      return median((await inTurn(QUERIES, ["page"], () => millisecondsOf(query)))("page"))
    }
    return {
      ...(await settledMemory()),
      newest: await page({}, 100),
      middle: await page({ target: "target-0", state: "pending" }, 100, total / 2),
      subject: await page({ subject: keyId(7) }, 1),
      none: await page({ state: "dead" }, 0)
    }
  }

  return { small: await growTo(rows / 100), medium: await growTo(rows / 10), large: await growTo(rows) }
}

await answer(measure)
