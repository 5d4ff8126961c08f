/** The whole port in memory, timed by Effect's `Clock`. */
import * as Effect from "effect/Effect"
import * as Struct from "effect/Struct"
import type { About } from "../events/Envelope.ts"
import { teamKey } from "../events/filter.ts"
import { type AlertRecord, emptyLedger } from "../events/History.ts"
import { Deliveries } from "./memory/Deliveries.ts"
import { States } from "./memory/States.ts"
import { Targets } from "./memory/Targets.ts"
import { additionsOf } from "./limits.ts"
import {
  type Changeset,
  type CommitResult,
  type Erased,
  REMOVED,
  type TargetProgress,
  type StoreService
} from "./Store.ts"

interface Standby extends StoreService {
  /** Moves every counter on, as PostgreSQL's driver does after a failover, so that no number is given out twice. */
  readonly leapTo: (number: number) => void
}

type Options = Pick<StoreService, "durable">

export const makeMemoryStandby = ({ durable }: Options): Effect.Effect<Standby> =>
  Effect.map(Effect.clock, (clock) => {
    const targets = new Targets()
    const deliveries = new Deliveries(targets)
    const states = new States()
    const listeners = new Set<{ readonly wake: () => void }>()
    const settings = new Map<string, string>()
    let settingsVersion = 0
    let newestAlerts: ReadonlyArray<AlertRecord> = []

    const atomically = <A>(step: (now: number) => A) => Effect.sync(() => step(clock.unsafeCurrentTimeMillis()))
    const announce = Effect.sync(() => listeners.forEach(({ wake }) => wake()))
    const announceIf = (changed: boolean) => (changed ? announce : Effect.void)

    const commit = (changeset: Changeset, now: number): CommitResult => {
      if (changeset.number <= targets.lastChangeset(changeset.replica)) return "Duplicate"
      if (settingsVersion > (changeset.settingsVersion ?? Infinity) || !states.write(changeset.states))
        return "Conflict"
      targets.recordChangeset(changeset.replica, changeset.number, now)
      const receivers = new Map(changeset.receivers)
      const runs = additionsOf(changeset.offers).map((each) => deliveries.offer(each, receivers.get(each.target), now))
      for (const { target, count } of changeset.shed) targets.tally(target, "new", "dropped", count)
      if (changeset.alerts)
        newestAlerts = [...changeset.alerts.records.toReversed(), ...newestAlerts].slice(0, changeset.alerts.keep)
      return { runs }
    }

    const saveProgress = (replica: string, { target, progress, notBefore, health }: TargetProgress, now: number) => {
      const holds = targets.get(target).holder === replica
      for (const step of progress.filter(({ state }) => holds || state === "delivered"))
        for (let id = step.id; id <= (step.lastId ?? step.id); id++) deliveries.advance(target, { ...step, id }, now)
      if (holds && notBefore !== undefined) targets.update(target, () => ({ notBefore }))
      if (holds && health) targets.update(target, () => ({ health }))
    }

    const purge = (target: string, now: number) => {
      if (targets.get(target).pause !== REMOVED) return
      deliveries.erase((delivery) => delivery.target === target, now)
      targets.update(target, ({ epoch }) => {
        return {
          ledger: emptyLedger,
          pause: undefined,
          health: undefined,
          notBefore: 0,
          resumedAt: now,
          epoch: epoch + 1
        }
      })
    }

    const erase = ({ scope, id }: About, now: number): Erased => {
      const isMember = (about: About) => scope === "team" && teamKey(about) === id
      const members = [...states.subjects(), ...deliveries.subjects()].filter(isMember)
      const keys = new Set(members.flatMap((about) => (about.scope === "key" ? about.id : [])))
      const isErased = (about: About) =>
        (about.scope === scope && about.id === id) ||
        isMember(about) ||
        (about.scope === "key" && about.team === undefined && keys.has(about.id))
      if (scope === "team") newestAlerts = newestAlerts.filter(({ tenant }) => tenant !== id)
      return {
        states: states.delete(({ about }) => about !== undefined && isErased(about)),
        deliveries: deliveries.erase(({ envelope: { about } }) => about !== undefined && isErased(about), now)
      }
    }

    return {
      kind: "memory",
      durable,
      leapTo: (number) => [targets, deliveries, states].forEach((table) => table.leapTo(number)),
      readStates: (keys) => atomically((now) => ({ now, states: states.read(keys) })),
      watchedStates: atomically(() => states.watched()),
      findStates: (query) => atomically((now) => states.find(query, now)),
      commit: (changeset) =>
        atomically((now) => commit(changeset, now)).pipe(
          Effect.tap((result) => announceIf(typeof result !== "string" && result.runs.length > 0))
        ),
      sync: (replica, since) => atomically((now) => ({ ...targets.sync(replica, since, now), settingsVersion })),
      publish: (replica, manifest) =>
        atomically(() => targets.publish(replica, manifest)).pipe(Effect.zipRight(announce)),
      manifest: (digest) => atomically(() => targets.manifest(digest)),
      acquire: (replica, names) => atomically((now) => targets.acquire(replica, names, now)),
      release: (replica, names) => atomically(() => targets.release(replica, names)).pipe(Effect.zipRight(announce)),
      load: (cursors) => atomically(() => cursors.map((cursor) => deliveries.load(cursor))),
      saveProgress: (replica, byTarget) =>
        atomically((now) => byTarget.forEach((each) => saveProgress(replica, each, now))),
      setPause: (target, pause, yieldsTo) =>
        atomically((now) =>
          targets.update(target, (row) => {
            if (row.pause === REMOVED) return {}
            if (pause === undefined) return { pause, notBefore: 0, resumedAt: now }
            return yieldsTo !== undefined && row.pause === yieldsTo ? {} : { pause }
          })
        ).pipe(Effect.zipRight(announce)),
      onChange: (wake) =>
        Effect.acquireRelease(
          Effect.tap(Effect.succeed({ wake }), (listener) => listeners.add(listener)),
          (listener) => Effect.sync(() => listeners.delete(listener))
        ).pipe(Effect.asVoid),
      history: (filter, page) => atomically(() => deliveries.history(filter, page)),
      replayable: (filter, after, limit) => atomically(() => deliveries.replayable(filter, after, limit)),
      reoffer: (ids) =>
        atomically((now) => ids.filter((id) => deliveries.reoffer(id, now)).length).pipe(
          Effect.tap((count) => announceIf(count > 0))
        ),
      giveUp: (id) => atomically((now) => deliveries.end(id, "abandoned", now)).pipe(Effect.tap(announceIf)),
      dismiss: (ids) => atomically(() => ids.filter((id) => deliveries.dismiss(id)).length),
      abandon: (target, pause) =>
        atomically(
          (now) => (pause ?? targets.get(target).pause) === targets.get(target).pause && deliveries.abandon(target, now)
        ).pipe(Effect.zipLeft(announce)),
      purge: (target) => atomically((now) => purge(target, now)).pipe(Effect.as(false), Effect.zipLeft(announce)),
      pendingAlerts: (topics) => atomically(() => deliveries.pendingAlerts(topics)),
      alertHistory: (limit) => atomically(() => newestAlerts.slice(0, limit)),
      prune: (retentionMs) =>
        atomically((now) => {
          states.delete(({ expiresAt = Infinity }) => expiresAt <= now)
          targets.forgetReplicas(now)
          return deliveries.prune(now - retentionMs, now)
        }),
      erase: (subject) => atomically((now) => erase(subject, now)).pipe(Effect.zipLeft(announce)),
      settingsVersion: atomically(() => settingsVersion),
      settings: atomically(() => ({ version: settingsVersion, values: new Map(settings) })),
      writeSettings: (version, changes, removed) =>
        atomically(() => {
          if (version !== settingsVersion) return false
          settingsVersion++
          for (const [name, value] of changes) {
            if (value === undefined) settings.delete(name)
            else settings.set(name, value)
          }
          if (removed !== undefined) targets.update(removed, () => ({ pause: REMOVED }))
          return true
        }).pipe(Effect.tap(announceIf))
    }
  })

/**
 * A store that lasts as long as the value does. With `durable`, events go through it, so several notifiers can share
 * one as replicas share a database.
 *
 * @example
 * Layer.effect(Store, makeMemoryStore({ durable: true }))
 */
export const makeMemoryStore = (options: Options): Effect.Effect<StoreService> =>
  Effect.map(makeMemoryStandby(options), Struct.omit("leapTo"))
