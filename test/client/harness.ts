import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { makeMemoryStore } from "../../src/store/memory.ts"
import { Store, StoreError } from "../../src/store/Store.ts"
import type { Receiver } from "../support/receiver.ts"

export const standard = {
  format: "standard",
  events: ["rate_limit_exceeded", "quota_exhausted", "budget.*", "key.*"],
  signing_secret: `whsec_${Buffer.alloc(32, "s").toString("base64")}`
}

/** A durable store whose commits fail while `state.isDown`. */
export const unsteadyStore = () => {
  const state = { isDown: false }
  const down = Effect.fail(new StoreError({ reason: "unreachable", message: "The store is down." }))
  const layer = Layer.effect(
    Store,
    Effect.map(makeMemoryStore({ durable: true }), (store) => ({
      ...store,
      commit: (...args: Parameters<typeof store.commit>) =>
        Effect.suspend(() => (state.isDown ? down : store.commit(...args)))
    }))
  )
  return { state, layer }
}

/** Of a target in the `standard` format, each event once. */
export const eventsAt = ({ requests }: Receiver) => [
  ...new Map(requests.map(({ body, headers }) => [headers["webhook-id"], JSON.parse(String(body))])).values()
]
