/** Each bug is planted right beside what would excuse it: probing, a change of settings, or a fault of another time or place. */
import * as Effect from "effect/Effect"
import { expect, test } from "vitest"
import type { Replacements, Violation } from "../../src/testing.ts"
import type { Setup, Target } from "../../src/testing/checker/History.ts"
import type { Plan } from "../../src/testing/simulator/plan.ts"
import { committing, configuring, mishearing, posting, settings, store } from "./plants.ts"
import { at, ill, limited, passes, published, revisions, rotated, status, violationsOf } from "./script.ts"

interface Bug {
  readonly rule: Violation["rule"]
  readonly setup: Partial<Setup>
  readonly plan: Partial<Plan>
  readonly plant: Replacements
}

const stored = true
const reload = { type: "reload", version: 1 } as const
const stop = (seconds: number) => ({ type: "stop", downMs: seconds * 1000 }) as const
const newUrl = revisions({}, { url: "https://app.test/1" })
/** The second replica starts again with the new URL. */
const deploy = [at(2, stop(1), 1), at(2.5, reload, 1)]
const probing = (more: Partial<Target>) => ({ stored, versions: revisions({ probeAfter: 2, ...more }) })
const outage = (seconds: number) => ({ steps: [at(1, rotated("k0"))], illnesses: [ill("500", 0, seconds)] })
const retrying = (change: object) => settings(({ retry }) => ({ retry: { ...retry, ...change } }))
const unordered = committing(({ offers }) => ({
  offers: offers.map((each) => ({ ...each, envelope: { ...each.envelope, topic: undefined } }))
}))
const down = (from: number, to: number, slot?: number) =>
  ({ type: "down", from: from * 1000, to: to * 1000, slot }) as const

const bugs: Readonly<Record<string, Bug>> = {
  "a probing target goes past max_attempts": {
    rule: "bounds",
    setup: probing({ maxAttempts: 3 }),
    plan: outage(300),
    plant: retrying({ maxAttempts: 80 })
  },
  "a target that could probe does not back off": {
    rule: "pace",
    setup: probing({ probeAfter: 20 }),
    plan: outage(3),
    plant: retrying({ initialDelayMs: 2000 })
  },
  "a target does not slow down to probe": {
    rule: "pace",
    setup: probing({ initialDelayMs: 500 }),
    plan: outage(30),
    plant: settings(() => ({ probeAfter: 0 }))
  },
  "every probe costs an attempt": {
    rule: "fate",
    setup: probing({ probeAfter: 1, maxAttempts: 4, initialDelayMs: 300_000, maxDelayMs: 300_000 }),
    plan: outage(100),
    plant: retrying({ initialDelayMs: 10 })
  },
  "a 410 is ignored, long before a reload": {
    rule: "pace",
    setup: { versions: revisions({}, {}) },
    plan: { steps: [at(1, rotated("k0")), at(500, reload)], illnesses: [ill("410", 0, 2)] },
    plant: mishearing([410], 500)
  },
  "a Retry-After is ignored while another replica is cut off": {
    rule: "pace",
    setup: { stored, replicas: 2, versions: revisions({ initialDelayMs: 10 }) },
    plan: { steps: [at(20, rotated("k0"))], illnesses: [ill("503", 0, 22)], storeFaults: [down(1, 100, 1)] },
    plant: settings(() => ({ maxRetryAfterMs: 0 }))
  },
  "an alert never fires": {
    rule: "alerts",
    setup: { stored, versions: revisions({ events: ["alert.firing", "alert.resolved"] }) },
    plan: { steps: [at(1, status(true)), at(100, status(false))] },
    plant: committing(() => ({ offers: [] }))
  },
  "what a short outage kept from the store is never saved, and is sent again after a restart": {
    rule: "fate",
    setup: { stored },
    plan: { steps: [at(10, rotated("k0")), at(60, { type: "stop", downMs: 1000 })], storeFaults: [down(10.05, 10.3)] },
    plant: store((real) => ({ saveProgress: (...progress) => Effect.ignore(real.saveProgress(...progress)) }))
  },
  "a last attempt that succeeds is recorded as dead, long before an outage": {
    rule: "fate",
    setup: { stored, versions: revisions({ maxAttempts: 1 }) },
    plan: { steps: [at(1, rotated("k0"))], storeFaults: [down(500, 600)] },
    plant: mishearing([200, 204], 500)
  },
  "an event is lost, long before its target is removed": {
    rule: "loss",
    setup: { stored, versions: revisions({}, { events: ["quota_low"] }) },
    plan: { steps: [at(1, rotated("k0")), at(500, reload)] },
    plant: committing(() => ({ offers: [] }))
  },
  "an own event is made again, by a replica that is given its key": {
    rule: "loss",
    setup: { stored, replicas: 2 },
    plan: { steps: [at(1, published("A-7")), at(5, published("A-7"), 1)] },
    plant: committing(() => ({ states: [] }))
  },
  "an own event overtakes another about its subject": {
    rule: "order",
    setup: { stored },
    plan: { steps: [at(1, published()), at(2, published("A-7"))], illnesses: [ill("500", 0, 1.5)] },
    plant: unordered
  },
  "an event overtakes one that was retried since an outage, while another replica has a new URL": {
    rule: "order",
    setup: { stored, replicas: 2, versions: newUrl },
    plan: {
      steps: [at(1, published()), ...deploy, at(60, published("A-7"))],
      illnesses: [ill("500", 0, 59)],
      storeFaults: [down(10, 25)]
    },
    plant: unordered
  },
  "an own event arrives with other data": {
    rule: "identity",
    setup: {},
    plan: { steps: [at(1, published())] },
    plant: posting(
      (post) => (request) => post({ ...request, body: Buffer.from(`${request.body}`.replace('"s0"', "0")) })
    )
  },
  "a retry waits too long, once its target has been away": {
    rule: "stall",
    setup: { stored, versions: [[], ...revisions({})] },
    plan: { steps: [at(1, reload), at(10, rotated("k0"))], illnesses: [ill("500", 0, 11)] },
    plant: retrying({ initialDelayMs: 20_000 })
  },
  "a backlog waits three minutes for a URL that has gone": {
    rule: "stall",
    setup: { stored, replicas: 2, versions: newUrl },
    plan: { steps: [at(1, rotated("k0")), ...deploy, at(10, stop(900))], illnesses: [ill("500", 0, 20)] },
    plant: store((real) => ({ move: (...queues) => Effect.delay(real.move(...queues), "2 minutes") }))
  },
  "staging's backlog goes to production": {
    rule: "routing",
    setup: { stored, replicas: 2, versions: newUrl },
    plan: {
      steps: [...deploy, at(700, rotated("k0")), at(701, stop(200)), at(950, reload)],
      illnesses: [ill("500", 0, 702)]
    },
    plant: store((real) => ({
      announce: (queues) =>
        real.announce(queues.map(({ beside, name }) => ({ name, beside: beside && { ...beside, from: beside.to } })))
    }))
  },
  "a cooldown ends early, long before an outage": {
    rule: "cooldown",
    setup: { stored },
    plan: { steps: [at(1, limited("k0")), at(58, limited("k0"))], storeFaults: [down(500, 600)] },
    plant: configuring(({ cooldownMs }) => ({ cooldownMs: cooldownMs - 5000 }))
  },
  "a shutdown overstays by seconds, though the store is well": {
    rule: "closing",
    setup: { stored, versions: revisions({ inFlight: "abort" }) },
    plan: { steps: [at(1, rotated("k0")), at(2, { type: "stop", downMs: 1000 })], illnesses: [ill("hang", 0, 2)] },
    plant: settings(({ shutdown }) => ({ shutdown: { ...shutdown, inFlight: "finish" } }))
  }
}

test.each(Object.entries(bugs))("the checker catches it when %s", (_, { plan, plant, rule, setup }) => {
  passes(setup, plan)
  expect(violationsOf(setup, plan, plant).map((each) => each.rule)).toContain(rule)
})
