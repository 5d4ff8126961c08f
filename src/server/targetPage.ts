/** Picks one page out of all the targets, so that only that page is masked and encoded. */
import * as Arr from "effect/Array"
import * as Order from "effect/Order"
import type { TargetStatus } from "../Admin.ts"
import type { Health } from "../dispatch/Health.ts"
import { wholeId } from "../events/bounds.ts"
import { type Ledger, sumOfLedgers } from "../events/History.ts"
import { DEFAULT_PAGE_SIZE } from "./wire/common.ts"
import type { TargetPage, TargetQuery } from "./wire/targets.ts"

interface Extras {
  /** The teams of the subjects that the search names. */
  readonly teams?: ReadonlyArray<string>
  /** The total ledger, if that is more than the sum of the present targets'. */
  readonly ledger?: Ledger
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

const countsOf = (targets: ReadonlyArray<TargetStatus>): TargetPage["found"] => {
  const statuses = { idle: 0, healthy: 0, failing: 0, probing: 0, throttled: 0, paused: 0 }
  for (const { health } of targets) {
    if (health.status !== "failing") statuses[health.status]++
    if (health.failing) statuses.failing++
  }
  return { targets: targets.length, statuses }
}

/** The first `count` by name after `after`. It keeps no more than twice that, so nothing large is sorted. */
const firstByName = <Status extends TargetStatus>(all: ReadonlyArray<Status>, after: string, count: number) => {
  const trimmed = (some: Array<Status>) => Arr.sortWith(some, ({ target }) => target.name, Order.string).slice(0, count)
  let first: Array<Status> = []
  let last: string | undefined
  for (const each of all) {
    const { name } = each.target
    if (name <= after || (last !== undefined && name > last) || first.push(each) < 2 * count) continue
    first = trimmed(first)
    last = first.at(-1)?.target.name
  }
  return trimmed(first)
}

export const pageOfTargets = <Status extends TargetStatus>(
  all: ReadonlyArray<Status>,
  { after = "", limit = DEFAULT_PAGE_SIZE, search = "", status }: TargetQuery,
  { ledger = sumOfLedgers(all.map((each) => each.ledger)), teams = [] }: Extras = {}
): Omit<TargetPage, "targets"> & { readonly targets: ReadonlyArray<Status> } => {
  const found = search === "" ? all : all.filter(matcher(search, teams))
  const matching = status === undefined ? found : found.filter(({ health }) => isUnder(status, health))
  const first = firstByName(matching, after, limit + 1)
  const targets = first.slice(0, limit)
  const last = first.length > limit ? targets.at(-1) : undefined
  const counts = countsOf(all)
  return {
    targets,
    next: last?.target.name ?? null,
    matched: matching.length,
    found: found === all ? counts : countsOf(found),
    totals: { ...counts, ledger }
  }
}
