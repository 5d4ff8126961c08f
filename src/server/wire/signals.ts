/** The signals as OpenAPI describes them. Requests are checked by `faultIn`, which a test holds equal to this. */
import * as Schema from "effect/Schema"
import { keyChanges, reasons, scopes, units } from "../../events/Signal.ts"

const maybe = <A>(schema: Schema.Schema<A>) => Schema.optional(Schema.NullOr(schema))

const Name = Schema.String.pipe(Schema.minLength(1))
const Balance = Schema.Number.pipe(Schema.finite())
const Amount = Balance.pipe(Schema.nonNegative())
const text = maybe(Schema.String)
const amount = maybe(Amount)

const refused = { retry_after_seconds: amount, dimension: text, reason: maybe(Schema.Literal(...reasons)) }

const budget = {
  scope: Schema.Literal(...scopes),
  id: Name,
  spent: Amount,
  limit: Amount,
  name: text,
  team: text,
  unit: maybe(Schema.Literal(...units)),
  period: text,
  window: text
}

const Worker = Schema.Struct({
  name: Name,
  healthy: Schema.Boolean,
  circuit_open: maybe(Schema.Boolean),
  vram_percent: amount,
  last_error: text
})

export const Signal = Schema.Union(
  Schema.Struct({
    type: Schema.Literal("rate_limited"),
    limit_type: Name,
    key_id: text,
    team: text,
    limit: amount,
    remaining: maybe(Balance),
    window: text,
    ...refused
  }).annotations({ identifier: "RateLimited", description: "A request was refused for going too fast." }),
  Schema.Struct({ type: Schema.Literal("budget_settled"), ...budget }).annotations({
    identifier: "BudgetSettled",
    description: "A request was booked against a budget. `spent` is the running total."
  }),
  Schema.Struct({ type: Schema.Literal("budget_refused"), ...budget, limit_type: text, ...refused }).annotations({
    identifier: "BudgetRefused",
    description: "A request was refused because its budget is spent."
  }),
  Schema.Struct({
    type: Schema.Literal("key_changed"),
    change: Schema.Literal(...keyChanges),
    id: Name,
    name: text,
    team: text,
    spent: amount,
    limit: amount,
    idempotency_key: text
  }).annotations({ identifier: "KeyChanged", description: "A key was disabled, rotated or deleted." }),
  Schema.Struct({
    type: Schema.Literal("quota_observed"),
    tenant: Name,
    actor: text,
    remaining_percent: Balance
  }).annotations({ identifier: "QuotaObserved", description: "How much of a tenant's or an actor's quota is left." }),
  Schema.Struct({
    type: Schema.Literal("status_reported"),
    source: text,
    queue_depth: amount,
    oldest_wait_seconds: amount,
    storage_bytes: amount,
    workers: maybe(Schema.Array(Worker))
  }).annotations({ identifier: "StatusReported", description: "The gateway's health." })
).annotations({ identifier: "Signal" })

export const Accepted = Schema.Struct({ accepted: Schema.Int }).annotations({
  description: "Every signal is in the store."
})
export type Accepted = typeof Accepted.Type
