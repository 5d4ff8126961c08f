import { lookup } from "node:dns/promises"
import * as Arr from "effect/Array"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Queue from "effect/Queue"
import { errorCode } from "../config/errorCode.ts"
import { ResolveError, Resolver } from "./Resolver.ts"
import { sharedLookups } from "./sharedLookups.ts"

/** libuv gives lookups half of its four threads. Any more of ours would only queue ahead of the host's own. */
const LOOKUP_THREADS = 2
const SLOW_LOOKUP = Duration.seconds(2)
const MAX_SLOW_NAMES = 10_000

const getAddresses = (host: string): Effect.Effect<ReadonlyArray<string>, ResolveError> =>
  Effect.tryPromise({
    try: async () => (await lookup(host, { all: true })).map(({ address }) => address),
    catch: (error) =>
      new ResolveError({
        reason: errorCode(error) === "ENOTFOUND" ? "not_found" : "unavailable"
      })
  })

/** Runs `width` effects at a time, in order. A Semaphore wakes every waiter at each release: quadratic in a burst. */
const makeLane = (width: number) =>
  Effect.gen(function* () {
    const permits = yield* Queue.unbounded<number>()
    yield* permits.offerAll(Arr.range(1, width))
    return <A, E>(effect: Effect.Effect<A, E>): Effect.Effect<A, E> =>
      Effect.flatMap(permits.take, (permit) => Effect.ensuring(effect, permits.offer(permit)))
  })

const make = Effect.gen(function* () {
  const onThread = yield* makeLane(LOOKUP_THREADS)
  // A lookup cannot be cancelled, so names that were slow last time take turns on one thread and leave the other free.
  const inSlowLane = yield* makeLane(1)
  const slowNames = new Set<string>()

  const timedLookup = (host: string) =>
    Effect.flatMap(Effect.timed(Effect.either(getAddresses(host))), ([took, answer]) => {
      if (slowNames.size >= MAX_SLOW_NAMES) slowNames.clear()
      if (Duration.lessThan(took, SLOW_LOOKUP)) slowNames.delete(host)
      else slowNames.add(host)
      return answer
    }).pipe(onThread)

  return yield* sharedLookups((host) => (slowNames.has(host) ? inSlowLane(timedLookup(host)) : timedLookup(host)))
})

/**
 * Resolves names as the operating system does, hosts file and search domains included.
 *
 * @example
 * layerUndici.pipe(Layer.provide(layerSystemResolver))
 */
export const layerSystemResolver: Layer.Layer<Resolver> = Layer.scoped(Resolver, make)
