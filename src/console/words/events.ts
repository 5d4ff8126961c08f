/** What an event says, in a line. */
import { isMoney, toDollars } from "../../events/money.ts"
import type { Delivery } from "../../server/wire/deliveries.ts"
import { count, plural } from "./format.ts"

type Facts = Delivery["facts"]

const dollars = new Intl.NumberFormat("en-US", { style: "currency", currency: "USD" })
const smallChange = new Intl.NumberFormat("en-US", { style: "currency", currency: "USD", maximumFractionDigits: 6 })

const amount = (value: number, { unit = "usd" }: Facts): string => {
  if (!isMoney(unit)) return plural(value, unit.slice(0, -1))
  const sum = toDollars(value, unit)
  return (sum < 1 ? smallChange : dollars).format(sum)
}

export const spending = (facts: Facts): string | undefined =>
  facts.spent === undefined || facts.limit === undefined
    ? undefined
    : `${amount(facts.spent, facts).replace(/ .*/, "")} of ${amount(facts.limit, facts)}`

export const news = ({ event, facts }: Delivery): string => {
  const { alert, limit, limit_type, threshold } = facts
  switch (event) {
    case "rate_limit_exceeded":
      return `Hit its ${limit_type} limit${limit === undefined ? "" : ` of ${count(limit)}`}`
    case "budget.threshold":
      return typeof threshold === "object"
        ? `Down to the last ${amount(threshold.remaining, facts)}`
        : `Reached ${threshold}% of its budget`
    case "quota_low":
      return "Budget is running low"
    case "budget.exhausted":
      return "Budget ran out"
    case "quota_exhausted":
      return "Refused for lack of budget"
    case "key.disabled":
    case "key.rotated":
    case "key.deleted":
      return `Key was ${event.slice("key.".length)}`
    case "alert.firing":
    case "alert.resolved":
      return alert?.message ?? event
  }
}
