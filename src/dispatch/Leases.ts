/** What this replica last heard from the store: its lease, who else is alive, and each target's shared row. */
import * as Effect from "effect/Effect"
import * as Struct from "effect/Struct"
import { emptyLedger, type Ledger } from "../events/History.ts"
import type { StoreClock } from "../outbox/StoreClock.ts"
import type { Time } from "../runtime/Time.ts"
import { blankRow } from "../store/rows.ts"
import { LEASE_MS, type Snapshot, type StoreError, type StoreService, type TargetRow } from "../store/Store.ts"
import * as Metrics from "../telemetry/metrics.ts"
import type { HealthListener } from "./Health.ts"
import type { Manifests } from "./Manifests.ts"

export interface Leases {
  readonly rows: ReadonlyMap<string, TargetRow>
  /** The sum of their ledgers. */
  readonly total: Ledger
  readonly revision: () => number
  /** Until when, on the monotonic clock, this replica may have attempts in flight. */
  readonly leasedUntil: () => number
  /** Whether asking for the target could succeed. */
  readonly isFree: (name: string) => boolean
  /**
   * Renews the lease, and gives the names of the targets whose row, holder or other replicas' settings may have changed.
   * The configuration is then at least as new as those rows.
   */
  readonly sync: Effect.Effect<Iterable<string>, StoreError>
  /** Extends the lease whenever a slow round is late to, and tells when it has run out. */
  readonly guard: (options: {
    readonly isStoreDown: () => boolean
    readonly onExtended: () => void
    readonly onExpired: () => void
  }) => Effect.Effect<never>
}

interface Options {
  readonly store: StoreService
  readonly clock: StoreClock
  readonly time: Time
  readonly manifests: Manifests
  /** Takes up the stored targets. */
  readonly catchUp: Effect.Effect<void, StoreError>
  /** A target has metrics while this process runs it, or while it has events pending. */
  readonly isRunning: (name: string) => boolean
  readonly onHealthChange: HealthListener
}

/** A killed replica's targets are taken over within `LEASE_MS` and one heartbeat. */
export const HEARTBEAT_MS = 2000
const RETRY_MS = 100
/** For a timer that fires late, and for the sockets to close. */
const LEASE_MARGIN_MS = 500

const deaths = ({ health, ledger }: TargetRow) => ledger.dead - (health?.deadNotices ?? 0)

export const makeLeases = ({ catchUp, clock, isRunning, manifests, onHealthChange, store, time }: Options): Leases => {
  const { replica } = clock
  const rows = new Map<string, TargetRow>()
  const total = { ...emptyLedger }
  let last: Pick<Snapshot, "alive" | "manifests" | "revision" | "settingsVersion"> | undefined
  let leasedUntil = -Infinity
  let lastId = 0

  const isHeld = ({ holder }: TargetRow) => holder !== undefined && (last?.alive.includes(holder) ?? false)

  /**
   * Endings are counted from the ledger, which also has those by `retention` and by hand. So that one replica counts
   * each, a target's holder does, and with no holder the first replica by name.
   */
  const count = (before: TargetRow, row: TargetRow) => {
    const series = Metrics.ofTarget(row.name)
    const isFirst = !isHeld(row) && (last?.manifests.every((each) => each.replica >= replica) ?? false)
    const wasOwn = before.holder === replica && row.holder === replica
    if (!wasOwn && (isHeld(before) || (row.holder !== replica && !isFirst))) return
    for (const state of wasOwn ? (["delivered", "dead", "abandoned"] as const) : (["dead", "abandoned"] as const)) {
      series[state](Math.max(0, row.ledger[state] - before.ledger[state]))
    }
  }

  const take = (row: TargetRow, isFirstSync: boolean) => {
    const before = rows.get(row.name) ?? (isFirstSync ? undefined : blankRow(row.name))
    rows.set(row.name, row)
    for (const state of Struct.keys(total)) total[state] += row.ledger[state] - (before?.ledger[state] ?? 0)
    const trouble = row.health?.failingSince === undefined ? "other" : "failure"
    onHealthChange(row.name, before && deaths(row) > deaths(before) ? "death" : trouble)
    if (!isRunning(row.name) && row.ledger.pending + (before?.ledger.pending ?? 0) === 0) {
      return Metrics.forgetTarget(row.name)
    }
    Metrics.ofTarget(row.name).queueDepth(row.ledger.pending)
    if (before) count(before, row)
  }

  const renew = Effect.gen(function* () {
    const askedAt = time.monotonic()
    const snapshot = yield* store.sync(replica, last?.revision ?? 0)
    clock.observe(snapshot.now, askedAt, time.monotonic())
    return { snapshot, until: askedAt + LEASE_MS - LEASE_MARGIN_MS }
  })

  const leftMs = () => leasedUntil - time.monotonic()

  /** No target can have been lost while the lease held, so this need not read the rows. */
  const extend = Effect.map(renew, ({ snapshot, until }) => {
    if (leftMs() > 0 && !snapshot.rewound) leasedUntil = Math.max(leasedUntil, until)
  })

  return {
    rows,
    total,
    revision: () => last?.revision ?? 0,
    leasedUntil: () => leasedUntil,
    isFree: (name) => {
      const row = rows.get(name)
      return !row || row.holder === replica || !isHeld(row)
    },
    sync: Effect.gen(function* () {
      yield* manifests.publish
      const { snapshot, until } = yield* renew
      const { alive, revision, settingsVersion, targets } = snapshot
      if (settingsVersion !== last?.settingsVersion) yield* catchUp
      for (const { tail } of targets) lastId = Math.max(lastId, tail.once, tail.repeating)
      const haveOthersChanged = yield* manifests.follow(snapshot, lastId)
      const hasOneLeft = last?.alive.some((each) => !alive.includes(each))
      const affectsAll = haveOthersChanged || hasOneLeft || snapshot.rewound || time.monotonic() >= leasedUntil

      const listed = snapshot.rewound && new Set(targets.map(({ name }) => name))
      const lost = listed ? [...rows.keys()].filter((name) => !listed.has(name)) : []
      const isFirstSync = last === undefined
      last = { alive, manifests: snapshot.manifests, revision, settingsVersion }
      for (const row of [...targets, ...lost.map(blankRow)]) take(row, isFirstSync)
      leasedUntil = Math.max(leasedUntil, until)
      return affectsAll ? rows.keys() : targets.map(({ name }) => name)
    }),
    guard: ({ isStoreDown, onExpired, onExtended }) =>
      Effect.gen(function* () {
        yield* time.idle(leftMs() > 0 ? Math.max(leftMs() - LEASE_MS / 2, Math.min(leftMs(), RETRY_MS)) : HEARTBEAT_MS)
        if (leftMs() > 0 && leftMs() <= LEASE_MS / 2 && !isStoreDown()) {
          yield* Effect.raceFirst(Effect.ignore(extend), time.idle(leftMs()))
          onExtended()
        }
        if (leftMs() <= 0) onExpired()
      }).pipe(Effect.forever)
  }
}
