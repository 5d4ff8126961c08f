/** Picks one page out of all the targets, so that only that page is masked and encoded. */
import * as Arr from "effect/Array"
import * as Order from "effect/Order"
import * as Record from "effect/Record"
import type { TargetStatus } from "../Admin.ts"
import type { Health } from "../dispatch/Health.ts"
import { wholeId } from "../events/bounds.ts"
import { emptyLedger, type Ledger } from "../events/History.ts"
import { DEFAULT_PAGE_SIZE } from "./wire/common.ts"
import type { TargetPage, TargetQuery } from "./wire/targets.ts"

interface Extras {
  /** The teams of the subjects that the search names. */
  readonly teams?: ReadonlyArray<string>
  /** What the total ledger adds up, if that is more than the ledgers of the present targets. */
  readonly ledgers?: ReadonlyArray<Ledger>
}

const matcher = (search: string, teams: ReadonlyArray<string>): ((each: TargetStatus) => boolean) => {
  const [part, id, teamIds] = [search.toLowerCase(), wholeId(search), teams.map(wholeId)]
  return ({ target: { filter, name } }) =>
    name.toLowerCase().includes(part) ||
    Object.values(filter ?? {}).some((ids) => ids.has(id)) ||
    teamIds.some((team) => filter?.teams.has(team))
}

/** A target that is probing, throttled or paused after a failure is failing too. */
const isUnder = (status: Health["status"], health: Health): boolean =>
  status === "failing" ? health.failing : health.status === status

const noTargets = { idle: 0, healthy: 0, failing: 0, probing: 0, throttled: 0, paused: 0 }

const countsOf = (targets: ReadonlyArray<TargetStatus>): TargetPage["found"] => ({
  targets: targets.length,
  statuses: Record.map(noTargets, (_, status) => Arr.countBy(targets, ({ health }) => isUnder(status, health)))
})

export const pageOfTargets = <Status extends TargetStatus>(
  all: ReadonlyArray<Status>,
  { after = "", limit = DEFAULT_PAGE_SIZE, search = "", status }: TargetQuery,
  { ledgers = all.map(({ ledger }) => ledger), teams = [] }: Extras = {}
): Omit<TargetPage, "targets"> & { readonly targets: ReadonlyArray<Status> } => {
  const found = all.filter(matcher(search, teams))
  const matching = status === undefined ? found : found.filter(({ health }) => isUnder(status, health))
  const rest = matching.filter(({ target }) => target.name > after)
  const targets = Arr.sortWith(rest, ({ target }) => target.name, Order.string).slice(0, limit)
  const last = rest.length > limit ? targets.at(-1) : undefined
  const ledger = Record.map({ ...emptyLedger }, (_, column) => ledgers.reduce((sum, each) => sum + each[column], 0))
  return {
    targets,
    next: last?.target.name ?? null,
    matched: matching.length,
    found: countsOf(found),
    totals: { ...countsOf(all), ledger }
  }
}
