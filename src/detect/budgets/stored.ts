/** The same step, taken on a budget's row in the store. */
import { identity } from "effect/Function"
import type { About } from "../../events/Envelope.ts"
import type { Decision, DeferredUpdate, StateKind, Update } from "../../outbox/Offer.ts"
import * as Metrics from "../../telemetry/metrics.ts"
import type { Environment } from "../Detector.ts"
import { percentOf, wantedLevels } from "./levels.ts"
import { offersOf, type Report, rulesOf } from "./report.ts"
import { type Budget, keyOf, storedBudgets, withImpliedMarks } from "./row.ts"
import { reset } from "./believe.ts"
import { step } from "./step.ts"
import { untell } from "./tell.ts"

/** Longer than a yearly period, so that a budget which falls silent is not announced again within it. */
const KEEP_MS = 400 * 24 * 60 * 60 * 1000

const saving = (budget: Budget): Decision<Budget>["save"] => ({
  state: Object.assign({ version: 2 }, budget),
  keepMs: KEEP_MS,
  about: budget.about,
  percent: percentOf(budget.periods[0])
})

/** The update that re-arms a stored budget's levels. */
export const resetting = (environment: Environment, budget: Budget): Update<Budget> => ({
  of: storedBudgets,
  key: keyOf(budget),
  kind: "once",
  decide: (stored, now) => {
    if (!stored) return {}
    const { periods } = reset(withImpliedMarks(stored, wantedLevels(environment, stored.about, stored.unit)), now)
    return { save: saving({ ...stored, periods, ignored: undefined }) }
  }
})

/** The update that forgets that a target was told of the event `id`. */
export const untelling = (budget: Parameters<typeof keyOf>[0], target: string, id: string): Update<Budget> => ({
  of: storedBudgets,
  key: keyOf(budget),
  kind: "once",
  decide: (stored) => (stored ? { save: saving(untell(stored, target, id)) } : {})
})

const members: StateKind<unknown> = { name: "budgets", decode: identity }

/** A key's row has the team of its latest report. If that names none, this row lets the team's erasure find the key. */
const formerMember = (about: About): Update => ({
  of: members,
  key: `member:${about.id}`,
  kind: "repeating",
  decide: () => ({ save: { state: true, keepMs: KEEP_MS, about } })
})

/** A report, and whether this process's cache ignored it. */
type Seen = readonly [report: Report, wasIgnored: boolean]

/** The update that applies reports, in order, to the stored budget, and makes offers of the levels that fire there. */
export const reporting = (environment: Environment, first: Seen, ...rest: ReadonlyArray<Seen>): Update<Budget> => ({
  of: storedBudgets,
  key: keyOf(first[0]),
  kind: "once",
  decide: (stored, now) => {
    let budget = stored
    let member = stored?.about
    const steps = [first, ...rest].map(([report, wasIgnored]) => {
      const { about, subject, unit, window } = report
      if (about.team !== undefined) member = about
      const rules = rulesOf(environment, report, now)
      const reading = report.at > now ? { ...report, at: now } : report
      const { fired, ignored, state } = step(budget && withImpliedMarks(budget, rules.levels), reading, rules)
      budget = { about, subject, unit, window, periods: state.periods, ignored: state.ignored }
      return { offers: offersOf(fired, report), uncounted: wasIgnored ? undefined : ignored }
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
 * better. It hears the first, which may be a fall; the latest straggler, after the report that made it one; and the
 * latest settle and refusal.
 */
export class UnsavedReports implements DeferredUpdate {
  readonly #environment: Environment
  readonly #onTaken: () => void
  #seen: Array<Seen> = []
  /** The kind of the last report, if it was believed. */
  #kind: Report["kind"] | undefined = undefined
  /** Later reports that differ from the last only in total and time. Numbers cost less than a report would. */
  #spent = 0
  #raisedAt = -Infinity
  #at = -Infinity

  constructor(environment: Environment, onTaken: () => void) {
    this.#onTaken = onTaken
    this.#environment = environment
  }

  add(report: Report, wasIgnored: boolean): void {
    this.#close()
    this.#push(report, wasIgnored)
    this.#spent = report.spent
    this.#kind = wasIgnored ? undefined : report.kind
  }

  /** Follows on from the last report, if that was believed and of this kind. */
  follow(kind: Report["kind"], spent: number, at: number): boolean {
    if (kind !== this.#kind) return false
    if (spent > this.#spent) this.#raisedAt = at
    this.#spent = spent
    this.#at = at
    return true
  }

  take(): Update | undefined {
    this.#onTaken()
    this.#close()
    const [first, ...rest] = this.#seen
    return first && reporting(this.#environment, first, ...rest)
  }

  #push(report: Report, wasIgnored: boolean): void {
    const all: Array<Seen> = [...this.#seen, [report, wasIgnored]]
    const straggler = all.findLastIndex(([, ignored]) => ignored)
    const latest = (kind: Report["kind"], before: number) =>
      all.findLastIndex(([other, ignored], index) => index < before && !ignored && other.kind === kind)
    this.#seen = all.filter(([{ kind }], index) =>
      [0, latest(kind, straggler), straggler, latest(kind, all.length)].includes(index)
    )
  }

  #close(): void {
    const [last] = this.#seen.at(-1) ?? []
    if (last === undefined || this.#at === -Infinity) return
    const again = (at: number) => ({ ...last, spent: this.#spent, at })
    this.#push(again(this.#raisedAt === -Infinity ? this.#at : this.#raisedAt), false)
    if (this.#raisedAt !== -Infinity && this.#at > this.#raisedAt) this.#seen.push([again(this.#at), false])
    this.#raisedAt = this.#at = -Infinity
  }
}
