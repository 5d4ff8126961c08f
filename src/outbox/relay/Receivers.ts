/**
 * What becomes of a backlog when processes disagree about where a target sends.
 *
 * Each receiver has its own queue (`queueOf` in standing.ts), and a process sends only the one whose receiver it has. It
 * announces that queue, and goes on doing so while it sees another announced. An announcement or an offer sets the row's
 * `seenAt`. A queue that is no longer seen moves to a live receiver.
 *
 * Two receivers are either a deploy that changes a URL, or two deployments that share a store. Only time tells them
 * apart: a deploy soon ends. So each row says for how long its receiver ran `beside` another. A reload leaves no doubt,
 * so the new queue's row says which ones it `replaced`.
 */
import * as Effect from "effect/Effect"
import * as Record from "effect/Record"
import type { Route } from "../../config/Settings.ts"
import type { Time } from "../../runtime/Time.ts"
import { type Announcement, targetOfQueue } from "../../store/rows.ts"
import type { QueueRow, Span, Stored, StoreService } from "../../store/Store.ts"
import type { Warn } from "../../telemetry/warn.ts"
import type { SharedClock } from "../Offer.ts"
import { HEARTBEAT_MS, type Leases } from "./Leases.ts"

/** A live process answers an announcement within this time. */
const ANSWER_MS = 10_000
/** A receiver that ran beside another has this long to come back. */
const RETURN_MS = 60_000
/** One that did so for this long is a deployment of its own, and its backlog waits for it. */
const APART_MS = 10 * 60_000
/** A rolling deploy makes processes disagree for a moment, which is not worth a warning. */
const DISPUTED_MS = 30_000

const warnings = {
  stranded:
    "Events wait in the store for a target that is not configured here; to send them, configure one with that name",
  away: "Events wait for a process that has another URL for this target; start that process, or start one with its URL and reload it with this one",
  disputed: "Another process on this store has another URL for a target; give them the same, or different names"
}

interface Options {
  readonly store: StoreService
  readonly leases: Leases
  readonly clock: SharedClock
  readonly time: Time
  readonly warn: Warn
  readonly retentionMs: () => number
  readonly routeOf: (target: string) => Route | undefined
  readonly queueOf: (route: Route) => string
  /** Whether no replica sends the queue now. */
  readonly isFree: (row: QueueRow) => boolean
}

/** This process's queue for a target of the file. */
interface Own {
  readonly queue: string
  /** When it was first announced under the present lease, or Infinity. */
  announcedAt: number
  /** As in its row, with this process's own reloads. Each announcement stores it. */
  replaced: NonNullable<QueueRow["replaced"]>
}

/** Whether a reload replaced the queue's receiver. It does not count if a process came back to it, or kept it long after. */
const wasReplaced = (row: QueueRow, by: Pick<QueueRow, "replaced"> | undefined) => {
  const { beside, name, replaced = {}, seenAt = beside?.to ?? 0 } = row
  const leftAt = by?.replaced?.[name] ?? -Infinity
  return seenAt < leftAt + APART_MS && Object.values(replaced).every((cameAt) => cameAt <= leftAt)
}

const include = (set: Set<string>, item: string, isIncluded: boolean) => (isIncluded ? set.add(item) : set.delete(item))

export class Receivers {
  /** The targets for which time alone can change what to do. */
  readonly unsettled: Set<string> = new Set()
  /** Those whose queue may be about to get an older backlog, which should go first. */
  readonly inheriting: Set<string> = new Set()

  readonly #options: Options
  readonly #own = new Map<string, Own>()
  readonly #warned = new Set<string>()

  constructor(options: Options) {
    this.#options = options
  }

  /** What the store must do about these targets now. */
  review(targets: ReadonlyArray<string>): ReadonlyArray<Stored<void>> {
    const { clock, isFree, leases, queueOf, routeOf, store, time } = this.#options
    const announcements = new Map<Own, Announcement>()
    const moves: Array<Stored<void>> = []

    for (const target of targets) {
      const route = routeOf(target)
      const queue = route && queueOf(route)
      const others = leases.rowsOf(target).filter(({ name }) => name !== queue)
      const backlogs =
        route?.routeOnly || leases.isRemoved(target) ? [] : others.filter(({ ledger }) => ledger.pending > 0)
      const isContested = queue !== undefined && queue !== target && others.some((row) => this.#isLive(row))
      include(this.unsettled, target, isContested || backlogs.length > 0)
      this.#warnOf(target, queue, backlogs.filter(isFree))
      if (queue === undefined) continue

      // A stored target is the same in every process, and its queue has its name. With nobody to ask, it has no `own`.
      const own = queue === target ? undefined : this.#ownOf(target, queue)
      const row = leases.rowOf(queue)
      if (own && (own.announcedAt === Infinity || (isContested && this.#ageOf(row.beside?.to) >= HEARTBEAT_MS / 2))) {
        const replaced = Record.isEmptyReadonlyRecord(own.replaced) ? undefined : own.replaced
        announcements.set(own, { name: queue, beside: isContested ? this.#extended(row) : undefined, replaced })
      }

      const unreserved = backlogs.filter((each) => !own || !this.#isReserved(each))
      const hasWaited = !own || this.#ageOf(own.announcedAt) >= ANSWER_MS
      const isAbandoned = (each: QueueRow) => !own || leases.isAlone || (hasWaited && !this.#isLive(each))
      const abandoned = unreserved.filter((each) => isAbandoned(each) && isFree(each))
      for (const { name } of abandoned) moves.push(store.move(name, queue))
      const isUnanswered = ({ seenAt = -Infinity }: QueueRow) => !own || (!hasWaited && seenAt <= own.announcedAt)
      include(this.inheriting, target, abandoned.length > 0 || unreserved.some(isUnanswered))
    }

    if (announcements.size === 0) return moves
    const announce = Effect.map(store.announce([...announcements.values()]), () => {
      const now = Math.max(leases.snapshot.now, Math.floor(clock.toShared(time.monotonic())))
      for (const own of announcements.keys()) own.announcedAt = Math.min(own.announcedAt, now)
    })
    return [announce, ...moves]
  }

  /** The queue of another process, running or expected back, to which this queue's events belong. */
  claimantOf(row: QueueRow): string | undefined {
    const target = targetOfQueue(row.name)
    const own = this.#own.get(target)
    if (this.#isLive(row)) return row.name
    if (row.name === own?.queue || wasReplaced(row, own)) return undefined
    const heirs = this.#options.leases.rowsOf(target).filter((each) => wasReplaced(row, each))
    const latestFirst = heirs.toSorted((a, b) => (b.seenAt ?? 0) - (a.seenAt ?? 0))
    return [...latestFirst, row].find((each) => this.#isLive(each) || this.#isReserved(each))?.name
  }

  isDisputed(target: string, queue: string): boolean {
    const { leases } = this.#options
    const beside = leases.rows.get(queue)?.beside
    if (!beside || beside.to - beside.from < DISPUTED_MS || this.#ageOf(beside.to) >= ANSWER_MS) return false
    return leases.rowsOf(target).some((row) => row.name !== queue && this.#isLive(row))
  }

  #ageOf(time: number = -Infinity): number {
    return this.#options.leases.snapshot.now - time
  }

  #isLive({ seenAt }: QueueRow): boolean {
    return !this.#options.leases.isAlone && this.#ageOf(seenAt) < ANSWER_MS
  }

  #isApart({ beside }: QueueRow): boolean {
    return !!beside && beside.to - beside.from >= APART_MS && this.#ageOf(beside.to) < this.#options.retentionMs()
  }

  /** Whether the queue is kept for a process that may come back. */
  #isReserved(row: QueueRow): boolean {
    const { beside, name, seenAt = beside?.to ?? 0 } = row
    if (!beside || wasReplaced(row, this.#own.get(targetOfQueue(name)))) return false
    if (this.#isApart(row)) return true
    const { leasedSince, regainedAt } = this.#options.leases
    // An outage of the store silences everybody, so the minute begins again after one.
    const mayReturn = this.#ageOf(Math.max(beside.to, regainedAt)) < RETURN_MS
    // A new process cannot tell whether an outage has just ended, so it gives the others time to answer.
    const isNewHere = this.#ageOf(leasedSince) < ANSWER_MS
    const stoppedBesideAnother = seenAt - beside.to < RETURN_MS
    return stoppedBesideAnother && (mayReturn || isNewHere)
  }

  #extended(row: QueueRow): Span {
    const { now } = this.#options.leases.snapshot
    const { beside } = row
    return { from: beside && (this.#isApart(row) || now - beside.to < RETURN_MS) ? beside.from : now, to: now }
  }

  #ownOf(target: string, queue: string): Own {
    const { leases } = this.#options
    const before = this.#own.get(target)
    const isAnnounced = before?.queue === queue && before.announcedAt >= leases.leasedSince
    const own = isAnnounced ? before : { queue, announcedAt: Infinity, replaced: this.#replacedBy(queue, before) }
    const { replaced } = leases.rowOf(queue)
    if (replaced) own.replaced = Record.union(own.replaced, replaced, Math.max)
    this.#own.set(target, own)
    return own
  }

  /** A reload also passes on what the last queue had replaced, for as long as that can have events. */
  #replacedBy(queue: string, before: Own | undefined): Own["replaced"] {
    const { leases, retentionMs } = this.#options
    const all = before ? { ...before.replaced, [before.queue]: leases.snapshot.now } : {}
    return Record.filter(all, (at, name) => name !== queue && this.#ageOf(at) < retentionMs())
  }

  /** Each warning is logged once for as long as it is true. */
  #warnOf(target: string, queue: string | undefined, unsent: ReadonlyArray<QueueRow>): void {
    const warnIf = (kind: keyof typeof warnings, isSo: boolean) => {
      if (!isSo && this.#warned.size === 0) return
      const [key, events] = [`${kind} ${target}`, this.#options.leases.ledgerOf(target).pending]
      if (isSo && !this.#warned.has(key)) this.#options.warn(warnings[kind], { target, events })
      include(this.#warned, key, isSo)
    }
    const isAway = (row: QueueRow) => this.#isApart(row) && this.#isReserved(row) && !this.#isLive(row)
    warnIf("stranded", queue === undefined && unsent.some((row) => this.claimantOf(row) === undefined))
    warnIf("away", queue !== undefined && unsent.some(isAway))
    warnIf("disputed", queue !== undefined && this.isDisputed(target, queue))
  }
}
