import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { constVoid } from "effect/Function"
import { setTimeout as nextTurn } from "node:timers/promises"
import { DialQueue, type Pace } from "../../src/destinations/webhook/DialQueue.ts"
import { receiver } from "../support/receiver.ts"
import { answered, destination, loopback, request, transport } from "./harness.ts"

const setUp = (pace: Pace) => {
  let clock = { now: 0, idle: 0 }
  const queue = new DialQueue(pace, () => clock)
  const started: Array<string> = []
  const want = (name: string, dials = 1) => {
    const pass = () => {
      for (; dials > 0 && queue.admit(pass); dials--) started.push(name)
    }
    pass()
  }
  const turn = async (busyMs: number, idleMs = 0) => {
    clock = { now: clock.now + busyMs + idleMs, idle: clock.idle + idleMs }
    await nextTurn()
    return started.splice(0).join("")
  }
  return { started, turn, want }
}

it("admits a crowd eight a turn, the oldest and the newest by turns", async () => {
  const { started, turn, want } = setUp({ busyMs: 50, idleMs: 1, perTurn: 8, saved: 200 })
  for (const name of "abcdefghijklmnopqr") want(name)
  expect(started.splice(0).join("")).toBe("abcdefgh")
  expect([await turn(1), await turn(1), await turn(1)]).toEqual(["irjqkplo", "mn", ""])
})

it("after a burst, admits slowly while the thread is busy, and quickly once it is idle", async () => {
  const { started, turn, want } = setUp({ busyMs: 50, idleMs: 1, perTurn: 1000, saved: 200 })
  want("a", 1000)
  expect(started.splice(0)).toHaveLength(200)
  expect([await turn(100), await turn(100), await turn(0, 2)]).toEqual(["", "a", "aa"])
  expect(await turn(0, 60_000)).toHaveLength(200)
})

it("gives a crowd four times as much of a busy thread as one target, and no more", async () => {
  const { turn, want } = setUp({ busyMs: 50, idleMs: 1, perTurn: 1000, saved: 200 })
  want("a", 200)
  await turn(0)
  for (let target = 0; target < 100; target++) want("b")
  expect(await turn(500)).toHaveLength(10)
})

it("saves nothing up while the thread is busy and nobody waits", async () => {
  const { started, turn, want } = setUp({ busyMs: 50, idleMs: 1, perTurn: 1000, saved: 2 })
  want("a", 2)
  expect(await turn(60_000)).toBe("aa")
  want("b")
  expect(started).toEqual([])
  expect(await turn(0, 1)).toBe("b")
})

it.scopedLive("a channel waits only for a new connection, and never behind those of a higher rank", () =>
  Effect.gen(function* () {
    const { url } = yield* receiver()
    const { open } = yield* transport()
    const [warm, cold] = [yield* open(destination(url, loopback)), yield* open(destination(url, loopback))]
    expect(yield* warm.post(request)).toEqual(answered(204))
    expect([cold, cold, warm].map(({ admit }) => admit?.(constVoid, 2))).toEqual([true, false, true])
    expect(cold.admit?.(constVoid, 0)).toBe(true)
  })
)
