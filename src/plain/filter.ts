/** A misspelt filter would match every delivery, and JavaScript callers get past the types. */
import * as Predicate from "effect/Predicate"
import { eventNames } from "../events/Event.ts"
import { type DeliveryFilter, deliveryStates } from "../events/History.ts"

type Rule = readonly [expected: string, holds: (value: unknown) => boolean]

const isAmong = (choices: ReadonlyArray<unknown>) => (value: unknown) => choices.includes(value)

const text: Rule = ["a string", Predicate.isString]
const time: Rule = ["Unix milliseconds", Number.isFinite]

const rules: Readonly<Record<keyof DeliveryFilter, Rule>> = {
  id: ["an integer", Number.isSafeInteger],
  target: text,
  state: [`one of ${deliveryStates.join(", ")}`, isAmong(deliveryStates)],
  event: [`one or more of ${eventNames.join(", ")}`, (value) => [value].flat().every(isAmong(eventNames))],
  eventId: text,
  subject: text,
  team: text,
  since: time,
  until: time
}

const ruleOf = new Map(Object.entries(rules))

/** Throws a `TypeError` unless it is a `DeliveryFilter`. */
export const checkFilter = (filter: unknown): void => {
  if (!Predicate.isRecord(filter)) throw new TypeError("The filter must be an object.")
  for (const [field, value] of Object.entries(filter)) {
    const rule = ruleOf.get(field)
    if (!rule) throw new TypeError(`The filter has no field ${field}: use ${[...ruleOf.keys()].join(", ")}.`)
    const [expected, holds] = rule
    if (value !== undefined && !holds(value)) throw new TypeError(`The filter's ${field} must be ${expected}.`)
  }
}
