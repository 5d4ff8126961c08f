/** An event in words, as one person would tell another. The result holds users' text as it came. */
import type { AlertEvent, BudgetEvent, Event, RateLimitEvent, Subject } from "../events/Event.ts"
import { keyFields } from "./webhook/formats/fields.ts"
import { formatAmount, formatFigure } from "../events/money.ts"

const count = (value: number): string => value.toLocaleString("en-US", { maximumFractionDigits: 6 })

const aside = (...parts: ReadonlyArray<string | undefined>): string => {
  const given = parts.filter(Boolean)
  return given.length === 0 ? "" : ` (${given.join(", ")})`
}

const scopeWords = { key: "Key", group: "Group", team: "Team", user: "User", organization: "Organization" } as const

const who = (subject: Subject | undefined): string => {
  if (subject === undefined) return "An unidentified caller"
  const { id, name, scope, team } = subject
  const label = name || id
  const ofTeam = team && scope !== "team" ? ` of team “${team}”` : ""
  return `${scopeWords[scope]} “${label}”${aside(label === id ? undefined : id)}${ofTeam}`
}

const refusals = ({ retryAfterSeconds, suppressed }: RateLimitEvent | BudgetEvent): string =>
  (retryAfterSeconds ? ` It can try again in ${count(retryAfterSeconds)} s.` : "") +
  (suppressed
    ? ` ${count(suppressed)} more ${suppressed === 1 ? "request was" : "requests were"} refused since the last message.`
    : "")

const rateLimit = (event: RateLimitEvent): string => {
  const size = event.limit === undefined ? "" : ` of ${count(event.limit)}`
  return `${who(event.subject)} hit its ${event.limitType} limit${size}${aside(event.window, event.dimension)}.${refusals(event)}`
}

const budget = (event: BudgetEvent): string => {
  const { limit, name, remaining, spent, subject, threshold, unit } = event
  const itsBudget = `its budget${aside(event.window, event.period)}`
  const used = `${formatFigure(spent, unit)} of ${formatAmount(limit, unit)} used`
  if (name === "quota_exhausted" || name === "budget.exhausted") {
    return `${who(subject)} has run out of ${itsBudget} and is being refused: ${used}.${refusals(event)}`
  }
  const news =
    threshold === undefined || name === "quota_low"
      ? `is near the end of ${itsBudget}`
      : typeof threshold === "number"
        ? `has reached ${count(threshold)}% of ${itsBudget}`
        : "remaining" in threshold
          ? `is down to the last ${formatAmount(threshold.remaining, unit)} of ${itsBudget}`
          : "spent" in threshold
            ? `has used ${formatAmount(threshold.spent, unit)} of ${itsBudget}`
            : `will soon run out of ${itsBudget} at its recent pace`
  return `${who(subject)} ${news}: ${used}, ${formatFigure(remaining, unit)} left.`
}

const alert = ({ alert, routerId }: AlertEvent): string => {
  const news = alert.state === "resolved" ? "Resolved" : alert.severity === "critical" ? "Critical" : "Warning"
  return `${news} on ${routerId}${aside(alert.source)}: ${alert.message}`
}

export const sentence = (event: Event): string => {
  switch (event.name) {
    case "rate_limit_exceeded":
      return rateLimit(event)
    case "quota_low":
    case "quota_exhausted":
    case "budget.threshold":
    case "budget.exhausted":
      return budget(event)
    case "key.disabled":
    case "key.rotated":
    case "key.deleted":
      return `${who(event.subject)} was ${keyFields(event).change}.`
    case "alert.firing":
    case "alert.resolved":
      return alert(event)
  }
}
