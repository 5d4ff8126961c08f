/** The budgets of a link's subjects, read one subject after another. */
import * as Effect from "effect/Effect"
import type { AdminService } from "../Admin.ts"
import { capText } from "../events/bounds.ts"
import type { BudgetPage, BudgetQuery, BudgetStatus } from "../events/Budget.ts"
import { scopes } from "../events/Signal.ts"
import type { StoreError } from "../store/Store.ts"
import type { Subjects } from "./links.ts"

type Source = Pick<BudgetQuery, "scope" | "subject" | "team">

/** A team's source has its keys' budgets too. */
const sourcesOf = (subjects: Subjects): ReadonlyArray<Source> =>
  scopes.flatMap((scope) =>
    subjects[`${scope}s`].map((id) => (scope === "team" ? { team: id } : { scope, subject: id }))
  )

const contradicts = (source: Source, query: BudgetQuery): boolean =>
  (["scope", "subject", "team"] as const).some((key) => source[key] && query[key] && source[key] !== query[key])

/** The cursor is a source's position among the link's, and after a dot the cursor within that source. */
export const findBudgets = (
  find: AdminService["budgets"],
  subjects: Subjects,
  { after = "", limit, ...query }: BudgetQuery & { readonly limit: number }
): Effect.Effect<BudgetPage, StoreError> =>
  Effect.gen(function* () {
    const [, first = "0", resumed] = /^(\d+)(?:\.(.+))?$/.exec(after) ?? []
    const teams = new Set(subjects.teams.map(capText))
    const budgets: Array<BudgetStatus> = []
    for (const [index, source] of sourcesOf(subjects).entries()) {
      if (index < Number(first) || contradicts(source, query)) continue
      if (budgets.length === limit) return { budgets, next: String(index) }
      const cursor = index === Number(first) ? resumed : undefined
      const page = yield* find({ ...query, ...source, after: cursor, limit: limit - budgets.length })
      // A key of one of the link's teams is listed with that team.
      budgets.push(...page.budgets.filter(({ team }) => source.scope !== "key" || !teams.has(team ?? "")))
      if (page.next !== undefined) return { budgets, next: `${index}.${page.next}` }
    }
    return { budgets }
  })
