import type { VNode } from "preact"
import type { Session } from "../../server/wire/portal.ts"
import type { Target } from "../../server/wire/targets.ts"
import { useBudgets, useTargets } from "../data/queries.ts"
import { href } from "../data/route.ts"
import { BudgetCard, budgetKey } from "../parts/Budget.tsx"
import { Card, Empty, Heading, Loaded } from "../parts/layout.tsx"
import { Badge, Lines, TargetLink } from "../parts/marks.tsx"
import { type Column, Pager, Table } from "../parts/Table.tsx"
import { LastAttempt } from "../parts/TargetControls.tsx"
import { summary } from "./Destination.tsx"

const columns: ReadonlyArray<Column<Target>> = [
  {
    title: "Destination",
    kind: "main",
    cell: (target) => (
      <Lines below={summary(target)}>
        <TargetLink name={target.name} />
      </Lines>
    )
  },
  { title: "Status", cell: ({ health }) => <Badge status={health.status} /> },
  { title: "Last attempt", cell: (target) => <LastAttempt of={target} /> }
]

const Budgets = ({ cursor }: { cursor?: string }): VNode => (
  <Loaded query={useBudgets({ cursor, limit: "6" })}>
    {({ budgets, next }) => (
      <>
        {budgets.length === 0 ? (
          <Card>
            <Empty title="No usage yet">Your budgets appear here once you begin to spend them.</Empty>
          </Card>
        ) : (
          <div class="budgets">
            {budgets.map((budget) => (
              <BudgetCard key={budgetKey(budget)} of={budget} />
            ))}
          </div>
        )}
        <Pager next={next} />
      </>
    )}
  </Loaded>
)

const Destinations = ({ most }: { most: number }): VNode => {
  const query = useTargets({ limit: "100" })
  const add =
    (query.data?.matched ?? 0) < most ? (
      <a class="button primary" href={href("edit")}>
        Add a destination
      </a>
    ) : (
      <span class="muted">You have as many as you may.</span>
    )
  return (
    <Card title="Where we notify you" tools={add}>
      <Loaded query={query}>
        {({ targets }) =>
          targets.length > 0 ? (
            <Table
              columns={columns}
              rows={targets}
              keyOf={({ name }) => name}
              linkOf={({ name }) => href("targets", { name })}
            />
          ) : (
            <Empty title="Hear before a budget runs out">
              Add a destination, such as a chat channel or a webhook, and we will warn you there in good time.
            </Empty>
          )
        }
      </Loaded>
    </Card>
  )
}

export const Overview = ({ cursor, link }: { link: Session; cursor?: string }): VNode => (
  <>
    <Heading title="Your budgets" />
    <Budgets cursor={cursor} />
    <Destinations most={link.max_targets} />
  </>
)
