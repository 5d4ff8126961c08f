/** How a target is delivered to. Whatever is written beats any default, and the nearest of what is written wins. */
import * as Either from "effect/Either"
import type { Format } from "../../destinations/Format.ts"
import { parseRate, spellDuration, spellRate } from "../schema/durations.ts"
import type { Field } from "../schema/Field.ts"
import type { TargetBody, WrittenTarget } from "../schema/schema.ts"
import type { Target } from "../Settings.ts"

const HOUR_MS = 3_600_000

type Policy = Pick<
  Target,
  | "timeoutMs"
  | "propagateTrace"
  | "maxQueue"
  | "concurrency"
  | "shutdown"
  | "retry"
  | "onJump"
  | "retryOn"
  | "maxRetryAfterMs"
  | "probeAfter"
  | "spacingMs"
>

/** Later layers win, key by key. */
export const overlay = (...layers: ReadonlyArray<WrittenTarget>): WrittenTarget =>
  Object.assign({}, ...layers, {
    retry: Object.assign({}, ...layers.map(({ retry }) => retry)),
    shutdown: Object.assign({}, ...layers.map(({ shutdown }) => shutdown))
  })

export const checkRetry = ({ retry }: Pick<WrittenTarget, "retry">, field: Field): void => {
  if ((retry?.initial_delay ?? 0) > (retry?.max_delay ?? Infinity)) {
    field.at("retry").at("max_delay").problem("is shorter than initial_delay: raise it, or lower that")
  }
}

export const policyOf = (written: WrittenTarget, { defaults }: Format, durable: boolean): Policy => {
  const { retry, shutdown } = written
  const initialDelayMs = retry?.initial_delay ?? defaults?.initialDelayMs ?? 500
  const maxDelayMs = retry?.max_delay ?? (durable ? HOUR_MS : Math.max(30_000, defaults?.initialDelayMs ?? 0))
  return {
    timeoutMs: written.timeout ?? defaults?.timeoutMs ?? 5000,
    propagateTrace: written.propagate_trace ?? false,
    maxQueue: written.max_queue ?? 10_000,
    concurrency: written.concurrency ?? 16,
    shutdown: { drainMs: shutdown?.drain ?? 5000, inFlight: shutdown?.in_flight ?? "finish" },
    retry: {
      maxAttempts: retry?.max_attempts ?? (durable ? 80 : 3),
      initialDelayMs: Math.min(initialDelayMs, maxDelayMs),
      maxDelayMs
    },
    onJump: written.on_jump ?? defaults?.onJump ?? "each",
    retryOn: written.retry_on ?? defaults?.retryOn ?? "all",
    maxRetryAfterMs: written.max_retry_after ?? HOUR_MS,
    probeAfter: written.probe_after ?? (durable ? 20 : 0),
    spacingMs: written.rate_limit ?? Either.getOrElse(parseRate(defaults?.rateLimit ?? "0"), () => 0)
  }
}

export const spellPolicy = ({ retry, shutdown, ...policy }: Policy): Omit<TargetBody, "url"> => ({
  timeout: spellDuration(policy.timeoutMs),
  propagate_trace: policy.propagateTrace,
  max_queue: policy.maxQueue,
  concurrency: policy.concurrency,
  shutdown: { drain: spellDuration(shutdown.drainMs), in_flight: shutdown.inFlight },
  retry: {
    max_attempts: retry.maxAttempts,
    initial_delay: spellDuration(retry.initialDelayMs),
    max_delay: spellDuration(retry.maxDelayMs)
  },
  on_jump: policy.onJump,
  retry_on: policy.retryOn,
  max_retry_after: spellDuration(policy.maxRetryAfterMs),
  probe_after: policy.probeAfter,
  rate_limit: spellRate(policy.spacingMs)
})
