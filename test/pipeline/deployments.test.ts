/** Staging and production share a store, and their URLs change by reloads. Each one's events stay its own. */
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { makeMemoryStore } from "../../src/index.ts"
import { makeWorld, notifications, pass, promptly, target } from "./harness.ts"

const LONG = "11 minutes"

/** The first request fails. With one attempt its event is dead, and otherwise it waits. */
const deployments = (attempts: number) =>
  Effect.gen(function* () {
    const store = yield* makeMemoryStore({ durable: true })
    const world = makeWorld()
    world.script(503, 204)
    const retry = { max_attempts: attempts, initial_delay: "1h" }
    const at = (place: string) =>
      notifications({}, target("app", { url: `https://hooks.test/${place}`, headers: { "x-place": place }, retry }))
    const start = (place: string) =>
      Effect.map(world.start(at(place), store), ({ admin, close, notifier, signals }) => ({
        report: () => signals.keyChanged({ change: "rotated", id: "k" }),
        reload: (next: string) => promptly(notifier.reload(at(next))),
        replay: Effect.zipRight(promptly(admin.replay({})), pass("15 seconds")),
        close: promptly(close)
      }))
    return { start, places: () => world.sent.map(({ headers }) => headers["x-place"]) }
  })

it.scoped("production's replay of staging's event follows staging through its reloads", () =>
  Effect.gen(function* () {
    const { places, start } = yield* deployments(1)
    const [staging, production] = [yield* start("staging"), yield* start("prod")]
    staging.report()
    for (const next of ["staging2", "staging3"]) yield* Effect.zipRight(pass(LONG), staging.reload(next))
    yield* pass("1 minute")
    yield* production.replay
    expect(places()).toEqual(["staging", "staging3"])
  })
)

it.scoped("production's replay of staging's event waits for a staging that reloaded and stopped", () =>
  Effect.gen(function* () {
    const { places, start } = yield* deployments(1)
    const [staging, production] = [yield* start("staging"), yield* start("prod")]
    staging.report()
    yield* pass(LONG)
    yield* staging.reload("staging2")
    yield* pass("20 seconds")
    yield* staging.close
    yield* pass("2 minutes")
    yield* production.replay
    expect(places()).toEqual(["staging"])
  })
)

it.scoped("staging's backlog waits for it, although it once had production's URL by mistake", () =>
  Effect.gen(function* () {
    const { places, start } = yield* deployments(2)
    const [staging] = [yield* start("staging"), yield* start("prod")]
    yield* pass(LONG)
    for (const next of ["prod", "staging"]) yield* Effect.zipRight(staging.reload(next), pass("20 seconds"))
    staging.report()
    yield* pass("1 second")
    yield* staging.close
    yield* pass("2 minutes")
    expect(places()).toEqual(["staging"])
  })
)

it.scoped.each(["prod", "prod2"])(
  "production at %s replays its own event, although staging began as its copy",
  (next) =>
    Effect.gen(function* () {
      const { places, start } = yield* deployments(1)
      const [production, staging] = [yield* start("prod"), yield* start("prod")]
      production.report()
      yield* pass("5 seconds")
      yield* staging.reload("staging")
      yield* pass("20 seconds")
      yield* production.reload(next)
      yield* pass("20 seconds")
      yield* production.replay
      expect(places()).toEqual(["prod", next])
    })
)

it.scoped("a backlog that moves between a sync and a read meets the new URL's filter", () =>
  Effect.gen(function* () {
    const store = yield* makeMemoryStore({ durable: true })
    const world = makeWorld()
    const before = notifications({}, target("app", { retry: { initial_delay: "1h" } }))
    const after = notifications({}, target("app", { url: "https://hooks.test/new", keys: ["kept"] }))
    const maySync = yield* Effect.makeLatch(true)
    let beforeRead = Effect.void
    const racing: typeof store = {
      ...store,
      load: (cursors) => Effect.suspend(() => Effect.zipRight(beforeRead, store.load(cursors))),
      sync: (replica, since) => maySync.whenOpen(store.sync(replica, since))
    }
    const old = yield* world.start(before, store)
    const [holder, peer] = [yield* world.start(after, racing), yield* world.start(after, store)]
    const report = ({ signals }: typeof old, id: string) =>
      Effect.zipRight(
        Effect.sync(() => signals.keyChanged({ change: "rotated", id })),
        pass("5 seconds")
      )
    world.script(204, 503, 204)
    yield* report(holder, "kept")
    yield* report(old, "excluded")
    yield* promptly(old.close)

    const { queues } = yield* store.sync("observer", 0)
    const queueWith = (state: "pending" | "delivered") => queues.find(({ ledger }) => ledger[state] > 0)?.name
    beforeRead = Effect.zipRight(maySync.close, store.move(queueWith("pending"), queueWith("delivered")))
    yield* report(peer, "kept")
    beforeRead = Effect.void
    yield* Effect.zipRight(maySync.open, pass("5 seconds"))
    expect(world.sent.map(({ body }) => body.subject.key_id)).toEqual(["kept", "excluded", "kept"])
    expect(yield* store.history({ state: "abandoned" }, { limit: 9 })).toHaveLength(1)
  })
)

it.scoped("a moved backlog does not put the holder's filter on what a peer at the new URL accepted", () =>
  Effect.gen(function* () {
    const store = yield* makeMemoryStore({ durable: true })
    const world = makeWorld()
    const url = "https://hooks.test/new"
    const old = yield* world.start(notifications({}, target("app", { retry: { initial_delay: "1h" } })), store)
    const holder = yield* world.start(notifications({}, target("app", { url, keys: ["kept"] })), store)
    const peer = yield* world.start(notifications({}, target("app", { url })), store)
    const report = ({ signals }: typeof old, id: string) =>
      Effect.zipRight(
        Effect.sync(() => signals.keyChanged({ change: "rotated", id })),
        pass("5 seconds")
      )
    yield* report(holder, "kept")
    yield* promptly(holder.admin.pause("app"))
    yield* report(peer, "wide")
    yield* report(old, "excluded")
    yield* promptly(old.close)
    yield* pass("90 seconds")
    yield* Effect.zipRight(promptly(holder.admin.resume("app")), pass("5 seconds"))
    expect(world.sent.map(({ body }) => body.subject.key_id)).toEqual(["kept", "wide"])
    expect(yield* store.history({ state: "abandoned" }, { limit: 9 })).toHaveLength(1)
  })
)
