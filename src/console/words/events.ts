/** What an event says, in a line. */
import { formatAmount, formatFigure } from "../../events/money.ts"
import type { Delivery } from "../../server/wire/deliveries.ts"
import { count } from "./format.ts"

type Facts = Delivery["facts"]

export const spending = ({ limit, spent, unit = "usd" }: Facts): string | undefined =>
  spent === undefined || limit === undefined
    ? undefined
    : `${formatFigure(spent, unit)} of ${formatAmount(limit, unit)}`

const reached = ({ threshold, unit = "usd" }: Facts): string => {
  if (typeof threshold !== "object") return `Reached ${threshold}% of its budget`
  if ("remaining" in threshold) return `Down to the last ${formatAmount(threshold.remaining, unit)}`
  return "spent" in threshold ? `Used ${formatAmount(threshold.spent, unit)}` : "Forecast to run out soon"
}

export const news = ({ event, facts }: Delivery): string => {
  const { alert, limit, limit_type } = facts
  switch (event) {
    case "rate_limit_exceeded":
      return `Hit its ${limit_type} limit${limit === undefined ? "" : ` of ${count(limit)}`}`
    case "budget.threshold":
      return reached(facts)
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
