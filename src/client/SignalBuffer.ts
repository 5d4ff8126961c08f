/** Signals that wait to be sent. Those that the server would coalesce anyway are merged here. */
import type { Mutable } from "effect/Types"
import type { Clean } from "../events/readSignal.ts"
import { MAX_COUNT, type SignalType } from "../events/Signal.ts"

type Budget = Mutable<Clean<"budgetSettled"> & Partial<Clean<"budgetRefused">>>
type BudgetType = "budgetSettled" | "budgetAdjusted" | "budgetRefused"

export interface Buffered {
  readonly type: SignalType
  readonly signal: object
}

/** A budget's latest reports, as far back as its total only rose. */
interface Rise {
  readonly startedAt: number
  last: { readonly type: BudgetType; signal: Budget }
  /** A later report that comes before this time replaces `last`. */
  mergesUntil: number
}

const LEAST_MERGE_MS = 1000

const continues = ({ last }: Rise, type: BudgetType, next: Budget): boolean =>
  type === last.type &&
  type !== "budgetAdjusted" &&
  next.spent >= last.signal.spent &&
  next.limit === last.signal.limit &&
  next.period === last.signal.period &&
  next.team === last.signal.team &&
  next.reason === last.signal.reason

const pair = (first = "", second = ""): string => `${first.length}:${first}${second}`

export class SignalBuffer {
  readonly signals: Array<Buffered> = []
  merged = 0
  dropped = 0
  readonly #capacity: number
  readonly #refusalsById = new Map<string | undefined, Mutable<Clean<"rateLimited">>>()
  readonly #refusals = new Map<string | undefined, Mutable<Clean<"rateLimited">>>()
  readonly #rises = new Map<string, Rise>()
  readonly #quotas = new Map<string, Mutable<Clean<"quotaObserved">>>()

  constructor(capacity: number) {
    this.#capacity = capacity
  }

  /** The first refusal gives the event its fields, and the others are a count. */
  rateLimited(signal: Clean<"rateLimited">): void {
    // Joining a key costs more than all the rest, so the id alone is the key unless another has taken it.
    const { keyId, reason = "limit", team } = signal
    const taker = this.#refusalsById.get(keyId)
    const isById = !taker || (taker.team === team && (taker.reason ?? "limit") === reason)
    const [refusals, key] = isById ? [this.#refusalsById, keyId] : [this.#refusals, reason + pair(team, keyId)]
    const first = isById ? taker : refusals.get(key)
    const count = first ? (first.count ?? 1) + (signal.count ?? 1) : Infinity
    if (first && count <= MAX_COUNT) {
      first.count = count
      this.merged++
    } else if (this.add({ type: "rateLimited", signal }, "repeating")) {
      refusals.set(key, signal)
    }
  }

  /**
   * A rise keeps its first report, which may be a fall, and its last. The server believes a fall only after its
   * `reorder_window`, which is not known here, so a long rise also keeps a report each time that its age has doubled.
   */
  budget(type: BudgetType, signal: Budget): void {
    const at = (signal.at ??= Date.now())
    const key = `${signal.scope} ${signal.unit} ${pair(signal.window, signal.id)}`
    const rise = this.#rises.get(key)
    if (rise === undefined || !continues(rise, type, signal) || at < (rise.last.signal.at ?? at)) {
      const last = { type, signal }
      if (this.add(last, "once")) this.#rises.set(key, { startedAt: at, last, mergesUntil: -Infinity })
      return
    }
    const count = (rise.last.signal.count ?? 1) + (signal.count ?? 1)
    if (at < rise.mergesUntil && count <= MAX_COUNT) {
      if (type === "budgetRefused") signal.count = count
      rise.last.signal = signal
      this.merged++
      return
    }
    const last = { type, signal }
    if (!this.add(last, "once")) return
    rise.last = last
    rise.mergesUntil = at + Math.max(LEAST_MERGE_MS, at - rise.startedAt)
  }

  /** Alerts are held against the latest reading. */
  quotaObserved(signal: Clean<"quotaObserved">): void {
    const key = pair(signal.tenant, signal.actor)
    const earlier = this.#quotas.get(key)
    if (earlier) {
      earlier.remainingPercent = signal.remainingPercent
      this.merged++
    } else if (this.add({ type: "quotaObserved", signal }, "repeating")) {
      this.#quotas.set(key, signal)
    }
  }

  /** Half of the room is kept for signals whose events come only once. */
  add(buffered: Buffered, kind: "once" | "repeating"): boolean {
    const hasRoom = this.signals.length < (kind === "once" ? this.#capacity : this.#capacity / 2)
    if (hasRoom) this.signals.push(buffered)
    else this.dropped++
    return hasRoom
  }
}
