import { setImmediate as nextTurn } from "node:timers/promises"
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { DialQueue } from "../../src/network/DialQueue.ts"
import { receiver } from "../support/receiver.ts"
import { answered, poster } from "./harness.ts"

const setUp = () => {
  const clock = { now: 0 }
  const queue = new DialQueue(() => clock.now)
  const started: Array<string> = []
  const join = (owner: object, name: string) => queue.join(owner, () => started.push(name))
  const turn = async (tookMs = 1) => {
    clock.now += tookMs
    await nextTurn()
    return started.splice(0)
  }
  return { join, started, turn }
}

it("starts a lone dial at once, and a crowd one a turn, by targets in rotation", async () => {
  const { join, started, turn } = setUp()
  const [sick, well] = [{}, {}]
  for (const name of ["s1", "s2", "s3", "s4"]) join(sick, name)
  join(well, "w1")
  expect(started.splice(0)).toEqual(["s1"])
  for (const name of ["s2", "w1", "s3", "s4"]) expect(await turn()).toEqual([name])
  expect(await turn()).toEqual([])
  join(well, "w2")
  expect(started).toEqual(["w2"])
})

it("starts more after a long turn, and none that was cancelled", async () => {
  const { join, turn } = setUp()
  const cancels = ["a", "b", "c", "d", "e", "f"].map((name) => join({}, name))
  cancels[1]()
  expect(await turn(15)).toEqual(["a", "c", "d", "e"])
  expect(await turn()).toEqual(["f"])
})

it.scopedLive("a request that is given up while it waits to dial is never sent", () =>
  Effect.gen(function* () {
    const server = yield* receiver()
    const post = yield* poster(server.url)
    const [first, second] = [Effect.runFork(post), Effect.runFork(post)]
    yield* Fiber.interrupt(second)
    expect(yield* Fiber.join(first)).toEqual(answered(204))
    expect(yield* post).toEqual(answered(204))
    expect([server.accepted(), server.requests.length]).toEqual([1, 2])
  })
)
