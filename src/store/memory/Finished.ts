/** The deliveries that have ended, in that order, and which of them the history lets go. */
import Denque from "denque"
import * as Arr from "effect/Array"
import * as Record from "effect/Record"
import { alertTopic } from "../../events/Envelope.ts"
import { budgetFires, kindOf } from "../../events/Event.ts"
import { MAX_HELD_DATA } from "../../runtime/heap.ts"
import { type Delivery, sizeOfDelivery } from "./Delivery.ts"

/** Where history is bounded, each sort of delivery has its own bound, so that no flood displaces a rarer one. */
const KEPT = { important: 100_000, deadRepeating: 10_000, fires: 1000, others: 1000, droppedRepeating: 0 }

/** And so has the data of each sort's own events. */
const KEPT_DATA = MAX_HELD_DATA / 4

const sortOf = ({ envelope, progress: { state } }: Delivery): keyof typeof KEPT => {
  const { name } = envelope.event
  if (kindOf(name) === "once" && (state !== "delivered" || alertTopic(envelope) !== undefined)) return "important"
  if (state === "dead") return "deadRepeating"
  if (state === "dropped") return "droppedRepeating"
  return budgetFires.some((each) => each === name) ? "fires" : "others"
}

export class Finished {
  private readonly sorts = Record.map(KEPT, () => ({ list: new Denque<Delivery>(), data: 0 }))
  private readonly isBounded: boolean
  private readonly forget: (delivery: Delivery) => void

  constructor(isBounded: boolean, forget: (delivery: Delivery) => void) {
    this.isBounded = isBounded
    this.forget = forget
  }

  add(delivery: Delivery): void {
    const name = sortOf(delivery)
    const sort = this.sorts[name]
    sort.list.push(delivery)
    sort.data += sizeOfDelivery(delivery)
    while (this.isBounded && (sort.list.length > KEPT[name] || sort.data > KEPT_DATA))
      this.drop(sort, sort.list.shift())
  }

  /** Undoes `add`. */
  takeBack(delivery: Delivery): void {
    const sort = this.sorts[sortOf(delivery)]
    sort.list.removeOne(sort.list.toArray().lastIndexOf(delivery))
    sort.data -= sizeOfDelivery(delivery)
  }

  /** Lets go of up to `most` that ended before `cutoff`, and says whether there are more. */
  prune(cutoff: number, most: number): boolean {
    let left = most
    for (const sort of Object.values(this.sorts)) {
      while ((sort.list.peekFront()?.finishedAt ?? Infinity) < cutoff) {
        if (left-- === 0) return true
        this.drop(sort, sort.list.shift())
      }
    }
    return false
  }

  erase(isErased: (delivery: Delivery) => boolean): void {
    for (const sort of Object.values(this.sorts)) {
      const [kept, erased] = Arr.partition(sort.list.toArray(), isErased)
      sort.list = new Denque(kept)
      for (const delivery of erased) this.drop(sort, delivery)
    }
  }

  private drop(sort: { data: number }, delivery: Delivery | undefined): void {
    if (!delivery) return
    sort.data -= sizeOfDelivery(delivery)
    this.forget(delivery)
  }
}
