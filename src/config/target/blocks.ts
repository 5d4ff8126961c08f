/** What sets a target apart by where it is written. Every block's own keys become those of an ordinary target. */
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import type { Field } from "../schema/Field.ts"
import { overlay } from "./policy.ts"
import type { Document, WrittenTarget } from "../schema/schema.ts"

/** The name of LUMEN's one target. */
export const WEBHOOKS = "webhooks"

export interface Block {
  /** Yields to what `notifications` says. */
  readonly defaults: WrittenTarget
  /** The default of `max_queue`. It is not among `defaults`, since a written one also bounds once-only events. */
  readonly maxQueue?: number
  /** Yields only to what the target says. */
  readonly settings: WrittenTarget
}

export const ordinary: Block = { defaults: {}, settings: {} }

export const webhooksBlock: Block = {
  defaults: {},
  settings: { name: WEBHOOKS, format: "lumen", retry_on: "transient", shutdown: { drain: 0, in_flight: "abort" } }
}

/** Drops the keys that hold `undefined`, which would hide the layer below. */
export const given = <A extends object>(fields: A): A =>
  Record.filter(fields as Record<string, unknown>, Predicate.isNotUndefined) as A

export const alertsBlock = (alerts: Document["alerts"] = {}): Block => ({
  defaults: { concurrency: 4 },
  maxQueue: 1024,
  settings: given({
    format: "ollama-gateway",
    timeout: alerts.webhook_timeout,
    concurrency: alerts.webhook_max_concurrent,
    max_queue: alerts.webhook_queue,
    retry: given({ max_attempts: alerts.webhook_retry_attempts, initial_delay: alerts.webhook_retry_backoff })
  })
})

const synonyms: ReadonlyArray<readonly [keyof WrittenTarget, string, (written: WrittenTarget) => unknown]> = [
  ["channel_capacity", "max_queue", (written) => written.max_queue],
  ["timeout_ms", "timeout", (written) => written.timeout],
  ["max_attempts", "retry.max_attempts", (written) => written.retry?.max_attempts],
  ["retry_base_ms", "retry.initial_delay", (written) => written.retry?.initial_delay],
  ["secret", "signing_secret", (written) => written.signing_secret],
  ["signing_key_env", "signing_secret", (written) => written.signing_secret]
]

export const withoutShorthands = (written: WrittenTarget, field: Field): WrittenTarget => {
  for (const [key, synonym, read] of synonyms) {
    if (key in written && read(written) !== undefined) field.at(key).problem(`sets the same as ${synonym}: keep one`)
  }
  const retry = given({ max_attempts: written.max_attempts, initial_delay: written.retry_base_ms })
  return overlay(given({ max_queue: written.channel_capacity, timeout: written.timeout_ms, retry }), written)
}
