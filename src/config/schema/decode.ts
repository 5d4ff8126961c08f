/**
 * Decodes by a Schema one value at a time. Unlike the Schema's own decoder it keeps the good values of a bad input, so
 * that later checks still run, and its messages never quote the input.
 */
import * as Either from "effect/Either"
import * as ParseResult from "effect/ParseResult"
import * as Record from "effect/Record"
import * as Redacted from "effect/Redacted"
import * as Schema from "effect/Schema"
import * as AST from "effect/SchemaAST"
import type { Field } from "./Field.ts"
import { nearest, suggest } from "./suggest.ts"
import type { Interpolate } from "../file/references.ts"
import { TAGGED } from "../file/syntax.ts"
import { describe, tidyOf, whenBlank } from "./annotations.ts"
import { isSecret } from "./secrets.ts"
import { isTemplate } from "./values.ts"

type Decoder<A = unknown> = (input: unknown, field: Field, interpolate?: Interpolate) => A

export const isSection = (input: unknown): input is Readonly<Record<string, unknown>> =>
  Object.prototype.toString.call(input) === "[object Object]" && !Redacted.isRedacted(input)

/** The cause that one of our own transformations gave, if any did. */
const causeOf = (issue: ParseResult.ParseIssue): string | undefined => {
  if (issue._tag === "Composite") return [issue.issues].flat().map(causeOf).find(Boolean)
  if (issue._tag !== "Transformation" || issue.kind !== "Transformation") return undefined
  return issue.issue._tag === "Type" ? issue.issue.message : undefined
}

/** A secret's own text is expanded later, where it is kept apart. Here only the path of its file is. */
const interpolated = (input: unknown, secret: boolean, interpolate: Interpolate): Either.Either<unknown, string> => {
  if (typeof input === "string") return secret ? Either.right(input) : interpolate(input)
  if (Array.isArray(input)) return Either.all(input.map((item) => interpolated(item, secret, interpolate)))
  if (!isSection(input)) return Either.right(input)
  return Either.all(Record.map(input, (child, key) => interpolated(child, secret && key !== "file", interpolate)))
}

const INVISIBLE_END = /^\p{Cf}|[\u200b\u2060\p{Bidi_Control}]$/u

const valueDecoder = (ast: AST.AST): Decoder => {
  const decode = ParseResult.decodeUnknownEither(Schema.make(ast), { onExcessProperty: "error" })
  const tidy = tidyOf(ast)
  const expected = `must be ${describe(ast)}`
  const secret = isSecret(ast) || (AST.isUnion(ast) && ast.types.some(isSecret))
  return (input, field, interpolate) => {
    if (input == null) return field.reject(`has no value: it ${expected}`)
    if (input === TAGGED)
      return field.reject("has a YAML tag: remove it, or put quotes around a value that begins with !")
    // YAML keeps curly quotes as part of the text, which would then match no id and verify no signature.
    if (typeof input === "string" && /^[“‘].*[”’]$/.test(input))
      return field.reject("is in curly quotes: use straight ones")
    // It comes with pasted text. A stored target, which has no `interpolate`, keeps what it was given.
    if (interpolate && typeof input === "string" && INVISIBLE_END.test(input.trim()))
      return field.reject("begins or ends with an invisible character: type it again")
    const expanded = interpolate && !isTemplate(ast) ? interpolated(input, secret, interpolate) : Either.right(input)
    if (Either.isLeft(expanded)) return field.reject(expanded.left)
    return Either.getOrElse(decode(tidy(expanded.right)), (issue) => field.reject(causeOf(issue) ?? expected))
  }
}

const listDecoder = (list: AST.AST, item: AST.AST): Decoder => {
  const decodeItem = decoderOf(item)
  const mend = whenBlank(list)
  return (input, field, interpolate) => {
    if (input === null) return mend === undefined ? undefined : field.reject(`has no value: ${mend}`)
    if (!Array.isArray(input)) return field.reject("must be a list, even of one item: put [ ] around it")
    return input
      .map((each, index) => decodeItem(each, field.at(index), interpolate))
      .filter((each) => each !== undefined)
  }
}

/** Between YAML's braces, what follows a comma in a secret reads as a key with no value, so such a key is not quoted. */
const reportUnknown = (key: string, written: unknown, known: ReadonlyArray<string>, field: Field) =>
  written === null && nearest(key, known, 2) === undefined
    ? field.problem("has an unknown key with no value: if a value holds a comma, put it in quotes")
    : field.at(key).problem(`is not a known key: ${suggest(key, known)}`)

const sectionDecoder = (ast: AST.TypeLiteral): Decoder => {
  const fields = new Map(ast.propertySignatures.map(({ name, type }) => [String(name), decoderOf(type)]))
  const known = [...fields.keys()]
  const required = ast.propertySignatures.filter(({ isOptional }) => !isOptional).map(({ name }) => String(name))
  const [anyKey] = ast.indexSignatures.map(({ type }) => decoderOf(type))
  const mend = whenBlank(ast)
  return (input, field, interpolate) => {
    if (input === null && mend !== undefined) return field.reject(`has no value: ${mend}`)
    const section = input ?? {}
    const decoded: Array<[string, unknown]> = []
    if (!isSection(section)) return field.reject("must be a section of keys and values") ?? {}
    for (const [key, written] of Object.entries(section)) {
      if (written === undefined || field.isFull) continue
      const decode = fields.get(key) ?? anyKey
      const value = decode?.(written, field.at(key), interpolate)
      if (decode === undefined) reportUnknown(key, written, known, field)
      if (value !== undefined) decoded.push([key, value])
    }
    for (const key of required) if (section[key] === undefined) field.at(key).reject("is missing: add it")
    return Object.fromEntries(decoded)
  }
}

const decoderOf = (ast: AST.AST): Decoder => {
  if (AST.isTypeLiteral(ast)) return sectionDecoder(ast)
  return AST.isTupleType(ast) && ast.rest[0] !== undefined ? listDecoder(ast, ast.rest[0].type) : valueDecoder(ast)
}

/** Whatever it reports at `field` is left out of the result, required or not; a section keeps its position in a list. */
export const decoder = <A extends object, I>(schema: Schema.Schema<A, I>): Decoder<A> =>
  decoderOf(schema.ast) as Decoder<A>
