/** Past the first thousand, a target is kept in outline, and has an actor and a sender only while it is in use. */
import { expect, it } from "@effect/vitest"
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import { makeMemoryStore } from "../../src/index.ts"
import { unsafePrometheusText } from "../../src/telemetry/prometheus.ts"
import { answered, makeWorld, notifications, pass, promptly, slowly, start, stores, target } from "./harness.ts"

const rotated = (id: string) => ({ change: "rotated", id }) as const
const many = (count: number, prefix: string, settings: object = {}) =>
  Arr.makeBy(count, (index) => target(`${prefix}${index}`, { keys: [prefix], ...settings }))
const residents = many(1000, "resident")
const hasActor = (name: string) => unsafePrometheusText().includes(`target="${name}"`)
const body = (place: string, more: object = {}) => ({
  url: `https://hooks.test/${place}`,
  headers: { "x-place": place },
  events: ["key.*"],
  keys: ["a"],
  ...more
})

for (const store of stores) {
  it.scoped(`with ${store}, an idle target loses its actor and keeps its health, pause and waits`, () =>
    Effect.gen(function* () {
      const late = `late-${stores.indexOf(store)}`
      const config = notifications({}, ...residents, target(late, { keys: ["a"], rate_limit: "20/h" }))
      const { admin, ledger, sent, signals } = yield* start(config, store)
      expect(hasActor(late)).toBe(false)
      signals.keyChanged(rotated("a"))
      yield* pass("1 second")
      expect(hasActor(late)).toBe(true)
      yield* pass("65 seconds")
      expect(hasActor(late)).toBe(false)
      expect((yield* admin.target(late)).health).toMatchObject({ status: "healthy", lastAttempt: { status: 204 } })

      yield* promptly(admin.pause(late))
      signals.keyChanged(rotated("a"))
      yield* pass("1 second")
      expect((yield* admin.target(late)).health.status).toBe("paused")
      yield* promptly(admin.resume(late))
      yield* pass("115 seconds")
      expect(sent.map(({ at }) => at)).toEqual([0, 180_000])
      expect(ledger(late)).toMatchObject({ delivered: 2, pending: 0 })
    })
  )

  it.scoped(`with ${store}, 600 targets share 500 senders, and each gets its event and its retry`, () =>
    Effect.gen(function* () {
      const { answer, sent, signals } = yield* start(notifications({}, ...residents, ...many(600, "a")), store)
      const tried = new Set<string>()
      answer(({ target }) => slowly("1 second", tried.has(target) ? 204 : (tried.add(target), 503)))
      signals.keyChanged(rotated("a"))
      for (let turn = 0; turn < 10; turn++) yield* pass("50 millis")
      expect(sent).toHaveLength(500)
      for (let turn = 0; turn < 30; turn++) yield* pass("250 millis")
      expect([sent.length, tried.size]).toEqual([1200, 600])
    })
  )
}

it.scoped("a stored target in outline is routed to, changed, paused and removed on every replica", () =>
  Effect.gen(function* () {
    const [store, world] = [yield* makeMemoryStore({ durable: true }), makeWorld()]
    const tollbell = { master_key: "a-master-key-for-this-test-0123456789" }
    const config = { ...notifications({}, ...residents), tollbell }
    const [first, second] = [yield* world.start(config, store), yield* world.start(config, store)]
    const places = () => world.sent.splice(0).map(({ headers }) => headers["x-place"])

    yield* first.stored.put("late", body("old"))
    yield* pass("2 seconds")
    expect(yield* second.stored.masked("late")).toMatchObject({ keys: ["a"], url: "<redacted>" })
    world.script(answered(429, "600"))
    second.signals.keyChanged(rotated("a"))
    second.signals.keyChanged(rotated("b"))
    yield* pass("2 seconds")
    expect(places()).toEqual(["old"])

    world.script(204)
    yield* promptly(first.admin.pause("late"))
    yield* first.stored.put("late", body("new", { keys: ["a", "b"] }))
    yield* pass("2 seconds")
    expect(places()).toEqual([])
    yield* promptly(first.admin.resume("late"))
    first.signals.keyChanged(rotated("b"))
    yield* pass("2 seconds")
    expect(places()).toEqual(["new", "new"])

    yield* second.notifier.reload({ ...notifications({ concurrency: 9 }, ...residents), tollbell })
    expect((yield* second.admin.target("late")).target.concurrency).toBe(9)
    yield* pass("65 seconds")
    first.signals.keyChanged(rotated("a"))
    yield* pass("3 seconds")
    expect(places()).toEqual(["new"])

    yield* first.stored.remove("late")
    yield* pass("2 seconds")
    second.signals.keyChanged(rotated("a"))
    yield* pass("2 seconds")
    expect(places()).toEqual([])
    expect(yield* second.admin.targets).toHaveLength(1000)
  })
)
