import { describe, expect, test } from "vitest"
import { simulate, type Simulation } from "../../src/testing.ts"

const SEEDS = 500
const AT_A_TIME = 25
const HOUR_MS = 3_600_000

/** How many of the seeds must get there. */
const rare: Readonly<Record<Simulation["reached"][number] | "an hour", number>> = {
  "an hour": 10,
  overflow: 50,
  "drain deadline": 20,
  takeover: 5,
  "reload during a retry": 20,
  "sent again after a success": 5,
  "retry after a rejection": 20,
  "batch retried": 3,
  "batch split": 3,
  "Retry-After": 20,
  "paused by a 410": 10,
  probing: 5,
  "suppressed count": 50,
  replay: 50,
  "commits lost in a failover": 10,
  "deleted with a backlog": 3,
  "backlog moved to new settings": 20,
  "replicas disagree": 3,
  "store conflict": 20,
  "store reply lost": 20,
  "commit landed late": 10
}

describe(`${SEEDS} fixed seeds`, () => {
  const reached: Array<string> = []
  const firsts = Array.from({ length: SEEDS / AT_A_TIME }, (_, index) => index * AT_A_TIME + 1)

  test.each(firsts)(`keep every promise: ${AT_A_TIME} from %i`, async (first) => {
    for (let seed = first; seed < first + AT_A_TIME; seed++) {
      const simulation = simulate(seed)
      expect(simulation.violations, `npm run simulate -- --seed ${seed} --trace`).toEqual([])
      if (simulation.virtualMs >= HOUR_MS) reached.push("an hour")
      reached.push(...simulation.reached)
      // A run never yields, and the test runner's messages must get through.
      await new Promise(setImmediate)
    }
  })

  test.each(Object.entries(rare))("reach %s at least %i times", (branch, least) => {
    expect(reached.filter((each) => each === branch).length).toBeGreaterThanOrEqual(least)
  })
})
