/** The same step, taken on a budget's row in the store. */
import { identity } from "effect/Function"
import type { Mutable } from "effect/Types"
import { wordsOf } from "../../events/Budget.ts"
import type { About } from "../../events/Envelope.ts"
import type { Decision, DeferredUpdate, Guard, StateKind, Update } from "../../outbox/Offer.ts"
import * as Metrics from "../../telemetry/metrics.ts"
import type { Environment } from "../Detector.ts"
import { percentOf } from "./levels.ts"
import { offersOf, type Report, rulesOf } from "./report.ts"
import { keyOf, storedBudgets } from "./row.ts"
import { type Budget, IGNORED_KEPT } from "./state.ts"
import { step } from "./step.ts"

/** Longer than a yearly period, so that a budget which falls silent is not announced again within it. */
export const KEEP_MS: number = 400 * 24 * 60 * 60 * 1000

const saving = (budget: Budget): Decision<Budget>["save"] => ({
  state: budget,
  keepMs: budget.book ? (budget.book.keepMs ?? Infinity) : KEEP_MS,
  about: budget.about,
  percent: percentOf(budget.periods[0]),
  words: wordsOf(budget.subject)
})

/** The update that changes a stored budget, if there is one. */
export const changing = (
  budget: Parameters<typeof keyOf>[0],
  change: (stored: Budget, now: number) => Budget
): Update<Budget> => ({
  of: storedBudgets,
  key: keyOf(budget),
  kind: "once",
  decide: (stored, now) => (stored ? { save: saving(change(stored, now)) } : {})
})

const members: StateKind<unknown> = { name: "budgets", decode: identity }

/** A key's row has the team of its latest report. If that names none, this row lets the team's erasure find the key. */
const formerMember = (about: About): Update => ({
  of: members,
  key: `member:${about.id}`,
  kind: "repeating",
  decide: () => ({ save: { state: true, keepMs: KEEP_MS, about } })
})

/** The update that deletes a stored budget. */
export const dropping = (key: string): Update<Budget> => ({
  of: storedBudgets,
  key,
  kind: "once",
  decide: (stored) => (stored ? { save: { state: stored, keepMs: 0, about: stored.about } } : {})
})

/** A report, and whether this process's cache ignored it. */
export type Seen = readonly [report: Report, wasIgnored: boolean]

/** The update that applies reports, in order, to the stored budget, and makes offers of the levels that fire there. */
export const reporting = (
  environment: Environment,
  key: string,
  seen: ReadonlyArray<Seen>,
  guard?: Guard
): Update<Budget> => ({
  of: storedBudgets,
  key,
  guard,
  kind: "once",
  decide: (stored, now) => {
    let budget = stored
    let member = stored?.about
    const steps = seen.map(([report, wasIgnored]) => {
      const reading = report.at > now ? { ...report, at: now } : report
      const taken = step(budget, reading, rulesOf(environment, report, now))
      budget = taken.budget
      if (budget.about.team !== undefined) member = budget.about
      return { offers: offersOf(taken, report), uncounted: wasIgnored ? undefined : taken.ignored }
    })
    return {
      save: budget && saving(budget),
      offers: steps.flatMap(({ offers }) => offers),
      onCommit: () => {
        for (const { uncounted } of steps) if (uncounted) Metrics.ignoredReports(uncounted)(1)
        if (member?.team !== undefined && budget?.about.team === undefined)
          environment.state.update(formerMember(member))
      }
    }
  }
})

/**
 * The reports of one budget that were no news to the cache. The store must hear of them too, because it may know
 * better. It hears the first, which may be a fall, and the last settle and refusal. Of the stragglers it hears the last
 * few, and the highest, from which a raise may count.
 */
export class UnsavedReports implements DeferredUpdate {
  readonly #onTaken: (seen: ReadonlyArray<Seen>) => Update | undefined
  #seen: ReadonlyArray<Seen> = []
  /** The last report, if it may be overwritten. */
  #last: Mutable<Report> | undefined = undefined

  constructor(onTaken: (seen: ReadonlyArray<Seen>) => Update | undefined) {
    this.#onTaken = onTaken
  }

  add(report: Report, wasIgnored: boolean): void {
    const alike = this.#seen.slice(1).filter(([other, ignored]) => ignored === wasIgnored && other.kind === report.kind)
    const highest = wasIgnored && alike.toSorted(([a], [b]) => b.spent - a.spent)[0]
    const replaced = alike.filter((seen) => seen !== highest).at(wasIgnored ? -IGNORED_KEPT : -1)
    this.#seen = [...this.#seen.filter((seen) => seen !== replaced), [report, wasIgnored]]
    this.#last = wasIgnored || this.#seen.length === 1 ? undefined : report
  }

  /** Does as `add` for a quiet report, without the cost of making one. False if it cannot. */
  follow(kind: Report["kind"], spent: number, at: number, version: number | undefined): boolean {
    const last = this.#last
    if (last?.kind !== kind) return false
    last.spent = spent
    last.at = at
    last.version = version
    return true
  }

  take(): Update | undefined {
    return this.#onTaken(this.#seen)
  }
}
