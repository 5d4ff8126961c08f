/** From a batch of LiteLLM's log records to signals. */
import { hash } from "node:crypto"
import * as Effect from "effect/Effect"
import type { AdminService } from "../../Admin.ts"
import type { TypedSignal } from "../../events/Signal.ts"
import type { StoreError } from "../../store/Store.ts"
import { Recent } from "../../runtime/Recent.ts"
import { makeResets } from "./resets.ts"
import {
  amount,
  type Budget,
  budgetRefusalOf,
  budgetsOf,
  type LogRecord,
  rateLimitOf,
  type SkipReason,
  skipReasonOf
} from "./record.ts"

/**
 * How far a total in a record can lag. LiteLLM writes spend to its database every 10 to 60 s, and each worker caches
 * what it read from there for another 60.
 */
const LAG_SECONDS = 180
const REQUESTS_KEPT = 100_000

export interface Translated {
  readonly signals: ReadonlyArray<TypedSignal>
  /** Why each of the other records made none. */
  readonly skipped: ReadonlyArray<SkipReason>
}

/** The requests that were let in on one total. None of their costs is in it. */
interface Reading {
  readonly since: number
  /** How many requests had been added, to any reading, before its first. */
  readonly first: number
  cost: number
}

type Known = Pick<Budget, "name" | "team" | "period"> & { readonly limit?: number }

const digest = (text: string) => hash("sha256", text, "binary")

const keyOf = ({ id, scope }: Budget) => `${scope}:${id}`

/** A total is read when a request starts, and the request's cost counts from its end. */
const timesOf = (record: LogRecord) => {
  const end = amount(record.endTime)
  const start = amount(record.startTime) ?? end
  const seconds = end === undefined || start === undefined ? 0 : Math.max(0, end - start)
  return { at: end === undefined ? undefined : Math.round(end * 1000), lagSeconds: LAG_SECONDS + seconds }
}

export const makeTranslator = (
  admin: Pick<AdminService, "budgets">
): ((records: ReadonlyArray<LogRecord>) => Effect.Effect<Translated, StoreError>) => {
  const readings = new Recent<Reading>(REQUESTS_KEPT)
  const counted = new Recent<true>(REQUESTS_KEPT)
  const isReset = makeResets(LAG_SECONDS)
  let added = 0

  /**
   * Adds the costs of all requests that were let in on the same total, each of them once. The sum is never above the
   * truth, so what a restart or another replica does not know only delays a crossing until LiteLLM's next total.
   */
  const totalAfter = (record: LogRecord, budget: Budget): number => {
    const [cost = 0, start] = [amount(record.response_cost), amount(record.startTime)]
    if (start === undefined) return budget.spent + cost
    const key = digest(`${keyOf(budget)} ${budget.period} ${budget.spent}`)
    const known = readings.get(key)
    // Much later, the same total comes from a reset.
    const reading =
      known && Math.abs(start - known.since) < LAG_SECONDS ? known : { since: start, cost: 0, first: added }
    readings.set(key, reading)
    const request = digest(`${key} ${record.id} ${start}`)
    // Once a reading's first requests may have been forgotten, one that is sent again could not be told from a new one.
    if (!counted.get(request) && added - reading.first < REQUESTS_KEPT) {
      counted.set(request, true)
      added++
      reading.cost += cost
    }
    return budget.spent + Math.max(reading.cost, cost)
  }

  /** A refusal's record often has the key's hash and nothing else, so its team and limit come from earlier reports. */
  const storedBudgets = (refused: ReadonlyArray<Budget>) =>
    Effect.map(
      Effect.forEach(new Map(refused.map((budget) => [keyOf(budget), budget])), ([key, { id, scope }]) =>
        Effect.map(admin.budgets({ scope, subject: id }), ({ budgets }) => {
          const found: Known | undefined = budgets.find(({ unit, window }) => unit === "usd" && !window)
          return [key, found] as const
        })
      ),
      (entries) => new Map(entries)
    )

  return (records) => {
    const refusals = records.map(budgetRefusalOf)
    return Effect.map(storedBudgets(refusals.filter((each) => each !== undefined)), (known) => {
      const signalsOf = (record: LogRecord, index: number): ReadonlyArray<TypedSignal> => {
        if (record.status === "success") {
          return budgetsOf(record).map((budget) => {
            known.set(keyOf(budget), budget)
            const start = budget.period === undefined ? amount(record.startTime) : undefined
            return {
              type:
                start !== undefined && isReset(keyOf(budget), budget.spent, start) ? "budgetAdjusted" : "budgetSettled",
              signal: { ...budget, ...timesOf(record), spent: totalAfter(record, budget) }
            }
          })
        }
        const refused = refusals[index]
        if (refused === undefined) {
          const signal = rateLimitOf(record)
          return signal ? [{ type: "rateLimited", signal }] : []
        }
        const last = budgetsOf(record).find((each) => keyOf(each) === keyOf(refused)) ?? known.get(keyOf(refused))
        if (refused.mayBeTheProxys && last?.limit !== refused.limit) return []
        const { name = last?.name, period = last?.period, team = last?.team } = refused
        return [{ type: "budgetRefused", signal: { ...refused, ...timesOf(record), name, period, team } }]
      }

      const made = records.map(signalsOf)
      return { signals: made.flat(), skipped: records.filter((_, at) => made[at]?.length === 0).map(skipReasonOf) }
    })
  }
}
