/**
 * Decodes by a Schema one value at a time. Unlike the Schema's own decoder it keeps the good values of a bad input, so
 * that later checks still run, and its messages never quote the input.
 */
import * as Either from "effect/Either"
import * as ParseResult from "effect/ParseResult"
import * as Schema from "effect/Schema"
import * as AST from "effect/SchemaAST"
import type { Place } from "./Place.ts"
import { nearest, suggest } from "./suggest.ts"
import { TAGGED } from "../file/syntax.ts"
import { describe, tidyOf, whenBlank } from "./values.ts"

type Decoder = (input: unknown, place: Place) => unknown

export const isSection = (input: unknown): input is Readonly<Record<string, unknown>> =>
  Object.prototype.toString.call(input) === "[object Object]"

/** The cause that one of our own transformations gave, if any did. */
const causeOf = (issue: ParseResult.ParseIssue): string | undefined => {
  if (issue._tag === "Composite") return [issue.issues].flat().map(causeOf).find(Boolean)
  if (issue._tag !== "Transformation" || issue.kind !== "Transformation") return undefined
  return issue.issue._tag === "Type" ? issue.issue.message : undefined
}

const valueDecoder = (ast: AST.AST): Decoder => {
  const decode = ParseResult.decodeUnknownEither(Schema.make(ast), { onExcessProperty: "error" })
  const tidy = tidyOf(ast)
  const expected = `must be ${describe(ast)}`
  return (input, place) => {
    if (input == null) return place.reject(`has no value: it ${expected}`)
    if (input === TAGGED)
      return place.reject("has a YAML tag: remove it, or put quotes around a value that begins with !")
    // YAML takes them for part of the text, which would then match no key and verify no signature.
    if (typeof input === "string" && /^[“‘].*[”’]$/.test(input))
      return place.reject("is in curly quotes: use straight ones")
    return Either.getOrElse(decode(tidy(input)), (issue) => place.reject(causeOf(issue) ?? expected))
  }
}

const listDecoder = (list: AST.AST, item: AST.AST): Decoder => {
  const decodeItem = decoderOf(item)
  const mend = whenBlank(list)
  return (input, place) => {
    if (input === null) return mend === undefined ? undefined : place.reject(`has no value: ${mend}`)
    if (!Array.isArray(input)) return place.reject("must be a list, even of one item: put [ ] around it")
    return input.map((each, index) => decodeItem(each, place.at(index))).filter((each) => each !== undefined)
  }
}

/** Between YAML's braces, what follows a comma in a secret reads as a key with no value, so such a key is not quoted. */
const reportUnknown = (key: string, written: unknown, known: ReadonlyArray<string>, place: Place) =>
  written === null && nearest(key, known, 2) === undefined
    ? place.problem("has an unknown key with no value: if a value holds a comma, put it in quotes")
    : place.at(key).problem(`is not a known key: ${suggest(key, known)}`)

const sectionDecoder = (ast: AST.TypeLiteral): Decoder => {
  const fields = new Map(ast.propertySignatures.map(({ name, type }) => [String(name), decoderOf(type)]))
  const known = [...fields.keys()]
  const required = ast.propertySignatures.filter(({ isOptional }) => !isOptional).map(({ name }) => String(name))
  const [anyKey] = ast.indexSignatures.map(({ type }) => decoderOf(type))
  return (input, place) => {
    const section = input ?? {}
    const decoded: Array<[string, unknown]> = []
    if (!isSection(section)) return place.reject("must be a section of keys and values") ?? {}
    for (const [key, written] of Object.entries(section)) {
      if (written === undefined || place.isFull) continue
      const decode = fields.get(key) ?? anyKey
      const value = decode?.(written, place.at(key))
      if (decode === undefined) reportUnknown(key, written, known, place)
      if (value !== undefined) decoded.push([key, value])
    }
    for (const key of required) if (section[key] === undefined) place.at(key).reject("is missing: add it")
    return Object.fromEntries(decoded)
  }
}

const decoderOf = (ast: AST.AST): Decoder => {
  if (AST.isTypeLiteral(ast)) return sectionDecoder(ast)
  return AST.isTupleType(ast) && ast.rest[0] !== undefined ? listDecoder(ast, ast.rest[0].type) : valueDecoder(ast)
}

/** Whatever it reports at `place` is left out of the result, required or not; a section keeps its position in a list. */
export const decoder = <A extends object, I>(schema: Schema.Schema<A, I>): ((input: unknown, place: Place) => A) =>
  decoderOf(schema.ast) as (input: unknown, place: Place) => A
