/** Budgets across restarts and replicas: the same step, taken on the state in the store. */
import { capNumber } from "../../events/bounds.ts"
import type { BudgetRefused, BudgetSettled } from "../../events/Signal.ts"
import type { Claim, Memory } from "../../outbox/Offer.ts"
import type { Environment } from "../Detector.ts"
import { type Audience, audienceOf, offersOf } from "./audience.ts"
import { type Report, reportOf } from "./report.ts"
import { type State, step } from "./step.ts"

interface Shared extends State {
  /** Who reported last, and when on the shared clock. */
  readonly by: string
  readonly at: number
}

/** Longer than a yearly period, so that a budget which falls silent is not announced again within it. */
const KEEP_MS = 400 * 24 * 60 * 60 * 1000

interface Sighting {
  readonly report: Report
  readonly audience: Audience
  /** On the monotonic clock. */
  readonly seenAt: number
  /** This process saw nothing new in it. */
  readonly quiet: boolean
  readonly nextId: () => string
  readonly shed?: Claim["shed"]
}

const budgetClaim = ({ audience, nextId, quiet, report, seenAt, shed }: Sighting): Claim<Shared> => ({
  key: `budget:${JSON.stringify([report.about.scope, report.about.id, report.unit, report.window])}`,
  kind: "once",
  decide: (before, clock) => {
    const at = clock.toShared(seenAt)
    // With no period, a report that another replica's later one overtook would read as a reset, or undo one.
    const isOvertaken = before !== undefined && before.by !== clock.replica && before.at > at
    if (isOvertaken && !report.period && (quiet || report.spent < before.spent)) return {}
    const taken = step(before, report, audience, at)
    if (!taken) return {}
    return {
      memo: { state: { ...taken.state, by: clock.replica, at }, keepMs: KEEP_MS },
      offers: offersOf(taken, report, audience, nextId)
    }
  },
  shed
})

/** `budget` stands for the budget in this process. */
export interface Sharing {
  readonly now: (budget: object, report: Report, audience: Audience, shed: Claim["shed"]) => void
  /** For a report that is no news here. Of several, the store hears the highest total, and whether any was a refusal. */
  readonly later: (budget: object, signal: BudgetSettled, refusal: BudgetRefused | undefined) => void
}

export const makeSharing = (environment: Environment, memory: Memory): Sharing => {
  const { nextId, time } = environment
  const unshared = new Map<object, { report: Report; spent: number; seenAt: number }>()

  const takeUnshared = (budget: object): Claim | undefined => {
    const waiting = unshared.get(budget)
    if (!waiting) return undefined
    unshared.delete(budget)
    const report = { ...waiting.report, spent: capNumber(waiting.spent) }
    const audience = audienceOf(environment, report.about, report.unit)
    return audience && budgetClaim({ report, audience, seenAt: waiting.seenAt, quiet: true, nextId })
  }

  return {
    now: (budget, report, audience, shed) => {
      const earlier = takeUnshared(budget)
      if (earlier) memory.claim(earlier)
      memory.claim(budgetClaim({ report, audience, seenAt: time.monotonic(), quiet: false, nextId, shed }))
    },
    later: (budget, signal, refusal) => {
      const waiting = unshared.get(budget)
      if (!waiting) {
        unshared.set(budget, {
          report: reportOf(environment, signal, refusal),
          spent: signal.spent,
          seenAt: time.monotonic()
        })
        return memory.defer(budget, takeUnshared)
      }
      if (refusal && !waiting.report.refused) waiting.report = reportOf(environment, signal, refusal)
      waiting.spent = Math.max(waiting.spent, signal.spent)
      waiting.seenAt = time.monotonic()
    }
  }
}
