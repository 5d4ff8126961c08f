/** The store's memory of the names that were given to the file's unnamed targets. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import { type ConfigError, configError } from "../config/ConfigError.ts"
import type { FileConfig } from "../config/load.ts"
import { mergeNames, Names } from "../config/target/names.ts"
import type { StoreError, StoreService } from "../store/Store.ts"

export const NAMES_ROW = "names"

const decode = Schema.decodeUnknownOption(Schema.parseJson(Names))

export const namesIn = (text: string | undefined): Names => Option.getOrElse(decode(text), () => [])

/** The row's new text, if the file changes it. With all its targets off, the store is left alone. */
export const namesRow = ({ definitions, names }: FileConfig, text: string | undefined): string | undefined => {
  const sorted = (all: Names) => all.map((each) => JSON.stringify(each)).toSorted()
  const [before, after] = [namesIn(text), mergeNames(names, namesIn(text))]
  const isInUse = names.some(({ name }) => definitions.get(name)?.on)
  return isInUse && sorted(before).join() !== sorted(after).join() ? JSON.stringify(after) : undefined
}

/** A version 1 store does not say which URL a name had, and a guess could send one customer's backlog to another. */
export const refuseIfUnclear = (
  { definitions, names }: FileConfig,
  stored: Names,
  store: StoreService
): Effect.Effect<void, ConfigError | StoreError> =>
  Effect.gen(function* () {
    const seen = new Set(stored.map(({ host }) => host))
    for (const { host, name } of names) {
      const definition = definitions.get(name)
      if (seen.has(host) || definitions.has(host) || !definition?.on || !definition.isUnnamed) continue
      seen.add(host)
      if ((yield* store.history({ target: host }, { limit: 1 })).length === 0) continue
      const mend = `give \`name: ${host}\` to the one that they are for, or other names to all`
      const message = `is needed: several targets share this host, and the store has events for one of them; ${mend}`
      return yield* configError(`${definition.path}.name`, message)
    }
  })
