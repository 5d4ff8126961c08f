/** The rate of well targets that always have a backlog, with or without hung ones beside them. */
import assert from "node:assert/strict"
import { setTimeout as sleep } from "node:timers/promises"
import { createNotifier } from "tollbell/plain"
import { answer, configOf } from "../support/inProbe.ts"
import { range } from "../support/numbers.ts"

/** The backlog lasts this long for the target that connects first. */
const BACKLOG_MS = 28_000
/** Two of the default timeouts, so that the hung targets give up and dial again while the clock runs. */
const TIMED_MS = 10_000

export const measure = async (input: { origin: string; well: number; hung: number; replyMs: number }) => {
  const { hung, origin, replyMs, well } = input
  const targets = range(well + hung).map((index) => ({ url: `${origin}/${index < well ? "well" : "hung"}` }))
  const notifier = await createNotifier({
    config: configOf(targets, { cooldown: "0s", concurrency: 1 }),
    log: () => {}
  })
  const wellOnes = () => Object.values(notifier.stats().targets).slice(0, well)
  const progress = () => [wellOnes().reduce((sum, each) => sum + each.delivered, 0), performance.now()] as const

  for (const _ of range(BACKLOG_MS / replyMs)) notifier.rateLimited({ limitType: "rpm" })
  // A thousand first handshakes take seconds, and are not what is measured.
  do await sleep(500)
  while (wellOnes().some((ledger) => ledger.delivered === 0))
  const [before, startedAt] = progress()
  await sleep(TIMED_MS)
  const [delivered, endedAt] = progress()
  assert(wellOnes().every((ledger) => ledger.pending > 0))
  return { delivered, rate: ((delivered - before) / (endedAt - startedAt)) * 1000 }
}

await answer(measure)
