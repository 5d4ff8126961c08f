/** A key, team or other subject: its budgets as they stand, and why each event was or was not sent. */
import type { VNode } from "preact"
import { deliveryStates } from "../../events/History.ts"
import type { Budget, Explanation } from "../../server/wire/budgets.ts"
import type { Delivery } from "../../server/wire/deliveries.ts"
import { useAction } from "../data/action.ts"
import { useDeliveries } from "../data/queries.ts"
import { href } from "../data/route.ts"
import type { SubjectRef } from "../data/site.ts"
import { BudgetCard, budgetKey } from "../parts/Budget.tsx"
import { DeliveryList } from "../parts/DeliveryTable.tsx"
import { Confirm } from "../parts/Dialog.tsx"
import { Card, Empty, Failure, Heading, Loaded, Note, type Tone } from "../parts/layout.tsx"
import { Lineage } from "../parts/marks.tsx"
import { May } from "../parts/May.tsx"
import { reached } from "../words/events.ts"
import { plural, stamp, withStamps } from "../words/format.ts"
import { erase, resetBudget, useExplanation } from "./api.ts"
import { LatestEntries } from "./Audit.tsx"
import { TeamKeys } from "./Budgets.tsx"
import { KeptBudget } from "./KeptBudget.tsx"
import { MatchingTargets } from "./Search.tsx"
import { Undelivered } from "./Undelivered.tsx"

type Reason = Explanation["reasons"][number]

const labels: Partial<Record<Reason["reason"], readonly [string, Tone]>> = {
  never_reported: ["Never reported", "warn"],
  keys_only: ["No budget of its own", "plain"],
  malformed: ["Malformed signal", "bad"],
  not_callers_doing: ["Not the caller's doing", "plain"],
  unpriced_model: ["Model with no price", "bad"],
  no_budget: ["No budget", "warn"],
  closed_period: ["Usage came too late", "warn"],
  no_room: ["No room for its sum", "bad"],
  sums_lost: ["Sums lost", "bad"],
  looks_like_cost: ["Not a running total", "bad"],
  no_team: ["No team", "warn"],
  no_subscriber: ["No subscriber", "warn"],
  unlimited: ["Unlimited", "plain"],
  under_level: ["Under the level", "plain"],
  not_yet_told: ["Not yet told", "busy"],
  already_told: ["Already told", "good"],
  straggler: ["Report ignored", "warn"],
  in_cooldown: ["In cooldown", "busy"]
}

/** The reasons that are a delivery's state are left to `Undelivered` and the table of deliveries. */
const Reasons = ({ of }: { of: ReadonlyArray<Reason> }): VNode | null => {
  const reasons = of.filter(({ reason }) => !deliveryStates.some((state) => state === reason))
  return reasons.length === 0 ? null : (
    <Card title="Why events were or were not sent">
      <ul class="reasons">
        {reasons.map(({ message, reason }, index) => {
          const [label, tone] = labels[reason] ?? [reason, "plain"]
          return (
            <li key={index}>
              <span>
                <span class={`badge ${tone}`}>{label}</span>
              </span>
              <span>{withStamps(message)}</span>
            </li>
          )
        })}
      </ul>
    </Card>
  )
}

const firedOf = ({ fired, unit }: Budget, undelivered: ReadonlyArray<Delivery>) =>
  fired.length === 0
    ? "Nothing in this period"
    : fired.map(({ at, event, event_id, targets, threshold }, index) => {
        const missed = undelivered.filter((each) => each.event_id === event_id)
        const isLost = missed.some(({ state }) => state !== "pending")
        return (
          <div key={index}>
            {event === "quota_low" ? "Running low" : reached({ threshold, unit })}{" "}
            {missed.length > 0 && (
              <span class={`badge ${isLost ? "bad" : "busy"}`}>
                {isLost ? "Not delivered" : "Still on its way"} to{" "}
                {missed.length > 1 ? "several targets" : <bdi>{missed[0]?.target}</bdi>}
              </span>
            )}{" "}
            <small class="when">
              {at && `${stamp(at)}, `}for {targets.includes("*") ? "every target" : plural(targets.length, "target")}
            </small>
          </div>
        )
      })

export const Subject = ({ cursor, subject }: { subject: SubjectRef; cursor?: string }): VNode => {
  const { id, scope } = subject
  const query = useExplanation(subject)
  const history = scope === "team" ? { team: id } : { scope, subject: id }
  const resetting = useAction(() => resetBudget(subject))
  const erasing = useAction(() => erase(subject))
  const known = query.data?.budgets[0] ?? query.data?.deliveries[0]?.subject
  const them = (
    <>
      the {scope} <bdi>{id}</bdi>
    </>
  )
  return (
    <>
      <Heading title={<bdi>{known?.name || id}</bdi>} lead={<Lineage of={known ?? subject} />}>
        <May need="admin">
          <a class="button" href={href("links", { tenant: (scope === "key" && known?.team) || id, [`${scope}s`]: id })}>
            Portal link
          </a>
          <Confirm
            action="Reset"
            question="Re-arm these budgets?"
            disabled={resetting.isBusy || !query.data?.budgets.length}
            onConfirm={resetting.run}
          >
            Tollbell forgets what has fired for {them}. At the next report, each level that is still reached fires again
            under a new id, so a receiver that tops up will do so again.
          </Confirm>
          <Confirm
            action="Erase"
            kind="danger"
            question={`Erase this ${scope}?`}
            disabled={erasing.isBusy}
            onConfirm={erasing.run}
          >
            The budgets, history and waiting events of {them}
            {scope === "team" && " and of all its keys"} are deleted. This cannot be undone.
          </Confirm>
        </May>
      </Heading>
      {resetting.data && <Note tone="good" live title={`${plural(resetting.data.budgets, "budget")} re-armed.`} />}
      {erasing.data && (
        <Note
          tone="good"
          live
          title={`Erased ${plural(erasing.data.budgets, "budget")} and ${plural(erasing.data.deliveries, "delivery", "deliveries")}.`}
        />
      )}
      <Failure error={resetting.error ?? erasing.error} />
      <Loaded query={query}>
        {({ budgets, reasons, undelivered }) => (
          <>
            <Undelivered about={subject} of={undelivered} />
            {budgets.length > 0 && (
              <div class="budgets wide">
                {budgets.map((budget) => (
                  <BudgetCard key={budgetKey(budget)} of={budget} more={{ Fired: firedOf(budget, undelivered) }} />
                ))}
              </div>
            )}
            <May need="admin">{query.data && <KeptBudget of={query.data} />}</May>
            {scope === "team" && <TeamKeys team={id} />}
            <Reasons of={reasons} />
          </>
        )}
      </Loaded>
      <Card title="Deliveries" tools={<a href={href("deliveries", history)}>Filter them</a>}>
        <DeliveryList query={useDeliveries({ ...history, cursor })} empty={<Empty title="None in the history" />} />
      </Card>
      <LatestEntries filter={history} />
      <MatchingTargets title="Targets whose filter takes it" filter={{ search: id, scope }} />
    </>
  )
}
