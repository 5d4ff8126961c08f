/** The database that a run's processes share. If the plan has a failover, a standby follows it and takes over. */
import * as Effect from "effect/Effect"
import { makeMemoryStandby } from "../../store/memory.ts"
import type { StoreService } from "../../store/Store.ts"
import type { Entry, History } from "../checker/History.ts"
import { Host } from "../Host.ts"
import type { Loop } from "../Loop.ts"

/** Past every id and revision that a run can use. */
const LEAP = 1_000_000

// oxfmt-ignore
const writes = new Set<PropertyKey>([
  "commit", "sync", "acquire", "release", "publish", "saveProgress", "setPause", "reoffer", "giveUp", "dismiss", "abandon",
  "purge", "prune", "erase", "writeSettings"
] satisfies ReadonlyArray<keyof StoreService>)

const entriesOf = (store: StoreService, target?: string) =>
  Effect.runSync(store.history({ target }, { limit: Infinity })) as ReadonlyArray<Entry>

/** Writes down the history that a purge deletes, so that the checker can still judge it. */
const keepingPurged = (store: StoreService, { purged }: History): StoreService => ({
  ...store,
  purge: (target) =>
    Effect.suspend(() => {
      const entries = entriesOf(store, target)
      return Effect.tap(store.purge(target), () => {
        if (entriesOf(store, target).length > 0) return
        for (const entry of entries)
          purged.push({ ...entry, state: entry.state === "pending" ? "abandoned" : entry.state })
      })
    })
})

export const makeDatabase = (loop: Loop, history: History): StoreService => {
  const make = () => Effect.runSync(Effect.withClock(makeMemoryStandby({ durable: true }), new Host(loop)))
  const { failover } = history.setup
  const primary = make()
  if (!failover) return keepingPurged(primary, history)

  const standby = make()
  const promoted: StoreService = {
    ...standby,
    sync: (replica, since) =>
      since > 0 && since < LEAP
        ? Effect.map(standby.sync(replica, 0), (snapshot) => ({ ...snapshot, rewound: true }))
        : standby.sync(replica, since)
  }
  let current: StoreService = primary
  loop.schedule(failover.to, () => {
    const kept = new Set(entriesOf(standby).map(({ id }) => id))
    history.lost.push(...entriesOf(primary).filter(({ id }) => !kept.has(id)))
    standby.leapTo(LEAP)
    current = promoted
  })

  const call = (store: StoreService, name: PropertyKey, args: ReadonlyArray<unknown>): Effect.Effect<unknown> => {
    const member = Reflect.get(store, name)
    return Effect.isEffect(member) ? (member as Effect.Effect<unknown>) : member(...args)
  }
  const forward = (name: PropertyKey, args: ReadonlyArray<unknown>) =>
    Effect.suspend(() => {
      const isCopied = name === "onChange" ? current === primary : writes.has(name) && loop.now < failover.from
      return Effect.zipRight(isCopied ? call(standby, name, args) : Effect.void, call(current, name, args))
    })

  return new Proxy(primary, {
    get: (_, name) => {
      const member = Reflect.get(primary, name)
      if (Effect.isEffect(member)) return forward(name, [])
      return typeof member === "function" ? (...args: ReadonlyArray<unknown>) => forward(name, args) : member
    }
  })
}
