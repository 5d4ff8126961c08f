/** The budget detector is no service, so its bugs are planted around its step. There is one for each kind of report. */
import { afterEach, expect, test, vi } from "vitest"
import { reset } from "../../src/detect/budgets/believe.ts"
import * as Budget from "../../src/detect/budgets/state.ts"
import * as Detector from "../../src/detect/budgets/step.ts"
import type { Firing } from "../../src/detect/budgets/tell.ts"
import { simulate, type Violation } from "../../src/testing.ts"
import { seedThatBreaks } from "./script.ts"

const { step } = Detector

const believing =
  (change: (report: Budget.Reading, known: Budget.Period) => Partial<Budget.Reading>): typeof step =>
  (before, report, rules) =>
    step(before, { ...report, ...(before && change(report, before.periods[0])) }, rules)

const ignoring =
  (isIgnored: (report: Budget.Reading, known: Budget.Period) => boolean): typeof step =>
  (before, report, rules) =>
    before && isIgnored(report, before.periods[0]) ? { state: before, fired: [] } : step(before, report, rules)

const forgetting =
  (isForgotten: (report: Budget.Reading, known: Budget.Period) => boolean): typeof step =>
  (before, report, rules) =>
    step(before && isForgotten(report, before.periods[0]) ? reset(before, rules.now) : before, report, rules)

const firing =
  (change: (fired: Firing, before: Budget.State) => Partial<Firing>): typeof step =>
  (before, report, rules) => {
    const { fired, state } = step(before, report, rules)
    return { state, fired: fired.map((each) => ({ ...each, ...(before && change(each, before)) })) }
  }

const markOf = (level: Firing, { periods }: Budget.State) => Budget.markOf(periods[0], level)

const isFall = (report: Budget.Reading, known: Budget.Period) =>
  report.label === known.label && report.spent < known.spent

const bugs: Readonly<Record<string, readonly [Violation["rule"], seed: number, typeof step]>> = {
  "a refund that was told is doubted like any other fall": [
    "silence",
    14,
    believing(({ kind }) => ({ kind: kind === "adjusted" ? "settled" : kind }))
  ],
  "a refund that was not told is never believed": [
    "silence",
    28,
    ignoring(
      (report, known) => report.kind !== "adjusted" && isFall(report, known) && report.spent > 0 && known.spent < 1e6
    )
  ],
  "a reset within a period is never believed": [
    "silence",
    42,
    ignoring((report, known) => isFall(report, known) && report.spent * 2 < known.spent && report.label !== undefined)
  ],
  "a budget with no period never starts again": [
    "silence",
    14,
    ignoring((report, known) => isFall(report, known) && report.label === undefined)
  ],
  "the smallest refund re-arms every level": [
    "crossing",
    7,
    forgetting((report, known) => report.kind === "adjusted" && isFall(report, known) && known.spent - report.spent < 5)
  ],
  "a smaller plan is ignored": [
    "silence",
    2,
    believing(({ limit }, known) => ({ limit: Math.max(limit, known.limit) }))
  ],
  "any top-up re-arms every level": [
    "crossing",
    6,
    forgetting(({ limit, spent }, known) => limit > known.limit && spent >= known.spent)
  ],
  "one wrong total mutes its period": [
    "silence",
    56,
    ignoring((report, known) => isFall(report, known) && known.spent > 1e6)
  ],
  "a label that sorts first is an earlier period": [
    "silence",
    13,
    ignoring(({ label = "" }, known) => label < (known.label ?? "") && !label.includes("T"))
  ],
  "a reset time that drifts is a new period": [
    "crossing",
    6,
    believing(({ label }) => ({ label: label?.replace("Z", " UTC") }))
  ],
  "`at` is not read": ["crossing", 21, (before, report, rules) => step(before, { ...report, at: rules.now }, rules)],
  "there is no reorder window": [
    "crossing",
    13,
    (before, report, rules) => step(before, report, { ...rules, windowMs: 0 })
  ],
  "a second crossing has the first one's id": [
    "crossing",
    17,
    (before, report, rules) =>
      firing((level) => ({ id: report.label ? rules.firstId(level) : level.id }))(before, report, rules)
  ],
  "a target that was added misses what the others were told": [
    "silence",
    3,
    firing((level, before) => (Budget.isTold(markOf(level, before)) ? { targets: [] } : {}))
  ],
  "a target that was added gets an id of its own": [
    "crossing",
    3,
    firing((level, before) => (Budget.isTold(markOf(level, before)) ? { id: `${level.id}_own` } : {}))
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
