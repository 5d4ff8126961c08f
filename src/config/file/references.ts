/** `${VAR}`, `{ env }`, `{ file }` and the mask. */
import { resolve } from "node:path"
import * as Config from "effect/Config"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Option from "effect/Option"
import type * as Schema from "effect/Schema"
import * as AST from "effect/SchemaAST"
import { readText, type Stamps } from "./files.ts"
import type { Place } from "../schema/Place.ts"
import type { Secret } from "../schema/values.ts"

export const MASK = "<redacted>"

const FILES_AT_ONCE = 16
const VARIABLE = /\$\{([A-Za-z_]\w*)\}/g

/** The text that a value stands for. A `Left` says what is wrong. */
export type Expand = (secret: Secret) => Either.Either<string, string>

/** For API input, which is never expanded. */
export const verbatim: Expand = (secret) => Either.right(String(secret))

export const isReference = (secret: Secret): boolean => typeof secret !== "string" || secret.includes("${")

/** Undefined when it is unset or blank. */
export const readVariable = (name: string): Effect.Effect<string | undefined> =>
  Effect.match(Config.string(name), {
    onFailure: () => undefined,
    onSuccess: (value) => (value.trim() === "" ? undefined : value)
  })

/** Only a name that looks like one is quoted: people paste the secret itself in its place. */
export const unset = (name: string): string =>
  `the environment variable${/^[A-Z][A-Z\d_]{0,63}$/.test(name) ? ` ${name}` : ""} is unset or empty: set it`

type Finder = (value: unknown) => ReadonlyArray<Secret>

const finderOf = (ast: AST.AST): Finder => {
  if (Option.contains(AST.getIdentifierAnnotation(ast), "Secret")) {
    return (value) => (Array.isArray(value) ? [] : [value as Secret])
  }
  if (AST.isTypeLiteral(ast)) {
    const fields = new Map(ast.propertySignatures.map(({ name, type }) => [name, finderOf(type)]))
    const [anyKey] = ast.indexSignatures.map(({ type }) => finderOf(type))
    return (value) => Object.entries(value ?? {}).flatMap(([key, child]) => (fields.get(key) ?? anyKey)?.(child) ?? [])
  }
  if (AST.isTupleType(ast) && ast.rest[0] !== undefined) {
    const inItem = finderOf(ast.rest[0].type)
    return (value) => (Array.isArray(value) ? value.flatMap(inItem) : [])
  }
  const members = AST.isUnion(ast) ? ast.types.map(finderOf) : []
  return (value) => members.flatMap((find) => find(value))
}

/** Lists the references in a decoded value, wherever its schema has a `Secret`. */
export const referenceFinder = (schema: Schema.Schema.Any): Finder => {
  const find = finderOf(schema.ast)
  return (value) => find(value).filter(isReference)
}

const variablesOf = (secret: Secret): ReadonlyArray<string> => {
  if (typeof secret === "string") return Array.from(secret.matchAll(VARIABLE), ([, name = ""]) => name)
  return "env" in secret ? [secret.env] : []
}

const readSecretFile = (path: string, stamps: Stamps): Effect.Effect<Either.Either<string, string>> =>
  readText(path, stamps).pipe(
    Effect.mapBoth({
      onSuccess: (text) => text.replace(/\r?\n$/, ""),
      onFailure: (cause) => `the file ${cause} (a relative path starts from the configuration file's directory)`
    }),
    Effect.filterOrFail(
      (text) => text.trim() !== "",
      () => "the file is empty: put the value in it"
    ),
    Effect.either
  )

const readAll = <A>(keys: ReadonlyArray<string>, read: (key: string) => Effect.Effect<A>, concurrency: number) =>
  Effect.map(
    Effect.forEach(new Set(keys), (key) => Effect.map(read(key), (value) => [key, value] as const), { concurrency }),
    (entries) => new Map(entries)
  )

/** Reads each variable and file that the references name, once. What they hold is not expanded again. */
export const fetchReferences = (
  references: ReadonlyArray<Secret>,
  directory: string,
  stamps: Stamps
): Effect.Effect<Expand> =>
  Effect.gen(function* () {
    const paths = references.flatMap((secret) => (typeof secret !== "string" && "file" in secret ? [secret.file] : []))
    const variables = yield* readAll(references.flatMap(variablesOf), readVariable, 1)
    const files = yield* readAll(paths, (path) => readSecretFile(resolve(directory, path), stamps), FILES_AT_ONCE)

    const interpolate = (text: string): Either.Either<string, string> => {
      if (!text.includes("$")) return Either.right(text)
      if (text.replaceAll(VARIABLE, "").includes("${") || /^\$[A-Z_][A-Z\d_]*$/.test(text)) {
        return Either.left("has a malformed reference: write ${VAR}, with braces and with no spaces or default")
      }
      const missing = variablesOf(text).find((name) => variables.get(name) === undefined)
      return missing === undefined
        ? Either.right(text.replaceAll(VARIABLE, (_, name: string) => variables.get(name) ?? ""))
        : Either.left(unset(missing))
    }
    return (secret) => {
      if (typeof secret === "string") return interpolate(secret)
      return "env" in secret ? interpolate(`\${${secret.env}}`) : (files.get(secret.file) ?? Either.right(""))
    }
  })

/** The clear text of a value: `present` if it is the mask, else what it expands to. */
export const reveal = (
  expand: Expand,
  secret: Secret | undefined,
  present: string | undefined,
  place: Place
): string | undefined => {
  if (secret === undefined) return undefined
  if (secret === MASK)
    return present ?? place.reject(`is ${MASK}, but there is no present value to keep: give the value`)
  const text = Either.getOrElse(expand(secret), (cause) => place.reject(cause))
  return text?.trim() === "" ? place.reject("is empty: give a value") : text
}
