/** The history without a store. Each sort of delivery has its own bound, so that no flood displaces a rarer one. */
import Denque from "denque"
import type { QueuedDelivery } from "../dispatch/Backlog.ts"
import { budgetFires, kindOf } from "../events/Event.ts"
import type { DeliveryState, Handling } from "../events/History.ts"
import { RECENT_FIRES } from "./Outbox.ts"

export interface HistoryEntry {
  readonly target: string
  delivery: QueuedDelivery
  readonly state: DeliveryState
  readonly finishedAt?: number
  handled?: Handling
}

const ORDINARY_KEPT = 1000
const DEAD_REPEATING_KEPT = 10_000
const UNDELIVERED_ONCE_KEPT = 100_000

const newest = (capacity: number) => new Denque<HistoryEntry>([], { capacity })

export class MemoryHistory {
  readonly #lists = {
    ordinary: newest(ORDINARY_KEPT),
    deadRepeating: newest(DEAD_REPEATING_KEPT),
    undeliveredOnce: newest(UNDELIVERED_ONCE_KEPT)
  }
  readonly #fires = new Map<number, HistoryEntry>()
  #lastFireId = 0

  /** Takes a delivery each time that it changes. It keeps those that have ended, and the latest budget fires. */
  record(entry: HistoryEntry): void {
    const { delivery, state } = entry
    const { name } = delivery.envelope.event
    if (budgetFires.includes(name)) this.#recordFire(entry)
    if (state === "pending") return
    if (state === "delivered") this.#lists.ordinary.push(entry)
    else if (kindOf(name) === "once") this.#lists.undeliveredOnce.push(entry)
    else if (state === "dead") this.#lists.deadRepeating.push(entry)
    else if (state === "abandoned") this.#lists.ordinary.push(entry)
  }

  /** In no particular order. */
  ended(): Array<HistoryEntry> {
    return Object.values(this.#lists).flatMap((list) => list.toArray())
  }

  /** The latest budget fires, ended or not, newest first. */
  fires(): ReadonlyArray<HistoryEntry> {
    return [...this.#fires.values()].reverse()
  }

  remove(isChosen: (entry: HistoryEntry) => boolean): void {
    for (const list of Object.values(this.#lists)) {
      const kept = list.toArray().filter((entry) => !isChosen(entry))
      list.clear()
      for (const entry of kept) list.push(entry)
    }
    for (const [id, entry] of this.#fires) if (isChosen(entry)) this.#fires.delete(id)
  }

  #recordFire(entry: HistoryEntry): void {
    const { id } = entry.delivery
    if (id <= this.#lastFireId && !this.#fires.has(id)) return
    this.#lastFireId = Math.max(this.#lastFireId, id)
    this.#fires.set(id, entry)
    if (this.#fires.size > RECENT_FIRES) this.#fires.delete(this.#fires.keys().next().value ?? 0)
  }
}
