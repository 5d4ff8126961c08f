/** Pieces that several requests and replies share. Every message starts with "must be" and never quotes the input. */
import * as Schema from "effect/Schema"
import { DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE } from "../../events/History.ts"

export const mustBe = (what: string): { readonly message: () => { message: string; override: boolean } } => ({
  message: () => ({ message: `must be ${what}`, override: true })
})

export const Timestamp = Schema.String.annotations({ jsonSchema: { type: "string", format: "date-time" } })

export const Text = Schema.String.annotations(mustBe("one string"))

export const oneOf = <const Choices extends ReadonlyArray<string>>(choices: Choices): Schema.Schema<Choices[number]> =>
  Schema.Literal(...choices).annotations(mustBe(`one of ${choices.join(", ")}`))

export const integer = (min: number, max: number = Number.MAX_SAFE_INTEGER): Schema.Schema<number> =>
  Schema.Number.pipe(Schema.int(), Schema.between(min, max)).annotations(mustBe(`an integer from ${min} to ${max}`))

/** An integer in a path or a query. */
export const integerText = (min: number, max: number = Number.MAX_SAFE_INTEGER): Schema.Schema<number, string> =>
  Schema.compose(Schema.NumberFromString, integer(min, max)).annotations(mustBe(`an integer from ${min} to ${max}`))

export const PageSize = Schema.optional(integerText(1, MAX_PAGE_SIZE)).annotations({
  description: `How many to return: ${DEFAULT_PAGE_SIZE} unless given, ${MAX_PAGE_SIZE} at most.`
})

/** A misspelt filter would match everything, so an unknown field is refused. */
export const strict = { parseOptions: { errors: "all", onExcessProperty: "error" } } as const

/** Stops at the first fault, since a body has room for half a million. */
export const strictBody = { parseOptions: { errors: "first", onExcessProperty: "error" } } as const

/** Settings as a configuration file would spell them, with each secret shown as `<redacted>`. */
export const Settings = Schema.Record({ key: Schema.String, value: Schema.Unknown })
