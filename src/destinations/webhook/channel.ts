/** The built-in `Transport`, which is loaded when the first channel opens. */
import * as diagnostics from "node:diagnostics_channel"
import { createSecureContext, type SecureContext } from "node:tls"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as RcMap from "effect/RcMap"
import * as Redacted from "effect/Redacted"
import type * as Scope from "effect/Scope"
import { Call, type Cancel } from "../../runtime/Call.ts"
import * as Tasks from "../../runtime/Tasks.ts"
import * as Time from "../../runtime/Time.ts"
import { Connections } from "./connections.ts"
import { failed, makeDial } from "./dial.ts"
import { DialQueue, type Pace } from "./DialQueue.ts"
import { Exchange } from "./Exchange.ts"
import { checkUrl } from "./guard.ts"
import { ResolveError, type ResolverService, sharedLookups } from "../../network/Resolver.ts"
import type { Channel, Endpoint, Failed, Reply, Request, TransportService } from "./Transport.ts"

/** Automatic instrumentation learns of undici's requests here. It may subscribe at any time. */
const requestsCreated = diagnostics.channel("undici:request:create")

const blocked: Channel = { post: () => Effect.succeed(failed("blocked_address")) }

type Pems = NonNullable<Endpoint["tls"]>

const secureContext = ({ ca, cert, key }: Pems): Effect.Effect<SecureContext, Failed> =>
  Effect.try({
    try: () =>
      createSecureContext({
        ca: ca && Redacted.value(ca),
        cert: cert && Redacted.value(cert),
        key: key && Redacted.value(key)
      }),
    catch: () => failed("tls")
  })

/** Attempts share a lookup, so one that never answers must end for the name to be asked again. */
const MAX_LOOKUP_MS = 30_000

/** By the attempt's rank. Eight handshakes together cost a fifth less than one by one. */
const PACES: ReadonlyArray<Pace> = [
  // A target's only connection.
  { busyMs: 3, idleMs: 1, perTurn: 8, saved: 200 },
  // A further one spares a wait. That is worth it in a burst, but not while deliveries wait for the thread itself.
  { busyMs: 50, idleMs: 1, perTurn: 8, saved: 200 },
  // One to a receiver that gave no answer is likely wasted, and each brings a full garbage collection nearer.
  { busyMs: 150, idleMs: 20, perTurn: 1, saved: 50 }
]

/** Opens channels that share a TLS context, made on first use, wherever their settings are equal. */
export const makeOpen = (names: ResolverService): Effect.Effect<TransportService["open"], never, Scope.Scope> =>
  Effect.gen(function* () {
    const tasks = yield* Tasks.make
    const giveUp = Effect.flatMap(tasks.time.idle(MAX_LOOKUP_MS), () => new ResolveError({ reason: "unavailable" }))
    const resolver = yield* sharedLookups((host) => Effect.raceFirst(names.resolve(host), giveUp))
    const contexts = yield* RcMap.make({
      lookup: (pems: Pems) => Effect.map(Effect.cached(secureContext(pems)), Effect.uninterruptible)
    })
    const contextFor = ({ ca, cert, key }: Pems) => RcMap.get(contexts, Data.struct({ ca, cert, key }))
    const dials = PACES.map((pace) => new DialQueue(pace))
    const system = yield* contextFor({})
    const loadUntraced = Effect.promise(async () => (await import("./UntracedExchange.ts")).UntracedExchange)
    const untraced = Effect.uninterruptible(yield* Effect.cached(loadUntraced))

    return (endpoint) =>
      Effect.gen(function* () {
        if (checkUrl(endpoint) !== undefined) return blocked
        const url = Redacted.value(endpoint.url)
        const path = url.pathname + url.search
        const timeoutMs = Math.min(endpoint.timeoutMs, Time.MAX_TIMER_MS)
        const receiver = endpoint.tls ? yield* contextFor(endpoint.tls) : system
        // The first context loads the system's authorities, which would hold up the request that causes the first event.
        if (url.protocol === "https:") yield* Effect.ignore(system)
        const dial = makeDial(endpoint, resolver, { receiver, proxy: system })
        const connections = new Connections(url.origin, dial, tasks.time.monotonic)
        yield* Effect.addFinalizer(() => Effect.promise(() => connections.close()))

        const send = (Kind: typeof Exchange, request: Request, done: (reply: Reply) => void): Cancel => {
          const { body, headers } = request
          const options = { method: "POST", path, headers, body, blocking: false }
          const exchange = new Kind(connections, options, timeoutMs, request, done)
          exchange.send()
          return () => exchange.cancel()
        }

        const sendUntraced = (request: Request) =>
          Effect.flatMap(untraced, (Kind) => new Call<Reply>((done) => send(Kind, request, done)))

        const post: Channel["post"] = (request) =>
          new Call((done) =>
            requestsCreated.hasSubscribers
              ? tasks.start(
                  () => sendUntraced(request),
                  (reply) => done(reply ?? failed("internal"))
                )
              : send(Exchange, request, done)
          )

        const admit: Channel["admit"] = (retry, rank = 0) =>
          connections.isWarm || (!connections.renew(retry) && dials[rank]?.admit(retry) !== false)

        return { post, admit }
      })
  })
