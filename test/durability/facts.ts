/** Signals whose events are known in advance, and an audit of what a receiver got against them. */
import type { TypedSignal } from "../../src/events/Signal.ts"
import type { Received } from "../support/receiver.ts"

/** Signals, and the facts that they must bring to the receiver. Telling them again must bring nothing more. */
export interface Report {
  readonly signals: ReadonlyArray<TypedSignal>
  readonly facts: ReadonlyArray<string>
}

/** With no `period` its events get random ids, so only the store can keep them from doubling. */
export const crossing = (id: string): Report => ({
  signals: [{ type: "budgetSettled", signal: { scope: "key", id, spent: 90, limit: 100 } }],
  facts: [`budget.threshold ${id} 50`, `budget.threshold ${id} 80`]
})

export const refusal = (keyId: string): Report => ({
  signals: [{ type: "rateLimited", signal: { keyId, limitType: "rpm" } }],
  facts: [`rate_limit_exceeded ${keyId} 0`]
})

/** `spent` carries the event's place among those of its subject. */
export const rotation = (id: string, place: number): Report => ({
  signals: [{ type: "keyChanged", signal: { change: "rotated", id, spent: place, idempotencyKey: `${place}` } }],
  facts: [`key.rotated ${id} ${place}`]
})

export const together = (reports: ReadonlyArray<Report>): Report => ({
  signals: reports.flatMap(({ signals }) => signals),
  facts: reports.flatMap(({ facts }) => facts)
})

const read = ({ body }: Pick<Received, "body">) => {
  const { data, type } = JSON.parse(body.toString())
  const subject: string = data.subject.id
  const place: number = data.threshold ?? data.spent ?? 0
  return { subject, place, fact: `${type} ${subject} ${place}` }
}

export const factOf = (request: Pick<Received, "body">): string => read(request).fact

type Arrival = Pick<Received, "body" | "headers">

/** A batch counts as the requests that its events would have had alone. */
export const unbatched = (requests: ReadonlyArray<Arrival>): ReadonlyArray<Arrival> =>
  requests.flatMap((request) => {
    const events: ReadonlyArray<{ id: string }> | undefined = JSON.parse(request.body.toString()).data.events
    const alone = events?.map(({ id, ...event }) => ({
      headers: { "webhook-id": id },
      body: Buffer.from(JSON.stringify(event))
    }))
    return alone ?? [request]
  })

export interface Faults {
  /** Confirmed, and never arrived. */
  readonly lost: ReadonlyArray<string>
  /** Arrived again under another id, or with other bytes. */
  readonly doubled: ReadonlyArray<string>
  /** First arrived after a later event about its subject. */
  readonly disordered: ReadonlyArray<string>
}

export const noFaults: Faults = { lost: [], doubled: [], disordered: [] }

export const audit = (
  requests: ReadonlyArray<Arrival>,
  confirmed: Iterable<string>
): { readonly faults: Faults; readonly repeats: number } => {
  const firsts = new Map<string, Arrival>()
  const places = new Map<string, number>()
  const doubled: Array<string> = []
  const disordered: Array<string> = []
  const arrivals = unbatched(requests)
  for (const request of arrivals) {
    const { fact, place, subject } = read(request)
    const first = firsts.get(fact)
    if (first) {
      if (first.headers["webhook-id"] !== request.headers["webhook-id"] || !first.body.equals(request.body)) {
        doubled.push(fact)
      }
      continue
    }
    firsts.set(fact, request)
    if (place < (places.get(subject) ?? 0)) disordered.push(fact)
    else places.set(subject, place)
  }
  const lost = [...confirmed].filter((fact) => !firsts.has(fact))
  return { faults: { lost, doubled, disordered }, repeats: arrivals.length - firsts.size }
}
