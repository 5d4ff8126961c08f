/** The whole port in memory, timed by Effect's `Clock`. */
import * as Effect from "effect/Effect"
import * as Struct from "effect/Struct"
import type { Act, AuditAction, NewEntry } from "../events/Audit.ts"
import type { About } from "../events/Envelope.ts"
import { mayBeActor, teamKey } from "../events/filter.ts"
import { type AlertRecord, emptyLedger } from "../events/History.ts"
import * as Time from "../runtime/Time.ts"
import { Deliveries } from "./memory/Deliveries.ts"
import { Ids } from "./memory/Ids.ts"
import { Queues } from "./memory/Queues.ts"
import { States } from "./memory/States.ts"
import { Trail } from "./memory/Trail.ts"
import { actorMark, additionsOf } from "./limits.ts"
import { targetOfQueue } from "./rows.ts"
import {
  type Changeset,
  type CommitResult,
  type Erased,
  LEASE_MS,
  type QueueProgress,
  type StateRow,
  type StoreService
} from "./Store.ts"
import { entriesFor } from "./trail.ts"

interface Standby extends StoreService {
  /** Moves every counter on, as PostgreSQL's driver does after a failover, so that no number is given out twice. */
  readonly leapTo: (number: number) => void
}

type Options = Pick<StoreService, "durable">

export const makeMemoryStandby = ({ durable }: Options): Effect.Effect<Standby> =>
  Effect.map(Time.current, ({ monotonic, wall }) => {
    const queues = new Queues(durable ? LEASE_MS : Infinity)
    const deliveries = new Deliveries(queues, !durable)
    const states = new States()
    const ids = new Ids()
    const trail = new Trail(durable)
    const listeners = new Set<{ readonly wake: () => void }>()
    const settings = new Map<string, string>()
    const lastUses = new Map<string, number>()
    let settingsVersion = 0
    let newestAlerts: ReadonlyArray<AlertRecord> = []

    // Waits are kept on the store's clock, so it must not jump with the wall's. Only the history shows the wall's time.
    const startedAt = wall() - monotonic()
    const atomically = <A>(step: (now: number) => A) => Effect.sync(() => step(Math.round(startedAt + monotonic())))
    const hint = Effect.sync(() => listeners.forEach(({ wake }) => wake()))
    const hintIf = (changed: boolean) => (changed ? hint : Effect.void)

    const commit = (changeset: Changeset, now: number): CommitResult => {
      if (changeset.number <= queues.lastChangeset(changeset.replica)) return "Duplicate"
      if (ids.among(changeset.ids ?? []).length > 0) return "Conflict"
      if (settingsVersion > (changeset.settingsVersion ?? Infinity)) return "Conflict"
      if (!states.areAt([...changeset.states, ...(changeset.unchanged ?? [])])) return "Conflict"
      const version = states.write(changeset.states)
      ids.add(changeset.ids ?? [], now)
      queues.recordChangeset(changeset.replica, changeset.number, now)
      const runs = additionsOf(changeset.offers).map((each) => deliveries.offer(each, wall()))
      for (const { queue, count } of changeset.shed) queues.tally(queue, "new", "dropped", count)
      if (changeset.alerts)
        newestAlerts = [...changeset.alerts.records.toReversed(), ...newestAlerts].slice(0, changeset.alerts.keep)
      trail.append(changeset.trail)
      return { version, runs }
    }

    const saveProgress = (replica: string, { queue, progress, health }: QueueProgress) => {
      const holds = queues.get(queue).holder === replica
      deliveries.advance(queue, holds ? progress : progress.filter(({ state }) => state === "delivered"), wall())
      if (holds && health) queues.update(queue, () => ({ health }))
    }

    const isRemoved = (target: string) => queues.get(target).pause === "removed"

    const resume = (queue: string, now: number) =>
      queues.update(queue, ({ resumedAt }) => ({ pause: undefined, resumedAt: Math.max(now, resumedAt + 1) }))

    const setPaused = (target: string, isPaused: boolean, now: number, entries?: ReadonlyArray<NewEntry>) => {
      if (isRemoved(target)) return
      trail.append(entries)
      if (isPaused) queues.update(target, () => ({ pause: "operator" }))
      else resume(target, now)
    }

    /** Records what was done to the deliveries `done`, and counts them. */
    const recorded = (act: Act | undefined, action: AuditAction, done: ReadonlyArray<number>): number => {
      trail.append(entriesFor(act, action, deliveries.touched(done)))
      return done.length
    }

    const purge = (target: string, now: number) => {
      if (!isRemoved(target)) return
      deliveries.erase(({ queue }) => targetOfQueue(queue) === target, wall())
      for (const queue of queues.of(target))
        queues.update(queue, () => ({ ledger: emptyLedger, health: undefined, lastTest: undefined, holder: undefined }))
      resume(target, now)
    }

    const erase = ({ scope, id }: About, now: number): Erased => {
      const isMember = (about: About) => scope === "team" && teamKey(about) === id
      const members = [...states.subjects(), ...deliveries.subjects()].filter(isMember)
      const keys = new Set(members.flatMap((about) => (about.scope === "key" ? about.id : [])))
      const isErased = (about: About) =>
        (about.scope === scope && about.id === id) ||
        isMember(about) ||
        (about.scope === "key" && about.team === undefined && keys.has(about.id))
      const isActor = (actor: string | undefined) => mayBeActor(scope) && actor === id
      const isActorsState = ({ key, value }: StateRow) =>
        mayBeActor(scope) && key.startsWith("alert:") && value.includes(actorMark(id))
      newestAlerts = newestAlerts.filter(({ actor, tenant }) => !(scope === "team" ? tenant === id : isActor(actor)))
      trail.anonymize(isErased)
      return {
        states: states.delete((state) => (state.about !== undefined && isErased(state.about)) || isActorsState(state)),
        deliveries: deliveries.erase(
          ({ envelope: { about, event } }) =>
            (about !== undefined && isErased(about)) || ("alert" in event && isActor(event.alert.actor)),
          now
        )
      }
    }

    return {
      kind: "memory",
      durable,
      leapTo: (number) => [queues, deliveries, states].forEach((table) => table.leapTo(number)),
      readStates: (keys) => atomically((now) => ({ now, states: states.read(keys) })),
      watchedStates: atomically(() => states.watched()),
      findStates: (query) => atomically((now) => states.find(query, now)),
      knownIds: (wanted) => atomically(() => ids.among(wanted)),
      commit: (changeset) =>
        atomically((now) => commit(changeset, now)).pipe(
          Effect.tap((result) => hintIf(typeof result !== "string" && result.runs.length > 0 && !changeset.isSentHere))
        ),
      sync: (replica, since) => atomically((now) => ({ ...queues.sync(replica, since, now), settingsVersion })),
      acquire: (replica, names) => atomically((now) => queues.acquire(replica, names, now)),
      release: (replica, names) => atomically(() => queues.release(replica, names)).pipe(Effect.zipRight(hint)),
      leave: (replica) => atomically(() => queues.leave(replica)).pipe(Effect.zipRight(hint)),
      announce: (announced) =>
        atomically((seenAt) => {
          for (const { beside, name, replaced } of announced)
            queues.update(name, (row) => ({ seenAt, beside: beside ?? row.beside, replaced: replaced ?? row.replaced }))
        }).pipe(Effect.zipRight(hint)),
      move: (from, to) => atomically(() => deliveries.move(from, to)).pipe(Effect.zipRight(hint)),
      load: (cursors) => atomically(() => cursors.map((cursor) => deliveries.load(cursor))),
      saveProgress: (replica, byQueue) => atomically(() => byQueue.forEach((each) => saveProgress(replica, each))),
      setPaused: (target, isPaused, entries) =>
        atomically((now) => setPaused(target, isPaused, now, entries)).pipe(Effect.zipRight(hint)),
      saveTest: (target, lastTest) =>
        atomically(() => queues.update(target, () => ({ lastTest }))).pipe(Effect.zipRight(hint)),
      onChange: (wake) =>
        Effect.acquireRelease(
          Effect.tap(Effect.succeed({ wake }), (listener) => listeners.add(listener)),
          (listener) => Effect.sync(() => listeners.delete(listener))
        ).pipe(Effect.asVoid),
      history: (filter, page) => atomically(() => deliveries.history(filter, page)),
      replayable: (filter, after, limit) => atomically(() => deliveries.replayable(filter, after, limit)),
      reoffer: (wanted, act) =>
        atomically(() =>
          recorded(
            act,
            "delivery.replay",
            wanted.flatMap(({ id, queue }) => (deliveries.reoffer(id, queue, wall()) ? id : []))
          )
        ).pipe(Effect.tap((count) => hintIf(count > 0))),
      giveUp: (id, act) =>
        atomically(
          () => recorded(act, "delivery.give_up", deliveries.end(id, "abandoned", wall()) ? [id] : []) > 0
        ).pipe(Effect.tap(hintIf)),
      dismiss: (chosen, act) =>
        atomically(() =>
          recorded(
            act,
            "delivery.dismiss",
            chosen.filter((id) => deliveries.dismiss(id))
          )
        ),
      abandon: (target, when) =>
        atomically(() => (when === "always" || isRemoved(target)) && deliveries.abandon(target, wall())).pipe(
          Effect.zipLeft(hint)
        ),
      purge: (target) => atomically((now) => purge(target, now)).pipe(Effect.as(false), Effect.zipLeft(hint)),
      pendingAlerts: (topics) => atomically(() => deliveries.pendingAlerts(topics)),
      alertHistory: (limit) => atomically(() => newestAlerts.slice(0, limit)),
      prune: (retentionMs) =>
        atomically((now) => {
          states.delete(({ expiresAt = Infinity }) => expiresAt <= now)
          ids.prune(now)
          queues.forgetReplicas(now)
          trail.prune(wall())
          return deliveries.prune(wall() - retentionMs, wall())
        }),
      erase: (subject, entries) =>
        atomically(() => {
          trail.append(entries)
          return erase(subject, wall())
        }).pipe(Effect.zipLeft(hint)),
      record: (entries) => atomically(() => trail.append(entries)),
      trail: (query) => atomically(() => trail.find(query)),
      markUsed: (name) =>
        atomically(() => {
          if (settings.has(name)) lastUses.set(name, wall())
        }),
      lastUses: (names) => atomically(() => new Map([...lastUses].filter(([name]) => names.includes(name)))),
      settingsVersion: atomically(() => settingsVersion),
      settings: atomically(() => ({ version: settingsVersion, values: new Map(settings) })),
      writeSettings: (version, changes, removed, entries) =>
        atomically(() => {
          if (version !== settingsVersion) return false
          settingsVersion++
          trail.append(entries)
          for (const [name, value] of changes) {
            lastUses.delete(name)
            if (value === undefined) settings.delete(name)
            else settings.set(name, value)
          }
          if (removed !== undefined) queues.update(removed, () => ({ pause: "removed" }))
          return true
        }).pipe(Effect.tap(hintIf))
    }
  })

/**
 * A store that lasts as long as the value does. With `durable` it stands in for a database: it drops no event, keeps all
 * history, and can be shared by several notifiers.
 *
 * @example
 * Layer.effect(Store, makeMemoryStore({ durable: true }))
 */
export const makeMemoryStore = (options: Options): Effect.Effect<StoreService> =>
  Effect.map(makeMemoryStandby(options), Struct.omit("leapTo"))
