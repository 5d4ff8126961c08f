import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { StoreError } from "../store/Store.ts"
import type { ConfigError } from "../config/ConfigError.ts"
import { ApiTarget, ApiWebhooks, ShownWebhooks } from "../config/schema/schema.ts"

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

/** A configuration in its own spelling, as plain JSON, with `<redacted>` for every URL and secret. */
export type MaskedConfig = Readonly<Record<string, unknown>>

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
