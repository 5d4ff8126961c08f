import type { UseQueryResult } from "@tanstack/preact-query"
import type { VNode } from "preact"
import type { Delivery, DeliveryPage } from "../../server/wire/deliveries.ts"
import { hrefOpening } from "../data/route.ts"
import { site } from "../data/site.ts"
import { news, spending } from "../words/events.ts"
import { capital } from "../words/format.ts"
import { reason } from "../words/states.ts"
import { Loaded } from "./layout.tsx"
import { About, Badge, Lines, TargetLink, Time } from "./marks.tsx"
import { type Column, Pager, Table } from "./Table.tsx"

const columns = (): ReadonlyArray<Column<Delivery>> => [
  {
    title: "Event",
    kind: "main",
    cell: (delivery) => {
      const spent = spending(delivery.facts)
      return (
        <Lines below={spent ? `${spent} at the time` : <code>{delivery.event}</code>}>
          <a href={hrefOpening(delivery)}>{news(delivery)}</a>
        </Lines>
      )
    }
  },
  { title: "About", cell: (delivery) => <About of={delivery} /> },
  { title: capital(site.noun), cell: ({ target }) => <TargetLink name={target} /> },
  {
    title: "Outcome",
    cell: (delivery) => (
      <Lines below={reason(delivery)}>
        <Badge status={delivery.state} />
      </Lines>
    )
  },
  { title: "When", kind: "tight", cell: ({ offered_at }) => <Time at={offered_at} /> }
]

export const DeliveryTable = ({ rows }: { rows: ReadonlyArray<Delivery> }): VNode => (
  <Table columns={columns()} rows={rows} keyOf={({ id }) => id} linkOf={hrefOpening} />
)

export const DeliveryList = ({ empty, query }: { query: UseQueryResult<DeliveryPage>; empty: VNode }): VNode => (
  <Loaded query={query}>
    {({ deliveries, next }) => (
      <>
        {deliveries.length > 0 ? <DeliveryTable rows={deliveries} /> : empty}
        <Pager next={next} />
      </>
    )}
  </Loaded>
)
