/** Text to plain data. A parser's own error shows the source, so only its position and fixed words are passed on. */
import { extname } from "node:path"
import * as Effect from "effect/Effect"
import type { LoadOptions } from "js-yaml"
import { MAX_BYTES, MAX_DEPTH, tooDeep } from "./limits.ts"

/** `sections` are the top-level keys that Tollbell reads. The others belong to the host. */
type Parser = (text: string, sections: ReadonlyArray<string>) => Effect.Effect<unknown, string>

const mendFor = (reason: string, mends: ReadonlyArray<readonly [RegExp, string]>): string | undefined =>
  mends.find(([pattern]) => pattern.test(reason))?.[1]

/** What pasting leaves behind. It is hard to see, so it is named first when it is on the line at fault. */
const pasteMends = [
  [/^```/m, "remove the Markdown fence around it"],
  [/[\u00a0\u2007\u202f\u3000]/, "replace the non-breaking space with a plain one"],
  [/[“”‘’]/, "replace the curly quotes with straight ones"],
  [/\r[^\n]/, "end its lines with LF or CRLF, not CR alone"]
] as const

const invalid = (language: string, text: string, line: number | undefined, mend: string): string => {
  const suspect = line === undefined ? text : text.split("\n", line).slice(-2).join("\n")
  return `is not valid ${language}${line === undefined ? "" : ` at line ${line}`}: ${mendFor(suspect, pasteMends) ?? mend}`
}

const duplicate = "a key is given twice: keep one"

const yamlMends = [
  [/^duplicated mapping key/, duplicate],
  [/^nesting exceeded/, `it ${tooDeep}`],
  [/^merge keys exceeded/, "it merges too many keys with <<: write them out"],
  [/^tab characters/, "indent with spaces, not tabs"],
  [/^unexpected end of/, "a quote or bracket is not closed"],
  [/alias|anchor|tag/, "put quotes around a value that begins with *, & or !"],
  [/flow collection/, "inside [ ] or { }, put commas between items and quotes around ${VAR}"],
  [/non-printable|null byte/, "it holds control characters: save it as UTF-8 text"]
] as const

/**
 * Stands for a value under a tag, such as `!include`. The host's own keys may have those, so only the decoder objects.
 * As a symbol it passes for no value, section or list, and cannot be merged with `<<`.
 */
export const TAGGED: unique symbol = Symbol("tagged")

/** A key may repeat in the host's sections, as its own parser may allow. js-yaml's `json` flag is what permits it. */
const repeatsOnlyOutside = (sections: ReadonlyArray<string>): LoadOptions["listener"] => {
  let depth = 0
  let topLevel: number | undefined
  return (event, state) => {
    if (event === "open") return void depth++
    // The first node of a document to close is its first key.
    topLevel ??= depth
    if (depth === topLevel && typeof state.result === "string") state.json = !sections.includes(state.result)
    if (--depth === 0) topLevel = undefined
  }
}

/** Every scalar stays text until its Schema reads it, so that the id `007` and the team `no` survive. */
const yamlAs =
  (language: string): Parser =>
  (text, sections) =>
    Effect.gen(function* () {
      const { FAILSAFE_SCHEMA, loadAll, Type, YAMLException } = yield* Effect.promise(() => import("js-yaml"))
      const implicit = [
        new Type("tag:yaml.org,2002:null", {
          kind: "scalar",
          resolve: (scalar: string | null) => /^(~|null|Null|NULL)$/.test(scalar ?? "~"),
          construct: () => null
        }),
        new Type("tag:yaml.org,2002:merge", { kind: "scalar", resolve: (scalar) => scalar === "<<" })
      ]
      const explicit = (["scalar", "sequence", "mapping"] as const).map(
        (kind) => new Type("", { kind, multi: true, construct: () => TAGGED })
      )
      const options = {
        schema: FAILSAFE_SCHEMA.extend({ implicit, explicit }),
        listener: repeatsOnlyOutside(sections),
        maxDepth: MAX_DEPTH * 2,
        maxTotalMergeKeys: MAX_BYTES / 16
      }
      const [first, ...more] = yield* Effect.try({
        // A `---` with nothing after it opens an empty document.
        try: () => loadAll(text, null, options).filter((document) => document != null),
        catch: (error) => {
          const { mark, reason } = error instanceof YAMLException ? error : { mark: undefined, reason: "" }
          const mend = mendFor(reason, yamlMends) ?? "check the indentation, the quotes and the space after each colon"
          return invalid(language, text, mark && mark.line + 1, mend)
        }
      })
      return more.length > 0 ? yield* Effect.fail("holds several documents: keep one") : first
    })

const tomlMends = [
  [/redefine/, duplicate],
  [/nested/, `it ${tooDeep}`],
  [/escape/, "write a backslash as \\\\, or use single quotes"]
] as const

const toml: Parser = (text) =>
  Effect.flatMap(
    Effect.promise(() => import("smol-toml")),
    ({ parse, TomlError }) =>
      Effect.try({
        try: () => parse(text, { integersAsBigInt: "asNeeded", maxDepth: MAX_DEPTH * 2 }),
        catch: (error) => {
          const { line, message } = error instanceof TomlError ? error : { line: undefined, message: "" }
          const mend = mendFor(message.split("\n", 1).join(), tomlMends)
          return invalid(
            "TOML",
            text,
            line,
            mend ?? "write key = value, with quotes around text, and close every bracket"
          )
        }
      })
  )

/** `JSON.parse` judges the syntax, but lets a repeated key win and rounds a long id. Read as YAML, neither happens. */
const json: Parser = (text, sections) =>
  Effect.try({
    try: () => JSON.parse(text),
    catch: (error) => {
      const position = / JSON at position (\d+)/.exec(String(error))?.[1]
      const line = position === undefined ? undefined : text.slice(0, Number(position)).split("\n").length
      return invalid(
        "JSON",
        text,
        line,
        "use double quotes, close every bracket, and remove comments, NaN and trailing commas"
      )
    }
  }).pipe(Effect.zipRight(yamlAs("JSON")(text, sections)))

const parsers = new Map([
  [".yaml", yamlAs("YAML")],
  [".yml", yamlAs("YAML")],
  [".toml", toml],
  [".json", json]
])

/** Fails with the end of a sentence that begins with the file's name. */
export const parseFile = (
  path: string,
  text: string,
  sections: ReadonlyArray<string>
): Effect.Effect<unknown, string> => {
  const parser = parsers.get(extname(path).toLowerCase())
  if (parser === undefined) return Effect.fail("is of no known type: end its name in .yaml, .yml, .toml or .json")
  // A file is empty for a moment while it is being rewritten, and that must not turn everything off.
  return text.trim() === "" ? Effect.fail("is empty: add a section, such as notifications") : parser(text, sections)
}
