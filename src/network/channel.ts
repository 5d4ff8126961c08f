import * as diagnostics from "node:diagnostics_channel"
import { createSecureContext, type SecureContext } from "node:tls"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as RcMap from "effect/RcMap"
import * as Redacted from "effect/Redacted"
import type * as Scope from "effect/Scope"
import type { FailureClass } from "../events/History.ts"
import { Call, type Cancel } from "../runtime/Call.ts"
import * as Tasks from "../runtime/Tasks.ts"
import * as Time from "../runtime/Time.ts"
import { Connections } from "./connections.ts"
import type { Destination } from "./Destination.ts"
import { makeDial } from "./dial.ts"
import { DialQueue } from "./DialQueue.ts"
import { Exchange } from "./Exchange.ts"
import { checkUrl } from "./guard.ts"
import type { ResolverService } from "./Resolver.ts"
import { type Channel, INTERNAL_FAILURE, type Reply, type Request, type TransportService } from "./Transport.ts"

/** Automatic instrumentation learns of undici's requests here. It may subscribe at any time. */
const requestsCreated = diagnostics.channel("undici:request:create")

const blocked: Channel = { post: () => Effect.succeed({ _tag: "Failed", failure: "blocked_address" }) }

type Pems = NonNullable<Destination["tls"]>

const secureContext = ({ ca, cert, key }: Pems): Effect.Effect<SecureContext, FailureClass> =>
  Effect.try({
    try: () =>
      createSecureContext({
        ca: ca && Redacted.value(ca),
        cert: cert && Redacted.value(cert),
        key: key && Redacted.value(key)
      }),
    catch: () => "tls"
  })

/** Opens channels that share a TLS context, made on first use, wherever their settings are equal. */
export const makeOpen = (resolver: ResolverService): Effect.Effect<TransportService["open"], never, Scope.Scope> =>
  Effect.gen(function* () {
    const tasks = yield* Tasks.make
    const contexts = yield* RcMap.make({
      lookup: (pems: Pems) => Effect.map(Effect.cached(secureContext(pems)), Effect.uninterruptible)
    })
    const contextFor = ({ ca, cert, key }: Pems) => RcMap.get(contexts, Data.struct({ ca, cert, key }))
    const dials = new DialQueue(tasks.time.monotonic)
    const system = yield* contextFor({})
    const loadUntraced = Effect.promise(async () => (await import("./UntracedExchange.ts")).UntracedExchange)
    const untraced = Effect.uninterruptible(yield* Effect.cached(loadUntraced))

    return (destination) =>
      Effect.gen(function* () {
        if (checkUrl(destination) !== undefined) return blocked
        const url = Redacted.value(destination.url)
        const path = url.pathname + url.search
        const timeoutMs = Math.min(destination.timeoutMs, Time.MAX_TIMER_MS)
        const receiver = destination.tls ? yield* contextFor(destination.tls) : system
        // The first context loads the system's authorities, which would hold up the request that causes the first event.
        if (url.protocol === "https:") yield* Effect.ignore(system)
        const dial = makeDial(destination, resolver, { receiver, proxy: system })
        const connections = new Connections(url.origin, dial, tasks.time.monotonic)
        yield* Effect.addFinalizer(() => Effect.promise(() => connections.close()))

        const send = (Kind: typeof Exchange, { body, headers }: Request, done: (reply: Reply) => void): Cancel => {
          const options = { method: "POST", path, headers, body, blocking: false }
          const exchange = new Kind(connections, options, timeoutMs, done)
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
                  (reply = INTERNAL_FAILURE) => done(reply)
                )
              : send(Exchange, request, done)
          )

        return { post, admit: (retry) => connections.isWarm || dials.admit(retry) }
      })
  })
