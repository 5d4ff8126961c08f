/** What a command has to know about a server before, or without, building its pipeline. */
import * as Effect from "effect/Effect"
import { ConfigError } from "../config/ConfigError.ts"
import { Field } from "../config/schema/Field.ts"
import { keyFallbacks, type Overrides, readProcess } from "../config/schema/process.ts"
import { referencesOf } from "../config/schema/schema.ts"
import { fetchReferences } from "../config/file/references.ts"
import type { ProcessSettings } from "../config/Settings.ts"
import { directoryOf, readDocument, type Source } from "../config/file/source.ts"

export const serverOptions = (file: string | undefined): Source => (file === undefined ? { config: {} } : { file })

/**
 * The `tollbell` section alone. It resolves no name, and only a fault in one of the `needed` keys fails it, so that an
 * operator's shell does not need the server's other secrets.
 */
export const processSettings = (
  options: Source & Overrides,
  needed: ReadonlyArray<string>
): Effect.Effect<ProcessSettings, ConfigError> =>
  Effect.gen(function* () {
    const [root, stamps] = [Field.root("configuration"), new Map()]
    const { tollbell } = (yield* readDocument(options, stamps, root)).document
    const expand = yield* fetchReferences(referencesOf({ tollbell }), directoryOf(options), stamps)
    const fallbacks = yield* keyFallbacks()
    const settings = readProcess(tollbell, { ...options, expand, fallbacks }, undefined, root)
    const problems = root.problems.filter(({ path }) => needed.some((key) => path === `tollbell.${key}`))
    return problems.length > 0 ? yield* new ConfigError({ problems }) : settings
  })
