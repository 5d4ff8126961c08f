/** Tollbell's Effect metrics. A series exists from its first use, so a notifier that is off exports none. */
import { constVoid } from "effect/Function"
import * as Metric from "effect/Metric"
import * as MetricBoundaries from "effect/MetricBoundaries"
import * as MetricHook from "effect/MetricHook"
import * as MetricKey from "effect/MetricKey"
import type * as MetricKeyType from "effect/MetricKeyType"
import * as MetricState from "effect/MetricState"
import * as MutableHashMap from "effect/MutableHashMap"
import type { IgnoredReason } from "../events/Budget.ts"
import type { EventName, EventType } from "../events/Event.ts"
import type { SignalType } from "../events/Signal.ts"

/** Adds to a counter, sets a gauge or records in a histogram, at the cost of a few additions. */
export type Series = (value: number) => void

type Key = MetricKey.MetricKey<MetricKeyType.MetricKeyType<number, unknown>>

const series = (key: Key): Series => {
  let update: Series | undefined
  return (value) => (update ??= Metric.globalMetricRegistry.get(key).update)(value)
}

const labelled = <Value extends string>(key: Key, label: string): ((value: Value) => Series) => {
  const made = new Map<Value, Series>()
  return (value) => {
    let known = made.get(value)
    if (known === undefined) made.set(value, (known = series(MetricKey.tagged(key, label, value))))
    return known
  }
}

const counter = (name: string, description: string): Key => MetricKey.counter(name, { description, incremental: true })

const gauge = (name: string, description: string): Key => MetricKey.gauge(name, { description })

export const emitted: (event: EventType) => Series = labelled(
  counter("notification_emitted_total", "Events made for at least one target"),
  "event"
)

export const coalesced: (event: EventName) => Series = labelled(
  counter("notification_coalesced_total", "Repeating events that fell inside a cooldown"),
  "event"
)

export const malformed: (signal: SignalType) => Series = labelled(
  counter("notification_malformed_total", "Signals ignored for being malformed"),
  "signal"
)

export const droppedFields: (signal: SignalType) => Series = labelled(
  counter("notification_dropped_fields_total", "Optional fields left out of a signal for being malformed"),
  "signal"
)

export const liteLlmRecords: (outcome: string) => Series = labelled(
  counter("notification_litellm_records_total", "LiteLLM's log records: accepted, or why they made no signal"),
  "outcome"
)

export const unpriced: Series = series(counter("notification_unpriced_total", "Usages whose model has no price"))

export const lateUsages: Series = series(
  counter("notification_late_usages_total", "Usages that a budget left out, because their period is closed")
)

export const unownedCalls: Series = series(
  counter("notification_unowned_calls_total", "Model calls in traces that named no subject")
)

export const ignoredReports: (reason: IgnoredReason) => Series = labelled(
  counter("notification_ignored_reports_total", "Budget reports ignored as stragglers"),
  "reason"
)

export type RefusedToken = "missing" | "unknown" | "expired" | "forbidden"

export const refusedTokens: (reason: RefusedToken) => Series = labelled(
  counter("notification_refused_tokens_total", "Requests refused for their token"),
  "reason"
)

export type Detector = "cooldowns" | "budgets" | "alerts" | "keys" | "notes" | "targets" | "traces" | "ledger"

export const evicted: (detector: Detector) => Series = labelled(
  counter("notification_evicted_total", "Detector entries forgotten at max_subjects"),
  "detector"
)

export const alertsActive: Series = series(gauge("alerts_active", "Alerts that are firing"))

export const alertsEvaluatedAt: Series = series(
  gauge("alerts_last_evaluate_timestamp_seconds", "When alerts were last evaluated")
)

export const lastSignalAt: Series = series(
  gauge("notification_last_signal_timestamp_seconds", "When this process last got a signal")
)

export const oldestWait: Series = series(
  gauge("queue_oldest_wait_seconds", "The longest wait in a gateway's queue, as last reported")
)

/** Teams are the one label that comes from signals, so their number is capped. */
const MAX_TEAMS = 1000

const utilizationKey = gauge("budget_utilization_ratio", "The spent share of a team's fullest budget")
const teams = new Map<string, Series>()

/** Nothing for a team past the first thousand. */
export const utilization = (team: string): Series | undefined => {
  if (!teams.has(team) && teams.size < MAX_TEAMS)
    teams.set(team, series(MetricKey.tagged(utilizationKey, "team", team)))
  return teams.get(team)
}

export type TargetSeries = Readonly<
  Record<"delivered" | "retries" | "dropped" | "dead" | "abandoned" | "deliverySeconds" | "queueDepth", Series>
>

const latency = MetricKey.histogram(
  "notification_delivery_seconds",
  MetricBoundaries.fromIterable([0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 60, 600, 3600]),
  "Time from an event's offer to the receiver's 2xx"
)

const sent = counter("notification_sent_total", "Events that the receiver accepted")
const retries = counter("notification_retries_total", "Attempts after an event's first")
const dropped = counter("notification_dropped_total", "Events that found their queue full")
const dead = counter("notification_dead_total", "Events that ran out of attempts or time")
const abandoned = counter("notification_abandoned_total", "Events given up at shutdown, by hand or by a changed filter")
const queueDepth = gauge("notification_queue_depth", "Events pending")

const targets = new Map<string, TargetSeries>()

const ofTargetKey = (key: Key, target: string): Key => MetricKey.tagged(key, "target", target)

export const ofTarget = (target: string): TargetSeries => {
  const known = targets.get(target)
  if (known) return known
  // Prometheus sees no increase in a series that is born above zero, so all of a target's counters start together.
  const started = (key: Key): Series => Metric.globalMetricRegistry.get(ofTargetKey(key, target)).update
  const made = {
    delivered: started(sent),
    retries: started(retries),
    dropped: started(dropped),
    dead: started(dead),
    abandoned: started(abandoned),
    deliverySeconds: series(ofTargetKey(latency, target)),
    queueDepth: series(ofTargetKey(queueDepth, target))
  }
  targets.set(target, made)
  return made
}

/** Effect has no public way to remove a series or compute one when it is read, so both use this. Tests pin that. */
const registered: MutableHashMap.MutableHashMap<Key, unknown> = Reflect.get(Metric.globalMetricRegistry, "map")

const unregister = (key: Key): void => void MutableHashMap.remove(registered, key)

/** A gauge that is computed at each scrape or export, and so costs nothing in between. */
const sample = (key: Key, read: () => number): void => {
  const hook = MetricHook.make({ get: () => MetricState.gauge(read()), update: constVoid, modify: constVoid })
  MutableHashMap.set(registered, key, hook)
}

export interface StoreHealth {
  readonly isReachable: () => boolean
  readonly waiting: () => number
}

const storeUp = gauge("notification_store_up", "Whether the store can be read and written")
const storeWaiting = gauge("notification_store_waiting_signals", "Signals in memory that the store has yet to take")

/** A process may have several notifiers. */
const stores = new Set<StoreHealth>()

/** Exports a notifier's view of its store, until `forgetStore`. */
export const watchStore = (store: StoreHealth): void => {
  stores.add(store)
  sample(storeUp, () => Number([...stores].every((each) => each.isReachable())))
  sample(storeWaiting, () => [...stores].reduce((sum, each) => sum + each.waiting(), 0))
}

export const forgetStore = (store: StoreHealth): void => void stores.delete(store)

export const forgetUtilization = (team: string): void => {
  if (teams.delete(team)) unregister(MetricKey.tagged(utilizationKey, "team", team))
}

/** Series take memory and lengthen each scrape, so past this many targets only those in use have them. */
const MAX_TARGETS_AT_REST = 1000

/** The target has nothing pending and no actor. Its series start at zero or stay, if it is on and there is room. */
export const restTarget = (target: string, isOn: boolean): void => {
  if (isOn && targets.size < MAX_TARGETS_AT_REST) ofTarget(target)
  if ((isOn && targets.size <= MAX_TARGETS_AT_REST) || !targets.delete(target)) return
  for (const key of [sent, retries, dropped, dead, abandoned, latency, queueDepth]) unregister(ofTargetKey(key, target))
}
