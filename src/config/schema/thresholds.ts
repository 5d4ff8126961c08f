/** A target's threshold, in each of its forms. */
import * as Either from "effect/Either"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import * as Schema from "effect/Schema"
import type { Threshold as DecodedThreshold } from "../../events/Event.ts"
import { UNIT_PATTERN, units } from "../../events/Signal.ts"
import { parsed, value } from "./annotations.ts"
import { DAY_MS } from "./durations.ts"
import { percentOf, toNumber, toUnitText, toWord } from "./tidy.ts"
import { duration, optional } from "./values.ts"

const inPercent = (percent: number | undefined): Either.Either<number, string> =>
  percent !== undefined && percent > 0 && percent <= 1000
    ? Either.right(percent)
    : Either.left("must be a percentage above 0 and up to 1000, such as 80 or 12.5%")

export const spellPercent = (percent: number): number | string => (percent > 1 ? percent : `${percent}%`)

const Spent = parsed(
  Schema.Union(Schema.Number, Schema.String),
  (input) =>
    typeof input === "number" && input > 0 && input <= 1
      ? Either.left(
          `is ambiguous, a fraction or a percentage: write "${Number((input * 100).toPrecision(12))}%" or "${input}%"`
        )
      : inPercent(typeof input === "number" ? input : percentOf(input)),
  spellPercent
)

const Amount = Schema.Number.pipe(Schema.between(0, Number.MAX_SAFE_INTEGER))

const Unit = value(
  Schema.String.pipe(Schema.pattern(UNIT_PATTERN)),
  `one of ${units.join(", ")}, or a currency's three-letter code`,
  toWord
)

const Seconds = Schema.transform(duration(1000, 366 * DAY_MS), Schema.Number, {
  decode: (ms) => ms / 1000,
  encode: (seconds) => Math.round(seconds * 1000)
})

export const Threshold: Schema.Schema<
  DecodedThreshold,
  Exclude<DecodedThreshold, { readonly runs_out_within: number }> | string | { readonly runs_out_within: string | 0 }
> = value(
  Schema.Union(
    Spent,
    Schema.Struct({ remaining: Amount, unit: optional(Unit) }),
    Schema.Struct({ spent: Amount, unit: optional(Unit) }),
    Schema.Struct({ runs_out_within: Seconds })
  ),
  "a percentage such as 80, { remaining: N } or { spent: N } with N at least 0 and perhaps a unit such as usd or tokens, or { runs_out_within: 2h }",
  (input) =>
    Predicate.isRecord(input)
      ? Record.map(input, (field, name) => (name === "runs_out_within" ? toUnitText(field) : toNumber(toWord(field))))
      : toNumber(input)
)

export const spellThreshold: (threshold: DecodedThreshold) => typeof Threshold.Encoded = Schema.encodeSync(Threshold)
