/** Stores of version 2, opened with today's code. */
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { Admin, Notifier, Store } from "../../src/index.ts"
import { verify } from "../../src/verify.ts"
import { row, until } from "./fixtures.ts"
import { databases } from "./released.ts"
import { idsOf, recording, repeatRefusals } from "./reopened.ts"
import { config, MASTER_KEY, SECRET } from "./version2/scene.ts"

const FAR_OFF = 4e12

/** The pause named the digest of the settings, with which the health begins. */
const DREW_A_410 = `
  UPDATE tollbell_targets SET pause = 'gone:' || substr(health, length('{"settings":"') + 1, 8)
  WHERE name IN ('down', 'stored-down')`

const WAS_TOLD_TO_WAIT = `
  UPDATE tollbell_targets SET not_before = ${FAR_OFF} WHERE name IN ('batched', 'stored-batched')`

/** The receiver of `down` ran beside another for an hour, until the store's last offer. */
const RAN_AS_STAGING = `
  INSERT INTO tollbell_detector_states (label, version, watched, value)
  SELECT 'claims', 1, 0,
    '[["down",[["' || substr(receiver, 1, 8) || '",{"since":' || (offered_at - 3600000) || ',"at":' || offered_at || '}]]]]'
  FROM tollbell_state CROSS JOIN tollbell_progress WHERE addressee = 'down' LIMIT 1`

const withNewUrls: typeof config = (...given) => {
  const { notifications, ...rest } = config(...given)
  const targets = notifications.targets.map((each) => ({ ...each, url: `${each.url}/new` }))
  return { ...rest, notifications: { ...notifications, targets } }
}

describe.each(databases)("on %s", (_, fresh) => {
  const opened = <A, E>(
    use: (world: ReturnType<typeof recording>) => Effect.Effect<A, E, Admin | Notifier | Store>,
    { edits = [] as ReadonlyArray<string>, configure = config } = {}
  ) =>
    Effect.gen(function* () {
      const { address, execute, restore } = yield* fresh
      yield* restore("version2")
      // The states would expire as the fixture ages.
      yield* Effect.forEach(["UPDATE tollbell_detector_states SET expires_at = 9e15", ...edits], execute)
      const world = recording()
      const layer = Layer.provide(Notifier.layer({ config: configure(address, MASTER_KEY) }), world.transport)
      yield* Effect.provide(use(world), layer)
    })

  it.scopedLive("a 410's pause and a Retry-After hold until a resume, for a target of the file and a stored one", () =>
    opened(
      ({ sentTo }) =>
        Effect.gen(function* () {
          const admin = yield* Admin
          const held = ["down", "stored-down", "batched", "stored-batched"]
          yield* until(() => sentTo("acme/hook").length === 10)
          expect(held.filter((name) => sentTo(name).length > 0)).toEqual([])
          const gone = { health: { pause: "gone" } }
          const throttled = { health: { status: "throttled", throttledUntil: expect.closeTo(FAR_OFF, -3) } }
          expect(yield* Effect.forEach(held, admin.target)).toMatchObject([gone, gone, throttled, throttled])
          yield* Effect.forEach([...held, "paused"], admin.resume)
          expect(yield* (yield* Notifier).flush("30 seconds")).toBe(true)
        }),
      { edits: [DREW_A_410, WAS_TOLD_TO_WAIT] }
    )
  )

  it.scopedLive("under new URLs, staging's backlog waits for it, and any other moves", () =>
    opened(
      ({ sentTo }) =>
        Effect.gen(function* () {
          const [notifier, admin] = yield* Effect.all([Notifier, Admin])
          yield* until(() => notifier.unsafe.stats().targets.batched?.delivered === 20)
          expect(sentTo("down")).toEqual([])
          expect(notifier.unsafe.stats().targets.down).toMatchObject({ offered: 20, pending: 20 })
          // What the old URL did says nothing of the new one.
          expect((yield* admin.target("down")).health).toMatchObject({ status: "idle", failing: false })
        }),
      { edits: [WAS_TOLD_TO_WAIT, RAN_AS_STAGING], configure: withNewUrls }
    )
  )

  it.scopedLive("the history is whole, and every backlog is sent", () =>
    opened(({ sentTo }) =>
      Effect.gen(function* () {
        const [notifier, admin] = yield* Effect.all([Notifier, Admin])
        const ids = yield* idsOf("well", "delivered")
        expect(ids).toHaveLength(20)
        expect(yield* idsOf("dead", "dead")).toEqual(ids)
        expect(yield* row(yield* Store, "paused")).toMatchObject({ pause: "operator", ledger: { pending: 10 } })
        expect(yield* admin.alerts).toMatchObject({ active: [{ key: "queue_depth" }] })

        yield* until(() => sentTo("down").length === ids.length)
        expect(sentTo("paused")).toEqual([])
        yield* admin.resume("paused")
        expect(yield* notifier.flush("30 seconds")).toBe(true)
        for (const target of ["down", "batched"]) expect(yield* idsOf(target, "delivered")).toEqual(ids)
        for (const target of ["paused", "stored-down", "stored-batched", "acme/hook"]) {
          expect(yield* idsOf(target, "delivered")).toHaveLength(10)
          for (const { body, headers } of sentTo(target)) verify({ format: "standard", secret: SECRET, body, headers })
        }
      })
    )
  )

  it.scopedLive("what has fired does not fire again, and what was re-armed does", () =>
    opened(({ sentTo }) =>
      Effect.gen(function* () {
        const [notifier, admin] = yield* Effect.all([Notifier, Admin])
        yield* admin.resume("paused")
        const before = [...(yield* idsOf("well", "delivered")), ...(yield* idsOf("billing", "delivered"))]
        const monthly = { scope: "key", id: "monthly", team: "acme", limit: 100 } as const
        yield* notifier.budgetSettled({ ...monthly, spent: 86, period: "2027-01" })
        yield* notifier.budgetSettled({ ...monthly, spent: 61, period: "2026-12" })
        yield* notifier.budgetSettled({ scope: "user", id: "low", spent: 97, limit: 100 })
        yield* notifier.budgetSettled({ scope: "user", id: "fast", spent: 41, limit: 100 })
        yield* repeatRefusals
        yield* notifier.budgetSettled({ scope: "user", id: "refunded", spent: 96, limit: 100 })
        yield* notifier.flush("30 seconds")

        const sent = [...sentTo("well"), ...sentTo("billing")]
        const told = sent
          .map(({ body }) => JSON.parse(body).data)
          .map(({ subject, threshold }) => [subject.id, threshold])
        expect(told).toEqual([80, 90, 95, { remaining: 5 }].map((threshold) => ["refunded", threshold]))
        expect(sent.filter(({ headers }) => before.includes(headers["webhook-id"] ?? ""))).toEqual([])
      })
    )
  )
})
