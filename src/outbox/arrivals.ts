/** What a commit added to each queue, so that a holder which is up to date need not read it back. */
import type { Arrival } from "../dispatch/StoredQueue.ts"
import { kindOf } from "../events/Event.ts"
import type { Receipt } from "../store/Store.ts"
import type { Offer } from "./Offer.ts"

export type { Arrival }

export const arrivalsOf = (offers: ReadonlyArray<Offer>, receipt: Receipt | undefined): ReadonlyArray<Arrival> => {
  const queues = { once: new Map<string, Arrival>(), repeating: new Map<string, Arrival>() }
  for (const { envelope, targets } of offers) {
    const kind = kindOf(envelope.event.name)
    for (const { name } of targets) {
      if (!queues[kind].get(name)?.envelopes.push(envelope))
        queues[kind].set(name, { target: name, kind, envelopes: [envelope] })
    }
  }
  for (const run of receipt?.runs ?? []) {
    const arrival = queues[run.kind].get(run.target)
    if (arrival) arrival.run = run
  }
  return [...queues.once.values(), ...queues.repeating.values()]
}
