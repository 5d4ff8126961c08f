/** The budget detector is no service, so its bugs are planted around its step. There is one for each kind of report. */
import { afterEach, expect, test, vi } from "vitest"
import { reset } from "../../src/detect/budgets/rearm.ts"
import * as Budget from "../../src/detect/budgets/state.ts"
import * as Detector from "../../src/detect/budgets/step.ts"
import type { Firing } from "../../src/detect/budgets/tell.ts"
import { simulate, type Violation } from "../../src/testing.ts"
import { at, budget, late, passes, seedThatBreaks, violationsOf } from "./script.ts"

const { step } = Detector

const believing =
  (change: (report: Budget.Reading, known: Budget.Period) => Partial<Budget.Reading>): typeof step =>
  (before, report, rules) =>
    step(before, { ...report, ...(before && change(report, before.periods[0])) }, rules)

const ignoring =
  (isIgnored: (report: Budget.Reading, known: Budget.Period) => boolean): typeof step =>
  (before, report, rules) =>
    before && isIgnored(report, before.periods[0]) ? { budget: before, fired: [] } : step(before, report, rules)

const forgetting =
  (isForgotten: (report: Budget.Reading, known: Budget.Period) => boolean): typeof step =>
  (before, report, rules) =>
    step(before && isForgotten(report, before.periods[0]) ? reset(before, rules.now) : before, report, rules)

const firing =
  (change: (fired: Firing, before: Budget.Budget) => Partial<Firing>): typeof step =>
  (before, report, rules) => {
    const { budget, fired } = step(before, report, rules)
    return { budget, fired: fired.map((each) => ({ ...each, ...(before && change(each, before)) })) }
  }

const markOf = (level: Firing, { periods }: Budget.Budget) => Budget.markOf(periods[0], level)

const wasTold = (level: Firing, before: Budget.Budget) => markOf(level, before)?.id === level.id

const isFall = (report: Budget.Reading, known: Budget.Period) =>
  report.period === known.period && report.spent < known.spent

const bugs: Readonly<Record<string, readonly [Violation["rule"], seed: number, typeof step]>> = {
  "a refund that was told is doubted like any other fall": [
    "silence",
    23,
    believing(({ kind }) => ({ kind: kind === "adjusted" ? "settled" : kind }))
  ],
  "a refund that was not told is never believed": [
    "silence",
    2,
    ignoring(
      (report, known) => report.kind !== "adjusted" && isFall(report, known) && report.spent > 0 && known.spent < 1e6
    )
  ],
  "a reset within a period is never believed": [
    "silence",
    2,
    ignoring((report, known) => isFall(report, known) && report.spent * 2 < known.spent && report.period !== undefined)
  ],
  "a budget with no period never starts again": [
    "silence",
    7,
    ignoring((report, known) => isFall(report, known) && report.period === undefined)
  ],
  "the smallest refund re-arms every level": [
    "crossing",
    3,
    forgetting((report, known) => report.kind === "adjusted" && isFall(report, known) && known.spent - report.spent < 5)
  ],
  "a smaller plan is ignored": [
    "silence",
    3,
    believing(({ limit }, known) => ({ limit: Math.max(limit, known.limit) }))
  ],
  "any top-up re-arms every level": [
    "crossing",
    2,
    forgetting(({ limit, spent }, known) => limit > known.limit && spent >= known.spent)
  ],
  "one wrong total mutes its period": [
    "silence",
    7,
    ignoring((report, known) => isFall(report, known) && known.spent > 1e6)
  ],
  "a label that sorts first is an earlier period": [
    "silence",
    26,
    ignoring(({ period = "" }, known) => period < (known.period ?? "") && !period.includes("T"))
  ],
  "a reset time that drifts is a new period": [
    "crossing",
    3,
    believing(({ period }) => ({ period: period?.replace("Z", " UTC") }))
  ],
  "`at` is not read": ["crossing", 193, (before, report, rules) => step(before, { ...report, at: rules.now }, rules)],
  "`version` is not read": ["crossing", 2, believing(() => ({ version: undefined }))],
  "`topUpFor` is not read": ["silence", 21, believing(() => ({ topUpFor: undefined }))],
  "any `topUpFor` ends the present dip": [
    "crossing",
    1,
    believing(({ topUpFor }, { marks }) => ({ topUpFor: topUpFor && marks.at(-1)?.id }))
  ],
  "a late adjustment re-arms nothing": [
    "silence",
    42,
    ignoring(({ kind, version = Infinity }, known) => kind === "adjusted" && version < (known.version ?? 0))
  ],
  "there is no reorder window": [
    "crossing",
    36,
    (before, report, rules) => step(before, report, { ...rules, windowMs: 0 })
  ],
  "a second crossing has the first one's id": [
    "crossing",
    17,
    firing((level, before) => ({ id: markOf(level, before)?.id ?? level.id }))
  ],
  "a target that was added misses what the others were told": [
    "silence",
    21,
    firing((level, before) => (wasTold(level, before) ? { targets: [] } : {}))
  ],
  "a target that was added gets an id of its own": [
    "crossing",
    21,
    firing((level, before) => (wasTold(level, before) ? { id: `${level.id}_own` } : {}))
  ]
}

// A run never yields, and the test runner's messages must get through.
afterEach(() => new Promise(setImmediate).then(() => vi.restoreAllMocks()))

test.each(Object.entries(bugs))("the checker catches it when %s", (_, [rule, likely, bug]) => {
  const planted = vi.spyOn(Detector, "step").mockImplementation(bug)
  const seed = seedThatBreaks(rule, likely)
  planted.mockRestore()
  expect(simulate(seed).violations).toEqual([])
})

test("a target that was there all along has no excuse to hear of one dip under two ids", () => {
  const [first, fall, again] = [85, 0, 86].map((spent, version) =>
    budget("budgetSettled", spent, 100, { version, isUntold: spent === 0 })
  )
  const plan = { steps: [at(1, first), at(2, fall), at(4, again), at(5, late(fall))] }
  passes({}, plan)
  vi.spyOn(Detector, "step").mockImplementation((before, report, rules) => {
    const { budget: after, fired } = step(before, report, rules)
    // The first dip's event goes out only with the second dip's total.
    const held = report.version === 2 ? step(undefined, report, rules).fired : fired
    return { budget: after, fired: report.version === 0 ? [] : held }
  })
  expect(violationsOf({}, plan).map(({ rule }) => rule)).toContain("crossing")
})
