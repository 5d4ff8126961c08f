/** What one of LiteLLM's log records says. Every field may be missing or null, and older versions lack many. */
import * as Predicate from "effect/Predicate"
import type { BudgetSettled, RateLimited, SubjectScope } from "../../events/Signal.ts"

/** No other part of a record is read. `error_message` is matched against patterns, and never kept. */
export const shape = {
  id: true,
  status: true,
  response_cost: true,
  startTime: true,
  endTime: true,
  error_str: true,
  metadata: {
    user_api_key_hash: true,
    user_api_key_alias: true,
    user_api_key_spend: true,
    user_api_key_max_budget: true,
    user_api_key_budget_reset_at: true,
    user_api_key_team_id: true,
    user_api_key_team_alias: true,
    user_api_key_team_spend: true,
    user_api_key_team_max_budget: true,
    user_api_key_user_id: true,
    user_api_key_user_spend: true,
    user_api_key_user_max_budget: true
  },
  error_information: {
    error_class: true,
    error_message: true,
    error_rate_limit_category: true,
    error_rate_limit_type: true,
    error_budget_entity_type: true,
    error_budget_entity_id: true,
    error_budget_limit: true,
    error_budget_spend: true
  }
} as const

type Picked<Shape> = { readonly [Field in keyof Shape]?: Shape[Field] extends true ? unknown : Picked<Shape[Field]> }
export type LogRecord = Picked<typeof shape>

export const amount = (value: unknown): number | undefined =>
  Predicate.isNumber(value) && value >= 0 && value < Infinity ? value : undefined

const text = (value: unknown): string | undefined => (Predicate.isString(value) && value !== "" ? value : undefined)

/** LiteLLM hashes only keys of its own form. Anything else in that field may be a key in the clear. */
const keyHash = (value: unknown): string | undefined => /^[0-9a-f]{64}$/.exec(text(value) ?? "")?.[0]

export interface Budget extends Pick<BudgetSettled, "scope" | "name" | "resetsAt"> {
  readonly id: string
  readonly team?: string
  readonly period?: string
  readonly spent: number
  readonly limit: number
}

const subjectsOf = ({ metadata: fields = {} }: LogRecord) => {
  const team = text(fields.user_api_key_team_id)
  const resetsAt = text(fields.user_api_key_budget_reset_at)
  const key = { id: keyHash(fields.user_api_key_hash), name: text(fields.user_api_key_alias), team }
  return {
    key: { ...key, period: resetsAt, resetsAt },
    team: { id: team, name: text(fields.user_api_key_team_alias) },
    user: { id: text(fields.user_api_key_user_id) },
    organization: { id: undefined }
  }
}

/**
 * The totals as LiteLLM read them when it let the request in. A budget with no limit is left out: LiteLLM also writes
 * null for a limit that it did not look up, and taking that for a raise would re-arm every level.
 */
export const budgetsOf = (record: LogRecord): ReadonlyArray<Budget> => {
  const subjects = subjectsOf(record)
  return (["key", "team", "user"] as const).flatMap((scope) => {
    const prefix = scope === "key" ? "user_api_key" : (`user_api_key_${scope}` as const)
    const { id } = subjects[scope]
    const [spent, limit] = [
      amount(record.metadata?.[`${prefix}_spend`]),
      amount(record.metadata?.[`${prefix}_max_budget`])
    ]
    return id && spent !== undefined && limit !== undefined ? [{ ...subjects[scope], scope, id, spent, limit }] : []
  })
}

const messageOf = (record: LogRecord): string =>
  text(record.error_information?.error_message) ?? text(record.error_str) ?? ""

const numberAfter = (label: RegExp, message: string): number | undefined =>
  amount(Number(new RegExp(`(?:${label.source})[:=] ?\\$?(\\d+(?:\\.\\d+)?(?:e[+-]?\\d+)?)`).exec(message)?.[1]))

export interface BudgetRefusal extends Budget {
  /** Older versions refuse in the same words for a key's budget and for the whole proxy's. */
  readonly mayBeTheProxys: boolean
}

const FOR_A_MODEL_OR_WINDOW = /for model=|over \w+ budget/
const UNNAMED = /^(litellm\.\w+: )?Budget has been exceeded! Current cost/
const NAMED = /^(?:litellm\.\w+: )?(?:Budget has been exceeded! |ExceededBudget: )?(Key|Team|User|Organization)=(\S+)/

/** A refusal for a key's, team's, user's or organization's own budget. */
export const budgetRefusalOf = (record: LogRecord): BudgetRefusal | undefined => {
  const { error_information: error = {} } = record
  const message = messageOf(record)
  if (error.error_class !== "BudgetExceededError" || FOR_A_MODEL_OR_WINDOW.test(message)) return undefined

  const [, word, named] = (message.includes(" in Team=") ? undefined : NAMED.exec(message)) ?? []
  const entity = text(error.error_budget_entity_type) ?? word?.toLowerCase()
  const subjects = subjectsOf(record)
  const scope = entity ?? (UNNAMED.test(message) ? "key" : "")
  if (!Object.hasOwn(subjects, scope)) return undefined

  const subject = subjects[scope as keyof typeof subjects]
  const given = error.error_budget_entity_id
  const id = scope === "key" ? (subject.id ?? keyHash(given)) : (text(given) ?? named ?? subject.id)
  const spent = amount(error.error_budget_spend) ?? numberAfter(/Current cost|Spend/, message)
  const limit = amount(error.error_budget_limit) ?? numberAfter(/Max budget|Budget/, message)
  if (id === undefined || spent === undefined || limit === undefined) return undefined
  return { ...subject, scope: scope as SubjectScope, id, spent, limit, mayBeTheProxys: entity === undefined }
}

/** The words of LiteLLM's own limiters, old and new. A provider's 429 starts with its name, or has another class. */
const OWN_LIMIT = /^(?:429: )?(?:Rate limit exceeded for (\w+):|LiteLLM Rate Limit Handler for rate limit type = (\w+))/

const limitTypes: Readonly<Record<string, string>> = {
  requests: "rpm",
  tokens: "tpm",
  concurrent_requests: "concurrency",
  max_parallel_requests: "concurrency"
}

/** The older limiter lists all three counters with their limits. */
const firstReached = (message: string) =>
  [
    { kind: "requests", used: /current rpm/, allowed: /rpm limit/ },
    { kind: "tokens", used: /current tpm/, allowed: /tpm limit/ },
    { kind: "concurrent_requests", used: /current max_parallel_requests/, allowed: /, max_parallel_requests/ }
  ]
    .map(({ allowed, kind, used }) => ({
      kind,
      used: numberAfter(used, message),
      limit: numberAfter(allowed, message)
    }))
    .find(({ limit = Infinity, used = 0 }) => used >= limit)

/** A refusal by one of LiteLLM's own rate limits. */
export const rateLimitOf = (record: LogRecord): RateLimited | undefined => {
  const { error_information: error = {} } = record
  const message = messageOf(record)
  const own = OWN_LIMIT.exec(message.replace(/^litellm\.\w+: /, ""))
  const category = text(error.error_rate_limit_category)
  const isOwn = category ? category.startsWith("litellm_") : own !== null && error.error_class === "HTTPException"
  const { id: keyId, team } = subjectsOf(record).key
  if (!isOwn || error.error_rate_limit_type === "budget" || (keyId ?? team) === undefined) return undefined

  const reached = firstReached(message)
  const kind =
    text(error.error_rate_limit_type) ?? /Limit type: (\w+)/.exec(message)?.[1] ?? reached?.kind ?? "requests"
  return {
    keyId,
    team,
    limitType: Object.hasOwn(limitTypes, kind) ? (limitTypes[kind] ?? kind) : kind,
    limit: numberAfter(/Current limit/, message) ?? reached?.limit,
    dimension: own?.[1] ?? own?.[2]
  }
}

export const skipReasons = ["no_status", "unhashed_key", "no_budget", "other_budget", "other_failure"] as const
export type SkipReason = (typeof skipReasons)[number]

/** Of a record that made no signal. */
export const skipReasonOf = ({ error_information: error, metadata, status }: LogRecord): SkipReason => {
  if (text(status) === undefined) return "no_status"
  if (status !== "success" && error?.error_class !== "BudgetExceededError") return "other_failure"
  if (text(metadata?.user_api_key_hash) !== keyHash(metadata?.user_api_key_hash)) return "unhashed_key"
  return status === "success" ? "no_budget" : "other_budget"
}
