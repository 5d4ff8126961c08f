import { expect } from "@effect/vitest"
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import { emptyLedger } from "../../../src/events/History.ts"
import { PRUNE_ROWS, toTheEnd } from "../../../src/store/limits.ts"
import { REMOVED } from "../../../src/store/Store.ts"
import { batch, eventIds, finish, offer, once, pending, row } from "../fixtures.ts"
import type { Rules } from "./Rules.ts"

const attempt = { at: 5, durationMs: 0.5, status: 503, failure: "status" } as const
const health = {
  settings: "s",
  failuresInARow: 2,
  lastAttempt: attempt,
  failingSince: 3,
  inFlight: [{ id: 1, since: 9 }]
}

export const targetRules: Rules = {
  "keeps the health that the holder reports, and no other's": (store) =>
    Effect.gen(function* () {
      yield* store.acquire("a", ["t"])
      yield* store.saveProgress("a", [{ target: "t", progress: [], health }])
      yield* store.saveProgress("a", [{ target: "t", progress: [], notBefore: 7 }])
      yield* store.saveProgress("b", [{ target: "t", progress: [], health: { ...health, failuresInARow: 0 } }])
      yield* offer(store, [once("a")])
      expect(yield* row(store)).toMatchObject({ health, notBefore: 7 })
    }),

  "records an attempt of a delivery that was given up meanwhile": (store) =>
    Effect.gen(function* () {
      yield* offer(store, [once("a")])
      yield* store.acquire("a", ["t"])
      const [{ id } = { id: 0 }] = yield* pending(store)
      yield* store.giveUp(id)
      const step = {
        id,
        state: "pending",
        attemptCount: 1,
        attempts: [attempt],
        backoff: { failedAt: 1, dueAt: 2 }
      } as const
      yield* store.saveProgress("a", [{ target: "t", progress: [step] }])
      expect(yield* store.history({}, { limit: 9 })).toMatchObject([
        { state: "abandoned", attempts: [attempt], nextAttemptAt: undefined }
      ])
      expect((yield* row(store))?.ledger).toEqual({ ...emptyLedger, offered: 1, abandoned: 1 })
    }),

  "a dismissed delivery stays in history, and is replayed only when asked for": (store) =>
    Effect.gen(function* () {
      yield* offer(store, [once("a"), once("b"), once("c"), once("d")])
      const [a = 0, , c = 0, d = 0] = (yield* pending(store)).map(({ id }) => id)
      yield* finish(store, { a: "dead", b: "dead", c: "delivered" })
      expect([yield* store.dismiss([a, c, d, 0.5]), yield* store.dismiss([a])]).toEqual([1, 0])
      expect(eventIds(yield* store.history({ state: "dead" }, { limit: 9 }))).toEqual(["b"])
      expect(yield* store.history({ handled: "dismissed" }, { limit: 9 })).toMatchObject([{ id: a, state: "dead" }])
      expect(eventIds(yield* store.replayable({}, 0, 9))).toEqual(["b"])
      expect(eventIds(yield* store.replayable({ id: a }, 0, 9))).toEqual(["a"])
      expect(yield* store.reoffer([a])).toBe(1)
    }),

  "keeps a delivery's receiver, also through a replay": (store) =>
    Effect.gen(function* () {
      yield* store.commit(
        batch({ offers: [{ envelope: once("a"), targets: ["t", "u"] }], receivers: [["t", "there"]] })
      )
      const [first] = yield* pending(store)
      yield* finish(store, { a: "dead" })
      yield* store.reoffer([first?.id ?? 0])
      const loaded = [first, ...(yield* pending(store)), ...(yield* pending(store, "u"))]
      expect(loaded.map((each) => each?.receiver)).toEqual(["there", "there", undefined])
    }),

  "lists the manifests of live replicas until they are withdrawn": (store) =>
    Effect.gen(function* () {
      yield* store.sync("a", 0)
      yield* store.publish("a", { digest: "old", text: "" })
      yield* store.publish("a", { digest: "new", text: "a\0b" })
      yield* store.publish("never leased", { digest: "other", text: "" })
      expect((yield* store.sync("b", 0)).manifests).toEqual([{ replica: "a", digest: "new" }])
      expect([yield* store.manifest("new"), yield* store.manifest("old")]).toEqual(["a\0b", undefined])
      yield* store.publish("a", undefined)
      expect((yield* store.sync("b", 0)).manifests).toEqual([])
    }),

  "a removed target's backlog is abandoned, and a purge leaves it as new": (store) =>
    Effect.gen(function* () {
      const many = PRUNE_ROWS + 1
      yield* offer(
        store,
        Arr.makeBy(many, (index) => once(`e${index}`))
      )
      yield* offer(store, [once("other")], ["u"])
      yield* toTheEnd(store.abandon("t", REMOVED))
      yield* toTheEnd(store.purge("t"))
      expect(yield* store.writeSettings(7, new Map([["k", undefined]]), "t")).toBe(false)
      expect(yield* row(store)).toSatisfy((found) => !found.pause && found.ledger.pending === many)

      yield* store.writeSettings(0, new Map([["k", undefined]]), "t")
      yield* store.setPause("t", undefined)
      yield* store.setPause("t", "operator")
      yield* toTheEnd(store.abandon("t", REMOVED))
      expect(yield* row(store)).toMatchObject({ pause: REMOVED, ledger: { abandoned: many, pending: 0 } })
      expect((yield* store.sync("a", 0)).settingsVersion).toBe(1)

      yield* toTheEnd(store.purge("t"))
      const { ledger, pause } = yield* row(store)
      expect([pause, ledger]).toEqual([undefined, emptyLedger])
      expect(eventIds(yield* store.history({}, { limit: 9 }))).toEqual(["other"])
    })
}
