/** The budgets that this process has seen, laid out so that a million of them are small and quick to find. */
import type { Mutable } from "effect/Types"
import type { Routes } from "../../dispatch/routes.ts"
import { capId, wholeId } from "../../events/bounds.ts"
import { wordsOf } from "../../events/Budget.ts"
import type { About } from "../../events/Envelope.ts"
import type { Subject } from "../../events/Event.ts"
import { teamKey } from "../../events/filter.ts"
import type { SubjectScope, Unit } from "../../events/Signal.ts"
import { positionOf, searchedPage } from "../../store/limits.ts"
import type { StateQuery } from "../../store/Store.ts"
import * as Metrics from "../../telemetry/metrics.ts"
import { teamOf } from "../Detector.ts"
import type { Found } from "../DetectorState.ts"
import { type Entry, Subjects } from "../Subjects.ts"
import { percentOf } from "./levels.ts"
import { type Budget, type Identity, NONE, type Period, periodOf } from "./state.ts"
import type { UnsavedReports } from "./stored.ts"

/** One object holds the latest period, because a quiet report changes it in place. */
export interface Cached extends Mutable<Period>, Entry<Cached> {
  readonly home: Table
  /** Ascends in the order of first reports, for paging. */
  readonly number: number
  /** Most budgets have none of these. */
  past: (Pick<Budget, "retired" | "ignored" | "fellFrom"> & { readonly earlier: ReadonlyArray<Period> }) | undefined
  /** Kept only if it says more than `id` and `team` do. */
  subject: Subject | undefined
  /** The routes and the team for which the next three were worked out. */
  routes: Routes | undefined
  team: string | undefined
  quietBelow: number
  isRefusalQuiet: boolean
  isSampleQuiet: boolean
  /** What the store has yet to hear of it. */
  unsaved: UnsavedReports | undefined
}

/** The budgets of one scope, unit and window, by id. */
type Table = Map<string, Cached> & Pick<Budget, "unit" | "window"> & { readonly scope: SubjectScope }

export const setBudget = (cached: Cached, { about, fellFrom, ignored, periods, retired, subject }: Budget): void => {
  Object.assign(cached, periodOf(periods[0]))
  cached.past =
    periods.length > 1 || ignored || fellFrom ? { earlier: periods.slice(1), retired, ignored, fellFrom } : undefined
  cached.subject = subject.name !== undefined || subject.id !== about.id ? subject : undefined
}

const aboutOf = (cached: Cached): About => ({
  scope: cached.home.scope,
  id: cached.id,
  team: teamOf(cached.home.scope, cached)
})

export const budgetOf = (cached: Cached): Budget => {
  const { home, id, team } = cached
  const { earlier = NONE, fellFrom, ignored, retired = NONE } = cached.past ?? {}
  const subject = cached.subject ?? {
    scope: home.scope,
    id: capId(id),
    team: home.scope === "team" ? undefined : team && capId(team)
  }
  return {
    about: aboutOf(cached),
    subject,
    unit: home.unit,
    window: home.window,
    periods: [periodOf(cached), ...earlier],
    retired,
    ignored,
    fellFrom
  }
}

export class BudgetCache {
  readonly #byWindow = new Map<string, ReadonlyArray<Table>>()
  /** The budgets of each team that has a gauge. */
  readonly #gauged = new Map<string, { readonly budgets: Set<Cached>; readonly series: Metrics.Series }>()
  readonly #subjects = new Subjects<Cached>("budgets", (cached) => {
    const { home } = cached
    if (home.scope === "team") this.#gauged.get(cached.id)?.budgets.delete(cached)
    if (home.size > 0) return
    this.#lastUsed = undefined
    const others = this.#byWindow.get(home.window)?.filter((table) => table !== home) ?? []
    if (others.length > 0) this.#byWindow.set(home.window, others)
    else this.#byWindow.delete(home.window)
  })
  /** The last team of each key whose latest report names none. */
  readonly #formerTeams = new WeakMap<Cached, string>()
  #lastNumber = 0
  #lastUsed: Table | undefined = undefined

  get evicted(): number {
    return this.#subjects.evicted
  }

  /** Takes the id and the window as a signal has them. */
  get(scope: SubjectScope, id: string, unit: Unit, window: string): Cached | undefined {
    const last = this.#lastUsed
    const isSame = last !== undefined && last.scope === scope && last.unit === unit && last.window === window
    return (isSame ? last : (this.#lastUsed = this.#table(scope, unit, wholeId(window))))?.get(wholeId(id))
  }

  /** Every budget of a subject. Takes a whole id. */
  forEachOf(scope: SubjectScope, id: string, visit: (cached: Cached) => void): void {
    for (const tables of this.#byWindow.values()) {
      for (const table of tables) {
        const cached = table.scope === scope && table.get(id)
        if (cached) visit(cached)
      }
    }
  }

  add({ about: { id, scope }, unit, window }: Identity, capacity: number): Cached {
    let home = this.#table(scope, unit, window)
    if (home === undefined) {
      home = Object.assign(new Map<string, Cached>(), { scope, unit, window })
      this.#byWindow.set(window, [...(this.#byWindow.get(window) ?? []), home])
    }
    // oxfmt-ignore
    const cached: Cached = {
      id, home, spent: 0, limit: 0, period: undefined, at: 0, version: undefined, quietBelow: -Infinity, team: undefined,
      routes: undefined, sampleDueAt: 0, sampledSpent: 0, isRefused: false, isInUse: false, isRefusalQuiet: false,
      isSampleQuiet: false, unsaved: undefined, since: 0, intervals: NONE, resetsAt: undefined,
      limitChange: undefined, ignoredSpent: undefined, marks: NONE, past: undefined, subject: undefined,
      number: ++this.#lastNumber, older: undefined, newer: undefined
    }
    const series = scope === "team" && !this.#gauged.has(id) ? Metrics.utilization(capId(id)) : undefined
    if (series) this.#gauged.set(id, { budgets: new Set(), series })
    if (scope === "team") this.#gauged.get(id)?.budgets.add(cached)
    this.#subjects.add(cached, capacity)
    return cached
  }

  /** Takes a whole id and window. */
  of({ about: { id, scope }, unit, window }: Omit<Identity, "subject">): Cached | undefined {
    return this.#table(scope, unit, window)?.get(id)
  }

  remove(cached: Cached): void {
    this.#subjects.remove(cached)
    this.updateGauge(cached)
  }

  setTeam(cached: Cached, team: string | undefined): void {
    if (team === undefined && cached.team !== undefined) this.#formerTeams.set(cached, wholeId(cached.team))
    cached.team = team
  }

  /** Sets a team's gauge to the spent share of its fullest budget. */
  updateGauge({ home, id }: Cached): void {
    const gauge = home.scope === "team" ? this.#gauged.get(id) : undefined
    if (gauge === undefined) return
    let fullest = 0
    for (const { limit, spent } of gauge.budgets) if (limit > 0) fullest = Math.max(fullest, spent / limit)
    gauge.series(fullest)
  }

  gaugedTeams(): ReadonlyArray<string> {
    return [...this.#gauged.keys()]
  }

  /** Forgets the budgets that match. A team's gauge goes with the team. */
  forget(query: Omit<StateQuery, "prefix" | "limit">): void {
    const { team } = query
    const own = team === undefined ? query : { scope: "team" as const, id: team }
    for (const cached of this.matching({ ...own, limit: Infinity })) this.#subjects.remove(cached)
    if (team === undefined) return
    for (const table of this.#tables("key")) {
      for (const cached of table.values()) {
        const last = cached.team === undefined ? this.#formerTeams.get(cached) : wholeId(cached.team)
        if (last === team) this.#subjects.remove(cached)
      }
    }
    if (this.#gauged.delete(team)) Metrics.forgetUtilization(capId(team))
  }

  matching({ after, id, limit, minPercent, scope, team }: Omit<StateQuery, "prefix">): ReadonlyArray<Cached> {
    const first = Number(positionOf(after ?? ""))
    const matches = (cached: Cached) =>
      cached.number > first &&
      (team === undefined || teamKey(aboutOf(cached)) === team) &&
      (minPercent === undefined || (percentOf(cached) ?? -1) >= minPercent)

    const found: Array<Cached> = []
    for (const table of this.#tables(scope)) {
      const enough = found.length + limit
      for (const cached of id === undefined ? table.values() : [table.get(id)]) {
        if (cached && matches(cached) && found.push(cached) >= enough) break
      }
    }
    return found.sort((a, b) => a.number - b.number).slice(0, limit)
  }

  find(query: StateQuery): Found<Budget> {
    const { next, rows } = searchedPage(
      (limit) => this.matching({ ...query, limit }),
      query,
      ({ number }) => String(number),
      ({ id, subject }) => wordsOf(subject ?? { id })
    )
    return { states: rows.map(budgetOf), next }
  }

  #tables(scope: SubjectScope | undefined): ReadonlyArray<Table> {
    return [...this.#byWindow.values()].flat().filter((table) => scope === undefined || table.scope === scope)
  }

  #table(scope: SubjectScope, unit: Unit, window: string): Table | undefined {
    for (const table of this.#byWindow.get(window) ?? NONE)
      if (table.scope === scope && table.unit === unit) return table
    return undefined
  }
}
