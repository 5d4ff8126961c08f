/** What this replica last heard from the store: its lease, who else is alive, and each target's shared row. */
import * as Effect from "effect/Effect"
import type { Time } from "../runtime/Time.ts"
import { LEASE_MS, type StoreError, type StoreService, type TargetRow } from "../store/Store.ts"
import * as Metrics from "../telemetry/metrics.ts"
import type { StoreClock } from "../outbox/StoreClock.ts"

export interface Roster {
  readonly rows: ReadonlyMap<string, TargetRow>
  readonly revision: () => number
  readonly isLeased: () => boolean
  /** Whether asking for the target could succeed. */
  readonly isFree: (name: string) => boolean
  /** These return the names of the targets that need a look. */
  readonly sync: Effect.Effect<Iterable<string>, StoreError>
  readonly acquire: (names: ReadonlyArray<string>) => Effect.Effect<ReadonlyArray<string>, StoreError>
}

/** Attempts stop this long before another replica may take over, so that the last of them can end. */
const LEASE_MARGIN_MS = 6000

const endings = ["delivered", "dead", "abandoned"] as const

export const makeRoster = (store: StoreService, clock: StoreClock, time: Time): Roster => {
  const rows = new Map<string, TargetRow>()
  let revision = 0
  let alive: ReadonlyArray<string> = []
  let leasedUntil = -Infinity

  const isLeased = () => time.monotonic() < leasedUntil

  const take = (row: TargetRow) => {
    const before = rows.get(row.name)
    const series = Metrics.ofTarget(row.name)
    rows.set(row.name, row)
    series.queueDepth(row.ledger.pending)
    // A target's holder counts its endings from the ledger, which also has those by `retention` and by hand.
    if (before?.holder === clock.replica && row.holder === clock.replica)
      for (const state of endings) series[state](row.ledger[state] - before.ledger[state])
    return row.name
  }

  return {
    rows,
    revision: () => revision,
    isLeased,
    isFree: (name) => {
      const holder = rows.get(name)?.holder
      return holder === undefined || holder === clock.replica || !alive.includes(holder)
    },
    sync: Effect.gen(function* () {
      const askedAt = time.monotonic()
      const snapshot = yield* store.sync(clock.replica, revision)
      clock.observe(snapshot.now, askedAt, time.monotonic())
      const changed = snapshot.targets.map(take)
      const concernsAll = !isLeased() || alive.some((replica) => !snapshot.alive.includes(replica))
      ;({ alive, revision } = snapshot)
      leasedUntil = askedAt + LEASE_MS - LEASE_MARGIN_MS
      return concernsAll ? rows.keys() : changed
    }),
    acquire: (names) => Effect.map(store.acquire(clock.replica, names), (held) => held.map(take))
  }
}
