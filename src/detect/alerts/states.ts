/** Where the state of alerts lives: in this process, or in the store. */
import * as Effect from "effect/Effect"
import { identity } from "effect/Function"
import type { Memory, Offer } from "../../outbox/Offer.ts"
import type { StoreError } from "../../store/Store.ts"
import type { Environment } from "../Detector.ts"
import { type Entry, Subjects } from "../Subjects.ts"
import { isOpen, type State } from "./step.ts"

/** `convert` takes a monotonic time to the clock that the state lives by. */
type Change = (
  before: State | undefined,
  convert: (monotonic: number) => number
) => { readonly state: State; readonly offer?: Offer } | undefined

export interface States {
  /** By topic, those that are open and have not been silent for `retention`. */
  readonly current: Effect.Effect<ReadonlyMap<string, State>, StoreError>
  readonly update: (topic: string, change: Change) => void
  readonly evicted: () => number
}

interface Held extends Entry<Held> {
  readonly state: State
}

export const localStates = ({ outbox, settings, time }: Environment): States => {
  const home = new Map<string, Held>()
  const subjects = new Subjects<Held>("alerts")
  return {
    current: Effect.sync(() => {
      const cutoff = time.monotonic() - settings().process.retentionMs
      for (const held of home.values()) if (held.state.seenAt < cutoff) subjects.remove(held)
      return new Map([...home].map(([topic, { state }]) => [topic, state]))
    }),
    update: (topic, change) => {
      const held = home.get(topic)
      const changed = change(held?.state, identity)
      if (!changed) return
      const { offer, state } = changed
      if (held) subjects.remove(held)
      if (isOpen(state)) {
        subjects.add({ id: topic, home, older: undefined, newer: undefined, state }, settings().maxSubjects)
      }
      if (offer) outbox.offer(offer)
    },
    evicted: () => subjects.evicted
  }
}

export const sharedStates = ({ settings }: Environment, memory: Memory): States => ({
  current: memory.watched<State>(),
  update: (topic, change) =>
    memory.claim<State>({
      key: topic,
      kind: "once",
      decide: (before, clock) => {
        const changed = change(before, clock.toShared)
        if (!changed) return {}
        const { offer, state } = changed
        const memo = { state, keepMs: settings().process.retentionMs, watched: isOpen(state) }
        return { memo, offers: offer && [offer] }
      }
    }),
  evicted: () => 0
})
