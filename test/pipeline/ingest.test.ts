/** One batch, under one idempotency key, that reaches several replicas. */
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { vi } from "vitest"
import type { TypedSignal } from "../../src/events/Signal.ts"
import { makeMemoryStore, type StoreService } from "../../src/index.ts"
import { Tabs } from "../../src/ledger/Tabs.ts"
import { makeWorld, notifications, pass } from "./harness.ts"

const refusals = (count: number): TypedSignal => ({
  type: "rateLimited",
  signal: { keyId: "k", limitType: "rpm", count }
})

const twoReplicas = (cooldown: string) =>
  Effect.gen(function* () {
    const [world, store] = [makeWorld(), yield* makeMemoryStore({ durable: true })]
    // Replies take time, so that both replicas find the key absent.
    const slow: StoreService = {
      ...store,
      readStates: (keys) => Effect.zipLeft(store.readStates(keys), Effect.sleep(10))
    }
    const config = notifications({ cooldown })
    const [a, b] = [yield* world.start(config, slow), yield* world.start(config, slow)]
    const toBoth = (signals: ReadonlyArray<TypedSignal>) =>
      Effect.all([a.admin.ingest(signals, "key"), b.admin.ingest(signals, "key"), pass("1 second")], {
        concurrency: "unbounded"
      })
    return { ...world, a, b, toBoth }
  })

it.scoped("a batch that two replicas take at once makes its events once", () =>
  Effect.gen(function* () {
    const { events, toBoth } = yield* twoReplicas("0")
    yield* toBoth([refusals(3)])
    expect(events()).toHaveLength(3)
  })
)

it.scoped("a batch that two replicas take at once is counted once, and what else they have counted stays", () =>
  Effect.gen(function* () {
    const { a, b, events, toBoth } = yield* twoReplicas("1m")
    const refuse = ({ signals }: typeof a, count: number) =>
      signals.rateLimited({ keyId: "k", limitType: "rpm", count })
    refuse(a, 101)
    refuse(b, 1000)
    yield* toBoth([refusals(10)])
    yield* pass("1 minute")
    refuse(a, 1)
    yield* pass("1 second")
    expect(
      events()
        .map(({ suppressed = 0 }) => suppressed)
        .reduce((sum, count) => sum + count + 1, 0)
    ).toBe(1112)
  })
)

it.scoped("a batch is whole once it is confirmed, though the replica that stored its key stored only a part", () =>
  Effect.gen(function* () {
    const [world, store] = [makeWorld(), yield* makeMemoryStore({ durable: true })]
    const config = notifications({ budgets: [{ scope: "team", limit: 1e6 }] })
    let hasStoredKey = false
    const dying: StoreService = {
      ...store,
      readStates: (keys) => Effect.zipLeft(store.readStates(keys), Effect.sleep(1)),
      commit: (changeset) =>
        Effect.suspend(() => {
          if (hasStoredKey) return Effect.delay(store.commit(changeset), "5 seconds")
          hasStoredKey = changeset.states.some(({ key }) => key.startsWith("batch:"))
          return store.commit(changeset)
        })
    }
    const slow: StoreService = {
      ...store,
      readStates: (keys) => Effect.zipLeft(store.readStates(keys), Effect.sleep(10))
    }
    const [a, b] = [yield* world.start(config, dying), yield* world.start(config, slow)]
    const usage = Array.from({ length: 2100 }, (_, user): TypedSignal => ({
      type: "usageRecorded",
      signal: { team: "t", user, cost: 1 }
    }))
    const batch = [refusals(1), ...usage]
    const add = vi.spyOn(Tabs.prototype, "add")
    yield* Effect.addFinalizer(() => Effect.sync(() => add.mockRestore()))
    yield* Effect.fork(a.admin.ingest(batch, "key"))
    yield* Effect.all([b.admin.ingest(batch, "key"), pass("1 second")], { concurrency: "unbounded" })
    const spent = Effect.map(store.findStates({ prefix: "budget:", id: "t", limit: 1 }), ({ states }) =>
      JSON.parse(states[0].value)
    )
    expect((yield* spent).book.sums[0].spent).toBe("2100000000000")
    yield* pass("10 seconds")
    expect((yield* spent).book.sums[0].spent).toBe("2100000000000")
    // What was passed over takes up no room either.
    expect(Array.from(new Set(add.mock.contexts), ({ waiting }) => waiting)).toEqual([0, 0])
  })
)
