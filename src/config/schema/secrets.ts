/** The ways in which a secret can be written. */
import * as Option from "effect/Option"
import * as Redacted from "effect/Redacted"
import * as Schema from "effect/Schema"
import * as AST from "effect/SchemaAST"
import { describe, value } from "./annotations.ts"
import { toText } from "./tidy.ts"
import { Variable } from "./values.ts"

/** A value that may be secret: text, text that holds `${VAR}`, a pointer to a variable or a file, or the value itself. */
export type Secret = string | { readonly env: string } | { readonly file: string } | Redacted.Redacted

/** Only a program can give one, so the JSON Schema has none. */
const RedactedText = Schema.declare(
  (input): input is Redacted.Redacted => Redacted.isRedacted(input) && typeof Redacted.value(input) === "string",
  { [AST.SurrogateAnnotationId]: AST.neverKeyword }
)

export const Secret: Schema.Schema<Secret> = value(
  Schema.Union(
    Schema.String,
    Schema.Struct({ env: Variable }),
    Schema.Struct({ file: Schema.NonEmptyString }),
    RedactedText
  ),
  "text, ${VAR}, { env: VAR } or { file: PATH }",
  toText
).annotations({ identifier: "Secret" })

export const isSecret = (ast: AST.AST): boolean => Option.contains(AST.getIdentifierAnnotation(ast), "Secret")

/** What the API takes in place of a `Secret`. */
export const Verbatim: Schema.Schema<string> = value(Schema.String, "text: the API follows no reference")

export const oneOrMany = <A>(secret: Schema.Schema<A>): Schema.Schema<A | ReadonlyArray<A>> =>
  value(Schema.Union(secret, Schema.Array(secret)), `one value or a list, each ${describe(secret.ast)}`, (input) =>
    Array.isArray(input) ? input.map(toText) : toText(input)
  )
