/** One event for many targets, none of which has a connection yet. */
import assert from "node:assert/strict"
import { monitorEventLoopDelay } from "node:perf_hooks"
import { setTimeout as sleep } from "node:timers/promises"
import { createNotifier } from "tollbell/plain"
import { answer, configOf, millisecondsOf } from "../support/inProbe.ts"
import { range } from "../support/numbers.ts"

export const measure = async ({ targets, url }: { targets: number; url: string }) => {
  const notifier = await createNotifier({ config: configOf(range(targets).map(() => ({ url }))) })
  const delay = monitorEventLoopDelay({ resolution: 1 })
  delay.enable()
  // It records nothing until its second sample.
  await sleep(10)
  const took = await millisecondsOf(() => {
    notifier.rateLimited({ limitType: "rpm" })
    return notifier.flush()
  })
  assert(Object.values(notifier.stats().targets).every(({ delivered }) => delivered === 1))
  return { took, stall: delay.max / 1e6 }
}

await answer(measure)
