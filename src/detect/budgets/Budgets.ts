/** The budget detector. Most reports only raise a total, and cost a lookup and a few comparisons. */
import * as Effect from "effect/Effect"
import type { SubjectRef } from "../../events/Budget.ts"
import type { Tasks } from "../../runtime/Tasks.ts"
import type { StateQuery, Stored } from "../../store/Store.ts"
import * as Metrics from "../../telemetry/metrics.ts"
import type { Environment } from "../Detector.ts"
import type { Found } from "../DetectorState.ts"
import { BudgetCache, type Cached, setState, stateOf } from "./cache.ts"
import { nextSampleAt } from "./forecast.ts"
import { type BudgetSignal, nowOf, offersOf, plausible, type Report, reportOf, rulesOf, timeOf } from "./report.ts"
import { type Budget, prefixOf, storedBudgets } from "./row.ts"
import { reset } from "./believe.ts"
import type { State } from "./state.ts"
import { quietBelow, step } from "./step.ts"
import { hasUntold, untell } from "./tell.ts"
import { reporting, resetting, UnsavedReports, untelling } from "./stored.ts"

/** Its methods take whole ids. */
export interface Budgets {
  readonly report: (signal: BudgetSignal, kind: Report["kind"]) => void
  /** Sends the store a key's deferred reports. They may yet make events, which a later event must not overtake. */
  readonly releaseKey: (id: string) => void
  readonly find: (query: Omit<StateQuery, "prefix">) => Stored<Found<Budget>>
  /** Re-arms the subject's budgets, and counts them. */
  readonly reset: (subject: SubjectRef) => Stored<number>
  /** Takes a subject, or a team with its keys, out of the cache and the metrics. */
  readonly forget: (subject: SubjectRef) => void
  readonly evicted: () => number
}

/** More budgets than one subject can usefully have. */
export const BUDGETS_PER_SUBJECT = 1000

const ERASED_CHECK_MS = 60_000

/** Whether a step only raised the total of the latest period, or changed nothing. */
const isRoutine = (before: State | undefined, { periods: [now] }: State): boolean => {
  const was = before?.periods[0]
  return (
    !was ||
    (now.since === was.since && now.changes === was.changes && now.marks === was.marks && now.paces === was.paces)
  )
}

export const makeBudgets = (environment: Environment, tasks: Tasks): Budgets => {
  const { routes, settings, state } = environment
  const cache = new BudgetCache()
  const makeUnsaved = (cached: Cached) =>
    (cached.unsaved = new UnsavedReports(environment, () => void (cached.unsaved = undefined)))

  const consider = (known: Cached | undefined, report: Report, team: string | undefined, now: number) => {
    const before = known && stateOf(known)
    const rules = rulesOf(environment, report, now)
    const { fired, ignored, state: after } = step(before, report, rules)
    const [period] = after.periods
    const { about, subject } = report

    const cached = known ?? cache.add(report, settings().maxSubjects)
    setState(cached, after)
    cached.isInUse = known !== undefined
    cached.subject = subject.name !== undefined || subject.id !== about.id ? subject : undefined
    cache.setTeam(cached, team)
    cached.routes = routes()
    cached.quietBelow = quietBelow(period, report.unit, rules)
    cached.isRefusalQuiet = !rules.levels.some(
      (level) => level.event === "budget.exhausted" && hasUntold(period, level)
    )
    cache.updateGauge(cached)
    if (about.scope === "team" && !isWatchingTeams) watchTeams()
    if (ignored) Metrics.ignoredReports(ignored)(1)

    const wasIgnored = ignored !== undefined
    const canWait = fired.length === 0 && report.kind !== "adjusted" && isRoutine(before, after)
    if (canWait) return state.defer(cached, makeUnsaved)?.add(report, wasIgnored)
    state.confirm(
      cached,
      () => offersOf(fired, report),
      () => ({
        ...reporting(environment, [report, wasIgnored]),
        onDropped: () => fired.flatMap(({ targets }) => targets)
      })
    )
  }

  const find: Budgets["find"] = (filter) => {
    const query = { ...filter, prefix: prefixOf(filter.scope) }
    return state.find(storedBudgets, query, () => cache.find(query))
  }

  const forget: Budgets["forget"] = ({ id, scope }) => cache.forget(scope === "team" ? { team: id } : { scope, id })

  /** Another replica may have erased a team, and this one's gauge must not go on naming it. */
  const forgetErasedTeams = Effect.gen(function* () {
    yield* tasks.time.idle(ERASED_CHECK_MS)
    yield* state.applied
    for (const id of cache.gaugedTeams()) {
      const { states } = yield* find({ scope: "team", id, limit: 1 })
      if (states.length === 0) forget({ scope: "team", id })
    }
  })
  let isWatchingTeams = false
  const watchTeams = () => {
    isWatchingTeams = true
    tasks.nextTurn(() => tasks.fork(Effect.forever(Effect.ignore(forgetErasedTeams))))
  }

  /** A level whose event never went is told again, under the same id, if its target comes to take it again. */
  environment.outbox.onUnwanted((target, { about, event }) => {
    if (!about || !("unit" in event) || event.name === "quota_exhausted") return
    const budget = { about, unit: event.unit, window: event.window ?? "" }
    cache.forEachOf(about.scope, about.id, (cached) => {
      setState(cached, untell(stateOf(cached), target, event.id))
      cached.routes = undefined
    })
    state.confirm(
      budget,
      () => [],
      () => untelling(budget, target, event.id)
    )
  })

  return {
    report: (signal, kind) => {
      const { spent } = signal
      const now = nowOf(environment)
      const at = timeOf(signal, now)
      const cached = cache.get(signal.scope, signal.id, signal.unit, signal.window ?? "")
      const isQuiet =
        cached !== undefined &&
        spent >= cached.spent &&
        spent < cached.quietBelow &&
        at >= cached.at &&
        signal.limit === cached.limit &&
        signal.period === cached.label &&
        signal.team === cached.team &&
        routes() === cached.routes &&
        (kind === "settled" || (kind === "refused" && cached.isRefusalQuiet)) &&
        (cached.paces.length === 0 || cached.paces.every((pace) => at < nextSampleAt(pace)))
      if (!isQuiet) return consider(cached, reportOf(environment, signal, kind), signal.team, now)

      if (spent > cached.spent) cached.raisedAt = at
      if (signal.resetsAt !== undefined) cached.resetsAt = plausible(signal.resetsAt, now)
      cached.spent = spent
      cached.at = at
      cached.isInUse = true
      if (signal.scope === "team") cache.updateGauge(cached)
      if (cached.unsaved?.follow(kind, spent, at)) return
      state.defer(cached, makeUnsaved)?.add(reportOf(environment, signal, kind), false)
    },
    releaseKey: (id) => cache.forEachOf("key", id, state.release),
    find,
    reset: (subject) =>
      Effect.gen(function* () {
        const query = { ...subject, limit: BUDGETS_PER_SUBJECT }
        const { states } = yield* Effect.zipRight(state.applied, find(query))
        for (const cached of cache.matching(query)) {
          setState(cached, reset(stateOf(cached), nowOf(environment)))
          cached.routes = undefined
        }
        for (const budget of states)
          state.confirm(
            budget,
            () => [],
            () => resetting(environment, budget)
          )
        return yield* Effect.as(state.applied, states.length)
      }),
    forget,
    evicted: () => cache.evicted
  }
}
