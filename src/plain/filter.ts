/** A misspelt filter would match every delivery, and JavaScript callers get past the types. */
import * as Predicate from "effect/Predicate"
import type { BudgetQuery } from "../events/Budget.ts"
import { eventNames } from "../events/Event.ts"
import { type DeliveryFilter, deliveryStates, handlings } from "../events/History.ts"
import { scopes } from "../events/Signal.ts"

type Rule = readonly [expected: string, holds: (value: unknown) => boolean]

const isAmong = (choices: ReadonlyArray<unknown>) => (value: unknown) => choices.includes(value)

const text: Rule = ["a string", Predicate.isString]
const time: Rule = ["Unix milliseconds", Number.isFinite]

const rules: Readonly<Record<keyof DeliveryFilter, Rule>> = {
  id: ["an integer", Number.isSafeInteger],
  target: text,
  state: [`one of ${deliveryStates.join(", ")}`, isAmong(deliveryStates)],
  handled: [`one of ${handlings.join(", ")}`, isAmong(handlings)],
  event: [`one or more of ${eventNames.join(", ")}`, (value) => [value].flat().every(isAmong(eventNames))],
  eventId: text,
  subject: text,
  team: text,
  since: time,
  until: time
}

const budgetRules: Readonly<Record<keyof BudgetQuery, Rule>> = {
  search: text,
  subject: text,
  team: text,
  scope: [`one of ${scopes.join(", ")}`, isAmong(scopes)],
  minPercent: ["a number", Number.isFinite],
  after: text,
  limit: ["an integer of 1 or more", (value) => Number.isSafeInteger(value) && Number(value) >= 1]
}

/** Makes a check that throws a `TypeError`. */
const checking =
  (what: string, rules: Readonly<Record<string, Rule>>, required: ReadonlyArray<string> = []) =>
  (input: unknown): void => {
    if (!Predicate.isRecord(input)) throw new TypeError(`The ${what} must be an object.`)
    for (const field of new Set([...required, ...Object.keys(input)])) {
      const rule = Object.hasOwn(rules, field) ? rules[field] : undefined
      if (!rule) throw new TypeError(`The ${what} has no field ${field}: use ${Object.keys(rules).join(", ")}.`)
      const [expected, holds] = rule
      const isLeftOut = input[field] === undefined && !required.includes(field)
      if (!isLeftOut && !holds(input[field])) throw new TypeError(`The ${what}'s ${field} must be ${expected}.`)
    }
  }

export const checkFilter: (filter: unknown) => void = checking("filter", rules)

export const checkBudgetQuery: (query: unknown) => void = checking("filter", budgetRules)

export const checkSubject: (subject: unknown) => void = checking("subject", { scope: budgetRules.scope, id: text }, [
  "scope",
  "id"
])
