/** A budget as the store holds it. */
import * as Schema from "effect/Schema"
import { ignoredReasons } from "../../events/Budget.ts"
import type { About } from "../../events/Envelope.ts"
import { scopes } from "../../events/Signal.ts"
import type { StateKind } from "../../outbox/Offer.ts"
import { guardOf } from "../../runtime/guardOf.ts"
import { levelEvents } from "./levels.ts"
import type { Budget, Identity } from "./state.ts"

const { Array: List, Literal, Number: Numeral, optional, String: Text, Struct, Union } = Schema

/** JSON writes `Infinity` as `null`. */
const Limit = Union(Numeral, Schema.transformLiteral(null, Infinity))

const stamp = { at: Numeral, version: optional(Numeral) }
const standing = { spent: Numeral, limit: Limit }

const Point = Union(
  Numeral,
  Struct({ remaining: Numeral, unit: optional(Text) }),
  Struct({ spent: Numeral, unit: optional(Text) })
)

const Mark = Struct({
  key: Text,
  event: Literal(...levelEvents),
  threshold: optional(Union(Point, Struct({ runs_out_within: Numeral }))),
  point: Point,
  id: Text,
  coveredBy: optional(Text),
  covered: optional(List(Text)),
  told: List(Text),
  highestLimit: Limit,
  fired: Struct({ ...stamp, ...standing }),
  rearmed: optional(Struct({ ...stamp, nextId: Text, raisedLimit: optional(Limit) }))
})

const Period = Struct({
  ...stamp,
  ...standing,
  period: optional(Text),
  since: Numeral,
  isRefused: Schema.Boolean,
  resetsAt: optional(Numeral),
  limitChange: optional(Struct({ at: Numeral, highest: Limit })),
  ignoredSpent: optional(Numeral),
  marks: List(Mark),
  sampledSpent: Numeral,
  sampleDueAt: Numeral,
  intervals: List(Numeral)
})

const Exact = Text.pipe(Schema.pattern(/^-?\d+$/))

const Book = Struct({
  calendar: Text,
  openedAt: Numeral,
  version: Numeral,
  sums: List(Struct({ name: Text, from: Numeral, to: Numeral, spent: Exact, credit: Exact })),
  keepMs: optional(Numeral)
})

const subject = { scope: Literal(...scopes), id: Text, team: optional(Text) }

const Row = Struct({
  about: Struct(subject),
  subject: Struct({ ...subject, name: optional(Text) }),
  unit: Text,
  window: Text,
  periods: Schema.NonEmptyArray(Period),
  retired: List(Text),
  fellFrom: optional(Numeral),
  book: optional(Book),
  ignored: optional(
    List(Struct({ ...standing, reason: Literal(...ignoredReasons), at: Numeral, period: optional(Text) }))
  )
})

const KEY_PREFIX = "budget:"

/** How the key of every budget starts, or of every one of a scope. */
export const prefixOf = (scope?: About["scope"]): string => (scope ? `${KEY_PREFIX}["${scope}",` : KEY_PREFIX)

export const keyOf = ({ about, unit, window }: Omit<Identity, "subject">): string =>
  KEY_PREFIX + JSON.stringify([about.scope, about.id, unit, window])

const decode = Schema.decodeUnknownSync(Row)

/** Only a row with no limit in it needs decoding, which takes ten times as long. */
const isDecoded = guardOf(Schema.typeSchema(Row))

export const storedBudgets: StateKind<Budget> = {
  name: "budgets",
  decode: (json) => (isDecoded(json) ? json : decode(json))
}
