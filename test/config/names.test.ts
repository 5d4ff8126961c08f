/** The names of targets that give none, on real stores, through reloads and restarts. */
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { Notifier, Resolver, Store, type StoreService } from "../../src/index.ts"
import { makeWorld, notifications } from "../pipeline/harness.ts"
import { postgres, postgresUrl, sqlite, sqlitePath } from "../store/fixtures.ts"
import { hasPostgres } from "../support/postgres.ts"

const HOST = "hooks.test"
const digested = expect.stringMatching(/^hooks\.test-[\da-f]{8}$/)

const fileOf = (...targets: Array<string | object>) =>
  notifications(
    { thresholds: [50] },
    ...targets.map((each) => ({
      events: ["budget.threshold"],
      ...(typeof each === "string" ? { url: `https://${HOST}/secret-${each}`, headers: { "x-place": each } } : each)
    }))
  )

const run = (store: StoreService, world = makeWorld()) => {
  const start = (...targets: Array<string | object>) =>
    Effect.map(world.start(fileOf(...targets), store), (process) => {
      const names = Effect.map(process.admin.targets, (all) => all.map(({ target }) => target.name))
      const reload = (...next: Array<string | object>) =>
        Effect.zipRight(process.notifier.reload(fileOf(...next)), names)
      return { ...process, names, reload }
    })
  const namesAtStart = (...targets: Array<string | object>) =>
    Effect.flatMap(start(...targets), ({ close, names }) => Effect.zipLeft(names, close))
  return { start, namesAtStart, world }
}

const stores = Object.entries({
  sqlite: Effect.flatMap(sqlitePath, (path) => sqlite(path)),
  ...(hasPostgres("default names") && { postgres: Effect.flatMap(postgresUrl, (url) => postgres(url)) })
})

describe.each(stores)("on %s", (_, open) => {
  it.scopedLive("a target keeps its backlog and its memory when a second joins its host, and when that leaves", () =>
    Effect.gen(function* () {
      const store = yield* open
      const { start, world } = run(store)
      const spend = { scope: "key", id: "k", spent: 60, limit: 100 } as const
      const alone = yield* start("a")
      yield* alone.admin.pause(HOST)
      yield* alone.admin.ingest([{ type: "budgetSettled", signal: spend }])
      yield* alone.close

      for (const targets of [["b", "a"], ["b"], ["a", "b"], ["a"]]) {
        const { admin, close, notifier } = yield* start(...targets)
        if (targets.includes("a")) yield* admin.resume(HOST)
        yield* admin.ingest([{ type: "budgetSettled", signal: spend }])
        expect(yield* notifier.flush(10_000)).toBe(true)
        yield* close
      }
      const sent = world.sent.map(({ headers, target }) => [headers["x-place"], target])
      expect(sent.toSorted()).toEqual([
        ["a", HOST],
        ["b", digested]
      ])
      expect([...(yield* store.settings).values].join()).not.toContain("secret")
    })
  )
})

it.scopedLive("names outlast reloads, restarts, a new URL, and being written out", () =>
  Effect.gen(function* () {
    const { namesAtStart, start } = run(yield* Effect.flatMap(sqlitePath, (path) => sqlite(path)))
    const first = yield* start("a")
    const [b, a] = yield* first.reload("b", "a")
    expect([a, b]).toEqual([HOST, digested])
    expect(yield* first.reload("b")).toEqual([b])
    const [, c] = yield* first.reload("b", "c")
    expect([c, new Set([a, b, c]).size]).toEqual([digested, 3])
    yield* first.close

    expect(yield* namesAtStart("c", "a", "b")).toEqual([c, a, b])
    expect(yield* namesAtStart("c", "a", "b2")).toEqual([c, a, b])
    const again = yield* namesAtStart("b", "b2", "a", "c")
    expect([again, new Set(again).size]).toEqual([[digested, b, a, c], 4])
    expect(yield* namesAtStart({ name: a, url: `https://${HOST}/new` }, "b2")).toEqual([a, b])
    expect(yield* namesAtStart({ url: `https://${HOST}/new` }, "b2")).toEqual([a, b])
  })
)

it.scopedLive("a store that does not say whose backlog it has takes one target on the host, and refuses two", () =>
  Effect.gen(function* () {
    const store = yield* Effect.flatMap(sqlitePath, (path) => sqlite(path))
    const { namesAtStart, start } = run(store)
    const old = yield* start("a")
    yield* old.admin.pause(HOST)
    yield* old.admin.ingest([{ type: "budgetSettled", signal: { scope: "key", id: "k", spent: 60, limit: 100 } }])
    yield* old.close
    // As version 1 left it.
    yield* store.writeSettings(yield* store.settingsVersion, new Map([["names", undefined]]))

    const both = Notifier.layer({ config: fileOf("b", "a") }).pipe(
      Layer.provide([Layer.succeed(Store, store), Resolver.layerStatic({ [HOST]: ["93.184.216.34"] })])
    )
    expect((yield* Effect.flip(Layer.build(both))).message).toContain("give `name: hooks.test` to the one")
    const upgraded = yield* start("a")
    expect(upgraded.ledger(HOST)).toMatchObject({ pending: 1 })
    yield* upgraded.close
    expect(yield* namesAtStart("b", "a")).toEqual([digested, HOST])
  })
)
