/** What a Schema carries for the decoder: a `tidy` step, and a description that completes the sentence "must be …". */
import * as Either from "effect/Either"
import { identity } from "effect/Function"
import * as Option from "effect/Option"
import * as ParseResult from "effect/ParseResult"
import * as Schema from "effect/Schema"
import * as AST from "effect/SchemaAST"
import type { Tidy } from "./tidy.ts"

const TidyId = Symbol.for("tollbell/config/Tidy")

export const tidyOf = (ast: AST.AST): Tidy => Option.getOrElse(AST.getAnnotation<Tidy>(ast, TidyId), () => identity)

export const describe = (ast: AST.AST): string =>
  Option.getOrElse(AST.getDescriptionAnnotation(ast), () => "something else")

const WhenBlankId = Symbol.for("tollbell/config/WhenBlank")

/** The mend for a list or section that is left blank, if that is an error. */
export const whenBlank = (ast: AST.AST): string | undefined =>
  Option.getOrUndefined(AST.getAnnotation<string>(ast, WhenBlankId))

export const neverBlank = <A, I>(schema: Schema.Schema<A, I>, mend: string): Schema.Schema<A, I> =>
  schema.annotations({ [WhenBlankId]: mend })

export const value = <A, I>(
  schema: Schema.Schema<A, I>,
  description: string,
  tidy: Tidy = identity
): Schema.Schema<A, I> => schema.annotations({ description, [TidyId]: tidy })

/** A number whose parser words its own complaint. */
export const parsed = <I>(
  from: Schema.Schema<I>,
  parse: (input: I) => Either.Either<number, string>,
  spell: (decoded: number) => I
): Schema.Schema<number, I> =>
  Schema.transformOrFail(from, Schema.Number, {
    decode: (input, _, ast) => Either.mapLeft(parse(input), (cause) => new ParseResult.Type(ast, input, cause)),
    encode: (decoded) => Either.right(spell(decoded))
  })
