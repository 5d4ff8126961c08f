import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Random from "effect/Random"
import { expect } from "vitest"
import type { Envelope } from "../../../src/events/Envelope.ts"
import { sizeOf } from "../../../src/events/own.ts"
import { alert, batch, eventIds, finish, offer, once, pending, reoffer, repeating, row } from "../fixtures.ts"
import type { Rules } from "./Rules.ts"

const attempts = [{ at: 1, durationMs: 2.5, status: 503, failure: "status" }] as const

export const outboxRules: Rules = {
  "loads each cursor's deliveries in the order of their offers": (store) =>
    Effect.gen(function* () {
      yield* offer(store, [once("a"), repeating("r"), once("b")], ["t", "u"])
      yield* offer(store, [once("c"), once("d")])
      const [a, , , d] = yield* pending(store)
      expect(a).toEqual({
        id: a?.id,
        state: "pending",
        attemptCount: 0,
        attempts: [],
        envelope: once("a"),
        isReplay: false,
        wasMoved: false
      })
      const lists = yield* store.load([
        { queue: "t", kind: "once", after: a?.id ?? 0, limit: 2 },
        { queue: "t", kind: "once", after: 0, limit: 3 },
        { queue: "u", kind: "repeating", after: 0, limit: 100 },
        { queue: "u", kind: "once", after: 0, limit: 0 },
        { queue: "nobody", kind: "once", after: 0, limit: 1 }
      ])
      expect(lists.map(eventIds)).toEqual([["b", "c"], ["a", "b", "c"], ["r"], [], []])
      expect((yield* row(store))?.tail.once).toBe(d?.id)
      expect((yield* row(store, "u"))?.tail.repeating).toBe(lists[2]?.[0]?.id)
      expect(yield* store.load([])).toEqual([])
    }),

  "a load ends at its cursor's size, and only a search by id lists large data": (store) =>
    Effect.gen(function* () {
      const own = (id: string, size: number) => {
        const { event, ...envelope } = once(id)
        const json = JSON.stringify("é".repeat(size - 2))
        return { ...envelope, event: { ...event, name: "invoice.paid", description: "Paid", json } } as Envelope
      }
      const offered = [own("a", 4096), once("b"), own("c", 4097), own("d", 100_000), own("e", 2)]
      yield* offer(store, offered)
      const sizes = [1, 4097, 8194, undefined]
      const lists = yield* store.load(sizes.map((size) => ({ queue: "t", kind: "once", after: 0, limit: 9, size })))
      expect(lists.map((list) => list.map(({ envelope }) => envelope))).toEqual(
        [1, 3, 4, 5].map((n) => offered.slice(0, n))
      )

      const listed = (filter: object) =>
        Effect.map(store.history(filter, { limit: 9 }), (all) => all.map(({ event }) => sizeOf({ event })))
      expect(yield* listed({ event: "invoice.paid" })).toEqual([2, 0, 0, 4096])
      expect(yield* listed({ eventId: "d" })).toEqual([100_000])
    }),

  "a cursor skips nothing while several replicas commit": (store) =>
    Effect.gen(function* () {
      const writers = Arr.makeBy(4, (writer) =>
        Effect.forEach(Arr.range(1, 15), (number) => {
          const offers = [{ envelope: once(`${writer}-${number}`), queues: ["t"] }]
          return store.commit(batch({ replica: `r${writer}`, number, offers }))
        })
      )
      const seen: Array<number> = []
      const read = Effect.suspend(() => store.load([{ queue: "t", kind: "once", after: seen.at(-1) ?? 0, limit: 99 }]))
      const follow = Effect.map(read, (lists) => seen.push(...lists.flat().map(({ id }) => id)))
      yield* Effect.raceFirst(Effect.all(writers, { concurrency: "unbounded" }), Effect.forever(follow))
      yield* follow
      expect(seen).toHaveLength(60)
    }),

  "the ledger counts each outcome once, however often it is reported": (store) =>
    Effect.gen(function* () {
      yield* offer(store, [once("a"), once("b"), once("c"), once("d"), once("e")])
      const shed = [2, 1].map((count) => ({ queue: "t", count }))
      yield* store.commit(batch({ shed }))
      const before = yield* pending(store)
      yield* finish(store, { a: "delivered", b: "dead", c: "dropped", d: "abandoned" })
      const again = before.slice(0, 4).map(({ id }) => ({ id, state: "dead" as const, attemptCount: 9, attempts }))
      yield* store.saveProgress("a", [{ queue: "t", progress: again }])
      expect((yield* row(store))?.ledger).toEqual({
        offered: 8,
        delivered: 1,
        dead: 1,
        dropped: 4,
        abandoned: 1,
        pending: 1
      })
      expect(eventIds(yield* pending(store))).toEqual(["e"])
    }),

  "attempts and backoff are kept": (store) =>
    Effect.gen(function* () {
      yield* offer(store, [once("a")])
      yield* store.acquire("a", ["t"])
      const [{ id } = { id: 0 }] = yield* pending(store)
      const failed = { id, state: "pending", attemptCount: 1, attempts, backoff: { failedAt: 3, dueAt: 7.5 } } as const
      yield* store.saveProgress("a", [{ queue: "t", progress: [failed] }])
      expect(yield* pending(store)).toEqual([{ ...failed, envelope: once("a"), isReplay: false, wasMoved: false }])
      const [record] = yield* store.history({}, { limit: 1 })
      expect(record).toMatchObject({ id, target: "t", event: once("a").event, attempts, nextAttemptAt: 7.5 })
      expect(record?.finishedAt).toBeUndefined()
      expect((yield* row(store))?.ledger.pending).toBe(1)
    }),

  "from a replica that is not the holder, only a delivery counts": (store) =>
    Effect.gen(function* () {
      yield* offer(store, [once("a"), once("b"), once("c")])
      yield* store.acquire("holder", ["t", "u"])
      const states = ["delivered", "dead", "pending"] as const
      const progress = Arr.zipWith(yield* pending(store), states, ({ id }, state) => {
        return { id, state, attemptCount: 1, attempts }
      })
      yield* store.saveProgress("holder", [{ queue: "u", progress }])
      expect(yield* pending(store)).toHaveLength(3)
      yield* store.saveProgress("former", [{ queue: "t", progress }])
      expect(yield* pending(store)).toMatchObject([{ attemptCount: 0 }, { attemptCount: 0 }])
      expect((yield* row(store))?.ledger).toMatchObject({ delivered: 1, dead: 0, pending: 2 })
    }),

  "giving up ends a pending delivery and makes its holder start over": (store) =>
    Effect.gen(function* () {
      yield* offer(store, [once("a")])
      const [{ id } = { id: 0 }] = yield* pending(store)
      const answers = yield* Effect.forEach([id, id, id + 1, 0.5, 1e30], (each) => store.giveUp(each))
      expect(answers).toEqual([true, false, false, false, false])
      expect(yield* row(store)).toMatchObject({ epoch: 1, ledger: { abandoned: 1, pending: 0 } })
    }),

  "a success outweighs giving up, once": (store) =>
    Effect.gen(function* () {
      yield* offer(store, [once("a"), once("b")])
      const [id = 0, lastId = 0] = (yield* pending(store)).map((each) => each.id)
      yield* store.giveUp(id)
      const saved = [
        { queue: "t", progress: [{ id, lastId, state: "delivered" as const, attemptCount: 1, attempts: [] }] }
      ]
      yield* Effect.repeatN(store.saveProgress("a", saved), 1)
      expect(yield* store.history({ state: "delivered" }, { limit: 9 })).toHaveLength(2)
      expect((yield* row(store))?.ledger).toMatchObject({ offered: 2, delivered: 2, abandoned: 0, pending: 0 })
    }),

  "a replay is a new offer that keeps its attempts, and leaves the first in history": (store) =>
    Effect.gen(function* () {
      yield* offer(store, [once("a"), once("b"), once("c")])
      const [a = 0, b = 0, c = 0] = (yield* pending(store)).map(({ id }) => id)
      yield* finish(store, { a: "dead", b: "delivered" })
      expect(yield* reoffer(store, [b, c, a, a, 999])).toBe(2)
      expect(yield* reoffer(store, [])).toBe(0)
      const queue = yield* pending(store)
      expect(eventIds(queue)).toEqual(["c", "b", "a"])
      expect(queue[2]).toMatchObject({ attemptCount: 0, attempts: [{ status: 200 }] })
      expect(yield* reoffer(store, [a, b])).toBe(0)
      const history = yield* store.history({}, { limit: 9 })
      expect(history.map(({ event, handled, state }) => `${event.id} ${state} ${handled ?? ""}`)).toEqual([
        "a pending ",
        "b pending ",
        "c pending ",
        "b delivered replayed",
        "a dead replayed"
      ])
      expect(history.map(({ replayOf }) => replayOf)).toEqual([a, b, undefined, undefined, undefined])
      expect(yield* store.replayable({}, 0, 9)).toEqual([])
      expect(yield* row(store)).toMatchObject({
        tail: { once: queue[2]?.id },
        ledger: { offered: 5, pending: 3, dead: 1, delivered: 1 }
      })
    }),

  "deliveries of one commit each keep their own fate, whichever of them change": (store) =>
    Effect.gen(function* () {
      const random = Random.make(7)
      const upTo = (count: number) => random.nextIntBetween(0, count)
      const names = Arr.makeBy(300, (at) => `e${at}`)
      yield* offer(
        store,
        names.map((name) => once(name, name))
      )
      yield* store.acquire("a", ["t"])
      const model = new Map(
        (yield* pending(store)).map(({ id }) => [id, { state: "pending", attemptCount: 0, handled: "" }])
      )
      const [first = 0] = model.keys()

      for (const round of Arr.range(1, 30)) {
        const progress = []
        for (let id = first + (yield* upTo(100)); id < first + 300; id += 1 + (yield* upTo(3)) * 60) {
          const state = yield* random
            .nextIntBetween(0, 6)
            .pipe(Effect.map((at) => (["delivered", "dead"] as const)[at] ?? "pending"))
          const lastId = id + (yield* upTo(12))
          progress.push({ id, lastId, state, attemptCount: round, attempts })
          for (const each of Arr.range(id, (id = lastId)).flatMap((id) => model.get(id) ?? [])) {
            if (each.state !== "delivered") each.attemptCount = round
            if (each.state === "pending" || state === "delivered") each.state = state
          }
        }
        yield* store.saveProgress("a", [{ queue: "t", progress }])
        const at = yield* upTo(300)
        const one = model.get(first + at) ?? { state: "erased", handled: "" }
        if (round % 3 === 0) {
          yield* store.erase({ scope: "key", id: `e${at}` })
          model.delete(first + at)
        } else if (yield* store.giveUp(first + at)) one.state = "abandoned"
        else if ((yield* store.dismiss([first + at])) === 1) one.handled = "dismissed"
      }

      const idsIn = (state: string) =>
        [...model].flatMap(([id, each]) => (each.state === state && !each.handled ? id : []))
      const history = (yield* store.history({}, { limit: 999 })).toReversed()
      expect(
        history.map(({ attemptCount, handled = "", id, state }) => [id, { state, attemptCount, handled }])
      ).toEqual([...model])
      expect((yield* row(store))?.ledger).toMatchObject({ offered: 300, pending: idsIn("pending").length })
      for (const after of Arr.makeBy(15, (at) => first + at * 21)) {
        const [page = []] = yield* store.load([{ queue: "t", kind: "once", after, limit: 5 }])
        expect(page.map(({ id }) => id)).toEqual(
          idsIn("pending")
            .filter((id) => id > after)
            .slice(0, 5)
        )
        for (const state of ["pending", "delivered", "dead"] as const) {
          const found = yield* store.history({ state }, { before: after, limit: 5 })
          expect(found.map(({ id }) => id)).toEqual(
            idsIn(state)
              .filter((id) => id < after)
              .toReversed()
              .slice(0, 5)
          )
        }
      }
    }),

  "knows which targets still wait for an alert": (store) =>
    Effect.gen(function* () {
      yield* offer(store, [alert("a", "oom"), alert("b", "oom"), once("c", "key"), alert("d", "other")], ["t", "u"])
      yield* finish(store, { a: "delivered", b: "dead" })
      expect(yield* store.pendingAlerts(["oom", "key"])).toEqual([{ topic: "oom", target: "u" }])
    })
}
