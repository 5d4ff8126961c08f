/** What this replica last heard from the store: its lease, who else is alive, and each target's shared row. */
import * as Effect from "effect/Effect"
import type { Time } from "../runtime/Time.ts"
import { LEASE_MS, type StoreError, type StoreService, type TargetRow } from "../store/Store.ts"
import * as Metrics from "../telemetry/metrics.ts"
import type { StoreClock } from "../outbox/StoreClock.ts"

export interface Leases {
  readonly rows: ReadonlyMap<string, TargetRow>
  readonly revision: () => number
  /** Until when, on the monotonic clock, this replica may start attempts. */
  readonly leasedUntil: () => number
  /** Whether asking for the target could succeed. */
  readonly isFree: (name: string) => boolean
  /** Renews the lease, and gives the names of the targets whose row or holder may have changed. */
  readonly sync: Effect.Effect<Iterable<string>, StoreError>
  /** Gives the names that it now holds. */
  readonly acquire: (names: ReadonlyArray<string>) => Effect.Effect<ReadonlyArray<string>, StoreError>
}

/** Attempts stop this long before another replica may take over, so that the last of them can end. */
const LEASE_MARGIN_MS = 6000

const endings = ["delivered", "dead", "abandoned"] as const

/** A target has metrics while `isKnown` says that this process runs it, or while it has events pending. */
export const makeLeases = (
  store: StoreService,
  clock: StoreClock,
  time: Time,
  isKnown: (name: string) => boolean
): Leases => {
  const rows = new Map<string, TargetRow>()
  let revision = 0
  let alive: ReadonlyArray<string> = []
  let leasedUntil = -Infinity

  const take = (row: TargetRow) => {
    const before = rows.get(row.name)
    rows.set(row.name, row)
    if (!isKnown(row.name) && row.ledger.pending === 0) {
      Metrics.forgetTarget(row.name)
      return row.name
    }
    const series = Metrics.ofTarget(row.name)
    series.queueDepth(row.ledger.pending)
    // A target's holder counts its endings from the ledger, which also has those by `retention` and by hand.
    if (before?.holder === clock.replica && row.holder === clock.replica)
      for (const state of endings) series[state](row.ledger[state] - before.ledger[state])
    return row.name
  }

  return {
    rows,
    revision: () => revision,
    leasedUntil: () => leasedUntil,
    isFree: (name) => {
      const holder = rows.get(name)?.holder
      return holder === undefined || holder === clock.replica || !alive.includes(holder)
    },
    sync: Effect.gen(function* () {
      const askedAt = time.monotonic()
      const snapshot = yield* store.sync(clock.replica, revision)
      clock.observe(snapshot.now, askedAt, time.monotonic())
      const changed = snapshot.targets.map(take)
      const affectsAll = time.monotonic() >= leasedUntil || alive.some((replica) => !snapshot.alive.includes(replica))
      ;({ alive, revision } = snapshot)
      leasedUntil = askedAt + LEASE_MS - LEASE_MARGIN_MS
      return affectsAll ? rows.keys() : changed
    }),
    acquire: (names) => Effect.map(store.acquire(clock.replica, names), (held) => held.map(take))
  }
}
