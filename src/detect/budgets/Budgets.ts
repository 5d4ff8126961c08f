/** Tracks budgets. Most reports cross nothing, and cost two lookups and a few comparisons. */
import { wholeId } from "../../events/bounds.ts"
import { budgetFires } from "../../events/Event.ts"
import type { BudgetRefused, BudgetSettled, SubjectScope, Unit } from "../../events/Signal.ts"
import type { Routes } from "../../dispatch/routes.ts"
import { aboutOf, type Environment } from "../Detector.ts"
import { type Entry, Subjects } from "../Subjects.ts"
import { audienceOf, offersOf } from "./audience.ts"
import { type Report, reportOf } from "./report.ts"
import { makeSharing } from "./shared.ts"
import { comparePeriods, type Levels, quietBelow, type State, step, unmarked } from "./step.ts"
import { Utilization } from "./utilization.ts"

export interface Budgets {
  /** `refusal` is the signal again, if it is one. */
  readonly report: (signal: BudgetSettled, refusal?: BudgetRefused) => void
  readonly evicted: () => number
}

type Mutable<A> = { -readonly [Field in keyof A]: A[Field] }

interface Budget extends Mutable<State>, Entry<Budget> {
  /** The routes and the team for which `quietBelow` was worked out. */
  routes: Routes
  team: string | undefined
  quietBelow: number
  isInUse: boolean
  readonly gauge: Utilization | undefined
}

/** The budgets of one window, by `slotOf` and then by id. */
type Shelf = Array<Map<string, Budget> | undefined>

const slotOf = (scope: SubjectScope, unit: Unit | undefined) =>
  (scope === "key" ? 0 : scope === "team" ? 4 : 8) +
  (!unit || unit === "usd" ? 0 : unit === "tokens" ? 1 : unit === "requests" ? 2 : 3)

const nobody: Levels = { thresholds: [], exhausted: false }

export const makeBudgets = (environment: Environment): Budgets => {
  const { nextId, outbox, routes, settings, time, warn } = environment
  const sharing = outbox.memory && makeSharing(environment, outbox.memory)
  const gaugeOf = Utilization.byTeam()
  const shelves = new Map<string, Shelf>()
  const windows = new WeakMap<Map<string, Budget>, string>()

  const subjects = new Subjects<Budget>("budgets", (budget) => {
    budget.gauge?.remove(budget)
    const window = budget.home.size === 0 ? windows.get(budget.home) : undefined
    if (window !== undefined && shelves.get(window)?.every((home) => !home?.size)) shelves.delete(window)
  })

  const track = ({ about, subject, unit, window }: Report, state: State): Budget => {
    const shelf = shelves.get(window) ?? []
    const home = (shelf[slotOf(about.scope, unit)] ??= new Map())
    if (home.size === 0) windows.set(home, window)
    shelves.set(window, shelf)
    const { earlier, limit, marks, period, spent } = state
    const gauge = about.scope === "team" ? gaugeOf(subject.id) : undefined
    // oxfmt-ignore
    const budget: Budget = {
      id: about.id, home, older: undefined, newer: undefined,
      spent, limit, period, marks, earlier, routes: routes(), team: undefined, quietBelow: -Infinity, gauge,
      isInUse: false
    }
    gauge?.add(budget)
    subjects.add(budget, settings().maxSubjects)
    return budget
  }

  const ignore = (budget: Budget, signal: BudgetSettled, { limit, period, shown, subject }: Report) => {
    // What is late here may follow a reset that only another replica saw.
    if (!period && limit === budget.limit) sharing?.later(budget, signal, undefined)
    if (period && budget.period && comparePeriods(period, budget.period) < 0) {
      const fields = { scope: subject.scope, id: subject.id, period: shown.period, latest: budget.period }
      warn("A budget's report was ignored, because its period sorts before the latest", fields)
    }
  }

  const consider = (known: Budget | undefined, signal: BudgetSettled, refusal: BudgetRefused | undefined) => {
    const isWanted = budgetFires.some(routes().wants)
    const audience = isWanted
      ? audienceOf(environment, aboutOf(signal.scope, signal.id, signal), signal.unit ?? "usd")
      : undefined
    if (!audience && !known && signal.scope !== "team") return

    const report = reportOf(environment, signal, refusal)
    const levels = audience ?? nobody
    const taken = step(known && stateOf(known), report, levels, time.monotonic())
    if (!taken) return known && ignore(known, signal, report)

    if (known) subjects.renew(known)
    const budget = known ? Object.assign(known, taken.state) : track(report, taken.state)
    budget.routes = routes()
    budget.team = signal.team
    budget.quietBelow = quietBelow(taken.state, report.unit, levels)
    budget.gauge?.update()

    if (!audience) return
    const offers = () => offersOf(taken, report, audience, nextId)
    if (!sharing) return offers().forEach(outbox.offer)
    sharing.now(budget, report, audience, () => {
      // Forgotten here, its next report is a first one again, and makes up for this one.
      subjects.remove(budget)
      return offers().flatMap((offer) => offer.targets)
    })
  }

  return {
    report: (signal, refusal) => {
      const { spent } = signal
      const shelf = shelves.get(wholeId(signal.window ?? ""))
      const budget = shelf?.[slotOf(signal.scope, signal.unit)]?.get(wholeId(signal.id))
      const isQuiet =
        budget !== undefined &&
        spent >= budget.spent &&
        spent < budget.quietBelow &&
        signal.limit === budget.limit &&
        (signal.period ?? undefined) === budget.period &&
        signal.team === budget.team &&
        routes() === budget.routes &&
        (refusal === undefined || budget.marks.exhausted)
      if (!isQuiet) return consider(budget, signal, refusal)
      budget.spent = spent
      budget.gauge?.update()
      budget.isInUse = true
      // The stored total decides what a reset or a raised limit re-arms, so it matters once there is something to re-arm.
      if (sharing && (budget.period === undefined || budget.marks !== unmarked)) sharing.later(budget, signal, refusal)
    },
    evicted: () => subjects.evicted
  }
}

const stateOf = ({ earlier, limit, marks, period, spent }: State): State => ({ spent, limit, period, marks, earlier })
