/** `StoredTargets` over a store: what each change must pass, and the row that it makes. */
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import * as Schema from "effect/Schema"
import { checkDestinations } from "../config/target/addresses.ts"
import { WEBHOOKS } from "../config/target/blocks.ts"
import { ConfigError, configError } from "../config/ConfigError.ts"
import { isSection } from "../config/schema/decode.ts"
import { excess } from "../config/file/limits.ts"
import { maskConfig, maskWebhooks } from "../config/masked.ts"
import type { Merged } from "../config/merge.ts"
import { pemChecker } from "../config/target/pem.ts"
import { Place } from "../config/schema/Place.ts"
import { MASK } from "../config/file/references.ts"
import { DELETED, readSubmission, rowName, SIGNING_KEY, type Submission } from "./rows.ts"
import type { Parts, RowWriter } from "./RowWriter.ts"
import type { StoredTargetsService } from "./StoredTargets.ts"
import { describe, Name } from "../config/schema/values.ts"

const isName = (name: string): boolean => Schema.is(Name)(name) && name === name.trim()

/** What each route's `GET` reports beside the settings. */
const isReported = (route: Submission["route"], key: string, value: unknown): boolean =>
  key === "source" ||
  key === "signed" ||
  (route === "target" ? key === "health" || key === "ledger" : key === "enabled" && value === true)

/** JSON's `null` leaves a setting out, and what a `GET` returned may be sent back as it is. */
const settingsIn = (body: Readonly<Record<string, unknown>>, route: Submission["route"]): Submission["body"] =>
  Object.fromEntries(Object.entries(body).filter(([key, value]) => value !== null && !isReported(route, key, value)))

export const makeProvisioning = (
  { cell, inEnvironment, sealer, store }: Parts,
  write: RowWriter["write"]
): StoredTargetsService => {
  const seal = (row: string, text: string): Effect.Effect<string, ConfigError> =>
    sealer === undefined
      ? configError("tollbell.master_key", "is needed to seal what is stored: set it, or TOLLBELL_MASTER_KEY")
      : Effect.succeed(sealer.seal(row, text))

  const validate = (name: string, submission: Submission, { file, live }: Merged) =>
    Effect.gen(function* () {
      const place = Place.root("body")
      const before = live.get(name)
      const context = { ...file.commons, present: before ?? file.entries.get(name), checkPems: pemChecker() }
      const entry = readSubmission(name, submission, context, place)
      const candidates = entry ? [{ destination: entry.target, before: before?.target, on: true, place }] : []
      yield* inEnvironment(Effect.suspend(() => checkDestinations(candidates)))
      if (!entry || place.problems.length > 0) return yield* new ConfigError({ problems: place.problems })
      return { ...submission, body: { ...submission.body, ...Redacted.value(entry.credentials) } }
    })

  const put = (name: string, route: Submission["route"], body: unknown) => {
    if (!isName(name))
      return Effect.fail(configError("name", `must be ${describe(Name.ast)}, and no space at either end`))
    if (!isSection(body)) return Effect.fail(configError("body", "must be a JSON object of the target's settings"))
    const problem = excess(body)
    if (problem !== undefined) return Effect.fail(configError("body", problem))
    return write(name, rowName(name), (present) =>
      Effect.flatMap(validate(name, { route, body: settingsIn(body, route) }, present), (submission) =>
        seal(rowName(name), JSON.stringify(submission))
      )
    ).pipe(Effect.asVoid)
  }

  const remove = (name: string) =>
    write(name, rowName(name), ({ file, live, stored }) => {
      const masksFile = file.entries.has(name) && (live.has(name) || stored.targets.has(name))
      return Effect.succeed(masksFile || (name === WEBHOOKS && stored.targets.has(name)) ? DELETED : undefined)
    })

  /** A pause ends with its target, so that a new one of that name does not start paused. Tells if the target was on. */
  const unpause =
    (name: string) =>
    ({ live }: Merged) =>
      Effect.as(live.has(name) && store.durable ? store.setPause(name, undefined) : Effect.void, live.has(name))

  const putSigningKey = (secret: string) =>
    write(WEBHOOKS, SIGNING_KEY, ({ stored }) => {
      const present = stored.rows.values.get(SIGNING_KEY)
      if (secret === MASK && present !== undefined) return Effect.succeed(present)
      return secret === MASK || secret.trim() === ""
        ? configError("secret", "is missing: give the key")
        : seal(SIGNING_KEY, secret)
    })

  return {
    put: (name, body) => put(name, "target", body),
    remove: (name) => Effect.flatMap(remove(name), unpause(name)),
    masked: (name) => Effect.map(cell.get, ({ live }) => live.get(name)?.masked),
    maskedConfig: Effect.map(cell.get, maskConfig),
    getWebhooks: Effect.map(cell.get, maskWebhooks),
    putWebhooks: (body) => put(WEBHOOKS, "webhooks", body),
    deleteWebhooks: Effect.asVoid(
      Effect.flatMap(
        write(WEBHOOKS, rowName(WEBHOOKS), () => Effect.succeed(DELETED)),
        unpause(WEBHOOKS)
      )
    ),
    putSigningKey: (secret) => Effect.asVoid(putSigningKey(secret)),
    deleteSigningKey: Effect.asVoid(write(WEBHOOKS, SIGNING_KEY, () => Effect.succeed(undefined)))
  }
}
