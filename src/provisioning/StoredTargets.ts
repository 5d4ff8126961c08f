import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import * as Schema from "effect/Schema"
import * as Struct from "effect/Struct"
import { ConfigError, configError } from "../config/ConfigError.ts"
import { excess } from "../config/file/limits.ts"
import { MASK } from "../config/file/references.ts"
import type { LiveConfig } from "../config/live.ts"
import { maskConfig, type MaskedConfig } from "../config/masked.ts"
import { isSection } from "../config/schema/decode.ts"
import { Place } from "../config/schema/Place.ts"
import { ApiTarget, ApiWebhooks, ShownWebhooks } from "../config/schema/schema.ts"
import { describe, Name } from "../config/schema/values.ts"
import { checkDestinations } from "../config/target/addresses.ts"
import { WEBHOOKS } from "../config/target/blocks.ts"
import { pemChecker } from "../config/target/pem.ts"
import type { StoreError, StoreService } from "../store/Store.ts"
import { DELETED, readSubmission, rowName, SIGNING_KEY, type Submission } from "./codec.ts"
import type { Rows } from "./Rows.ts"
import type { Sealer } from "./seal.ts"

/**
 * A target as `put` takes it and `masked` gives it. It is for documenting the API: hand `put` the body undecoded,
 * because it takes more spellings, and because a Schema's own errors quote their input.
 */
export const TargetBody: Schema.Schema<typeof ApiTarget.Encoded> = Schema.encodedBoundSchema(ApiTarget)
export type TargetBody = typeof TargetBody.Type

/** What `putWebhooks` takes; like `TargetBody`, for documenting the API. */
export const WebhooksBody: Schema.Schema<typeof ApiWebhooks.Encoded> = Schema.encodedBoundSchema(ApiWebhooks)

/** LUMEN's view of the target named `webhooks`, which `putWebhooks` takes back. It has no settings while it is off. */
export const WebhooksView: Schema.Schema<typeof ShownWebhooks.Encoded> = Schema.encodedBoundSchema(ShownWebhooks)
export type WebhooksView = typeof WebhooksView.Type

/** Validated, then stored, then applied in this process. After a `ConfigError` nothing has changed. */
type Change<A = void> = Effect.Effect<A, ConfigError | StoreError>

export interface StoredTargetsService {
  /** Creates or replaces a target. `<redacted>` keeps the present value, also one that came from the file. */
  readonly put: (name: string, body: unknown) => Change
  /** Turns a target off, also one from the file. False if no target of that name is on. */
  readonly remove: (name: string) => Change<boolean>
  /** The settings of a target that is on, defaults filled in, as a body that `put` takes. */
  readonly masked: (name: string) => Effect.Effect<TargetBody | undefined>
  /** The live configuration, as `reload` takes it. Stored targets are listed apart, under `stored_targets`. */
  readonly maskedConfig: Effect.Effect<MaskedConfig>

  readonly getWebhooks: Effect.Effect<WebhooksView>
  /** Replaces every setting of the target named `webhooks`. It needs no subject filter. */
  readonly putWebhooks: (body: unknown) => Change
  readonly deleteWebhooks: Change
  /** Stores the key that `webhooks` signs with when neither its settings nor `signing_key_env` give one. */
  readonly putSigningKey: (secret: string) => Change
  readonly deleteSigningKey: Change
}

/** The targets that the admin API provisions. They live in the store, sealed, and win over the file's. */
export class StoredTargets extends Context.Tag("tollbell/StoredTargets")<StoredTargets, StoredTargetsService>() {}

const isName = (name: string): boolean => Schema.is(Name)(name) && name === name.trim()

/** What each route's `GET` reports beside the settings. */
const isReported = (route: Submission["route"], key: string, value: unknown): boolean =>
  key === "source" ||
  key === "signed" ||
  (route === "target" ? key === "health" || key === "ledger" : key === "enabled" && value === true)

/** JSON's `null` leaves a setting out, and what a `GET` returned may be sent back as it is. */
const settingsIn = (body: Readonly<Record<string, unknown>>, route: Submission["route"]): Submission["body"] =>
  Object.fromEntries(Object.entries(body).filter(([key, value]) => value !== null && !isReported(route, key, value)))

interface Options {
  readonly store: StoreService
  readonly sealer: Sealer | undefined
  readonly live: LiveConfig
  readonly rows: Rows
}

export const makeStoredTargets = ({ live, rows, sealer, store }: Options): StoredTargetsService => {
  const { merged } = live
  const running = (name: string) => merged.targets.get(name)?.running
  const isStored = (name: string): boolean => rows.get(rowName(name)) !== undefined

  const writeRow = (row: string, decide: () => Effect.Effect<string | undefined, ConfigError>): Change =>
    rows.write(Effect.map(Effect.suspend(decide), (value) => [undefined, new Map([[row, value]])]))

  const seal = (row: string, text: string): Effect.Effect<string, ConfigError> =>
    sealer === undefined
      ? configError("tollbell.master_key", "is needed to seal what is stored: set it, or TOLLBELL_MASTER_KEY")
      : Effect.succeed(sealer.seal(row, text))

  const validate = (name: string, submission: Submission) =>
    Effect.gen(function* () {
      const place = Place.root("body")
      const before = running(name)
      const { commons, entries } = merged.file
      const context = { ...commons, present: before ?? entries.get(name), checkPems: pemChecker() }
      const entry = readSubmission(name, submission, context, place)
      const candidates = entry ? [{ target: entry.target, before: before?.target, on: true, place }] : []
      yield* live.inEnvironment(Effect.suspend(() => checkDestinations(candidates)))
      if (!entry || place.problems.length > 0) return yield* new ConfigError({ problems: place.problems })
      return { ...submission, body: { ...submission.body, ...Redacted.value(entry.credentials) } }
    })

  const put = (name: string, route: Submission["route"], body: unknown): Change => {
    if (!isName(name)) return configError("name", `must be ${describe(Name.ast)}, and no space at either end`)
    if (!isSection(body)) return configError("body", "must be a JSON object of the target's settings")
    const problem = excess(body)
    if (problem !== undefined) return configError("body", problem)
    return writeRow(rowName(name), () =>
      Effect.flatMap(validate(name, { route, body: settingsIn(body, route) }), (submission) =>
        seal(rowName(name), JSON.stringify(submission))
      )
    )
  }

  /** `keepsOff` says whether a row must stay, to keep the file's target of that name off. */
  const remove = (name: string, keepsOff: () => boolean): Change<boolean> =>
    rows
      .write(Effect.sync(() => [!!running(name), new Map([[rowName(name), keepsOff() ? DELETED : undefined]])]))
      // A pause ends with its target, so that a new one of that name does not start paused.
      .pipe(Effect.tap((wasOn) => (wasOn && store.durable ? store.setPause(name, undefined) : Effect.void)))

  const getWebhooks = Effect.sync((): WebhooksView => {
    const entry = running(WEBHOOKS)
    if (!entry) return { enabled: false, source: isStored(WEBHOOKS) ? "database" : "none", signed: false }
    const { masked, target } = entry
    return {
      enabled: true,
      source: target.source,
      signed: target.secrets.length > 0,
      ...Struct.omit(masked, "name", "max_queue", "timeout"),
      channel_capacity: target.maxQueue,
      timeout_ms: target.timeoutMs,
      max_attempts: target.retry.maxAttempts,
      retry_base_ms: target.retry.initialDelayMs,
      retry: { max_delay: masked.retry?.max_delay }
    }
  })

  return {
    put: (name, body) => put(name, "target", body),
    remove: (name) =>
      remove(name, () =>
        isStored(name) ? name === WEBHOOKS || merged.file.entries.has(name) : running(name) !== undefined
      ),
    masked: (name) => Effect.sync(() => running(name)?.masked),
    maskedConfig: Effect.sync(() =>
      maskConfig(
        merged.file,
        [...merged.targets.values()].flatMap((each) => (each.override && each.running) ?? [])
      )
    ),
    getWebhooks,
    putWebhooks: (body) => put(WEBHOOKS, "webhooks", body),
    deleteWebhooks: Effect.asVoid(remove(WEBHOOKS, () => true)),
    putSigningKey: (secret) =>
      writeRow(SIGNING_KEY, () => {
        const present = rows.get(SIGNING_KEY)
        if (secret === MASK && present !== undefined) return Effect.succeed(present)
        return secret === MASK || secret.trim() === ""
          ? configError("secret", "is missing: give the key")
          : seal(SIGNING_KEY, secret)
      }),
    deleteSigningKey: writeRow(SIGNING_KEY, () => Effect.succeed(undefined))
  }
}
