/** Bugs in how the pipeline meets a failover or a change of settings, planted in parts that no Layer replaces. */
import * as Effect from "effect/Effect"
import { afterEach, expect, test, vi } from "vitest"
import * as TargetActor from "../../src/dispatch/actor/TargetActor.ts"
import { Reloads } from "../../src/outbox/relay/Reloads.ts"
import * as Standing from "../../src/outbox/relay/standing.ts"
import { Deliveries } from "../../src/store/memory/Deliveries.ts"
import { Queues } from "../../src/store/memory/Queues.ts"
import { simulate, type Violation } from "../../src/testing.ts"
import type { Setup } from "../../src/testing/checker/History.ts"
import type { Plan } from "../../src/testing/simulator/plan.ts"
import { at, ill, passes, revisions, rotated, seedThatBreaks, violationsOf } from "./script.ts"

interface Bug {
  readonly rule: Violation["rule"]
  readonly setup: Partial<Setup>
  readonly plan: Partial<Plan>
  readonly plant: () => unknown
}

const { makeActor } = TargetActor

const actors = (wrong: Partial<TargetActor.TargetActor>) => () =>
  vi
    .spyOn(TargetActor, "makeActor")
    .mockImplementation((...parts) => Effect.map(makeActor(...parts), (actor) => Object.assign(actor, wrong)))

const outdating = (id: number) => () => vi.spyOn(Reloads.prototype, "outdatedUpTo").mockReturnValue(id)

const stored = true
const reload = (version = 1) => ({ type: "reload", version }) as const
const stop = (seconds: number) => ({ type: "stop", downMs: seconds * 1000 }) as const
const [[first] = [], [again] = []] = revisions({}, {})
const other = { ...first, name: "other", events: ["quota_low"] }
const newUrl = revisions({}, { url: "https://app.test/1" })
const narrowed = revisions({}, { filter: { keys: ["k1"], teams: [], groups: [] } })
const failing = (...steps: Plan["steps"]) => ({
  steps: [at(1, rotated("k0")), ...steps],
  illnesses: [ill("500", 0, 20)]
})

const bugs: Readonly<Record<string, Bug>> = {
  "a backlog is sent under the old settings after a PUT": {
    rule: "change",
    setup: { stored, usesApi: true, versions: newUrl },
    plan: failing(at(2, reload())),
    plant: actors({ stop: () => {} })
  },
  "a failing target drains under its old settings": {
    rule: "change",
    setup: { versions: newUrl },
    plan: failing(at(2, reload())),
    plant: actors({ isAiling: () => false })
  },
  "a target that is made anew inherits its name's history": {
    rule: "change",
    setup: { stored, usesApi: true, versions: [[first, other], [other], [other, again]] },
    plan: failing(at(2, reload()), at(30, reload(2)), at(31, rotated("k0"))),
    plant: () => vi.spyOn(Deliveries.prototype, "erase").mockReturnValue(0)
  },
  "a pause is ignored, long before the target is removed": {
    rule: "pace",
    setup: { versions: [[first, other], [other], [other, again]] },
    plan: failing(at(2, { type: "pause", target: "app" }), at(500, reload()), at(600, reload(2))),
    plant: actors({ setPaused: () => {} })
  },
  "a backlog keeps its backoff through a change": {
    rule: "stall",
    setup: { stored, usesApi: true, versions: revisions({ initialDelayMs: 30_000 }, { initialDelayMs: 30_000 }) },
    plan: failing(at(3, reload())),
    plant: () => vi.spyOn(Standing, "settingsDigest").mockReturnValue("")
  },
  "a process sends another's events to its own URL": {
    rule: "routing",
    setup: { stored, replicas: 2, versions: newUrl },
    plan: { steps: [at(1, reload()), at(20, rotated("k0")), at(30, rotated("k1"), 1), at(90, reload(), 1)] },
    plant: () => vi.spyOn(Standing, "queueOf").mockImplementation(({ name }) => name)
  },
  "a restart with a narrower filter sends the backlog all the same": {
    rule: "filter",
    setup: { stored, versions: narrowed },
    plan: failing(at(2, stop(30)), at(3, reload())),
    plant: outdating(0)
  },
  "a process abandons what another's settings still take": {
    rule: "fate",
    setup: { stored, replicas: 2, versions: narrowed },
    plan: { steps: [at(1, reload()), at(20, rotated("k1")), at(30, rotated("k0"), 1), at(90, reload(), 1)] },
    plant: outdating(Infinity)
  }
}

afterEach(() => vi.restoreAllMocks())

test.each(Object.entries(bugs))("the checker catches it when %s", (_, { plan, plant, rule, setup }) => {
  passes(setup, plan)
  plant()
  expect(violationsOf(setup, plan).map((each) => each.rule)).toContain(rule)
})

test("the checker catches it when ids, revisions and epochs are used again after a failover", () => {
  for (const { prototype } of [Deliveries, Queues]) vi.spyOn(prototype, "leapTo").mockReturnValue()
  const seed = seedThatBreaks("drain", 269, undefined, ({ failover }) => failover)
  vi.restoreAllMocks()
  expect(simulate(seed).violations).toEqual([])
})
