import { lookup } from "node:dns/promises"
import * as Arr from "effect/Array"
import * as Context from "effect/Context"
import * as Data from "effect/Data"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as FiberMap from "effect/FiberMap"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import * as Queue from "effect/Queue"
import type * as Scope from "effect/Scope"
import { errorCode } from "../runtime/errorCode.ts"

/** `not_found` says that the name does not exist; `unavailable`, that the resolver could not tell. */
export class ResolveError extends Data.TaggedError("ResolveError")<{ readonly reason: "not_found" | "unavailable" }> {}

export interface ResolverService {
  /** The IP addresses of a host name: at least one. */
  readonly resolve: (host: string) => Effect.Effect<ReadonlyArray<string>, ResolveError>
}

/**
 * Turns host names into addresses, for the address guard and the transport alike.
 *
 * @example
 * Notifier.layer({ config }).pipe(Layer.provide(Resolver.layerStatic({ "hooks.test": ["127.0.0.1"] })))
 */
export class Resolver extends Context.Tag("tollbell/Resolver")<Resolver, ResolverService>() {
  /** Knows the given names and no others. */
  static layerStatic(hosts: Readonly<Record<string, ReadonlyArray<string>>>): Layer.Layer<Resolver> {
    const known = new Map(Object.entries(hosts))
    return Layer.succeed(Resolver, {
      resolve: (host) =>
        Effect.mapError(Effect.fromNullable(known.get(host)), () => new ResolveError({ reason: "not_found" }))
    })
  }
}

/** Keeps one lookup outstanding per name. It outlives callers who give up, so that those who follow join it. */
export const sharedLookups = (
  resolve: ResolverService["resolve"]
): Effect.Effect<ResolverService, never, Scope.Scope> =>
  Effect.gen(function* () {
    const outstanding = yield* FiberMap.make<string, ReadonlyArray<string>, ResolveError>()
    const start = yield* FiberMap.runtime(outstanding)()
    const fiberFor = (host: string) =>
      Option.getOrElse(FiberMap.unsafeGet(outstanding, host), () => start(host, Effect.interruptible(resolve(host))))
    return { resolve: (host) => Effect.suspend(() => Effect.flatten(Fiber.await(fiberFor(host)))) }
  })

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
const makeLimiter = (width: number) =>
  Effect.gen(function* () {
    const permits = yield* Queue.unbounded<number>()
    yield* permits.offerAll(Arr.range(1, width))
    return <A, E>(effect: Effect.Effect<A, E>): Effect.Effect<A, E> =>
      Effect.flatMap(permits.take, (permit) => Effect.ensuring(effect, permits.offer(permit)))
  })

const make = Effect.gen(function* () {
  const onThread = yield* makeLimiter(LOOKUP_THREADS)
  // A lookup cannot be cancelled, so names that were slow last time take turns on one thread and leave the other free.
  const oneSlowAtATime = yield* makeLimiter(1)
  const slowNames = new Set<string>()

  const timedLookup = (host: string) =>
    Effect.flatMap(Effect.timed(Effect.either(getAddresses(host))), ([took, answer]) => {
      if (slowNames.size >= MAX_SLOW_NAMES) slowNames.clear()
      if (Duration.lessThan(took, SLOW_LOOKUP)) slowNames.delete(host)
      else slowNames.add(host)
      return answer
    }).pipe(onThread)

  return yield* sharedLookups((host) => (slowNames.has(host) ? oneSlowAtATime(timedLookup(host)) : timedLookup(host)))
})

/**
 * Resolves names as the operating system does, hosts file and search domains included.
 *
 * @example
 * layerUndici.pipe(Layer.provide(layerSystemResolver))
 */
export const layerSystemResolver: Layer.Layer<Resolver> = Layer.scoped(Resolver, make)
