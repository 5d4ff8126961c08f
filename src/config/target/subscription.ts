/** What a target wants to hear: events, subjects and thresholds. */
import { wholeId } from "../../events/bounds.ts"
import { type EventName, eventNames, type Threshold } from "../../events/Event.ts"
import type { Format } from "../../destinations/webhook/formats/Format.ts"
import type { Place } from "../schema/Place.ts"
import type { WrittenTarget } from "../schema/schema.ts"
import type { SubjectFilter, Target } from "../Settings.ts"

const EVERY_SUBJECT = "*"

const matches = (pattern: string, name: EventName): boolean =>
  pattern.endsWith("*") ? name.startsWith(pattern.slice(0, -1)) : pattern === name

/** A wildcard stands for as much of its family as the format carries. */
export const readEvents = (patterns: ReadonlyArray<string>, format: Format, place: Place): ReadonlyArray<EventName> => {
  const carried = format.carries ?? eventNames
  const refused = new Set(patterns.filter((pattern) => !carried.some((name) => matches(pattern, name))))
  if (refused.size > 0) {
    const mend = `choose from ${carried.join(", ")}, or another format`
    place.problem(`the ${format.name} format cannot carry ${[...refused].join(", ")}: ${mend}`)
  }
  const wanted = patterns.length > 0 ? patterns : (format.defaultEvents ?? carried)
  const events = eventNames.filter((name) => carried.includes(name) && wanted.some((pattern) => matches(pattern, name)))
  if (events.length + refused.size === 0) place.problem(`the ${format.name} format has no default events: name some`)
  return events
}

type Subjects = Readonly<Record<keyof SubjectFilter, ReadonlyArray<string>>>

const distinct = (ids: ReadonlyArray<string> = []): ReadonlyArray<string> => [...new Set(ids)].toSorted()

/** No filter is spelled `keys: ["*"]`. */
export const readSubjects = (written: WrittenTarget, required: boolean, place: Place): Subjects => {
  const subjects = { keys: distinct(written.keys), teams: distinct(written.teams), groups: distinct(written.groups) }
  const count = subjects.keys.length + subjects.teams.length + subjects.groups.length
  for (const [list, ids] of Object.entries(subjects)) {
    if (ids.includes(EVERY_SUBJECT) && (count > 1 || list !== "keys")) {
      place.at(list).problem('has "*" where it cannot stand: write keys: ["*"] alone for every subject, or name them')
    }
  }
  if (count === 0 && required) {
    place.at("keys").problem('needs a subject filter: name keys, teams or groups, or write keys: ["*"] for all')
  }
  return count === 0 ? { ...subjects, keys: [EVERY_SUBJECT] } : subjects
}

const idSet = (ids: ReadonlyArray<string>): ReadonlySet<string> => new Set(ids.map(wholeId))

export const filterOf = ({ groups, keys, teams }: Subjects): SubjectFilter | undefined =>
  keys.includes(EVERY_SUBJECT) ? undefined : { keys: idSet(keys), teams: idSet(teams), groups: idSet(groups) }

const MAX_THRESHOLDS = 100

/** An inherited `remaining` is passed over by a format that cannot express it; the target's own is a problem. */
export const readThresholds = (
  own: ReadonlyArray<Threshold> | undefined,
  inherited: ReadonlyArray<Threshold>,
  format: Format,
  place: Place
): ReadonlyArray<Threshold> => {
  const all = own ?? inherited
  if (all.length > MAX_THRESHOLDS)
    return place.problem(`has more than the limit of ${MAX_THRESHOLDS}: remove some`) ?? []
  const percents = [...new Set(all.filter((each) => typeof each === "number"))].toSorted((a, b) => a - b)
  const amounts = [...new Set(all.flatMap((each) => (typeof each === "number" ? [] : [each.remaining])))]
  if (!format.dollarsOnly)
    return [...percents, ...amounts.toSorted((a, b) => b - a).map((remaining) => ({ remaining }))]
  if (own !== undefined && amounts.length > 0) {
    place.problem(`the ${format.name} format cannot carry { remaining }: use percentages, or another format`)
  }
  return percents
}

/** Why an event can never reach a target, if it cannot. */
export const obstacle = (name: EventName, { filter, thresholds }: Target, alertsOn: boolean): string | undefined => {
  if (name.startsWith("alert.")) {
    if (filter !== undefined) return "alerts have no subject: remove keys, teams and groups"
    return alertsOn ? undefined : "alerts are off: set alerts.enabled to true"
  }
  if (name === "budget.threshold" && thresholds.length === 0) return "it has no thresholds: add some"
  const onlyGroups = filter !== undefined && filter.keys.size + filter.teams.size === 0
  return onlyGroups && (name === "rate_limit_exceeded" || name.startsWith("key."))
    ? "such events are never about a group: add keys or teams"
    : undefined
}
