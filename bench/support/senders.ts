/** Who is in the race. */
import { probe } from "./processes.ts"
import type { Storm, storm, Trickle, trickle } from "./Sender.ts"
import { type StoreKind, withStore } from "./servers.ts"

interface Entrant {
  readonly store: StoreKind
  /** Its name in bench/peers. Tollbell has none. */
  readonly peer?: string
  readonly cooldown?: string
  readonly traced?: boolean
  readonly batched?: boolean
}

const entrants = {
  "bare undici": { store: "memory", peer: "bare" },
  "Tollbell, memory": { store: "memory" },
  "Tollbell, memory, cooldowns": { store: "memory", cooldown: "1m" },
  "Tollbell, memory, traced": { store: "memory", traced: true },
  "p-queue, undici dispatch": { store: "memory", peer: "pQueueDispatch" },
  "p-queue, undici request": { store: "memory", peer: "pQueueRequest" },
  "p-queue, fetch": { store: "memory", peer: "pQueueFetch" },
  "Tollbell, SQLite": { store: "sqlite" },
  "Tollbell, SQLite, cooldowns": { store: "sqlite", cooldown: "1m" },
  "Tollbell, PostgreSQL": { store: "postgres" },
  "Tollbell, PostgreSQL, cooldowns": { store: "postgres", cooldown: "1m" },
  "pg-boss": { store: "postgres", peer: "pgBoss" },
  "graphile-worker": { store: "postgres", peer: "graphileWorker" },
  BullMQ: { store: "redis", peer: "bullmq" },
  "bare undici, batches": { store: "memory", peer: "bareBatched", batched: true },
  "Tollbell, SQLite, batches": { store: "sqlite", batched: true },
  "Tollbell, PostgreSQL, batches": { store: "postgres", batched: true },
  "pg-boss, batches": { store: "postgres", peer: "pgBossBatched", batched: true }
} satisfies Record<string, Entrant>

export type Name = keyof typeof entrants

export const isBatched = (name: Name): boolean => "batched" in entrants[name]

export const everyone = Object.keys(entrants) as Array<Name>

/** Those who send one event a request. */
export const names: ReadonlyArray<Name> = everyone.filter((name) => !isBatched(name))

export const isDurable = (name: Name): boolean => entrants[name].store !== "memory"
export const isPeer = (name: Name): boolean => "peer" in entrants[name]

export const durablePeers: ReadonlyArray<Name> = names.filter((name) => isDurable(name) && isPeer(name))

export const race = <Work extends Storm | Trickle>(name: Name, work: Work) => {
  const entrant: Entrant = entrants[name]
  type Result = ReturnType<Work extends Storm ? typeof storm : typeof trickle>
  return withStore(entrant.store, (store) =>
    probe<(input: object) => Result>(entrant.peer ? "peers" : "sender", { ...entrant, store, work })
  )
}
