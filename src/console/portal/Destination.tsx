/** One destination, and what was sent to any. */
import type { VNode } from "preact"
import type { Threshold } from "../../config/schema/thresholds.ts"
import { formatAmount } from "../../events/money.ts"
import type { Session } from "../../server/wire/portal.ts"
import type { Target } from "../../server/wire/targets.ts"
import { useAction } from "../data/action.ts"
import { replay } from "../data/commands.ts"
import { useDeliveries, useTarget } from "../data/queries.ts"
import { codeOf } from "../data/request.ts"
import { href, type Params } from "../data/route.ts"
import { listIn } from "../form/draft.ts"
import { spellPeriod } from "../form/thresholds.ts"
import { Bulk, ReplayNote } from "../parts/Bulk.tsx"
import { DeliveryList } from "../parts/DeliveryTable.tsx"
import { Segments } from "../parts/filters.tsx"
import { Card, Empty, Facts, Failure, Heading, Loaded, Note } from "../parts/layout.tsx"
import { statusLabel } from "../parts/marks.tsx"
import { TargetControls } from "../parts/TargetControls.tsx"
import { labelsWith } from "../words/events.ts"
import { capital, count, span } from "../words/format.ts"
import { audience, formatLabel } from "../words/states.ts"
import { useDestinations } from "./queries.ts"
import { Uncovered } from "./Uncovered.tsx"

export const summary = ({ format, origin, to }: Target): string =>
  `${formatLabel(format)} · ${format === "email" ? listIn(to).join(", ") : origin}`

const thresholdWords = (threshold: typeof Threshold.Encoded): string => {
  if (typeof threshold !== "object") return `${threshold}% spent`
  if ("runs_out_within" in threshold)
    return `On pace to run out within ${spellPeriod(String(threshold.runs_out_within))}`
  const [amount, side] = "spent" in threshold ? [threshold.spent, "spent"] : [threshold.remaining, "left"]
  return `${threshold.unit ? formatAmount(amount, threshold.unit) : count(amount)} ${side}`
}

const lines = (texts: ReadonlyArray<string>) => texts.map((text) => <div key={text}>{text}</div>)

const settingsOf = (target: Target, link: Session) => {
  const labels = labelsWith(link.event_types)
  const events = target.events ?? []
  const thresholds = (target.thresholds ?? []) as ReadonlyArray<typeof Threshold.Encoded>
  return {
    "Notified when": lines(events.map((event) => labels[event] ?? event)),
    Thresholds: events.includes("budget.threshold") ? lines(thresholds.map(thresholdWords)) : undefined,
    For: capital(audience(target, 10)),
    Headers: Object.keys(target.headers ?? {}).join(", ") || undefined,
    Signature:
      target.signed && ["standard", "cloudevents"].includes(target.format) ? (
        <>
          Every request is signed.{" "}
          <a href={href("events", { format: target.format === "standard" ? undefined : target.format })}>
            See how to check it
          </a>
        </>
      ) : undefined
  }
}

/** Offered only while something has failed. */
const useResending = (target: string | undefined): { button: VNode | false; outcome: VNode } => {
  const filter = { target, state: "dead" }
  const hasFailed = !!useDeliveries({ ...filter, limit: "1" }).data?.deliveries.length
  const { data, error, isBusy, run } = useAction((chosen: Params) => replay(chosen))
  return {
    button: hasFailed && (
      <Bulk action="Resend what failed" filter={filter} disabled={isBusy} onConfirm={run}>
        They are sent again, oldest first. Each keeps its id, so your receiver can tell a repeat.
      </Bulk>
    ),
    outcome: data ? <ReplayNote of={data} /> : <Failure error={error} />
  }
}

/** Such as "the last 7 days". */
const kept = ({ retention_seconds }: Session): string => `the last ${span(retention_seconds).replace(/^1 /, "")}`

const NothingSent = ({ link }: { link: Session }): VNode => (
  <Empty title={`Nothing was sent in ${kept(link)}`}>Notifications appear here as they go out. Tests do not.</Empty>
)

const lastOne = (
  <Note tone="warn" title="This is your only destination.">
    Without it, nothing warns you before a budget runs out.
  </Note>
)

export const Destination = ({ cursor, link, name }: { link: Session; name: string; cursor?: string }): VNode => {
  const query = useTarget(name)
  const deliveries = useDeliveries({ target: name, cursor })
  const resending = useResending(name)
  const isOnly = useDestinations().data?.matched === 1
  if (codeOf(query.error) === "not_found") {
    return (
      <Heading title="No such destination" lead="It may have been removed.">
        <a class="button" href={href("")}>
          Back to the overview
        </a>
      </Heading>
    )
  }
  return (
    <Loaded query={query}>
      {(target) => (
        <>
          <TargetControls
            of={target}
            lead={summary(target)}
            ownTypes={Object.keys(link.event_types)}
            labels={labelsWith(link.event_types)}
            lossOnRemoval={isOnly && lastOne}
          />
          <Uncovered link={link} offered={name} />
          <Card title="Settings">
            <Facts of={settingsOf(target, link)} />
          </Card>
          {resending.outcome}
          <Card title="What we sent" tools={resending.button}>
            <DeliveryList query={deliveries} empty={<NothingSent link={link} />} />
          </Card>
        </>
      )}
    </Loaded>
  )
}

export const History = ({ link, params: { cursor, state } }: { link: Session; params: Params }): VNode => {
  const resending = useResending(undefined)
  const states = (["delivered", "pending", "dead"] as const).map((each) => [each, statusLabel(each)] as const)
  return (
    <>
      <Heading
        title="History"
        lead={`What we sent you in ${kept(link)}. Open one to see how it went, or to send it again.`}
      >
        {resending.button}
      </Heading>
      {resending.outcome}
      <Card tools={<Segments name="state" choices={[["", "All"], ...states]} />}>
        <DeliveryList
          query={useDeliveries({ cursor, state })}
          empty={state ? <Empty title="Nothing has this outcome" /> : <NothingSent link={link} />}
        />
      </Card>
    </>
  )
}
