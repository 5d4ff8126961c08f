/** What the state of a delivery or of a target means. */
import type { Delivery } from "../../server/wire/deliveries.ts"
import type { Target } from "../../server/wire/targets.ts"
import { advice, headline } from "./attempts.ts"
import { count, fromNow, plural } from "./format.ts"

const isAhead = (iso: string | undefined): iso is string => iso !== undefined && Date.parse(iso) > Date.now() + 1000

/** Attempts since it was offered or replayed. `attempt_count` leaves out those that are not held against it, such as a 410. */
export const triesOf = ({ attempt_count, attempts, offered_at }: Delivery): number =>
  Math.max(attempt_count, attempts.filter(({ at }) => at >= offered_at).length)

/** Attempts from before a replay are kept, but say nothing of the present offer. */
const lastAttempt = (delivery: Delivery) => (triesOf(delivery) > 0 ? delivery.attempts.at(-1) : undefined)

/** A few words for a table. */
export const reason = (delivery: Delivery): string => {
  const { next_attempt_at, state } = delivery
  const [tries, last] = [triesOf(delivery), lastAttempt(delivery)]
  switch (state) {
    case "delivered":
      return tries > 1 ? `On attempt ${count(tries)}` : "First try"
    case "pending":
      if (last === undefined) return "Not tried yet"
      return headline(last) + (isAhead(next_attempt_at) ? `, retry ${fromNow(next_attempt_at)}` : "")
    case "dead":
      return last ? headline(last) : "Never tried"
    case "dropped":
      return "Queue was full"
    case "abandoned":
      return "Given up on"
  }
}

/** Did it arrive, and if not, why? */
export const verdict = (delivery: Delivery): readonly [answer: string, why: string] => {
  const { state } = delivery
  const [tries, last] = [triesOf(delivery), lastAttempt(delivery)]
  const cause = last && `${headline(last)}. ${advice(last)}`
  switch (state) {
    case "delivered":
      return [
        "Delivered",
        `The receiver accepted it ${tries > 1 ? `on attempt ${count(tries)}` : "on the first attempt"}.`
      ]
    case "pending":
      return ["Not delivered yet", cause ?? "It is waiting for its turn."]
    case "dead":
      return cause
        ? [`Not delivered after ${plural(tries, "attempt")}`, cause]
        : [
            "Not delivered",
            "It was never tried: it waited past the retention period, or its target was changed or removed."
          ]
    case "dropped":
      return ["Not delivered", "The target's queue was full, so it was never tried."]
    case "abandoned":
      return [
        "Not delivered",
        "An operator gave up on it, the target's filters stopped matching it, or Tollbell shut down first."
      ]
  }
}

/** What keeps a target from sending at full speed, if anything does. */
export const hindrance = ({ health }: Target): string | undefined => {
  const { failures_in_a_row, last_attempt, pause, status, throttled_until } = health
  if (pause === "gone")
    return `Paused because the receiver ${last_attempt?.status === 410 ? "answered 410 Gone" : "takes no more messages"}. Events wait until it is resumed or reconfigured.`
  if (status === "paused") return "Paused by an operator. Events wait until it is resumed."
  if (status === "throttled") {
    return `The receiver asked for a break with Retry-After. Sending resumes ${isAhead(throttled_until) ? fromNow(throttled_until) : "now"}.`
  }
  return status === "probing"
    ? `After ${plural(failures_in_a_row, "failure")} in a row it makes one attempt every 10 seconds. The first success releases the rest.`
    : undefined
}

/** Whose events a target gets. */
export const audience = (target: Target, most: number): string => {
  const { groups = [], keys = [], organizations = [], teams = [], users = [] } = target
  const scopes = Object.entries({
    organization: organizations,
    team: teams,
    group: groups,
    user: users,
    key: keys
  }).filter(([, ids]) => ids.length > 0)
  if (scopes.length === 0 || keys.includes("*")) return "everyone"
  const listed = scopes.map(([scope, ids]) =>
    ids.length > most ? plural(ids.length, scope) : `${scope}${ids.length > 1 ? "s" : ""} ${ids.join(", ")}`
  )
  return listed.join("; ")
}

export const WHY_SKIPPED =
  "A replay skips an alert that a later one has superseded, an event that its target no longer takes, and one for which the queue has no room."
