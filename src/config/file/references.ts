/** `${VAR}`, `{ env }`, `{ file }` and the mask. */
import { resolve } from "node:path"
import * as Config from "effect/Config"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Redacted from "effect/Redacted"
import type * as Schema from "effect/Schema"
import * as AST from "effect/SchemaAST"
import { readText, type Stamps } from "./files.ts"
import type { Field } from "../schema/Field.ts"
import { isSecret, type Secret } from "../schema/secrets.ts"

export const MASK = "<redacted>"

const FILES_AT_ONCE = 16
const VARIABLE = /\$\{([A-Za-z_]\w*)\}/g

const MALFORMED =
  "has a malformed reference, or another tool's: write ${VAR} with no spaces or default, { env: VAR } or { file: PATH }"

/** Text with its variables filled in. A `Left` says what is wrong. */
export type Interpolate = (text: string) => Either.Either<string, string>

/** The text that a value stands for. A `Left` says what is wrong. */
export type Expand = (secret: Secret) => Either.Either<string, string>

/** How other tools point to a secret. Taken as it stands, such text would be a secret that anyone can guess. */
const FOREIGN_REFERENCES = [
  /(^|[\s=])(os\.environ[/[.]|process\.env[.[]|\$?env[:.(]|\$(ENV|secret):\/\/)/i,
  /(^|[\s=:"'])(\$[A-Z_][A-Z\d_]*|\$[a-z_]+|%[A-Z_][A-Z\d_]+%|\$\(\w+\))($|[\s;,:@"'])/,
  /(^|\s)(\{?vault:|file:\/|(op|sm|ref\+\w+):\/\/|arn:aws[\w-]*:(secretsmanager|ssm):|@Microsoft\.KeyVault\(|ENC\[)/,
  /\$__\w{1,32}\{|\{(env|file)[.:][^{}]{1,256}\}|\{\$\w{1,256}[:}]|%env\(|%\(\w{1,256}\)s|\$\(\w{1,32} [^()]{1,256}\)/i,
  /\{\{[^{}]{1,256}\}\}|#\{[^{}]{1,256}\}|<%=[^%]{1,256}%>/
]

const isForeign = (text: string): boolean => FOREIGN_REFERENCES.some((pattern) => pattern.test(text))

const NOT_EXPANDED = "looks like the name of a variable, which the server does not expand: give the value itself"

/** For any text that the API is given. */
export const refuseVariable: Interpolate = (text) =>
  /\$\{[^{}]{1,256}\}/.test(text) ? Either.left(NOT_EXPANDED) : Either.right(text)

/** For a secret that the API is given. */
export const refuseReference: Expand = (secret) =>
  isForeign(String(secret)) ? Either.left(NOT_EXPANDED) : refuseVariable(String(secret))

export const isReference = (secret: Secret): boolean => typeof secret !== "string" || secret.includes("${")

const withoutLineEnd = (text: string): string => text.replace(/\r?\n$/, "")

/** Undefined when it is unset or blank. */
export const readVariable = (name: string): Effect.Effect<string | undefined> =>
  Effect.match(Config.string(name), {
    onFailure: () => undefined,
    onSuccess: (value) => (value.trim() === "" ? undefined : withoutLineEnd(value))
  })

/** People paste a secret where its variable's name belongs, so only an upper-case name is quoted. */
export const unset = (name: string): string =>
  `the environment variable${/^[A-Z][A-Z\d_]{0,63}$/.test(name) ? ` ${name}` : ""} is unset or empty: set it`

type Finder = (value: unknown) => ReadonlyArray<Secret>

const finderOf = (ast: AST.AST): Finder => {
  if (isSecret(ast)) return (value) => (Array.isArray(value) ? [] : [value as Secret])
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
      onSuccess: withoutLineEnd,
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

/** Reads each variable that the texts name, once. What it holds is not expanded again. */
export const fetchVariables = (texts: ReadonlyArray<Secret>): Effect.Effect<Interpolate> =>
  Effect.map(readAll(texts.flatMap(variablesOf), readVariable, 1), (variables) => (text) => {
    if (!text.includes("${")) return Either.right(text)
    if (text.replaceAll(VARIABLE, "").includes("${")) return Either.left(MALFORMED)
    const missing = variablesOf(text).find((name) => variables.get(name) === undefined)
    return missing === undefined
      ? Either.right(text.replaceAll(VARIABLE, (_, name: string) => variables.get(name) ?? ""))
      : Either.left(unset(missing))
  })

/** Reads each variable and file that the references name, once. */
export const fetchReferences = (
  references: ReadonlyArray<Secret>,
  directory: string,
  stamps: Stamps
): Effect.Effect<Expand> =>
  Effect.gen(function* () {
    const paths = references.flatMap((secret) => (typeof secret !== "string" && "file" in secret ? [secret.file] : []))
    const files = yield* readAll(paths, (path) => readSecretFile(resolve(directory, path), stamps), FILES_AT_ONCE)
    const interpolate = yield* fetchVariables(references)
    return (secret) => {
      if (Redacted.isRedacted(secret)) return Either.right(Redacted.value(secret))
      if (typeof secret !== "string") {
        return "env" in secret ? interpolate(`\${${secret.env}}`) : (files.get(secret.file) ?? Either.right(""))
      }
      return isForeign(secret) ? Either.left(MALFORMED) : interpolate(secret)
    }
  })

/** The clear text of a value: `present` if it is the mask, else what it expands to. */
export const reveal = (
  expand: Expand,
  secret: Secret | undefined,
  present: string | undefined,
  field: Field
): string | undefined => {
  if (secret === undefined) return undefined
  if (secret === MASK)
    return present ?? field.reject(`is ${MASK}, but there is no present value to keep: give the value`)
  const text = Either.getOrElse(expand(secret), (cause) => field.reject(cause))
  return text?.trim() === "" ? field.reject("is empty: give a value") : text
}
