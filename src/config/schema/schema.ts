/**
 * The shape of a configuration, as it is written. Defaults and rules that span fields come later.
 *
 * These Schemas carry no type annotation because they are where the types come from.
 */
import type { NonEmptyArray } from "effect/Array"
import * as Record from "effect/Record"
import * as Schema from "effect/Schema"
import { builtinFormats, destinationFields, destinationSharedFields } from "../../destinations/all.ts"
import { scopes } from "../../events/Signal.ts"
import { referenceFinder } from "../file/references.ts"
import { neverBlank } from "./annotations.ts"
import { WrittenBudget } from "./budgets.ts"
import { DAY_MS } from "./durations.ts"
import { Secret, Verbatim } from "./secrets.ts"
import { Threshold } from "./thresholds.ts"
import * as Value from "./values.ts"
import { duration, Flag, oneOf, optional, orOff, whole } from "./values.ts"

const listOf = <A, I>(schema: Schema.Schema<A, I>) => optional(Schema.Array(schema))

const TEN_YEARS_MS = 3650 * DAY_MS

const Attempts = whole(1, 1_000_000)
const Capacity = whole(1, 100_000_000)
const Concurrency = whole(1, 10_000)

/** A program can add formats, so the built-in ones are only examples. */
const FormatName = Value.Name.annotations({ examples: builtinFormats.map(({ name }) => name) as NonEmptyArray<string> })

/** A filter whose last id was commented out would otherwise open the target to every customer's events. */
const Ids = neverBlank(Schema.Array(Value.Id), "list the ids, or remove it")

/** `batch: null` reads as "none", and must not change the bodies that a receiver gets. */
const Batch = neverBlank(
  Schema.Struct({ max_events: optional(whole(1, 1000)), max_wait: optional(duration(0, 60_000)) }),
  "write {} to send batches, or remove it"
)

/** What `notifications` sets for all targets, and a target for itself. */
export const Shared = Schema.Struct({
  thresholds: listOf(Threshold),
  max_queue: optional(Capacity),
  concurrency: optional(Concurrency),
  shutdown: optional(Schema.Struct({ drain: optional(duration(0)), in_flight: optional(oneOf("finish", "abort")) })),
  retry: optional(
    Schema.Struct({
      max_attempts: optional(Attempts),
      initial_delay: optional(duration(1)),
      max_delay: optional(duration(1))
    })
  )
})

const targetFields = <S>(secret: Schema.Schema<S>) => ({
  name: optional(Value.Name),
  format: optional(FormatName),
  ...destinationFields(secret),
  events: listOf(Value.EventPattern),
  keys: optional(Ids),
  teams: optional(Ids),
  groups: optional(Ids),
  users: optional(Ids),
  end_users: optional(Ids),
  organizations: optional(Ids),
  time_zone: optional(Value.TimeZone),
  timeout: optional(duration(1)),
  propagate_trace: optional(Flag),
  ...Shared.fields,
  batch: optional(Batch),
  on_jump: optional(oneOf("each", "highest")),
  retry_on: optional(oneOf("all", "transient")),
  max_retry_after: optional(orOff(duration(0))),
  probe_after: optional(orOff(whole(0))),
  rate_limit: optional(orOff(Value.Rate))
})

const lumenFields = {
  signing_key_env: optional(Value.Variable),
  channel_capacity: optional(Capacity),
  timeout_ms: optional(whole(1, 24 * DAY_MS)),
  max_attempts: optional(Attempts),
  retry_base_ms: optional(whole(1, 24 * DAY_MS))
}

const fileFields = targetFields(Secret)

const Webhooks = Schema.Struct({ enabled: optional(Flag), ...fileFields, ...lumenFields })

const AlertWebhook = Schema.Struct({ enabled: optional(Flag), ...fileFields, secret: fileFields.signing_secret })

const EventType = Schema.Struct({
  description: Value.Sentence,
  example: optional(Value.Json),
  internal: optional(Flag)
})

const Price = Schema.Struct({
  input: Value.Price,
  output: Value.Price,
  cached_input: optional(Value.Price),
  cache_write: optional(Value.Price)
})

const Brand = Schema.Struct({ name: optional(Value.Label), url: optional(Value.Link), logo_url: optional(Value.Link) })

const Templates = Schema.Struct({ subject: optional(Value.Template), text: optional(Value.Template) })

const Notifications = Schema.Struct({
  enabled: optional(Flag),
  router_id: optional(Value.Name),
  cooldown: optional(duration(0, TEN_YEARS_MS)),
  reorder_window: optional(duration(0, DAY_MS)),
  failing_after: optional(duration(0, TEN_YEARS_MS)),
  quota_low_fraction: optional(Value.Fraction),
  max_subjects: optional(whole(1, 16_000_000)),
  prices: optional(Schema.Record({ key: Schema.String, value: Price })),
  budgets: listOf(WrittenBudget),
  allowed_networks: listOf(Value.Network),
  event_types: optional(Schema.Record({ key: Schema.String, value: EventType })),
  time_zone: optional(Value.TimeZone),
  brand: optional(Brand),
  templates: optional(Schema.Record({ key: Schema.String, value: Templates })),
  ...destinationSharedFields,
  ...Shared.fields,
  targets: listOf(Schema.Struct(fileFields))
})

const Alerts = Schema.Struct({
  enabled: optional(Flag),
  evaluation_interval: optional(duration(1)),
  cooldown: optional(duration(0, TEN_YEARS_MS)),
  history_limit: optional(whole(0, 1_000_000)),
  webhook_timeout: optional(duration(1)),
  webhook_max_concurrent: optional(Concurrency),
  webhook_queue: optional(Capacity),
  webhook_retry_attempts: optional(Attempts),
  webhook_retry_backoff: optional(duration(1)),
  thresholds: optional(
    Schema.Struct({
      worker_down_for: optional(orOff(duration(0))),
      circuit_open: optional(Flag),
      queue_depth: optional(orOff(whole(0))),
      queue_wait: optional(orOff(duration(0))),
      vram_percent: optional(orOff(Value.Percent)),
      storage_bytes: optional(orOff(whole(0))),
      quota_remaining_percent: optional(orOff(Value.Percent)),
      oom: optional(Flag),
      silent_for: optional(orOff(duration(0))),
      unpriced_model: optional(Flag)
    })
  ),
  webhooks: listOf(AlertWebhook)
})

const Process = Schema.Struct({
  store: optional(Secret),
  deliver: optional(Flag),
  host: optional(Value.Name),
  port: optional(whole(0, 65_535)),
  master_key: optional(Secret),
  previous_master_key: optional(Secret),
  ingest_token: optional(Secret),
  retention: optional(duration(1, TEN_YEARS_MS)),
  trace_subjects: optional(
    Schema.Struct(Record.fromIterableWith(scopes, (scope) => [scope, optional(Value.Attribute)]))
  ),
  plugins: listOf(Schema.String.annotations({ description: "a package, or the path of a module" })),
  portal: optional(
    Schema.Struct({
      name: optional(Value.Label),
      url: optional(Value.Url),
      return_url: optional(Value.Link),
      max_targets: optional(whole(0, 100)),
      formats: optional(neverBlank(Schema.Array(FormatName), "list the formats, or remove it")),
      allowed_networks: listOf(Value.Network)
    })
  ),
  otlp: optional(Schema.Struct({ endpoint: Secret, headers: fileFields.headers }))
})

/** The sections that Tollbell reads. */
export const Document = Schema.Struct({
  notifications: optional(Notifications),
  webhooks: optional(Webhooks),
  alerts: optional(Alerts),
  tollbell: optional(Process)
})
export type Document = typeof Document.Type

export const referencesOf: (document: Document) => ReadonlyArray<Secret> = referenceFinder(Document)

const apiFields = targetFields(Verbatim)

export const ApiTarget = Schema.Struct({ ...apiFields, signing_key_env: lumenFields.signing_key_env })

/** A target as the API takes and shows it. */
export type TargetBody = typeof ApiTarget.Encoded

export const ApiWebhooks = Schema.Struct({ ...apiFields, ...lumenFields })

/** A target from any block. Even `url` may be missing, once that has been reported. */
export type WrittenTarget = Partial<typeof Webhooks.Type & typeof AlertWebhook.Type>
