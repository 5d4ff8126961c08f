/** The outbox without a store: an event goes straight to its actors, and the ledger is kept here. */
import * as Effect from "effect/Effect"
import { constTrue, constVoid } from "effect/Function"
import type { Mutable } from "effect/Types"
import type { Settings } from "../config/Settings.ts"
import type { QueuedDelivery } from "../dispatch/Backlog.ts"
import { Flushes } from "../dispatch/Flushes.ts"
import type { HealthListener } from "../dispatch/Health.ts"
import type { Feedback } from "../dispatch/Terms.ts"
import type { UnwantedListener } from "../dispatch/SharedState.ts"
import { isStillWanted, type TargetRegistryService } from "../dispatch/TargetRegistry.ts"
import { type About, alertTopic, type Envelope } from "../events/Envelope.ts"
import { isNotice } from "../events/Event.ts"
import { matchesFilter } from "../events/filter.ts"
import {
  type AlertRecord,
  type Attempt,
  type DeliveryFilter,
  type DeliveryRecord,
  emptyLedger,
  type FinalState,
  type Ledger,
  sumOfLedgers
} from "../events/History.ts"
import type { Tasks } from "../runtime/Tasks.ts"
import { makeWatch } from "../runtime/Watch.ts"
import { undelivered } from "../store/limits.ts"
import * as Metrics from "../telemetry/metrics.ts"
import { makeWarn } from "../telemetry/warn.ts"
import { type HistoryEntry, MemoryHistory } from "./MemoryHistory.ts"
import { alertRecord } from "./Offer.ts"
import { historyLimitOf, type Outbox } from "./Outbox.ts"

/** What is kept of a target that has been offered an event. */
interface Account {
  readonly ledger: Mutable<Ledger>
  /** The latest alert of each topic, which supersedes earlier ones in a replay. */
  readonly alerts: Map<string, QueuedDelivery>
  /** Deliveries with a lower id were for an earlier target of this name. */
  readonly firstId: number
  isDeleted: boolean
}

const ALERT_TOPICS_KEPT = 100_000
/** `stats` goes on showing the ledgers of this many removed targets. */
const REMOVED_LEDGERS_KEPT = 1000
const NO_ATTEMPTS: ReadonlyArray<Attempt> = []

export const makeDirectOutbox = (registry: TargetRegistryService, settings: () => Settings, tasks: Tasks): Outbox => {
  const { time } = tasks
  const accounts = new Map<string, Account>()
  const removed = new Set<string>()
  const history = new MemoryHistory()
  const flushes = new Flushes()
  const watch = makeWatch(tasks)
  const warn = makeWarn(tasks, 1)
  let alertHistory: Array<AlertRecord> = []
  let lastId = 0
  let pending = 0
  let listener: HealthListener = constVoid
  let unwanted: UnwantedListener = constVoid
  /** The delivery that an operator last gave up. Its level must not be told again. */
  let givenUp: number | undefined

  const accountOf = (target: string): Account => {
    let account = accounts.get(target)
    if (!account)
      accounts.set(
        target,
        (account = { ledger: { ...emptyLedger }, alerts: new Map(), firstId: lastId, isDeleted: false })
      )
    return account
  }

  const end = (target: string, delivery: QueuedDelivery, state: FinalState) => {
    const account = accounts.get(target)
    if (account && delivery.id >= account.firstId) {
      const series = Metrics.ofTarget(target)
      account.ledger[state]++
      series[state](1)
      series.queueDepth(--account.ledger.pending)
      history.record({ target, delivery, state, finishedAt: time.wall() })
      if (state === "abandoned" && delivery.id !== givenUp && !isStillWanted(registry, target, delivery.envelope))
        unwanted(target, delivery.envelope)
      listener(target, state === "dead" && !isNotice(delivery.envelope.event.name) ? "death" : "other")
    }
    if (--pending === 0) watch.notify()
  }

  const forget = (target: string) => {
    accounts.delete(target)
    history.remove((entry) => entry.target === target)
  }

  /** What an actor could not send goes to the target's present settings. */
  const handOver = (target: string, deliveries: ReadonlyArray<QueuedDelivery>) => {
    const actor = registry.unsafeActors().get(target)
    for (const delivery of deliveries) {
      if (isStillWanted(registry, target, delivery.envelope)) actor?.offer(delivery, true)
      else end(target, delivery, actor ? "abandoned" : "dead")
    }
    if (!actor) warn("A target closed with events unsent; they are dead", { target, events: deliveries.length })
  }

  const tell = (feedback: Feedback): void => {
    const { target } = feedback
    switch (feedback._tag) {
      case "Ended":
        for (const delivery of feedback.deliveries) end(target, delivery, feedback.state)
        return
      case "Stuck":
        return listener(target, "failure")
      case "Retrying":
        listener(target, "failure")
        for (const delivery of feedback.deliveries) history.record({ target, delivery, state: "pending" })
        return
      case "LateAttempt":
        for (const entry of history.ended())
          if (entry.delivery.id === feedback.delivery.id) entry.delivery = feedback.delivery
        return
      case "Returned":
        return handOver(target, feedback.deliveries)
      case "Added":
        removed.delete(target)
        return accounts.get(target)?.isDeleted ? forget(target) : undefined
      case "Removed":
        listener(target, "other")
        return void (accounts.has(target) && (accountOf(target).isDeleted = feedback.how === "DELETE"))
      case "Closed": {
        const [oldest = target] = accounts.has(target) ? removed.add(target) : removed
        if (removed.size > REMOVED_LEDGERS_KEPT && removed.delete(oldest)) forget(oldest)
      }
    }
  }
  registry.unsafeSetTerms({ tell, flushes })

  const rememberAlert = ({ alerts }: Account, topic: string, delivery: QueuedDelivery) => {
    alerts.delete(topic)
    alerts.set(topic, delivery)
    // Trimmed by half at a time, since finding the first key of a Map that is trimmed one by one gets slow.
    if (alerts.size > 2 * ALERT_TOPICS_KEPT)
      for (const old of [...alerts.keys()].slice(0, ALERT_TOPICS_KEPT)) alerts.delete(old)
  }

  /** A replay keeps the attempts of `replayed`, and is taken even by a full queue. */
  const send = (target: string, envelope: Envelope, replayed?: QueuedDelivery) => {
    const id = ++lastId
    const account = accountOf(target)
    const offeredAt = replayed ? time.wall() : envelope.event.occurredAt
    const replayOf = replayed?.replayOf ?? replayed?.id
    const delivery = { id, replayOf, envelope, offeredAt, attemptCount: 0, attempts: replayed?.attempts ?? NO_ATTEMPTS }
    const topic = alertTopic(envelope)
    if (topic) rememberAlert(account, topic, delivery)
    history.record({ target, delivery, state: "pending" })
    account.ledger.offered++
    Metrics.ofTarget(target).queueDepth(++account.ledger.pending)
    pending++
    if (
      registry
        .unsafeActors()
        .get(target)
        ?.offer(delivery, replayed !== undefined)
    )
      return

    end(target, delivery, "dropped")
    warn("A queue is full, and an event was dropped", { target, event: envelope.event.name })
  }

  const recordOf = ({ delivery, finishedAt, handled, state, target }: HistoryEntry): DeliveryRecord => {
    const { attemptCount, attempts, dueAt, envelope, id, offeredAt, replayOf } = delivery
    const nextAttemptAt = dueAt === undefined ? undefined : Math.round(time.wall() + dueAt - time.monotonic())
    return {
      id,
      target,
      event: envelope.event,
      state,
      offeredAt,
      attemptCount,
      attempts,
      nextAttemptAt,
      finishedAt,
      replayOf,
      handled
    }
  }

  const actors = () => [...accounts.keys()].flatMap(registry.unsafeGenerations)

  const held = () =>
    actors().flatMap(({ deliveries, target }) =>
      [...deliveries.values()]
        .filter(({ id }) => id >= accountOf(target.name).firstId)
        .map((delivery): HistoryEntry => ({ target: target.name, delivery, state: "pending" }))
    )

  const matching = (entries: ReadonlyArray<HistoryEntry>, filter: DeliveryFilter) =>
    entries.filter((entry) => matchesFilter(recordOf(entry), entry.delivery.envelope, filter))

  const canReplay = ({ delivery: { envelope }, target }: HistoryEntry) => {
    const topic = alertTopic(envelope)
    const latest = topic ? accounts.get(target)?.alerts.get(topic)?.envelope : envelope
    return latest === envelope && isStillWanted(registry, target, envelope)
  }

  /** With no `state` in the filter, the dead and dropped ones. */
  const finished = (filter: DeliveryFilter) => {
    const ended = history.ended()
    return (filter.state ? [filter.state] : undelivered).flatMap((state) => matching(ended, { ...filter, state }))
  }

  const replay = (filter: DeliveryFilter) => {
    const found = finished(filter).filter(({ handled }) => handled !== "replayed")
    const chosen = found.filter(canReplay).sort((a, b) => a.delivery.id - b.delivery.id)
    for (const entry of chosen) {
      entry.handled = "replayed"
      send(entry.target, entry.delivery.envelope, entry.delivery)
    }
    return { replayed: chosen.length, skipped: found.length - chosen.length }
  }

  const dismiss = (filter: DeliveryFilter) => {
    const chosen = finished(filter).filter(({ handled, state }) => !handled && undelivered.includes(state))
    for (const entry of chosen) entry.handled = "dismissed"
    return chosen.length
  }

  const inFlightSince = ({ delivery, target }: HistoryEntry) =>
    registry
      .unsafeGenerations(target)
      .flatMap((actor) => actor.inFlight())
      .find(({ id }) => id === delivery.id)?.since

  const erase = ({ id, scope }: About) => {
    const all = [...history.ended(), ...held()].map(({ delivery }) => delivery.envelope.about)
    const members = all.filter((about) => scope === "team" && about?.team === id)
    const nameOf = (about: About | undefined) => `${about?.scope}:${about?.id}`
    const names = new Set([{ scope, id }, ...members].map(nameOf))
    // A key that has moved keeps what it has under its other team.
    const isErased = (about: About | undefined) =>
      names.has(nameOf(about)) && (scope !== "team" || (about?.team ?? id) === id)
    const isChosen = ({ delivery }: HistoryEntry) => isErased(delivery.envelope.about)
    for (const { delivery, target } of held().filter(isChosen)) {
      registry.unsafeGenerations(target).some((actor) => actor.abandon(delivery.id))
    }
    history.remove(isChosen)
    if (scope === "team") alertHistory = alertHistory.filter(({ tenant }) => tenant !== id)
    for (const { alerts } of accounts.values())
      for (const [topic, { envelope }] of alerts) if (isErased(envelope.about)) alerts.delete(topic)
    return { states: 0, deliveries: all.filter(isErased).length }
  }

  const isAlertPending = (topic: string, target: string) => {
    const latest = accounts.get(target)?.alerts.get(topic)
    return (
      latest !== undefined && registry.unsafeGenerations(target).some(({ deliveries }) => deliveries.has(latest.id))
    )
  }

  const historyLimit = () => historyLimitOf(settings())

  return {
    offer: ({ envelope, targets }) => {
      const record = alertRecord(envelope)
      if (record && alertHistory.push(record) > 2 * historyLimit())
        alertHistory.splice(0, alertHistory.length - historyLimit())
      if (targets.length > 0) Metrics.emitted(envelope.event.name)(1)
      for (const target of targets) send(target.name, envelope)
    },
    ingest: Effect.sync,
    persisted: Effect.void,
    flush: (timeoutMs) => flushes.during(watch.until(() => pending === 0, timeoutMs)),
    isIdle: () => pending === 0,
    isReachable: constTrue,
    ledger: (target) => ({ ...(accounts.get(target)?.ledger ?? emptyLedger) }),
    totalLedger: () => sumOfLedgers(Array.from(accounts.values(), ({ ledger }) => ledger)),
    targets: () => accounts.keys(),
    health: (actor) => actor.health(),
    onHealthChange: (next) => void (listener = next),
    onUnwanted: (next) => void (unwanted = next),
    recent: () => history.fires().map(recordOf),
    refreshRecent: Effect.void,
    deliveries: (filter, { before = Infinity, limit }) =>
      Effect.sync(() =>
        matching([...history.ended(), ...held()], filter)
          .filter(({ delivery }) => delivery.id < before)
          .sort((a, b) => b.delivery.id - a.delivery.id)
          .slice(0, limit)
          .map((entry) => ({ ...recordOf(entry), inFlightSince: inFlightSince(entry) }))
      ),
    replay: (filter, onProgress) =>
      Effect.tap(
        Effect.sync(() => replay(filter)),
        onProgress
      ),
    dismiss: (filter) => Effect.sync(() => dismiss(filter)),
    giveUp: (id) =>
      Effect.sync(() => {
        givenUp = id
        return actors().some((actor) => actor.abandon(id))
      }),
    erase: (subject) => Effect.sync(() => erase(subject)),
    setPaused: (target, paused) =>
      Effect.sync(() => {
        for (const actor of registry.unsafeGenerations(target)) {
          if (paused) actor.pause("operator")
          else actor.resume()
        }
      }),
    pendingAlerts: () => Effect.succeed(isAlertPending),
    alertHistory: Effect.sync(() => alertHistory.toReversed().slice(0, historyLimit()))
  }
}
