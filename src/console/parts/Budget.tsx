/** A budget as it stands. */
import type { ComponentChildren, VNode } from "preact"
import { formatAmount } from "../../events/money.ts"
import type { Budget } from "../../server/wire/budgets.ts"
import { spending } from "../words/events.ts"
import { percentage, shortTime } from "../words/format.ts"
import { isAhead } from "../words/states.ts"
import { Facts } from "./layout.tsx"
import { Lineage, Time } from "./marks.tsx"

export const budgetKey = ({ id, scope, unit, window }: Budget): string => JSON.stringify([scope, id, unit, window])

export const standing = ({ limit, spent, unit }: Budget): string | undefined =>
  limit === null ? formatAmount(spent, unit) : spending({ limit, spent, unit })

export const left = ({ limit, spent, unit }: Budget): string =>
  limit === null ? "No limit" : spent >= limit ? "Nothing left" : `${formatAmount(limit - spent, unit)} left`

export const Meter = ({ of: { limit, percent = 100 } }: { of: Budget }): VNode | null =>
  limit === null ? null : (
    <progress
      class={percent >= 100 ? "bad" : percent >= 80 ? "warn" : "busy"}
      max={100}
      value={percent}
      aria-label="Share spent"
    />
  )

const forecast = ({ limit, resets_at, runs_out_at, spent }: Budget): ComponentChildren => {
  if (limit === null || spent >= limit || runs_out_at === undefined) return undefined
  if (resets_at !== undefined && runs_out_at >= resets_at) return "Not before it resets, at this pace"
  return isAhead(runs_out_at) ? (
    <>
      <Time at={runs_out_at} />, at this pace
    </>
  ) : (
    "Soon, if spending goes on"
  )
}

interface Props {
  readonly of: Budget
  /** Further facts. */
  readonly more?: Readonly<Record<string, ComponentChildren>>
}

export const BudgetCard = ({ more, of: budget }: Props): VNode => {
  const { id, name, percent, period, reported_at, resets_at, window } = budget
  return (
    <article class="card budget">
      <p>
        <strong>
          <bdi>{name || id}</bdi>
        </strong>{" "}
        <small>
          <Lineage of={budget} />
        </small>
      </p>
      <b>{left(budget)}</b>
      <Meter of={budget} />
      <Facts
        of={{
          Spent: standing(budget) + (percent === undefined ? "" : ` (${percentage(percent)})`),
          "Runs out": forecast(budget),
          [isAhead(resets_at) ? "Resets" : "Was to reset"]: resets_at && shortTime(resets_at),
          Period: [period, window].filter(Boolean).join(" · ") || undefined,
          Updated: <Time at={reported_at} />,
          ...more
        }}
      />
    </article>
  )
}
