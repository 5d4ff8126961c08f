/** The terms of a budget that Tollbell keeps, as the file and `setBudget` both write them, and the words of a credit. */
import * as Schema from "effect/Schema"
import { keptUnits, recurrences, type Terms } from "../../events/Budget.ts"
import { scopes, type SubjectScope } from "../../events/Signal.ts"
import { parseIso } from "../../events/time.ts"
import type { Settings } from "../Settings.ts"
import type { Field } from "./Field.ts"
import { value } from "./annotations.ts"
import { toNumber, toTrimmed } from "./tidy.ts"
import { Id, oneOf, optional, TimeZone } from "./values.ts"

const MAX_AMOUNT = 1e15

const Limit = value(Schema.Number.pipe(Schema.between(0, MAX_AMOUNT)), "a number, 0 or more", toNumber)

const Amount = value(Schema.Number.pipe(Schema.between(1e-9, MAX_AMOUNT)), "a number above 0", toNumber)

/** `Date.parse` takes 31 February for a day in March. */
const isTime = (text: string) =>
  parseIso(text) >= 0 && new Date(parseIso(text.slice(0, 10))).toISOString().startsWith(text.slice(0, 10))

/** Below this, a number is more likely Unix seconds or a day of the month. */
const LEAST_MILLIS = 1e11

const Anchor = value(
  Schema.String.pipe(Schema.filter(isTime, { jsonSchema: {} })),
  "the start of one period, such as 2027-01-17 or 2027-01-17T09:30:00Z",
  (input) => {
    const date = typeof input === "number" && input >= LEAST_MILLIS ? new Date(input) : input
    return date instanceof Date ? date.toJSON() : toTrimmed(date)
  }
)

const Scope = oneOf(...scopes)
const unit = optional(oneOf(...keptUnits))

export const WrittenTerms = Schema.Struct({
  limit: Limit,
  unit,
  every: optional(oneOf(...recurrences)),
  time_zone: optional(TimeZone),
  anchor: optional(Anchor)
})

export const WrittenBudget = Schema.Struct({ scope: Scope, ...WrittenTerms.fields })

export const WrittenRemoval = Schema.Struct({ unit })

export const WrittenCredit = Schema.Struct({
  scope: Scope,
  id: value(Schema.NonEmptyString, "a subject's id", (id) => (typeof id === "string" ? id : toTrimmed(id))),
  amount: Amount,
  unit,
  top_up_for: optional(Id),
  idempotency_key: optional(Id)
})

export const termsOf = (written: typeof WrittenTerms.Type, field: Field): Terms => {
  const { anchor, every, limit, time_zone: timeZone, unit = "usd" } = written
  for (const key of ["time_zone", "anchor"] as const) {
    if (written[key] !== undefined && every === undefined)
      field.at(key).problem("needs every, since a budget with no every is prepaid and never resets")
  }
  if (unit !== "usd" && !Number.isInteger(limit)) field.at("limit").problem(`must be a whole number of ${unit}`)
  return { limit, unit, every, timeZone, anchor }
}

export const budgetsOf = (
  written: ReadonlyArray<typeof WrittenBudget.Type> = [],
  field: Field
): Settings["budgets"] => {
  const byScope: Partial<Record<SubjectScope, Array<Terms>>> = {}
  written.forEach((budget, index) => {
    const terms = termsOf(budget, field.at(index))
    const others = (byScope[budget.scope] ??= [])
    if (others.some(({ every, unit }) => every === terms.every && unit === terms.unit))
      field.at(index).problem("has the scope, unit and every of an earlier budget: use thresholds for a second level")
    others.push(terms)
  })
  return byScope
}

export const spellBudgets = (budgets: Settings["budgets"]): ReadonlyArray<object> =>
  scopes.flatMap((scope) =>
    (budgets[scope] ?? []).map(({ timeZone, ...same }) => ({ scope, ...same, time_zone: timeZone }))
  )
