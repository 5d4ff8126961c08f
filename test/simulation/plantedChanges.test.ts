/** Bugs in how the pipeline meets a failover or a change of settings, planted in parts that no Layer replaces. */
import * as Effect from "effect/Effect"
import { afterEach, expect, test, vi } from "vitest"
import * as Health from "../../src/dispatch/Health.ts"
import * as Manifests from "../../src/dispatch/Manifests.ts"
import { SharedState } from "../../src/dispatch/SharedState.ts"
import * as Actors from "../../src/dispatch/TargetActor.ts"
import { Deliveries } from "../../src/store/memory/Deliveries.ts"
import { Targets } from "../../src/store/memory/Targets.ts"
import { simulate, type Violation } from "../../src/testing.ts"
import type { Setup } from "../../src/testing/checker/History.ts"
import { at, ill, passes, revisions, rotated, seedThatBreaks } from "./script.ts"

const { makeActor } = Actors
const { healthOf } = Health
const { decodeStamp, makeManifests } = Manifests

const health = (wrong: Partial<Health.Health>) => () =>
  vi.spyOn(Health, "healthOf").mockImplementation((...facts) => ({ ...healthOf(...facts), ...wrong }))

const failsOver = ({ failover }: Setup) => failover !== undefined
const changes = ({ versions }: Setup) => versions.length > 1
const usesApi = (setup: Setup) => changes(setup) && setup.usesApi
const mayDisagree = (setup: Setup) => changes(setup) && !setup.usesApi && setup.replicas > 1

type Bug = readonly [Violation["rule"], seed: number, isFit: (setup: Setup) => unknown, plant: () => unknown]

const bugs: Readonly<Record<string, Bug>> = {
  "ids, revisions and epochs are used again after a failover": [
    "drain",
    108,
    failsOver,
    () => [Deliveries, Targets].map(({ prototype }) => vi.spyOn(prototype, "leapTo").mockReturnValue())
  ],
  "a backlog is sent under the old settings after a PUT or DELETE": [
    "change",
    258,
    usesApi,
    () =>
      vi
        .spyOn(Actors, "makeActor")
        .mockImplementation((options) => Effect.map(makeActor(options), (actor) => ({ ...actor, stop: () => {} })))
  ],
  "a target that is made anew inherits its name's history": [
    "change",
    230,
    usesApi,
    () => vi.spyOn(Deliveries.prototype, "erase").mockReturnValue(0)
  ],
  "a failing target drains under its old settings": ["change", 6, changes, health({ failing: false })],
  "a pause ends with a change": ["pace", 3, (setup) => changes(setup) && !setup.stored, health({ pause: undefined })],
  "a holder sends another replica's events to its own receiver": [
    "routing",
    24,
    mayDisagree,
    () => vi.spyOn(Manifests, "decodeStamp").mockImplementation((text) => ({ ...decodeStamp(text), receiver: "" }))
  ],
  "a holder abandons what another replica's settings still take": [
    "fate",
    22,
    mayDisagree,
    () =>
      vi.spyOn(Manifests, "makeManifests").mockImplementation((...parts) => ({
        ...makeManifests(...parts),
        others: () => [],
        adoptedAfter: () => Infinity
      }))
  ]
}

// A run never yields, and the test runner's messages must get through.
afterEach(() => new Promise(setImmediate).then(() => vi.restoreAllMocks()))

test.each(Object.entries(bugs))("the checker catches it when %s", (_, [rule, likely, isFit, plant]) => {
  plant()
  const seed = seedThatBreaks(rule, likely, undefined, isFit)
  vi.restoreAllMocks()
  expect(simulate(seed).violations).toEqual([])
})

test("the checker catches it when a backlog keeps its backoff through a change", () => {
  const versions = revisions({ initialDelayMs: 30_000 }, { initialDelayMs: 30_000 })
  const steps = [at(1, rotated("k0")), at(3, { type: "reload", version: 1 })]
  const run = () => passes({ stored: true, usesApi: true, versions }, { steps, illnesses: [ill("500", 0, 2)] })
  run()
  vi.spyOn(SharedState.prototype, "dueBefore").mockReturnValue(0)
  expect(run).toThrow(expect.objectContaining({ actual: [expect.objectContaining({ rule: "stall" })] }))
})
