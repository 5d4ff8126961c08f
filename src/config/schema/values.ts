/** The Schemas of single values. Each is strict, so that the JSON Schema suggests one spelling, and tidies the others. */
import * as DateTime from "effect/DateTime"
import * as Either from "effect/Either"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import * as AST from "effect/SchemaAST"
import { eventNames } from "../../events/Event.ts"
import { OWN_PATTERN } from "../../events/own.ts"
import { describe, parsed, tidyOf, value } from "./annotations.ts"
import { DAY_MS, parseDuration, parseRate, spellDuration, spellRate } from "./durations.ts"
import { percentOf, toNumber, toTrimmed, toUnitText, toWord } from "./tidy.ts"

export const optional = <A, I>(
  schema: Schema.Schema<A, I>
): Schema.optionalWith<Schema.Schema<A, I>, { exact: true }> => Schema.optionalWith(schema, { exact: true })

const flags = new Map<unknown, boolean>([
  ...["true", "yes", "on", "1", 1].map((word) => [word, true] as const),
  ...["false", "no", "off", "0", 0].map((word) => [word, false] as const)
])

export const Flag: Schema.Schema<boolean> = value(
  Schema.Boolean,
  "true or false",
  (input) => flags.get(toWord(input)) ?? input
)

export const whole = (least: number, most: number = Number.MAX_SAFE_INTEGER): Schema.Schema<number> =>
  value(
    Schema.Number.pipe(Schema.int(), Schema.between(least, most)),
    `a whole number ${most === Number.MAX_SAFE_INTEGER ? `of ${least} or more` : `from ${least} to ${most}`}, in digits alone`,
    toNumber
  )

export const Percent: Schema.Schema<number> = value(
  Schema.Number.pipe(Schema.between(0, 100)),
  "a percentage from 0 to 100",
  (input) => percentOf(input) ?? toNumber(input)
)

export const Price: Schema.Schema<number> = value(
  Schema.Number.pipe(Schema.between(0, 1_000_000)),
  "dollars for a million tokens, as a number from 0 to 1000000",
  toNumber
)

export const Attribute: Schema.Schema<string> = value(
  Schema.NonEmptyString,
  "the name of a span's attribute, such as app.tenant",
  toTrimmed
)

export const Fraction: Schema.Schema<number> = value(
  Schema.Number.pipe(Schema.greaterThan(0), Schema.lessThanOrEqualTo(1)),
  "a fraction above 0 and up to 1, such as 0.9 for 90%",
  (input) => {
    const percent = percentOf(input)
    return percent === undefined ? toNumber(input) : Number((percent / 100).toPrecision(12))
  }
)

/** Also takes `false` or `off` for 0. */
export const orOff = <I>(schema: Schema.Schema<number, I>): Schema.Schema<number, I | false> =>
  value(Schema.Union(schema, Schema.transformLiteral(false, 0)), describe(schema.ast), (input) =>
    flags.get(toWord(input)) === false ? false : tidyOf(schema.ast)(input)
  )

export const oneOf = <const Word extends string>(...words: ReadonlyArray<Word>): Schema.Schema<Word> =>
  value(Schema.Literal(...words), `one of ${words.join(", ")}`, toWord)

const families = ["budget.*", "key.*", "alert.*", "target.*", "*"] as const

export const builtinPatterns: ReadonlyArray<string> = [...eventNames, ...families]

/** An own type keeps its letter case. */
export const EventPattern: Schema.Schema<string> = value(
  Schema.Union(Schema.Literal(...builtinPatterns), Schema.String.pipe(Schema.pattern(OWN_PATTERN))),
  `one of ${builtinPatterns.join(", ")}, or a type or family from event_types, such as invoice.*`,
  (input) => builtinPatterns.find((pattern) => pattern === toWord(input)) ?? toTrimmed(input)
)

export const Sentence: Schema.Schema<string> = value(
  Schema.String.pipe(Schema.pattern(/^\P{Cc}{1,300}$/u, { jsonSchema: { minLength: 1, maxLength: 300 } })),
  "one line of up to 300 characters",
  toTrimmed
)

export const Json: Schema.Schema<unknown> = value(Schema.Unknown, "any JSON")

/** A target's name is a segment of its admin URL. */
export const Name: Schema.Schema<string> = value(
  Schema.String.pipe(
    Schema.pattern(/^(?!\.\.?$)[^\p{Cc}\p{Cs}/]{1,253}$/u, { jsonSchema: { minLength: 1, maxLength: 253 } })
  ),
  "text of 1 to 253 characters, with no slash or control character, and not . or ..",
  toTrimmed
)

export const nameProblem = (name: string): string | undefined =>
  Schema.is(Name)(name) && name === name.trim()
    ? undefined
    : `must be ${describe(Name.ast)}, and no space at either end`

export const Id: Schema.Schema<string> = value(Schema.NonEmptyString, "an id, as text: put it in quotes", toTrimmed)

export const Label: Schema.Schema<string> = value(
  Schema.String.pipe(Schema.pattern(/^\P{Cc}{1,100}$/u, { jsonSchema: { minLength: 1, maxLength: 100 } })),
  "one line of up to 100 characters",
  toTrimmed
)

export const Url: Schema.Schema<string> = value(Schema.String, "a URL, as text")

const MAX_LINK_LENGTH = 500

/** The parser would drop a line break or escape a space, and so lead elsewhere than was meant. */
const isLink = (text: string): boolean => {
  const url = /^https?:\/\/\S+$/i.test(text) ? URL.parse(text) : null
  return url !== null && url.username + url.password === "" && url.href.length <= MAX_LINK_LENGTH
}

/** An address that customers are shown. */
export const Link: Schema.Schema<string> = value(
  Schema.String.pipe(Schema.filter(isLink, { jsonSchema: { maxLength: MAX_LINK_LENGTH } })),
  `a whole URL such as https://example.com/billing, of up to ${MAX_LINK_LENGTH} characters, with no space or password`,
  toTrimmed
)

/** `Intl` takes BST for Bangladesh, and Node 20 takes no offset, so both kinds of name are refused. */
const isZone = (name: string): boolean =>
  /^(UTC|GMT|[a-z].{3,})$/i.test(name) && Option.isSome(DateTime.zoneMakeNamed(name))

export const TimeZone: Schema.Schema<string> = value(
  Schema.String.pipe(Schema.filter(isZone, { jsonSchema: {} })),
  "a time zone such as Asia/Tokyo",
  toTrimmed
)

const MAX_TEMPLATE_LENGTH = 10_000

const TemplateId = Symbol.for("tollbell/config/Template")

export const Template: Schema.Schema<string> = value(
  Schema.String.pipe(Schema.minLength(1), Schema.maxLength(MAX_TEMPLATE_LENGTH)),
  `a Liquid template of up to ${MAX_TEMPLATE_LENGTH} characters, in quotes if it begins with {`,
  toTrimmed
).annotations({ [TemplateId]: true })

/** Its `${{ total }}` is a dollar sign and a value, and no reference to the environment. */
export const isTemplate = (ast: AST.AST): boolean => Option.isSome(AST.getAnnotation(ast, TemplateId))

export const Network: Schema.Schema<string> = value(Schema.String, "a CIDR such as 10.0.0.0/8", toTrimmed)

export const Variable: Schema.Schema<string> = value(
  Schema.String.pipe(Schema.pattern(/^[A-Za-z_]\w*$/)),
  "the name of an environment variable, without ${ }",
  toTrimmed
)

const TextOrZero = Schema.Union(Schema.String, Schema.Literal(0))

/** Decodes to milliseconds. The default bound is what a Node timer can wait. */
export const duration = (leastMs: number, mostMs: number = 24 * DAY_MS): Schema.Schema<number, string | 0> => {
  const range = `must be from ${spellDuration(leastMs)} to ${spellDuration(mostMs)}`
  const parse = (input: string | 0): Either.Either<number, string> =>
    Either.filterOrLeft(
      Either.map(parseDuration(String(input)), Math.round),
      (ms) => ms >= leastMs && ms <= mostMs,
      () => range
    )
  return value(parsed(TextOrZero, parse, spellDuration), "a duration such as 500ms, 5s or 1h30m", toUnitText)
}

/** Decodes to the milliseconds between two attempts. */
export const Rate: Schema.Schema<number, string | 0> = value(
  parsed(TextOrZero, (input) => parseRate(String(input)), spellRate),
  'a rate such as "1/s" or "30/m", or 0 for no limit',
  toUnitText
)
