/** What this replica last heard from the store: its lease, who else is alive, and each queue's row. */
import * as Effect from "effect/Effect"
import * as Struct from "effect/Struct"
import type { HealthListener } from "../../dispatch/Health.ts"
import { emptyLedger, type Ledger, sumOfLedgers } from "../../events/History.ts"
import type { Time } from "../../runtime/Time.ts"
import { blankRow, targetOfQueue } from "../../store/rows.ts"
import {
  LEASE_MS,
  type QueueRow,
  type SharedHealth,
  type Snapshot,
  type Stored,
  type StoreService
} from "../../store/Store.ts"
import * as Metrics from "../../telemetry/metrics.ts"
import type { StoreClock } from "../StoreClock.ts"

interface Options {
  readonly store: StoreService
  readonly clock: StoreClock
  readonly time: Time
  /** Takes up the stored targets. */
  readonly catchUp: Stored<void>
  readonly onHealthChange: HealthListener
}

/** A killed replica's queues are taken over within `LEASE_MS` and one heartbeat. */
export const HEARTBEAT_MS = 2000
const RETRY_MS = 100
/** For a timer that fires late, and for the sockets to close. */
const LEASE_MARGIN_MS = 500

const deaths = ({ health, ledger }: QueueRow) => ledger.dead - (health?.deadNotices ?? 0)

const replacing = (rows: ReadonlyArray<QueueRow>, old: QueueRow, row: QueueRow) =>
  rows.includes(old) ? rows.map((each) => (each === old ? row : each)) : [...rows, row]

export class Leases {
  readonly rows: Map<string, QueueRow> = new Map()
  /** The queues that have deliveries pending. */
  readonly backlogged: Set<string> = new Set()
  /** The sum of all ledgers. */
  readonly total: Record<keyof Ledger, number> = { ...emptyLedger }
  snapshot: Omit<Snapshot, "queues"> = { now: 0, revision: 0, alive: [], settingsVersion: -1 }
  /** The highest delivery id in the rows. */
  lastId = 0
  /** Since when, on the store's clock, this replica has had its lease without a break. */
  leasedSince = Infinity
  /** When, on the store's clock, it last got its lease back after losing it. */
  regainedAt: number = -Infinity
  /** Until when, on the monotonic clock, it may have attempts in flight. */
  leasedUntil: number = -Infinity

  readonly #options: Options
  /** By target, the rows of its queues that do not go by its name. */
  readonly #byReceiver = new Map<string, ReadonlyArray<QueueRow>>()
  /** When, on the store's clock, it last heard that commits were lost. */
  #rewoundAt = -Infinity

  constructor(options: Options) {
    this.#options = options
  }

  get isValid(): boolean {
    return this.#leftMs > 0
  }

  get hasSynced(): boolean {
    return this.snapshot.alive.length > 0
  }

  /** Lost commits take renewals with them, so the others then have a lease's time to show themselves. */
  get isAlone(): boolean {
    return this.snapshot.alive.length === 1 && this.snapshot.now - this.#rewoundAt >= LEASE_MS
  }

  rowOf(queue: string): QueueRow {
    return this.rows.get(queue) ?? blankRow(queue)
  }

  rowsOf(target: string): ReadonlyArray<QueueRow> {
    const [named, others = []] = [this.rows.get(target), this.#byReceiver.get(target)]
    return named ? [named, ...others] : others
  }

  ledgerOf(target: string): Ledger {
    if (!this.#byReceiver.has(target)) return this.rows.get(target)?.ledger ?? emptyLedger
    return sumOfLedgers(this.rowsOf(target).map(({ ledger }) => ledger))
  }

  /** An upgrade leaves a file target's health under its name, if it cannot tell which receiver that was about. */
  healthOf(queue: string): SharedHealth | undefined {
    return this.rows.get(queue)?.health ?? this.rows.get(targetOfQueue(queue))?.health
  }

  isRemoved(target: string): boolean {
    return this.rows.get(target)?.pause === "removed"
  }

  isOwn({ holder }: QueueRow): boolean {
    return holder === this.#options.clock.replica
  }

  /** Whether another live replica holds the queue. */
  isTaken(row: QueueRow): boolean {
    return row.holder !== undefined && !this.isOwn(row) && this.snapshot.alive.includes(row.holder)
  }

  /** Renews the lease, and leaves the rows as they are. */
  readonly renew: Stored<{ readonly snapshot: Snapshot; readonly until: number }> = Effect.gen(this, function* () {
    const { clock, store, time } = this.#options
    const askedAt = time.monotonic()
    const snapshot = yield* store.sync(clock.replica, this.snapshot.revision)
    clock.observe(snapshot.now, askedAt, time.monotonic())
    return { snapshot, until: store.durable ? askedAt + LEASE_MS - LEASE_MARGIN_MS : Infinity }
  })

  /**
   * Renews the lease, and gives the queues whose row or holder may have changed. The configuration is then at least as
   * new as the rows.
   */
  readonly sync: Stored<Iterable<string>> = Effect.gen(this, function* () {
    const { snapshot, until } = yield* this.renew
    const { queues, ...latest } = snapshot
    const before = this.snapshot
    if (latest.settingsVersion !== before.settingsVersion) yield* this.#options.catchUp

    const listed = latest.rewound && new Set(queues.map(({ name }) => name))
    const lost = listed ? [...this.rows.keys()].filter((name) => !listed.has(name)) : []
    const isFirstSync = !this.hasSynced
    const wasBroken = latest.rewound || !this.isValid
    this.snapshot = latest
    for (const row of [...queues, ...lost.map(blankRow)]) this.#take(row, isFirstSync)
    this.leasedUntil = Math.max(this.leasedUntil, until)
    if (latest.rewound) this.#rewoundAt = latest.now
    if (wasBroken) this.leasedSince = latest.now
    if (wasBroken && !isFirstSync) this.regainedAt = latest.now

    if (wasBroken) return this.rows.keys()
    const hasOneLeft = before.alive.some((each) => !latest.alive.includes(each))
    return [...queues.map(({ name }) => name), ...(hasOneLeft ? this.backlogged : [])]
  })

  readonly end: Stored<void> = Effect.suspend(() => {
    this.leasedUntil = -Infinity
    return this.#options.store.leave(this.#options.clock.replica)
  })

  /** Extends the lease whenever a slow round is late to, and tells of each change: also when it has run out. */
  guard(isStoreDown: () => boolean, onChange: () => void): Effect.Effect<never> {
    const { time } = this.#options
    // No queue can have been lost while the lease held, so this need not read the rows.
    const extend = Effect.map(this.renew, ({ snapshot, until }) => {
      if (this.isValid && !snapshot.rewound) this.leasedUntil = Math.max(this.leasedUntil, until)
    })
    return Effect.gen(this, function* () {
      const waitMs = Math.max(this.#leftMs - LEASE_MS / 2, Math.min(this.#leftMs, RETRY_MS))
      yield* time.idle(this.isValid ? waitMs : HEARTBEAT_MS)
      if (this.isValid && this.#leftMs <= LEASE_MS / 2 && !isStoreDown())
        yield* Effect.raceFirst(Effect.ignore(extend), time.idle(this.#leftMs))
      onChange()
    }).pipe(Effect.forever)
  }

  get #leftMs(): number {
    return this.leasedUntil - this.#options.time.monotonic()
  }

  #take(row: QueueRow, isFirstSync: boolean): void {
    const { ledger, name, tail } = row
    const target = targetOfQueue(name)
    const before = this.rowOf(name)
    this.rows.set(name, row)
    this.lastId = Math.max(this.lastId, tail.once, tail.repeating)
    if (name !== target) this.#byReceiver.set(target, replacing(this.#byReceiver.get(target) ?? [], before, row))
    if (ledger.pending > 0) this.backlogged.add(name)
    else this.backlogged.delete(name)
    for (const state of Struct.keys(this.total)) this.total[state] += ledger[state] - before.ledger[state]

    const trouble = row.health?.failingSince === undefined ? "other" : "failure"
    this.#options.onHealthChange(target, !isFirstSync && deaths(row) > deaths(before) ? "death" : trouble)
    if (!this.isOwn(row) && ledger.pending + before.ledger.pending === 0) return
    Metrics.ofTarget(target).queueDepth(this.ledgerOf(target).pending)
    if (!isFirstSync) this.#count(target, before, row)
  }

  /**
   * Endings are counted from the ledger, which also has those by `retention` and by hand. So that one replica counts
   * each, a queue's holder does, and with no holder the first replica by name.
   */
  #count(target: string, before: QueueRow, row: QueueRow): void {
    const isFirst = this.snapshot.alive.every((each) => each >= this.#options.clock.replica)
    const wasOwn = this.isOwn(before) && this.isOwn(row)
    const isUnheld = !this.isTaken(before) && !this.isTaken(row) && (this.isOwn(row) || isFirst)
    const series = Metrics.ofTarget(target)
    const ended = (state: keyof Ledger) => Math.max(0, row.ledger[state] - before.ledger[state])
    if (wasOwn) series.delivered(ended("delivered"))
    if (wasOwn || isUnheld) for (const state of ["dead", "abandoned"] as const) series[state](ended(state))
  }
}
