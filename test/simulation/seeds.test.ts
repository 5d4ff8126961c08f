import { execFile } from "node:child_process"
import { readFileSync } from "node:fs"
import { promisify } from "node:util"
import * as Arr from "effect/Array"
import { beforeAll, describe, expect, test } from "vitest"
import type { Simulation } from "../../src/testing.ts"
import { type Excuse, excuses } from "../../src/testing/checker/Finding.ts"
import type { BudgetFact, Setup } from "../../src/testing/checker/History.ts"
import type { Plan } from "../../src/testing/simulator/plan.ts"
import { program } from "../support/bundles.ts"
import { at, budget, excusesOf, ill, late, limited, passes, revisions, rotated, status } from "./script.ts"

/** Each keeps a promise in a way that is easy to misjudge, such as with a backlog that moves away and back. */
const CLOSE_CALLS = [2006553, 2009952, 2010397, 2010931, 2013900]
/** 173 to 428 have what is rare: two crowds, and two forecasts. CI also runs the rest up to 500. */
const SEEDS = [...Arr.range(1, 150), 173, 235, 309, 428, ...CLOSE_CALLS]
const HOUR_MS = 3_600_000

/** How many of the seeds must get there. */
const rare: Readonly<Record<Simulation["reached"][number] | "an hour", number>> = {
  "an hour": 3,
  "the real SQL": 6,
  "a crowd": 2,
  "a crowd that hangs": 1,
  overflow: 15,
  "abandoned unsent": 6,
  "retry after a rejection": 6,
  "batch retried": 6,
  "batch split": 1,
  "Retry-After": 6,
  "paused by a 410": 3,
  probing: 3,
  "suppressed count": 15,
  replay: 15,
  "an own event that is published twice": 15,
  forecast: 1,
  "a top-up that names its event": 15,
  "no limit": 6,
  "a process that cannot send": 3,
  "deleted and made anew": 1,
  "backlog moved to a new URL": 6,
  "replicas disagree": 1,
  "store conflict": 6,
  "store reply lost": 6,
  "commit landed late": 3,
  continuum: 6,
  standard: 6,
  cloudevents: 6,
  lumen: 6,
  "ollama-gateway": 3,
  inferplane: 6,
  email: 6,
  slack: 6,
  discord: 6,
  teams: 6,
  pagerduty: 6
}

const stored = true
const reload = { type: "reload", version: 1 } as const
const stop = (seconds: number) => ({ type: "stop", downMs: seconds * 1000 }) as const
const down = (from: number, to: number) => ({ type: "down", from: from * 1000, to: to * 1000, slot: 0 }) as const
/** The second of two replicas starts again with a new URL, while the first has a backlog. */
const twoUrls = { stored, replicas: 2, versions: revisions({}, { url: "https://app.test/1" }) }
const deploy = [at(1, rotated("k0")), at(2, stop(1), 1), at(2.5, reload, 1)]

/** A low total is booked before a high one, and arrives after it. */
const straggling = (type: BudgetFact["type"], seconds: number) => {
  const low = budget(type, 20, 100, { isUntold: true })
  const [high, higher] = [85, 86].map((spent) => budget("budgetSettled", spent, 100))
  return { steps: [at(1, low), at(2, high), at(seconds, late(low)), at(60, higher)] }
}

/** The limit is raised by less than was spent since the last report. */
const raisingUnseen = () => {
  const [told, untold] = [budget("budgetSettled", 85, 100), budget("budgetSettled", 95, 100, { isUntold: true })]
  return { steps: [at(1, told), at(30, untold), at(60, budget("budgetSettled", 96, 110))] }
}

/** An event is answered after a restart, and then a total from before the answer arrives. */
const answeringAfterRestart = () => {
  const high = budget("budgetSettled", 85, 100)
  const topUpFor = passes({}, { steps: [at(1, high)] }).match(/evt_\w+/)?.[0]
  const topUp = budget("budgetAdjusted", 78, 100, { topUpFor })
  const again = budget("budgetSettled", 86, 100, { bookedAt: 60_000 })
  return { steps: [at(1, high), at(2, stop(0)), at(3, topUp), at(4, late(high)), at(60, again)] }
}

/** A second target is added between two dips, and the reset that divides them is reported last. */
const joiningLate = () => {
  const [[app] = []] = revisions({ thresholds: [80, 95], onJump: "highest" })
  const other = { ...app, name: "other", thresholds: [80] }
  const [first, reset, again] = [96, 0, 85].map((spent, version) =>
    budget("budgetSettled", spent, 100, { version, isUntold: spent === 0 })
  )
  const steps = [at(1, first), at(2, reset), at(3, reload), at(4, again), at(5, late(reset))]
  return [{ versions: [[app], [app, other]] }, { steps }] as const
}

/** For the excuses that are too rare to count on a seed for. */
const scripts: Partial<Record<Excuse, readonly [Partial<Setup>, Partial<Plan>]>> = {
  "outlived lease": [
    { stored, replicas: 2, versions: revisions({ timeoutMs: 30_000 }) },
    { steps: [at(1, rotated("k0")), at(2, { type: "freeze", ms: 25_000 })], illnesses: [ill("hang", 0, 2)] }
  ],
  "two URLs": [
    twoUrls,
    { steps: [...deploy, at(20, stop(900)), at(30, rotated("k0"), 1)], illnesses: [ill("500", 0, 25)] }
  ],
  "absent owner": [twoUrls, { steps: deploy, illnesses: [ill("500", 0, 300)], storeFaults: [down(20, 400)] }],
  "unheard news": [
    { stored, usesApi: true, replicas: 2, versions: revisions({ spacingMs: 1000 }, { url: "https://app.test/1" }) },
    {
      steps: [...["k0", "k1", "k2", "k3"].map((id) => at(1, rotated(id))), at(2, reload, 1)],
      storeFaults: [down(1.5, 5)]
    }
  ],
  "reload under way": [
    { stored, replicas: 2, versions: revisions({}, { filter: { keys: ["k2"], teams: [], groups: [] } }) },
    { steps: [at(1, rotated("k2")), at(5, reload), at(5.5, rotated("k0"), 1)], storeFaults: [down(4.5, 6)] }
  ],
  "same instant": [
    { stored, replicas: 3, versions: revisions({ events: ["alert.firing", "alert.resolved"] }) },
    {
      steps: [
        at(1, stop(10), 2),
        at(1, stop(20), 1),
        at(115, status(false), 2),
        at(115.001, status(true), 1),
        at(300, status(false))
      ]
    }
  ],
  "set aside": [
    { stored, versions: revisions({ maxQueue: 1, concurrency: 1 }) },
    { steps: [at(1, rotated("k0")), at(2, rotated("k1"))], illnesses: [ill("400", 0, 1.2)] }
  ],
  "held-back refusal": [
    { stored, replicas: 2 },
    { steps: [at(5, limited("k0")), at(100, limited("k0"), 1), at(130, stop(0))], storeFaults: [down(1, 120)] }
  ],
  "forgotten event": [{}, answeringAfterRestart()],
  "joined late": joiningLate(),
  "looks like a top-up": [{}, straggling("budgetAdjusted", 3)],
  "old total": [{}, raisingUnseen()],
  "past the window": [{}, straggling("budgetSettled", 30)]
}

test.each(Object.entries(scripts))("a script needs the excuse %s", (excuse, [setup, plan]) => {
  expect(excusesOf(setup, plan)).toContain(excuse)
})

describe(`${SEEDS.length} fixed seeds`, () => {
  let simulations: ReadonlyArray<Simulation>

  // In a process of its own, where it runs twice as fast as under the test runner's module loader.
  beforeAll(async () => {
    const script = `const { simulate } = require(${JSON.stringify(program("testing"))})
      console.log(JSON.stringify(${JSON.stringify(SEEDS)}.map((seed) => simulate(seed))))`
    const args = [...process.execArgv, "-e", script]
    simulations = JSON.parse((await promisify(execFile)(process.execPath, args, { maxBuffer: Infinity })).stdout)
  }, 900_000)

  test("keep every promise", () => {
    expect(simulations).toHaveLength(SEEDS.length)
    for (const [index, { violations }] of simulations.entries()) {
      expect.soft(violations, `npm run simulate -- --seed ${SEEDS[index]} --trace`).toEqual([])
    }
  })

  test("give every rule hundreds of cases to judge", () => {
    for (const rule of Object.keys(simulations[0].judged)) {
      expect
        .soft(
          simulations.reduce((sum, { judged }) => sum + judged[rule], 0),
          rule
        )
        .toBeGreaterThan(500)
    }
  })

  const tooRare = ["changed meanwhile", ...Object.keys(scripts)]
  test.each(excuses.filter((excuse) => !tooRare.includes(excuse)))("need the excuse %s", (excuse) => {
    expect(simulations.flatMap(({ excused }) => Object.keys(excused)).join()).toContain(`: ${excuse}`)
  })

  test.each(Object.entries(rare))("reach %s at least %i times", (branch, least) => {
    const reached = simulations.flatMap(({ reached, virtualMs }) =>
      virtualMs >= HOUR_MS ? [...reached, "an hour"] : reached
    )
    expect(reached.filter((each) => each === branch).length).toBeGreaterThanOrEqual(least)
  })
})

test.each(excuses)("the manual lists the excuse %s", (excuse) => {
  expect(readFileSync("docs/testing.md", "utf8")).toContain(`| \`${excuse}\``)
})
