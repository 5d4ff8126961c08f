/** Stored targets as the store's settings hold them: the body that the API took, masks restored, sealed whole. */
import * as Either from "effect/Either"
import * as Redacted from "effect/Redacted"
import { ordinary, WEBHOOKS, webhooksBlock } from "../config/target/blocks.ts"
import type { Problem } from "../config/ConfigError.ts"
import { decoder } from "../config/schema/decode.ts"
import { type Commons, type Entry, readEntry } from "../config/target/Entry.ts"
import { type CheckPems, pemChecker } from "../config/target/pem.ts"
import { Place } from "../config/schema/Place.ts"
import { verbatim } from "../config/file/references.ts"
import { ApiTarget, ApiWebhooks } from "../config/schema/schema.ts"
import type { Sealer } from "./seal.ts"
import type { Change, Override } from "../config/merge.ts"
import { targetPath } from "../config/warnings.ts"

const TARGET = "target:"

export const SIGNING_KEY = "signing-key"

/** The value of a row that keeps the file's target of that name off. */
export const DELETED = "deleted"

export const rowName = (target: string): string => TARGET + target

/** By row name. `undefined` deletes a row. */
export type RowChanges = ReadonlyMap<string, string | undefined>

/** What the API was given, and by which route. Defaults are left open, so that they follow the file. */
export interface Submission {
  readonly route: "target" | "webhooks"
  readonly body: Readonly<Record<string, unknown>>
}

const decoders = { target: decoder(ApiTarget), webhooks: decoder(ApiWebhooks) }

export const readSubmission = (
  name: string,
  { body, route }: Submission,
  context: Commons & { readonly present?: Entry | undefined; readonly checkPems: CheckPems },
  place: Place
): Entry | undefined => {
  const written = decoders[route](body, place)
  if ((written.name ?? name) !== name) place.at("name").problem("differs from the name in the path: leave it out")
  if (name !== WEBHOOKS && "signing_key_env" in written) {
    place.at("signing_key_env").problem(`is only for the target named ${WEBHOOKS}: give signing_secret`)
  }
  const surroundings = { ...context, origin: "api", expand: verbatim, present: () => context.present } as const
  const block = route === "webhooks" ? webhooksBlock : ordinary
  return readEntry({ ...written, name }, block, surroundings, place, route === "target")
}

const unsealable = (sealer: Sealer | undefined): Problem => ({
  path: "tollbell.master_key",
  message: `${sealer ? "does not open" : "is needed for"} the sealed settings in the store: set it, or TOLLBELL_MASTER_KEY, to the key that they were stored under. Nothing was changed`
})

/** What some rows mean for the live configuration. */
export const changeOf = (rows: RowChanges, sealer: Sealer | undefined): Change => {
  const checkPems = pemChecker()
  const open = (row: string, sealed: string): Either.Either<string, Problem> =>
    Either.fromNullable(sealer?.open(row, sealed), () => unsealable(sealer))

  const overrideOf =
    (name: string, sealed: string): Override =>
    (commons) => {
      if (sealed === DELETED) return Either.right(undefined)
      const text = open(rowName(name), sealed)
      if (Either.isLeft(text)) return Either.left([text.left])
      const root = Place.root("body")
      const entry = readSubmission(name, JSON.parse(text.right), { ...commons, checkPems }, root)
      if (root.problems.length === 0) return Either.right(entry)
      return Either.left(
        root.problems.map(({ message, path }) => ({ path: `stored ${targetPath(name)}: ${path}`, message }))
      )
    }

  const overrides = new Map<string, Override | undefined>()
  for (const [row, sealed] of rows) {
    const name = row.slice(TARGET.length)
    if (row.startsWith(TARGET)) overrides.set(name, sealed === undefined ? undefined : overrideOf(name, sealed))
  }
  if (!rows.has(SIGNING_KEY)) return { overrides }
  const key = rows.get(SIGNING_KEY)
  const signingKey = key === undefined ? Either.right(undefined) : Either.map(open(SIGNING_KEY, key), Redacted.make)
  return { overrides, signingKey }
}
