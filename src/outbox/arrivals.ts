/** What a commit added to each queue, so that a holder which is up to date need not read it back. */
import { type Kind, kindOf } from "../events/Event.ts"
import type { Notice } from "../events/Notice.ts"
import type { Receipt, Run } from "../store/Store.ts"
import type { Offer } from "./Outbox.ts"

export interface Arrival {
  readonly target: string
  readonly kind: Kind
  readonly notices: Array<Notice>
  /** Unknown where the store's reply was lost. */
  run?: Run
}

export const arrivalsOf = (offers: ReadonlyArray<Offer>, receipt: Receipt | undefined): ReadonlyArray<Arrival> => {
  const queues = { once: new Map<string, Arrival>(), repeating: new Map<string, Arrival>() }
  for (const { notice, targets } of offers) {
    const kind = kindOf(notice.event.name)
    for (const { name } of targets) {
      if (!queues[kind].get(name)?.notices.push(notice))
        queues[kind].set(name, { target: name, kind, notices: [notice] })
    }
  }
  for (const run of receipt?.runs ?? []) {
    const arrival = queues[run.kind].get(run.target)
    if (arrival) arrival.run = run
  }
  return [...queues.once.values(), ...queues.repeating.values()]
}
