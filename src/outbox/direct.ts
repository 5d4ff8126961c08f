/** The outbox without a store: an event goes straight to its actors, and the ledger is kept here. */
import * as Effect from "effect/Effect"
import { constTrue, constVoid } from "effect/Function"
import type { Settings } from "../config/Settings.ts"
import { matchesFilter } from "../events/filter.ts"
import { type AlertRecord, type DeliveryFilter, emptyLedger, type Ledger } from "../events/History.ts"
import { alertTopic, type Envelope } from "../events/Envelope.ts"
import type { Tasks } from "../runtime/Tasks.ts"
import { makeWatch } from "../runtime/Watch.ts"
import { undelivered } from "../store/limits.ts"
import { Job, type Journal } from "../dispatch/Job.ts"
import { isStillWanted, type TargetRegistryService } from "../dispatch/TargetRegistry.ts"
import * as Metrics from "../telemetry/metrics.ts"
import { makeWarn } from "../telemetry/warn.ts"
import { Archive, recordOf } from "../dispatch/Archive.ts"
import { alertRecord, historyLimitOf, type Outbox } from "./Outbox.ts"

interface Account extends Journal {
  readonly ledger: { -readonly [Count in keyof Ledger]: number }
  readonly series: Metrics.TargetSeries
  /** The latest alert event of each topic, while an earlier one could still be replayed or it is itself pending. */
  readonly alerts: Map<string, Job>
}

const ALERT_TOPICS_KEPT = 100_000

export const makeDirectOutbox = (registry: TargetRegistryService, settings: () => Settings, tasks: Tasks): Outbox => {
  const { time } = tasks
  const accounts = new Map<string, Account>()
  const archive = new Archive()
  const watch = makeWatch(tasks)
  const warn = makeWarn(tasks, 1)
  const alertHistory: Array<AlertRecord> = []
  let lastId = 0
  let pending = 0

  const open = (target: string): Account => {
    const ledger = { ...emptyLedger }
    const series = Metrics.ofTarget(target)
    const ended = (job: Job) => {
      ledger[job.state]++
      if (job.state !== "pending") series[job.state](1)
      series.queueDepth(--ledger.pending)
      archive.ended(job)
      if (--pending === 0) watch.notify()
    }
    const account = {
      ledger,
      series,
      alerts: new Map(),
      ended,
      durable: false,
      mayStart: constTrue,
      retrying: constVoid,
      gone: constVoid
    }
    accounts.set(target, account)
    return account
  }

  const rememberAlert = ({ alerts }: Account, topic: string, job: Job) => {
    alerts.delete(topic)
    alerts.set(topic, job)
    // Trimmed by half at a time, since finding the first key of a Map that is trimmed one by one gets slow.
    if (alerts.size > 2 * ALERT_TOPICS_KEPT)
      for (const old of [...alerts.keys()].slice(0, ALERT_TOPICS_KEPT)) alerts.delete(old)
  }

  /** `replayed` is the delivery that this one repeats. */
  const send = (target: string, envelope: Envelope, replayed?: Job) => {
    const account = accounts.get(target) ?? open(target)
    const job = new Job(++lastId, target, envelope, account, replayed ? time.wall() : envelope.event.occurredAt)
    if (replayed) Object.assign(job, { bounded: false, attempts: replayed.attempts })
    const topic = alertTopic(envelope)
    if (topic) rememberAlert(account, topic, job)
    archive.offered(job)
    account.ledger.offered++
    account.series.queueDepth(++account.ledger.pending)
    pending++
    if (registry.unsafeActors().get(target)?.offer(job)) return

    Object.assign(job, { state: "dropped", phase: "ended", finishedAt: job.offeredAt })
    account.ended(job)
    warn("A queue is full, and an event was dropped", { target, event: envelope.event.name })
  }

  const held = () =>
    [...accounts.keys()]
      .flatMap(registry.unsafeGenerations)
      .flatMap((actor) => [...actor.jobs].map((job) => ({ actor, job })))

  const matching = (jobs: ReadonlyArray<Job>, filter: DeliveryFilter) =>
    jobs.filter((job) => matchesFilter(recordOf(job, time), job.envelope, filter))

  const canReplay = ({ envelope, target }: Job) => {
    const topic = alertTopic(envelope)
    const latest = topic ? accounts.get(target)?.alerts.get(topic)?.envelope : envelope
    return latest === envelope && isStillWanted(registry, target, envelope)
  }

  const replay = (filter: DeliveryFilter) => {
    const found = matching(archive.all(), filter).filter((job) => filter.state || undelivered.includes(job.state))
    const chosen = found.filter(canReplay).sort((a, b) => a.id - b.id)
    archive.remove(new Set(chosen))
    for (const job of chosen) send(job.target, job.envelope, job)
    return { replayed: chosen.length, skipped: found.length - chosen.length }
  }

  const historyLimit = () => historyLimitOf(settings())

  return {
    memory: undefined,
    offer: ({ envelope, targets }) => {
      const record = alertRecord(envelope)
      if (record && alertHistory.push(record) > 2 * historyLimit())
        alertHistory.splice(0, alertHistory.length - historyLimit())
      if (targets.length > 0) Metrics.emitted(envelope.event.name)(1)
      for (const target of targets) send(target.name, envelope)
    },
    ingest: Effect.sync,
    persisted: Effect.void,
    flush: (timeoutMs) => watch.until(() => pending === 0, timeoutMs),
    isIdle: () => pending === 0,
    isReachable: constTrue,
    ledger: (target) => ({ ...(accounts.get(target)?.ledger ?? emptyLedger) }),
    targets: () => accounts.keys(),
    recent: () => archive.fires().map((job) => recordOf(job, time)),
    refreshRecent: Effect.void,
    deliveries: (filter, { before = Infinity, limit }) =>
      Effect.sync(() =>
        matching([...archive.all(), ...held().map(({ job }) => job)], filter)
          .filter((job) => job.id < before)
          .sort((a, b) => b.id - a.id)
          .slice(0, limit)
          .map((job) => recordOf(job, time))
      ),
    replay: (filter, onProgress) =>
      Effect.tap(
        Effect.sync(() => replay(filter)),
        onProgress
      ),
    giveUp: (id) =>
      Effect.sync(() => {
        const found = held().find(({ job }) => job.id === id)
        found?.actor.end(found.job, "abandoned")
        return found !== undefined
      }),
    setPaused: (target, paused) =>
      Effect.sync(() => {
        for (const actor of registry.unsafeGenerations(target)) {
          if (paused) actor.pause("operator")
          else actor.resume()
        }
      }),
    pendingAlerts: () =>
      Effect.succeed((topic, target) => accounts.get(target)?.alerts.get(topic)?.state === "pending"),
    alertHistory: Effect.sync(() => alertHistory.toReversed().slice(0, historyLimit()))
  }
}
