import * as Effect from "effect/Effect"
import { constTrue } from "effect/Function"
import type { SubjectRef } from "../events/Budget.ts"
import { MAX_PAGE_SIZE } from "../events/History.ts"
import { scopes, type SubjectScope } from "../events/Signal.ts"
import type { BudgetPage, Explanation } from "../server/wire/budgets.ts"
import { get, type ServerInput } from "./client.ts"
import { print, printJson, remark } from "./terminal.ts"

interface Input extends ServerInput {
  readonly id: string
  readonly scope?: SubjectScope
  readonly json: boolean
}

type Budget = BudgetPage["budgets"][number]

const SUBJECTS_SHOWN = 20

const isKnown = ({ reasons }: Explanation) => reasons.some(({ reason }) => reason !== "never_reported")

const explanationOf = (server: ServerInput, { id, scope }: SubjectRef) =>
  get<Explanation>(server, `admin/subjects/${scope}/${encodeURIComponent(id)}`, "reasons")

/** The first subjects that have a budget which the server finds by `query`, and which `isMeant`. */
const findSubjects = (server: ServerInput, query: Record<string, string>, isMeant: (budget: Budget) => boolean) =>
  Effect.gen(function* () {
    const found = new Map<string, SubjectRef>()
    let after: string | null = null
    do {
      const parameters = new URLSearchParams({ ...query, limit: String(MAX_PAGE_SIZE), ...(after && { after }) })
      const page: BudgetPage = yield* get<BudgetPage>(server, `admin/budgets?${parameters}`, "budgets")
      for (const { id, scope } of page.budgets.filter(isMeant)) found.set(`${scope} ${id}`, { scope, id })
      after = page.next
    } while (after && found.size <= SUBJECTS_SHOWN)
    return [...found.values()]
  })

/** What else an operator may mean by an id that is not known: a name, or a team of which only keys were reported. */
const othersMeant = (server: ServerInput, text: string, scope: SubjectScope | undefined) =>
  Effect.gen(function* () {
    const hasName = ({ name }: Budget) => name?.toLowerCase() === text.toLowerCase()
    const named = yield* findSubjects(server, { search: text, ...(scope && { scope }) }, hasName)
    return named.length > 0 || (scope ?? "team") !== "team"
      ? named
      : yield* findSubjects(server, { team: text }, constTrue)
  })

export const why = ({ id, json, scope, ...server }: Input): Effect.Effect<void, Error> =>
  Effect.gen(function* () {
    const byId = yield* Effect.forEach(scope ? [scope] : scopes, (each) => explanationOf(server, { scope: each, id }))
    const others = byId.some(isKnown) ? [] : yield* othersMeant(server, id, scope)
    const ofOthers = yield* Effect.forEach(others.slice(0, SUBJECTS_SHOWN), (each) => explanationOf(server, each))
    if (others.length > SUBJECTS_SHOWN)
      yield* remark(`More than ${SUBJECTS_SHOWN} subjects match; these are the first.`)

    const known = [...byId, ...ofOthers].filter(isKnown)
    if (json) return yield* Effect.forEach(known.length > 0 ? known : byId.slice(0, 1), printJson, { discard: true })
    if (known.length === 0) return yield* print(`No signal about ${id} has been reported.`)
    for (const explanation of known) {
      yield* print(`${explanation.scope} ${explanation.id}`)
      for (const { message, reason } of explanation.reasons) yield* print(`  ${reason.padEnd(13)}  ${message}`)
    }
  })
