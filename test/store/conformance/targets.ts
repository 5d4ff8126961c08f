import { expect } from "@effect/vitest"
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import { emptyLedger } from "../../../src/events/History.ts"
import { PRUNE_ROWS, toTheEnd } from "../../../src/store/limits.ts"
import { eventIds, finish, offer, once, pending, reoffer, row } from "../fixtures.ts"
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
      yield* store.saveProgress("a", [{ queue: "t", progress: [], health }])
      yield* store.saveProgress("a", [{ queue: "t", progress: [] }])
      yield* store.saveProgress("b", [{ queue: "t", progress: [], health: { ...health, failuresInARow: 0 } }])
      yield* offer(store, [once("a")])
      expect(yield* row(store)).toMatchObject({ health })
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
      yield* store.saveProgress("a", [{ queue: "t", progress: [step] }])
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
      expect(yield* reoffer(store, [a])).toBe(1)
    }),

  "a target's queues share its history, and a replay goes to the queue that is named": (store) =>
    Effect.gen(function* () {
      yield* offer(store, [once("a")], ["t//old"])
      yield* finish(store, { a: "dead" }, "t//old")
      const [dead] = yield* store.replayable({ target: "t" }, 0, 9)
      expect(dead.queue).toBe("t//old")
      yield* reoffer(store, [dead.id], "t//new")
      expect(yield* pending(store, "t//new")).toMatchObject([{ isReplay: true }])
      expect(yield* store.history({ target: "t" }, { limit: 9 })).toMatchObject([{ target: "t" }, { target: "t" }])
    }),

  "an offer or an announcement shows when a queue was seen, and what an announcement leaves out stays": (store) =>
    Effect.gen(function* () {
      const { now } = yield* store.readStates([])
      const said = { beside: { from: 1, to: 2 }, replaced: { "t//old": 1 } }
      yield* offer(store, [once("a")], ["t//offered"])
      yield* store.announce([{ name: "t//announced", ...said }])
      yield* store.announce([{ name: "t//announced" }])
      yield* store.acquire("a", ["t//acquired"])
      const rows = yield* Effect.forEach(["offered", "announced", "acquired"], (name) => row(store, `t//${name}`))
      expect(rows.map(({ seenAt }) => seenAt >= now)).toEqual([true, true, false])
      expect(rows[1]).toMatchObject(said)
    }),

  "a move takes a backlog to another queue, in order, and leaves what has ended": (store) =>
    Effect.gen(function* () {
      yield* offer(store, [once("a"), once("b")], ["t//old"])
      yield* offer(store, [once("c")], ["t//new"])
      yield* offer(store, [once("d")], ["t//old"])
      yield* finish(store, { a: "delivered" }, "t//old")
      yield* store.move("t//old", "t//new")
      const moved = yield* pending(store, "t//new")
      expect([eventIds(moved), yield* pending(store, "t//old")]).toEqual([["b", "c", "d"], []])
      const [from, to] = [yield* row(store, "t//old"), yield* row(store, "t//new")]
      expect(from.ledger).toEqual({ ...emptyLedger, offered: 1, delivered: 1 })
      expect(to).toMatchObject({ ledger: { offered: 3, pending: 3 }, epoch: 1 })
      expect(moved.map(({ wasMoved }) => wasMoved)).toEqual([true, false, true])
    }),

  "a removed target's backlog is abandoned, and a purge leaves it as new": (store) =>
    Effect.gen(function* () {
      const many = PRUNE_ROWS + 1
      yield* offer(
        store,
        Arr.makeBy(many, (index) => once(`e${index}`))
      )
      yield* offer(store, [once("other")], ["t/u"])
      yield* offer(store, [once("stamped")], ["t//receiver"])
      yield* toTheEnd(store.abandon("t", "if removed"))
      yield* toTheEnd(store.purge("t"))
      expect(yield* store.writeSettings(7, new Map([["k", undefined]]), "t")).toBe(false)
      expect(yield* row(store)).toSatisfy((found) => !found.pause && found.ledger.pending === many)

      yield* store.writeSettings(0, new Map([["k", undefined]]), "t")
      yield* store.setPaused("t", false)
      yield* store.setPaused("t", true)
      yield* toTheEnd(store.abandon("t", "if removed"))
      expect(yield* row(store)).toMatchObject({ pause: "removed", ledger: { abandoned: many, pending: 0 } })
      expect((yield* row(store, "t//receiver")).ledger).toMatchObject({ abandoned: 1, pending: 0 })
      expect((yield* store.sync("a", 0)).settingsVersion).toBe(1)

      yield* toTheEnd(store.purge("t"))
      const { ledger, pause } = yield* row(store)
      expect([pause, ledger]).toEqual([undefined, emptyLedger])
      expect((yield* row(store, "t//receiver")).ledger).toEqual(emptyLedger)
      expect(eventIds(yield* store.history({}, { limit: 9 }))).toEqual(["other"])
    })
}
