/** Each is a fault that the pipeline once had, cut down to its cause. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { expect, test } from "vitest"
import { Store, StoreError } from "../../src/store/Store.ts"
import { simulatePlan } from "../../src/testing/simulator/simulate.ts"
import { at, budget, ill, late, limited, passes, published, revisions, rotated } from "./script.ts"

const stored = true
const reload = { type: "reload", version: 1 } as const

test("an event that is given up in flight keeps its turn until the attempt ends", () => {
  const steps = [at(1, rotated("k0")), at(1, rotated("k0")), at(2, { type: "giveUp", target: "app" })]
  passes({}, { steps, illnesses: [ill("hang", 0, 2)] })
})

test("events that a new filter abandons before they are read leave room for the next", () => {
  const versions = revisions({}, { maxQueue: 2, filter: { keys: ["k2"], teams: [], groups: [] } })
  const steps = [
    at(1, { type: "pause", target: "app" }),
    ...["k0", "k1", "k2"].map((id) => at(2, rotated(id))),
    at(3, { type: "resume", target: "app" }),
    at(4, reload),
    at(5, { type: "stop", downMs: 1000 })
  ]
  passes({ stored, versions }, { steps, illnesses: [ill("500", 0, 5)] })
})

test("an event that is given up before it is read leaves room for the next", () => {
  const versions = revisions({ maxQueue: 1, concurrency: 1 })
  const giveUp = { type: "giveUp", target: "app" } as const
  const steps = [at(1, limited("k0")), at(2, rotated("k1")), at(3, giveUp), at(3.5, giveUp), at(4, rotated("k2"))]
  expect(passes({ versions }, { steps, illnesses: [ill("hang", 0, 2)] })).not.toContain("A queue is full")
})

test.each(["finish", "abort"] as const)("the rate limit holds across a restart during an attempt (%s)", (inFlight) => {
  const versions = revisions({ spacingMs: 1000, timeoutMs: 400, inFlight })
  const steps = [at(1, rotated("k0")), at(1, rotated("k1")), at(1.1, { type: "stop", downMs: 0 })]
  passes({ stored, versions }, { steps, illnesses: [ill("hang", 0, 1.1)] })
})

test("a stored event that moves on to a new URL is not overtaken there", () => {
  const versions = revisions({}, { url: "https://app.test/1" })
  const steps = [at(1, rotated("k0")), at(2, reload), at(3, rotated("k0"))]
  passes({ stored, versions }, { steps, illnesses: [ill("500", 0, 100)] })
})

test.each([
  ["a later window has opened", [at(2, limited("k0"), 1), at(70, limited("k0"), 1)]],
  ["its own window has ended", [at(2, limited("k0"), 1)]]
])("a refusal that an outage held back makes no second event when %s", (_, elsewhere) => {
  const storeFaults = [{ type: "down", slot: 0, from: 500, to: 100_000 } as const]
  passes({ stored, replicas: 2 }, { steps: [at(1, limited("k0")), ...elsewhere], storeFaults })
})

test.each([false, true])("a refusal from before a top-up repeats nothing, however late (stored: %s)", (stored) => {
  const refused = budget("budgetRefused", 100, 100, { isStamped: true, bookedAt: 1000 })
  passes({ stored }, { steps: [at(1, refused), at(2, budget("budgetSettled", 110, 200)), at(900, late(refused))] })
})

test("events that a 410 held back are sent when the target is reconfigured", () => {
  const versions = revisions({}, { timeoutMs: 3000 })
  const trace = passes({ versions }, { steps: [at(1, rotated("k0")), at(10, reload)], illnesses: [ill("410", 0, 5)] })
  expect(trace).toContain("10.000 p1 request 2 to")
})

test("stored events whose target is not configured after a restart draw one warning", () => {
  const [first = [], last = []] = revisions({}, {})
  const steps = [
    at(1, rotated("k0")),
    at(2, { type: "stop", downMs: 2000 }),
    at(3, reload),
    at(200, { type: "reload", version: 2 })
  ]
  const trace = passes({ stored, versions: [first, [], last] }, { steps, illnesses: [ill("500", 0, 100)] })
  expect(trace.match(/WARN Events wait in the store .*/g)).toEqual([expect.stringContaining('"events":1')])
})

test("a top-up while a target is away re-arms none of its thresholds that are still reached", () => {
  const versions = revisions(
    { thresholds: [50] },
    { thresholds: [50], events: ["budget.exhausted"] },
    { thresholds: [50] }
  )
  const steps = [
    at(1, budget("budgetSettled", 90, 100)),
    at(2, reload),
    at(3, budget("budgetSettled", 90, 120)),
    at(4, { type: "reload", version: 2 }),
    at(5, budget("budgetSettled", 95, 120))
  ]
  passes({ versions }, { steps })
})

test("at shutdown a target that still drains after a reload keeps to its own deadline, not its successor's", () => {
  const versions = revisions({ drainMs: 0, spacingMs: 1000 }, { drainMs: 5000, spacingMs: 1000 })
  const steps = [
    at(1, rotated("k0")),
    at(1, rotated("k1")),
    at(1.4, reload),
    at(1.45, rotated("k2")),
    at(1.5, { type: "stop", downMs: 5000 })
  ]
  passes({ stored, versions }, { steps })
})

test("lifting a 410's pause on a reload cuts no backoff short", () => {
  const versions = revisions({ maxQueue: 1 }, { maxQueue: 1, url: "https://app.test/1" })
  const steps = [at(1, rotated("k0")), at(2, rotated("k1")), at(10, reload)]
  passes({ stored, versions }, { steps, illnesses: [ill("410", 0, 5), ill("refused", 5, 11)] })
})

test("a wrong total after a refusal at the limit gives that refusal no second id", () => {
  const reports = [
    budget("budgetRefused", 100, 100),
    budget("budgetSettled", 1e7, 100, { isWrong: true }),
    budget("budgetRefused", 100, 100)
  ]
  passes({}, { steps: reports.map((report, index) => at(1 + 60 * index, report)) })
})

test("a refund that a later total overtook still re-arms what had fired before it", () => {
  const steps = [
    at(1, budget("budgetSettled", 100, 100)),
    at(60, budget("budgetAdjusted", 0, 100)),
    at(67, budget("budgetSettled", 85, 100), 1),
    at(68, { type: "flush" }, 1)
  ]
  const storeFaults = [{ type: "down", slot: 0, from: 59_000, to: 80_000 } as const]
  const trace = passes({ stored, replicas: 2 }, { steps, storeFaults })
  expect(trace.match(/request \d+ to .*"budget.threshold"/g)).toHaveLength(2)
})

test("a refund that a crossing overtook does not re-arm that crossing", () => {
  const stamped = (seconds: number) => ({ isStamped: true, bookedAt: seconds * 1000 })
  const first = budget("budgetSettled", 60, 100, stamped(1))
  const refund = budget("budgetAdjusted", 50, 100, { ...stamped(60), isUntold: true })
  const crossing = budget("budgetSettled", 85, 100, stamped(61))
  passes({}, { steps: [at(1, first), at(60, refund), at(61, crossing), at(62, late(refund))] })
})

test("a straggler just after a smaller plan has fired a level re-arms nothing", () => {
  const first = budget("budgetSettled", 90, 200)
  const straggler = budget("budgetSettled", 20, 100, { isUntold: true })
  const steps = [at(1, first), at(60, straggler), at(61, budget("budgetSettled", 85, 100)), at(62, late(straggler))]
  expect(passes({}, { steps }).match(/request \d+ to .*"budget.threshold"/g)).toHaveLength(1)
})

test.each([
  ["a key's event", rotated("k0")],
  ["an own event", published()]
])("%s does not overtake a crossing that only the store could see", (_, event) => {
  const steps = [
    at(1, budget("budgetSettled", 85, 100)),
    at(60, budget("budgetAdjusted", 0, 100), 1),
    at(120, budget("budgetSettled", 86, 100)),
    at(120, event)
  ]
  expect(passes({ stored, replicas: 2 }, { steps })).toContain("request 3 to")
})

test("an event that waits for its commit through a reload does not get past the new filter", () => {
  const narrowed = { url: "https://app.test/1", filter: { keys: ["k1"], teams: [], groups: [] } }
  const versions = revisions({}, narrowed, { ...narrowed, timeoutMs: 3000 })
  const last = { type: "reload", version: 2 } as const
  const steps = [at(1, rotated("k0")), at(2, reload), at(2, last, 1), at(10, rotated("k1"), 1), at(100, last)]
  const storeFaults = [{ type: "down", slot: 0, from: 500, to: 20_000 } as const]
  passes({ stored, replicas: 2, versions }, { steps, storeFaults })
})

test("a delivery that was given up, and that a failover brings back, is sent", () => {
  const versions = revisions({ concurrency: 1 })
  const steps = [at(1, rotated("k0")), at(1, rotated("k0")), at(3, { type: "giveUp", target: "app" })]
  const failover = { from: 2000, to: 30_000 }
  const trace = passes({ stored, versions, failover }, { steps, illnesses: [ill("hang", 0, 2)] })
  expect(trace).toMatch(/ 3\d\.\d+ p1 request \d+ to .*"name":"s0"/)
})

test("a reload just after a batch was rejected sends its halves under the new settings", () => {
  const batching = { batch: { maxEvents: 5, maxWaitMs: 0 }, spacingMs: 1000 }
  const versions = revisions(batching, { ...batching, url: "https://app.test/1" })
  const steps = [at(1, rotated("k0")), at(1, rotated("k1")), at(1.5, reload)]
  const trace = passes({ versions }, { steps, illnesses: [ill("400", 0, 1.2)] })
  expect(trace.match(/request \d+ to https:\/\/app.test\/0/g)).toHaveLength(1)
})

test.each([reload, { type: "resume", target: "app" } as const])(
  "a rejected event that gave up its place in a full queue is due at a $type",
  (action) => {
    const slow = { maxQueue: 1, initialDelayMs: 30_000 }
    const versions = action === reload ? revisions(slow, slow) : revisions(slow)
    const steps = [at(1, rotated("k0")), at(2.5, rotated("k1")), at(3, action)]
    const trace = passes({ stored, versions }, { steps, illnesses: [ill("400", 0, 2)] })
    expect(trace).toMatch(/ 3\.\d+ p1 request 3 to/)
  }
)

test("after a PUT the next holder finds the backlog due, although a replica still lists the file's target", () => {
  const versions = revisions({ initialDelayMs: 30_000 }, { url: "https://app.test/1" })
  const steps = [
    at(1, rotated("k0")),
    at(1.9, { type: "crash", downMs: 60_000 }),
    at(6.5, { type: "freeze", ms: 15_000 }, 2),
    at(7, reload, 1)
  ]
  const trace = passes({ stored, usesApi: true, replicas: 3, versions }, { steps, illnesses: [ill("500", 0, 2)] })
  expect(trace).toMatch(/ 10\.\d+ p2 request 2 to https:\/\/app.test\/1/)
})

test("a straggler just after a refusal that raised no total re-arms nothing", () => {
  const straggler = budget("budgetSettled", 60, 100, { isUntold: true })
  const steps = [
    at(1, straggler),
    at(2, budget("budgetSettled", 100, 100)),
    at(60, budget("budgetRefused", 100, 100)),
    at(61, late(straggler)),
    at(200, budget("budgetRefused", 100, 100))
  ]
  expect(passes({}, { steps }).match(/request \d+ to .*"budget.exhausted"/g)).toHaveLength(1)
})

test("a total from just before a change is believed if it is the present one, and a new target hears of it", () => {
  const stamped = (bookedAt: number) => budget("budgetSettled", 90, 100, { isStamped: true, bookedAt })
  const versions = revisions({ thresholds: [80] }, { thresholds: [80, 85] })
  const steps = [
    at(1, budget("budgetSettled", 10, 200)),
    at(60, stamped(60_000)),
    at(61, reload),
    at(62, stamped(59_999))
  ]
  expect(passes({ versions }, { steps })).toMatch(/ 62\.000 p1 request 2 to .*"threshold":85/)
})

test.each([1, 2, 3])("a replica whose first snapshots fail still goes by the store's clock (%i)", (seed) => {
  const failingAtFirst = Effect.map(Store, (real) => {
    let calls = 0
    const failure = new StoreError({ reason: "unreachable", message: "Not yet." })
    return { ...real, sync: (...asked) => (++calls <= 4 ? failure : real.sync(...asked)) }
  })
  const steps = [
    at(2, budget("budgetSettled", 10, 100)),
    at(3, { type: "stop", downMs: 1000 }),
    at(4.25, budget("budgetSettled", 90, 100))
  ]
  const setup = { stored, replicas: 1, cooldownMs: 0, lowPercent: 90, versions: revisions({}) }
  const plan = { setup, steps, storms: [], illnesses: [], storeFaults: [], scaleDownAt: 5000, healedAt: 6000 }
  const replace = Layer.effect(Store, failingAtFirst)
  expect(simulatePlan(plan, seed, { replace })).toMatchObject({ violations: [], requests: 1 })
})

test("the backlog of a new URL waits for its process to return, and does not go to the old one", () => {
  const versions = revisions({}, { url: "https://app.test/1" })
  const steps = [at(1, reload), at(10, rotated("k0")), at(11, { type: "crash", downMs: 50_000 }), at(250, reload, 1)]
  const trace = passes({ stored, replicas: 2, versions }, { steps, illnesses: [ill("500", 0, 11)] })
  expect(trace).toMatch(/ 6\d\.\d+ p3 request 2 to https:\/\/app.test\/1/)
})

test("a level that was given up while its removed target drained is not told again when the target returns", () => {
  const [first = [], last = []] = revisions({}, {})
  const steps = [
    at(1, budget("budgetSettled", 90, 100)),
    at(2, reload),
    at(3, { type: "giveUp", target: "app" }),
    at(20, { type: "reload", version: 2 }),
    at(21, budget("budgetSettled", 95, 100))
  ]
  const trace = passes({ versions: [first, [], last] }, { steps, illnesses: [ill("hang", 0, 2)] })
  expect(trace).not.toContain("request 2 to")
})

test("a backlog moves to the new URL as soon as its process wakes and reloads", () => {
  const versions = revisions({}, { url: "https://app.test/1" })
  const steps = [
    at(1, { type: "stop", downMs: 3000 }),
    at(2.5, reload),
    at(20, rotated("k0"), 1),
    at(23, { type: "freeze", ms: 60_000 }, 1),
    at(25, reload, 1)
  ]
  const trace = passes({ stored, replicas: 2, versions }, { steps, illnesses: [ill("500", 0, 23)] })
  expect(trace).toMatch(/ 8\d\.\d+ p\d request 2 to https:\/\/app.test\/1/)
})

test("a backlog that moves to a new URL keeps that URL's rate limit", () => {
  const versions = revisions({ spacingMs: 10_000 }, { spacingMs: 10_000, url: "https://app.test/1" })
  const steps = [at(1, reload), at(3, rotated("k1"), 1), at(4.5, reload, 1), at(14, rotated("k0"))]
  const trace = passes({ stored, replicas: 2, versions }, { steps, illnesses: [ill("500", 0, 4)] })
  expect(trace.match(/request \d+ to https:\/\/app.test\/1/g)).toHaveLength(2)
})

test("a budget with nothing spent is not forecast to run out", () => {
  const versions = revisions({ thresholds: [80, { runs_out_within: 300 }] })
  const spending = [0, 1, 2, 3].map((index) => at(1 + 20 * index, budget("budgetSettled", 100 + 50 * index, 100)))
  const trace = passes({ versions }, { steps: [...spending, at(62, budget("budgetAdjusted", 0, 100))] })
  expect(trace).not.toMatch(/request \d+ to .*runs_out_within/)
})

test("a backlog does not wait for a process that was killed before the one with the new URL started", () => {
  const versions = revisions({}, { url: "https://app.test/1" })
  const steps = [at(1, rotated("k0")), at(2, { type: "crash", downMs: 1000 }), at(2.5, reload)]
  const trace = passes({ stored, versions }, { steps, illnesses: [ill("500", 0, 2)] })
  expect(trace).toMatch(/ 1?\d\.\d+ p2 request \d+ to https:\/\/app.test\/1/)
})

test("a reload that a failover lost still moves the backlog to the new URL", () => {
  const versions = revisions({}, { url: "https://app.test/1" })
  const steps = [
    at(1, { type: "stop", downMs: 1000 }),
    at(1.5, reload),
    at(12, rotated("k0"), 1),
    at(15, reload, 1),
    at(23, { type: "stop", downMs: 900_000 }, 1)
  ]
  const plan = { steps, illnesses: [ill("500", 0, 23)] }
  const trace = passes({ stored, replicas: 2, versions, failover: { from: 14_000, to: 18_000 } }, plan)
  expect(trace).toMatch(/ [2-7]\d\.\d+ p\d request \d+ to https:\/\/app.test\/1/)
})

test("a reload just after a start moves a backlog that another process leaves later", () => {
  const versions = revisions({}, { url: "https://app.test/1" })
  const steps = [
    at(10, { type: "stop", downMs: 1000 }),
    at(11.5, reload),
    at(12, rotated("k0"), 1),
    at(23, { type: "stop", downMs: 900_000 }, 1)
  ]
  const trace = passes({ stored, replicas: 2, versions }, { steps, illnesses: [ill("500", 0, 23)] })
  expect(trace).toMatch(/ [2-7]\d\.\d+ p\d request \d+ to https:\/\/app.test\/1/)
})

test("the rate limit holds for a replica that takes over from one that drained under its settings", () => {
  const versions = revisions({ spacingMs: 10_000, drainMs: 0 }, { url: "https://app.test/1", drainMs: 0 })
  const steps = [
    at(1, rotated("k0")),
    at(1, rotated("k1")),
    at(2, reload),
    at(11.5, { type: "stop", downMs: 900_000 }),
    at(12, rotated("k2"), 1)
  ]
  expect(passes({ stored, replicas: 2, versions }, { steps })).toMatch(/ 21\.\d+ p2 request 3 to https:\/\/app.test\/0/)
})

test.each([false, true])("a lower total just after a fall that fires re-arms nothing (stored: %s)", (stored) => {
  const versions = revisions({ thresholds: [10] }, { thresholds: [95] })
  const wrong = budget("budgetSettled", 1e7, 100, { isWrong: true })
  const [lower, higher, again] = [86, 100, 100].map((spent) => budget("budgetSettled", spent, 100))
  const steps = [at(1, wrong), at(2, reload), at(30, higher), at(30.5, late(lower)), at(60, again)]
  expect(passes({ stored, versions }, { steps }).match(/request \d+ to .*"threshold":95/g)).toHaveLength(1)
})

test("a holder that reloads to the URL of a frozen replica sends what it had left for that one", () => {
  const versions = revisions({}, { url: "https://app.test/1" })
  const steps = [at(10, reload), at(12, rotated("k0")), at(13, { type: "freeze", ms: 600_000 }), at(40, reload, 1)]
  const trace = passes({ stored, replicas: 2, versions }, { steps, illnesses: [ill("500", 0, 13)] })
  expect(trace).toMatch(/ 40\.\d+ p2 request 2 to https:\/\/app.test\/1/)
})

test("a delivery that is due after a restart keeps its own backoff beside a new one", () => {
  const versions = revisions({ initialDelayMs: 500, batch: { maxEvents: 5, maxWaitMs: 50 } })
  const steps = [
    at(1, limited("k0")),
    at(10, { type: "pause", target: "app" }),
    at(11, { type: "stop", downMs: 40_000 }),
    at(55, rotated("k1")),
    at(60, { type: "resume", target: "app" })
  ]
  const trace = passes({ stored, versions }, { steps, illnesses: [ill("500", 0, 70)] })
  expect(trace).not.toMatch(/request \d+ to .*rate_limit_exceeded.*key\.rotated/)
})

test.each([0, 1])(
  "a reload that removes a failing target lets its attempt in flight count (replica %i last)",
  (last) => {
    const [[app] = []] = revisions({ initialDelayMs: 10, timeoutMs: 30_000 })
    const other = { ...app, name: "other", events: ["quota_low"] }
    const steps = [at(1, rotated("k0")), at(1.3, reload, 1 - last), at(1.35, reload, last)]
    const illnesses = [ill("500", 0, 1.1), ill("slow", 1.1, 9)]
    const trace = passes({ stored, replicas: 2, versions: [[app, other], [other]] }, { steps, illnesses })
    expect(trace).toMatch(/p1 request 2 to .*reload to version 1.*reload to version 1.*p1 request 2 ended: [^\n]*200/s)
  }
)

test.each([2, 4])("a Retry-After holds after a takeover from settings that drained (seed %i)", (seed) => {
  const versions = revisions({ drainMs: 0, spacingMs: 1000 }, { url: "https://app.test/1", drainMs: 0 })
  const steps = [
    at(1, rotated("k0")),
    at(1, rotated("k1")),
    at(1.5, reload),
    at(3, { type: "stop", downMs: 900_000 }),
    at(3.5, rotated("k2"), 1)
  ]
  const trace = passes({ stored, replicas: 2, versions }, { steps, illnesses: [ill("429", 1.9, 2.5)] }, seed)
  expect(trace).toContain("p2 request 3 to")
})

test.each([false, true])(
  "a lower total just after a refusal with a lower total re-arms nothing (stored: %s)",
  (stored) => {
    const wrong = budget("budgetSettled", 1e7, 50, { isWrong: true })
    const lower = budget("budgetSettled", 45, 50)
    const [refused, again] = [1, 2].map(() => budget("budgetRefused", 50, 50))
    const steps = [at(1, wrong), at(10.5, refused), at(11.5, late(lower)), at(100, again)]
    expect(passes({ stored }, { steps }).match(/request \d+ to .*"budget\.exhausted"/g)).toHaveLength(1)
  }
)

test("a backlog that a removed target kept on memory is not dropped when it returns with a smaller queue", () => {
  const [[app] = [], [smaller] = []] = revisions({}, { maxQueue: 1, concurrency: 1 })
  const other = { ...app, name: "other", events: ["quota_low"] }
  const steps = [
    ...["k0", "k1", "k2", "k3"].map((id) => at(1, rotated(id))),
    at(2, reload),
    at(90, { ...reload, version: 2 })
  ]
  const versions = [[app, other], [other], [other, smaller]]
  expect(passes({ versions }, { steps, illnesses: [ill("500", 0, 2)] })).not.toContain("A queue is full")
})

test("a rejected event keeps its backoff while its queue has room", () => {
  const steps = [at(1, rotated("k0")), at(1.5, rotated("k1"), 1)]
  const trace = passes({ stored, replicas: 2 }, { steps, illnesses: [ill("400", 0, 1.2)] })
  expect(trace).toMatch(/ [3-6]\.\d+ p1 request 3 to/)
})

test("attempts in flight are cut off when a failover takes their lease away", () => {
  const versions = revisions({ concurrency: 1, timeoutMs: 30_000 })
  const steps = [
    at(1, { type: "pause", target: "app" }),
    at(2, rotated("k0")),
    at(3, { type: "stop", downMs: 0 }),
    at(12, { type: "resume", target: "app" }),
    at(21, { type: "resume", target: "app" })
  ]
  const trace = passes(
    { stored, versions, failover: { from: 3000, to: 20_000 } },
    { steps, illnesses: [ill("hang", 0, 13)] }
  )
  expect(trace).toMatch(/ 2\d\.\d+ p2 request 1 ended: "aborted"/)
})

test("on memory, a clock that jumps back makes no wait longer", () => {
  const jump = { type: "jump", ms: -86_400_000 } as const
  const steps = [at(1, rotated("k0")), at(1, rotated("k1")), at(2, jump), at(3, { type: "giveUp", target: "app" })]
  passes({}, { steps, illnesses: [ill("500", 0, 2)] })
})

test("a batch that was halved does not form again when its queue is read anew", () => {
  const versions = revisions({ batch: { maxEvents: 2, maxWaitMs: 0 }, spacingMs: 5000, initialDelayMs: 500 })
  const steps = [at(1, rotated("k0")), at(1, rotated("k1")), at(7, { type: "stop", downMs: 1000 })]
  expect(passes({ stored, versions }, { steps, illnesses: [ill("500", 0, 7)] })).toMatch(/request 4 to/)
})

test("a crowd that wakes while the store is flaky leaves nobody behind", () => {
  const [[app] = []] = revisions({})
  const crowd = Array.from({ length: 300 }, (_, index) => ({ ...app, name: `app${index}` }))
  const storeFaults = [{ type: "flaky", from: 900, to: 10_000 } as const]
  const plan = { steps: [at(1, rotated("k0"))], storeFaults, scaleDownAt: 20_000, healedAt: 60_000 }
  passes({ stored, versions: [crowd] }, { ...plan, illnesses: [ill("hang", 0, 20)] }, 2)
})

test("a straggler from between a raise and a refund is no new dip", () => {
  const [full, raised] = [budget("budgetSettled", 100, 100), budget("budgetAdjusted", 100, 120, { isUntold: true })]
  const steps = [at(1, full), at(60, raised), at(61, budget("budgetAdjusted", 50, 120)), at(62, late(raised))]
  expect(passes({}, { steps }).match(/request \d+ to .*"budget.threshold"/g)).toHaveLength(1)
})

test("a shutdown on memory gives the settings that a reload ended no more time", () => {
  const versions = revisions({ timeoutMs: 30_000 }, { url: "https://app.test/1" })
  const steps = [at(1, rotated("k0")), at(2, reload), at(10, { type: "stop", downMs: 1000 })]
  const trace = passes({ versions }, { steps, illnesses: [ill("hang", 0, 200)] })
  expect(trace.match(/request \d+ to/g)).toHaveLength(2)
})

test("a late reset still re-arms a period that a mistyped one interrupted", () => {
  for (const lateAt of [35, 50]) {
    const first = budget("budgetSettled", 85, 100, { version: 1 })
    const fell = budget("budgetSettled", 0, 100, { version: 2, isUntold: true })
    const mistyped = budget("budgetSettled", 10, 100, { version: 3, period: "2072", run: 45, isWrong: true })
    const [again, more] = [86, 87].map((spent, index) => budget("budgetSettled", spent, 100, { version: 4 + index }))
    const steps = [at(1, first), at(20, fell), at(30, mistyped), at(40, again), at(lateAt, late(fell)), at(60, more)]
    expect(passes({}, { steps }).match(/request \d+ to .*"budget.threshold"/g)).toHaveLength(2)
  }
})

test("on memory, the ledger shows at once what a waiting target's full queue dropped", () => {
  const burst = ["k1", "k2", "k3", "k4", "k5", "k6"].map((id) => at(2, rotated(id)))
  const steps = [at(1, rotated("k0")), ...burst, at(2.01, { type: "sample" })]
  passes({ versions: revisions({ maxQueue: 1, concurrency: 1 }) }, { steps, illnesses: [ill("hang", 0, 2)] })
})

test("the replica that is first back after a failover takes no other URL's backlog", () => {
  const versions = revisions({}, { url: "https://app.test/1" })
  const steps = [at(1, rotated("k0")), at(2, { type: "stop", downMs: 1000 }, 1), at(2.5, reload, 1)]
  const plan = { steps, illnesses: [ill("500", 0, 100)], scaleDownAt: 200_000, healedAt: 300_000 }
  const trace = passes({ stored, replicas: 2, versions, failover: { from: 1900, to: 30_500 } }, plan)
  expect(trace).not.toMatch(/request \d+ to https:\/\/app.test\/1/)
})

test("a process that drains at shutdown still follows a PUT", () => {
  const versions = revisions({ spacingMs: 1000, drainMs: 5000 }, { url: "https://app.test/1" })
  const backlog = ["k0", "k1", "k2", "k3", "k4"].map((id) => at(1, rotated(id)))
  const steps = [...backlog, at(1.5, { type: "stop", downMs: 60_000 }), at(2.5, reload, 1)]
  const trace = passes({ stored, usesApi: true, replicas: 2, versions }, { steps })
  expect(trace.match(/request \d+ to https:\/\/app.test\/0/g)).toHaveLength(2)
})

test("a batch whose queue is read anew does not wait a second time to fill", () => {
  const versions = revisions({ batch: { maxEvents: 5, maxWaitMs: 1000 } })
  const steps = [at(1, rotated("k0")), at(1, rotated("k1")), at(1.9, { type: "giveUp", target: "app" })]
  expect(passes({ versions }, { steps })).toMatch(/ 1\.9\d+ p1 request 1 to/)
})

test("a backlog moves to a new URL although no process with it lives for a minute", () => {
  const versions = revisions({}, { url: "https://app.test/1" })
  const deploy = [
    at(2, { type: "stop", downMs: 1000 }, 1),
    at(2.5, reload, 1),
    at(20, { type: "stop", downMs: 900_000 })
  ]
  const restarts = [50, 90, 130, 170].map((seconds) => at(seconds, { type: "stop", downMs: 0 }, 1))
  const plan = { steps: [at(1, rotated("k0")), ...deploy, ...restarts], illnesses: [ill("500", 0, 25)] }
  expect(passes({ stored, replicas: 2, versions }, plan)).toMatch(/ 8\d\.\d+ p\d request \d+ to https:\/\/app.test\/1/)
})

const urlsIn = (trace: string) => trace.match(/(?<=request \d+ to https:\/\/app.test\/)\d/g)

test.each([
  ["goes on", []],
  ["stops at once", [at(701, { type: "stop", downMs: 1000 }, 1)]]
])("a replay goes to the new URL if the last process with the old one reloads late, and %s", (_, after) => {
  const versions = revisions({ maxAttempts: 1 }, { url: "https://app.test/1" })
  const steps = [at(2, reload), at(20, rotated("k0"), 1), at(700, reload, 1), ...after]
  const trace = passes({ stored, replicas: 2, versions }, { steps, illnesses: [ill("500", 0, 25)] })
  expect(urlsIn(trace)).toEqual(["0", "1"])
})

test("staging stays apart from production after it has tried another URL and gone back", () => {
  const versions = revisions({}, { url: "https://app.test/1" }, { url: "https://app.test/2" }, {})
  const steps = [
    at(2, reload),
    at(690, rotated("k0"), 1),
    at(700, { type: "reload", version: 2 }, 1),
    at(730, { type: "reload", version: 3 }, 1),
    at(769, rotated("k1"), 1),
    at(770, { type: "stop", downMs: 200_000 }, 1)
  ]
  const illnesses = [ill("500", 690, 705), ill("500", 769, 771)]
  expect(urlsIn(passes({ stored, replicas: 2, versions }, { steps, illnesses }))).not.toContain("1")
})

/** A report that is made as it is booked. */
const booked = (seconds: number, ...[type, spent, limit, more]: Parameters<typeof budget>) =>
  at(seconds, budget(type, spent, limit, { ...more, bookedAt: seconds * 1000 }))

test("an adjustment just after the return from a mistyped limit need not re-arm, however late that return is believed", () => {
  const steps = [
    booked(1, "budgetSettled", 10, 100),
    booked(30, "budgetSettled", 10, 10, { isWrong: true }),
    booked(31, "budgetSettled", 90, 100),
    booked(70, "budgetSettled", 91, 100),
    booked(71, "budgetAdjusted", 60, 100),
    booked(75, "budgetSettled", 85, 100),
    booked(200, "budgetSettled", 86, 100)
  ]
  passes({}, { steps })
})

test("an adjustment just after the return from a higher limit that came late need not re-arm", () => {
  const first = booked(1, "budgetSettled", 10, 100)
  const higher = budget("budgetSettled", 10, 200, { isUntold: true, bookedAt: 30_000 })
  const steps = [
    first,
    at(30, higher),
    booked(31, "budgetSettled", 10, 50),
    at(35, late(higher)),
    booked(100, "budgetSettled", 45, 50),
    booked(101, "budgetAdjusted", 0, 50),
    booked(105, "budgetSettled", 46, 50),
    booked(200, "budgetSettled", 47, 50)
  ]
  passes({}, { steps })
})

test("an adjustment to a smaller plan need not re-arm if a later report brings that limit first", () => {
  const [full, smaller] = [
    budget("budgetSettled", 90, 100),
    budget("budgetAdjusted", 0, 50, { isUntold: true, bookedAt: 30_000 })
  ]
  const steps = [
    at(28, full),
    at(30, smaller),
    booked(31, "budgetAdjusted", 47, 50),
    at(33, late(smaller)),
    booked(100, "budgetSettled", 48, 50)
  ]
  passes({}, { steps })
})

test.each([false, true])("a raise counts from the highest total that a mistyped period hid (stored: %s)", (stored) => {
  const before = [
    booked(1, "budgetSettled", 85, 100),
    booked(60, "budgetSettled", 86, 100, { period: "2072", run: 45, isWrong: true })
  ]
  // More than `why` remembers, and all arrive after the highest.
  const lower = [1, 2, 3, 4, 5, 6].map((n) =>
    budget("budgetSettled", 86 + n / 10, 100, { isUntold: true, bookedAt: 60_000 + n * 100 })
  )
  const steps = [
    ...before,
    ...lower.map((report, n) => at(60.1 + n / 10, report)),
    booked(60.9, "budgetSettled", 87, 100),
    booked(61, "budgetSettled", 95, 100),
    ...lower.map((report) => at(61.01, late(report))),
    booked(62, "budgetAdjusted", 96, 110)
  ]
  expect(passes({ stored }, { steps }).match(/request \d+ to .*"budget.threshold".*"period":"2027"/g)).toHaveLength(1)
})

test("what a reload abandoned stays unsent when a failover brings it back", () => {
  const versions = revisions({}, { filter: { keys: ["k2"], teams: [], groups: [] } })
  const plan = { steps: [at(1, rotated("k0")), at(3, reload)], illnesses: [ill("500", 0, 2)] }
  const trace = passes({ stored, versions, failover: { from: 2500, to: 32_500 } }, plan)
  expect(trace.match(/request \d+ to/g)).toHaveLength(1)
})

test("an adjustment just after the return from a former limit that passed for a cut need not re-arm", () => {
  const former = budget("budgetSettled", 70, 100, { isUntold: true, bookedAt: 1000 })
  const steps = [
    at(1, former),
    booked(2, "budgetAdjusted", 50, 125),
    at(3, late(former)),
    booked(4, "budgetSettled", 60, 125),
    booked(100, "budgetSettled", 105, 125),
    booked(101, "budgetAdjusted", 0, 125),
    booked(105, "budgetSettled", 106, 125),
    booked(200, "budgetSettled", 107, 125)
  ]
  passes({}, { steps })
})

test("a 410 still holds when a failover undoes a later pause", () => {
  const steps = [at(1, rotated("k0")), at(3, { type: "pause", target: "app" }), at(3.5, { type: "stop", downMs: 1000 })]
  passes({ stored, failover: { from: 2500, to: 3200 } }, { steps, illnesses: [ill("410", 0, 2)] })
})

test("a pause that a failover undoes ends for the sender too", () => {
  const steps = [at(1, rotated("k0")), at(3, { type: "pause", target: "app" }), at(10, rotated("k1"))]
  const trace = passes({ stored, failover: { from: 2500, to: 3200 } }, { steps })
  expect(trace).toMatch(/ 10\.\d+ p1 request 2 to/)
})

test("a 410 that a failover lost is saved again", () => {
  const steps = [at(0.5, rotated("k0")), at(3, rotated("k1")), at(20, { type: "crash", downMs: 0 })]
  const trace = passes(
    { stored, failover: { from: 2500, to: 4000 } },
    { steps: [...steps, at(30, rotated("k2"))], illnesses: [ill("410", 2, 400)] }
  )
  expect(trace.match(/"status":410}/g)).toHaveLength(1)
})

test("a resume that a failover undoes is no second resume", () => {
  const steps = [at(1, rotated("k0")), at(3, { type: "resume", target: "app" })]
  const trace = passes({ stored, failover: { from: 2500, to: 6000 } }, { steps, illnesses: [ill("410", 0, 40)] })
  expect(trace.match(/"status":410}/g)).toHaveLength(2)
})

test("a new, lower threshold stays covered through a refund that ends just under it", () => {
  const versions = revisions({ thresholds: [50] }, { thresholds: [10, 50] })
  const report = (seconds: number, type: "budgetSettled" | "budgetAdjusted", spent: number) =>
    at(seconds, budget(type, spent, 100, { version: seconds, bookedAt: seconds * 1000 }))
  const steps = [
    report(1, "budgetSettled", 60),
    at(2, reload),
    report(3, "budgetSettled", 61),
    report(4, "budgetAdjusted", 8),
    report(5, "budgetSettled", 12)
  ]
  expect(passes({ versions }, { steps })).not.toContain('"threshold":10')
})
