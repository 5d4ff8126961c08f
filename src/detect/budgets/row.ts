/** A budget as the store holds it, in either version. */
import * as Schema from "effect/Schema"
import type { About } from "../../events/Envelope.ts"
import { capId } from "../../events/bounds.ts"
import { ignoredReasons } from "../../events/Budget.ts"
import type { Subject } from "../../events/Event.ts"
import { derivedId } from "../../events/ids.ts"
import { scopes, type Unit } from "../../events/Signal.ts"
import type { StateKind } from "../../outbox/Offer.ts"
import type { StateRow } from "../../store/Store.ts"
import { type Level, levelEvents, levelOf, type Point } from "./levels.ts"
import { type Mark, markOf, NONE, type State } from "./state.ts"

/** A budget's state, with what identifies it. */
export interface Budget extends State {
  readonly about: About
  readonly subject: Subject
  readonly unit: Unit
  readonly window: string
}

const { Array: List, Literal, Number: Numeral, optional, String: Text, Struct, Union } = Schema

/** JSON writes `Infinity` as `null`. */
const Bound = Union(Numeral, Schema.transformLiteral(null, Infinity))

const Pair = Schema.Tuple(Numeral, Numeral)

const Point = Union(Numeral, Struct({ remaining: Numeral }), Struct({ spent: Numeral }))

const Period = Struct({
  label: optional(Text),
  spent: Numeral,
  limit: Bound,
  since: Numeral,
  at: Numeral,
  raisedAt: Numeral,
  baseline: optional(Numeral),
  resetsAt: optional(Numeral),
  marks: List(
    Struct({
      key: Text,
      event: Literal(...levelEvents),
      threshold: optional(Union(Point, Struct({ runs_out_within: Numeral }))),
      point: Point,
      id: Text,
      at: Numeral,
      spent: Numeral,
      limit: Numeral,
      told: Union(List(Text), Literal("everyone"))
    })
  ),
  changes: List(Struct({ at: Numeral, limit: Bound, from: Numeral, to: Bound })),
  paces: List(Struct({ lead: Numeral, samples: List(Pair), faded: Pair }))
})

const subject = { scope: Literal(...scopes), id: Text, team: optional(Text) }

const Version2 = Struct({
  version: Literal(2),
  about: Struct(subject),
  subject: Struct({ ...subject, name: optional(Text) }),
  unit: Text,
  window: Text,
  periods: Schema.NonEmptyArray(Period),
  ignored: optional(
    Struct({ reason: Literal(...ignoredReasons), at: Numeral, spent: Numeral, limit: Bound, label: optional(Text) })
  )
})

/** It kept the highest percentage and the lowest `remaining` that had fired, for all targets together. */
const Version1 = Struct({
  version: optional(Schema.Undefined),
  spent: Numeral,
  limit: Numeral,
  period: optional(Text),
  at: Numeral,
  marks: Struct({ percent: Numeral, remaining: optional(Numeral), low: Schema.Boolean, exhausted: Schema.Boolean }),
  earlier: List(Struct({ limit: Numeral }))
})

const KEY_PREFIX = "budget:"

/** How the key of every budget starts, or of every one of a scope. */
export const prefixOf = (scope?: About["scope"]): string => (scope ? `${KEY_PREFIX}["${scope}",` : KEY_PREFIX)

export const keyOf = ({ about, unit, window }: Pick<Budget, "about" | "unit" | "window">): string =>
  KEY_PREFIX + JSON.stringify([about.scope, about.id, unit, window])

const decodeKey = Schema.decodeUnknownSync(Schema.parseJson(Schema.Tuple(subject.scope, Text, Text, Text)))

const fromVersion1 = (old: typeof Version1.Type, row: StateRow): Budget => {
  const { at, limit, marks, period: label, spent } = old
  const [scope, id, unit, window] = decodeKey(row.key.slice(KEY_PREFIX.length))
  const highest = Math.max(limit, ...old.earlier.map((each) => each.limit))
  const told = (level: Level, point: Point): Mark => {
    return { ...level, point, id: derivedId(row.key, label, level.key), at, spent, limit: highest, told: "everyone" }
  }
  const { exhausted, low, percent, remaining } = marks
  const all = [
    percent > 0 && told(levelOf("budget.threshold", percent), percent),
    remaining !== undefined && told(levelOf("budget.threshold", { remaining }), { remaining }),
    // The fraction at which it fired was not kept. This is its default.
    low && told(levelOf("quota_low", 90), 90),
    exhausted && told(levelOf("budget.exhausted"), 100)
  ]
  const times = { since: at, at, raisedAt: at }
  const period = {
    label,
    spent,
    limit,
    ...times,
    baseline: spent,
    marks: all.filter((mark) => mark !== false),
    changes: NONE,
    paces: NONE
  }
  const about = { scope, id, team: row.about?.team }
  return { about, subject: { ...about, id: capId(id) }, unit, window, periods: [period] }
}

/** What version 1 marked stood for every lesser level too. Each gets a mark of its own, so that it re-arms by itself. */
export const withImpliedMarks = (budget: Budget, levels: ReadonlyArray<Level>): Budget => {
  const [period, ...earlier] = budget.periods
  const old = period.marks.filter(({ event, told }) => told === "everyone" && event === "budget.threshold")
  if (old.length === 0) return budget
  const implied = levels.flatMap(({ event, key, threshold }) => {
    const isRemaining = typeof threshold === "object" && "remaining" in threshold
    if (event !== "budget.threshold" || !(typeof threshold === "number" || isRemaining)) return []
    const cover = old.find(({ point }) =>
      typeof threshold === "number"
        ? typeof point === "number" && threshold <= point
        : typeof point === "object" && "remaining" in point && threshold.remaining >= point.remaining
    )
    const level = { event, key, threshold }
    return cover && !markOf(period, level) ? { ...cover, ...level, point: threshold, id: derivedId(cover.id, key) } : []
  })
  return { ...budget, periods: [{ ...period, marks: [...implied, ...period.marks] }, ...earlier] }
}

const decode = Schema.decodeUnknownSync(Union(Version2, Version1))

export const storedBudgets: StateKind<Budget> = {
  name: "budgets",
  decode: (json, row) => {
    const stored = decode(json)
    return stored.version === 2 ? stored : fromVersion1(stored, row)
  }
}
