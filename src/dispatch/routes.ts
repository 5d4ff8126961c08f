/** Which targets take an event. Lookups go by index, so they cost the same with one target or ten thousand. */
import type { Target } from "../config/Settings.ts"
import { type EventName, eventNames, isNotice } from "../events/Event.ts"
import type { About, Envelope } from "../events/Envelope.ts"
import { scopes, type SubjectScope, type Unit } from "../events/Signal.ts"
import { isDollars } from "../events/money.ts"

export interface Routes {
  /** Whether any target subscribes to `name`. */
  readonly wants: (name: EventName) => boolean
  /** The targets for an event. `unit` is given for budget events, which not every format can express. */
  readonly match: (name: EventName, about: About | undefined, unit?: Unit) => ReadonlyArray<Target>
  /** Who hears of a target's own troubles: the operator's unfiltered targets, and its tenant's other ones. */
  readonly watchers: (name: EventName, target: string, tenant: string | undefined) => ReadonlyArray<Target>
}

interface Index {
  readonly everyone: Array<Target>
  readonly by: Readonly<Record<SubjectScope, Map<string, Array<Target>>>>
}

const NONE: ReadonlyArray<Target> = []

const inDollars = (unit: Unit | undefined) => unit === undefined || isDollars(unit)

const indexOf = (targets: ReadonlyArray<Target>): Index => {
  const by = { key: new Map(), team: new Map(), group: new Map(), user: new Map(), organization: new Map() }
  const index: Index = { everyone: [], by }
  for (const target of targets) {
    if (!target.filter) index.everyone.push(target)
    for (const scope of scopes) {
      for (const id of target.filter?.[`${scope}s`] ?? []) {
        if (!index.by[scope].get(id)?.push(target)) index.by[scope].set(id, [target])
      }
    }
  }
  return index
}

const union = (first: ReadonlyArray<Target>, second: ReadonlyArray<Target> | undefined) =>
  !second ? first : first.length === 0 ? second : [...new Set([...first, ...second])]

const lookUp = ({ everyone, by }: Index, about: About | undefined): ReadonlyArray<Target> => {
  if (!about) return everyone
  const named = union(everyone, by[about.scope].get(about.id))
  return about.scope === "key" && about.team !== undefined ? union(named, by.team.get(about.team)) : named
}

export const makeRoutes = (targets: ReadonlyArray<Target>): Routes => {
  const forAny = new Map<EventName, Index>()
  const forCounts = new Map<EventName, Index>()
  const ofTenants = new Map<string, Array<Target>>()
  for (const name of eventNames) {
    const subscribed = targets.filter((target) => target.events.has(name))
    if (subscribed.length === 0) continue
    for (const target of isNotice(name) ? subscribed.filter(({ tenant }) => tenant) : NONE) {
      const key = `${name} ${target.tenant}`
      if (!ofTenants.get(key)?.push(target)) ofTenants.set(key, [target])
    }
    const index = indexOf(subscribed)
    const general = subscribed.filter((target) => !target.format.dollarsOnly)
    forAny.set(name, index)
    forCounts.set(name, general.length === subscribed.length ? index : indexOf(general))
  }
  return {
    wants: (name) => forAny.has(name),
    watchers: (name, target, tenant) => {
      const unfiltered = forAny.get(name)?.everyone.filter((each) => each.tenant === undefined) ?? NONE
      const own = tenant === undefined ? undefined : ofTenants.get(`${name} ${tenant}`)
      return union(unfiltered, own).filter((each) => each.name !== target)
    },
    match: (name, about, unit) => {
      const index = (inDollars(unit) ? forAny : forCounts).get(name)
      return index ? lookUp(index, about) : NONE
    }
  }
}

/** Whether `target` takes an event that was routed earlier, perhaps under other settings. */
export const stillTakes = (routes: Routes, target: Target, { event, about }: Envelope): boolean =>
  "target" in event
    ? routes.watchers(event.name, "", event.tenant).includes(target)
    : "unit" in event
      ? routes.match(event.name, about, event.unit).includes(target) &&
        !(target.format.dollarsOnly && typeof event.threshold === "object")
      : routes.match(event.name, about).includes(target)
