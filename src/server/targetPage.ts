/** Picks one page out of all the targets, so that only that page is masked and encoded. */
import * as Arr from "effect/Array"
import * as Order from "effect/Order"
import * as Record from "effect/Record"
import type { TargetStatus } from "../Admin.ts"
import { wholeId } from "../events/bounds.ts"
import { emptyLedger } from "../events/History.ts"
import { DEFAULT_PAGE_SIZE } from "./wire/common.ts"
import type { TargetPage, TargetQuery } from "./wire/targets.ts"

const matcher = ({ search = "", status }: TargetQuery): ((each: TargetStatus) => boolean) => {
  const [part, id] = [search.toLowerCase(), wholeId(search)]
  return ({ health, target: { filter, name } }) =>
    (status === undefined || health.status === status) &&
    (name.toLowerCase().includes(part) || Object.values(filter ?? {}).some((ids) => ids.has(id)))
}

const totalsOf = (all: ReadonlyArray<TargetStatus>): TargetPage["totals"] => {
  const statuses = { idle: 0, healthy: 0, failing: 0, probing: 0, throttled: 0, paused: 0 }
  for (const { health } of all) statuses[health.status]++
  const ledger = Record.map({ ...emptyLedger }, (_, column) => all.reduce((sum, each) => sum + each.ledger[column], 0))
  return { targets: all.length, statuses, ledger }
}

export const pageOfTargets = <Status extends TargetStatus>(
  all: ReadonlyArray<Status>,
  query: TargetQuery
): Omit<TargetPage, "targets"> & { readonly targets: ReadonlyArray<Status> } => {
  const { after = "", limit = DEFAULT_PAGE_SIZE } = query
  const matching = all.filter(matcher(query))
  const rest = matching.filter(({ target }) => target.name > after)
  const targets = Arr.sortWith(rest, ({ target }) => target.name, Order.string).slice(0, limit)
  const last = rest.length > limit ? targets.at(-1) : undefined
  return { targets, next: last?.target.name ?? null, matched: matching.length, totals: totalsOf(all) }
}
