/** From an endpoint to a socket: resolve, check, and connect to the very addresses that were checked. */
import { request } from "node:http"
import { connect, isIP, isIPv6, type Socket } from "node:net"
import { unescape } from "node:querystring"
import * as tls from "node:tls"
import * as Arr from "effect/Array"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as FiberId from "effect/FiberId"
import { constVoid } from "effect/Function"
import * as Redacted from "effect/Redacted"
import type { FailureClass } from "../../events/History.ts"
import { tlsFault } from "../../network/tls.ts"
import type { Endpoint, Failed } from "./Transport.ts"
import { admit, admitByName, type Blocked, type Hop, proxyHop, receiverHop } from "./guard.ts"
import { type ResolveError, Resolver, type ResolverService } from "../../network/Resolver.ts"

/** How long an address has to itself before the next is tried beside it, as RFC 8305 advises. */
const HEAD_START_MS = 250

/** An attempt waits for it, before its own timeout begins. */
const CONFIRM_TIMEOUT_MS = 1000

export const failed = (failure: FailureClass): Failed => ({ _tag: "Failed", failure })

export const tlsFailed = (code: string | undefined): Failed => ({ ...failed("tls"), detail: tlsFault(code) })

/** Calls back once, and never in the caller's own stack. Returns a function that gives the work up. */
type Start<A> = (done: (result: A) => void) => () => void

export interface Dialled {
  readonly socket: Socket
  /** Looks the names up again, and says whether they still lead where the socket does. */
  readonly confirm: Start<boolean>
}

export type Dial = Start<Dialled | Failed>

export interface Trust {
  readonly receiver: Effect.Effect<tls.SecureContext, Failed>
  readonly proxy: Effect.Effect<tls.SecureContext, Failed>
}

/** A way to the receiver: `top` carries the requests, and destroying `tcp` takes down every layer above it. */
interface Route {
  readonly tcp: Socket
  readonly top: Socket
  /** The address that each name led to. It is left out where a proxy looked the name up. */
  readonly stops: ReadonlyArray<{ readonly hop: Hop; readonly address?: string }>
}

type Routing = Effect.Effect<Route, Failed, Resolver>

/** One step in setting a socket up. If it fails, the caller destroys the socket. */
type Step = Effect.Effect<Socket, Failed>

/** An error that nobody hears would end the process, so one listener stays. The others would keep the fiber alive. */
const ready = (socket: Socket, event: string, failure: (code: string | undefined) => Failed): Step =>
  Effect.async((resume) => {
    const fail = (error?: NodeJS.ErrnoException) => resume(Effect.fail(failure(error?.code)))
    const close = () => fail()
    socket.on("error", constVoid).on("error", fail).on("close", close)
    socket.once(event, () => resume(Effect.succeed(socket.off("error", fail).off("close", close))))
  })

const openTcp = (address: string, port: number, onOpen: (socket: Socket) => void): Step =>
  Effect.suspend(() => {
    const socket = connect({ host: address, port, noDelay: true })
    onOpen(socket)
    return ready(socket, "connect", () => failed("connect"))
  })

/** Starts TLS with one host over any socket, and resumes the last session that it had with it. */
const tlsClient = (host: string, context: Effect.Effect<tls.SecureContext, Failed>): ((socket: Socket) => Step) => {
  let session: Buffer | undefined
  const servername = isIP(host) === 0 ? host.replace(/\.$/, "") : undefined
  return (socket) =>
    Effect.flatMap(context, (secureContext) => {
      const secured = tls.connect({
        socket,
        host,
        servername,
        secureContext,
        session,
        ALPNProtocols: ["http/1.1"],
        // Stated, so that NODE_TLS_REJECT_UNAUTHORIZED in the host's environment cannot turn it off.
        rejectUnauthorized: true
      })
      // To check the name, Node.js asks for a copy of the whole chain, which costs a sixth of a handshake. The leaf will do.
      secured.getPeerCertificate = secured.getPeerCertificate.bind(
        secured,
        false
      ) as tls.TLSSocket["getPeerCertificate"]
      secured.on("session", (next: Buffer) => (session = next))
      return Effect.tapError(ready(secured, "secureConnect", tlsFailed), () => Effect.sync(() => (session = undefined)))
    })
}

const authorization = ({ password, username }: URL): Record<string, string> =>
  username === "" && password === ""
    ? {}
    : { "proxy-authorization": `Basic ${Buffer.from(unescape(`${username}:${password}`)).toString("base64")}` }

/** Asks a proxy for a tunnel to an address, or with `proxy_resolves` to a name. */
const tunnel = (socket: Socket, proxy: URL, address: string, port: number): Step =>
  Effect.async((resume) => {
    const authority = isIPv6(address) ? `[${address}]:${port}` : `${address}:${port}`
    const headers = { host: authority, connection: "keep-alive", ...authorization(proxy) }
    request({ method: "CONNECT", path: authority, headers, createConnection: () => socket })
      .on("connect", ({ statusCode = 0 }) =>
        resume(statusCode >= 200 && statusCode < 300 ? Effect.succeed(socket) : Effect.fail(failed("proxy")))
      )
      .on("error", () => resume(Effect.fail(failed("proxy"))))
      .end()
  })

/** Alternates between families, so that a broken one costs one head start however many addresses it has. */
const interleave = (addresses: ReadonlyArray<string>): ReadonlyArray<string> => {
  const [other, leading] = Arr.partition(addresses, (address) => isIPv6(address) === isIPv6(addresses[0] ?? ""))
  return [
    ...leading.flatMap((address, index) => [address, ...other.slice(index, index + 1)]),
    ...other.slice(leading.length)
  ]
}

/** Unlike Node's `autoSelectFamily`, this lets a slow address go on while the next is tried. */
const race = ([first, ...rest]: ReadonlyArray<string>, reach: (address: string) => Routing): Routing => {
  if (first === undefined) return Effect.fail(failed("dns"))
  if (rest.length === 0) return reach(first)
  return Effect.flatMap(Effect.makeLatch(), (firstFailed) =>
    Effect.race(
      Effect.tapError(reach(first), () => firstFailed.open),
      Effect.flatMap(Effect.timeoutOption(firstFailed.await, HEAD_START_MS), () => race(rest, reach))
    )
  )
}

const refusal = ({ role }: Hop, error: ResolveError | Blocked): Failed =>
  failed(error._tag === "Blocked" ? "blocked_address" : role === "proxy" ? "proxy" : "dns")

const withStop = (routing: Routing, stop: Route["stops"][number]): Routing =>
  Effect.map(routing, (route) => ({ ...route, stops: [...route.stops, stop] }))

const reachAny = (hop: Hop, reach: (address: string) => Routing): Routing =>
  admit(hop).pipe(
    Effect.mapError((error) => refusal(hop, error)),
    Effect.flatMap((addresses) => race(interleave(addresses), (address) => withStop(reach(address), { hop, address })))
  )

const isCurrent = ({ stops }: Route): Effect.Effect<boolean, ResolveError | Blocked, Resolver> =>
  Effect.every(stops, ({ address, hop }) =>
    address === undefined ? Effect.succeed(false) : Effect.map(admit(hop), (addresses) => addresses.includes(address))
  )

/** An address that got further says more: a bad certificate over IPv4 matters, no route over IPv6 does not. */
const mostTelling = (cause: Cause.Cause<Failed>): Failed => {
  const failures = [...Cause.failures(cause)]
  return failures.find(({ failure }) => failure !== "connect") ?? failures[0] ?? failed("internal")
}

const router = (endpoint: Endpoint, trust: Trust): ((onOpen: (socket: Socket) => void) => Routing) => {
  const securing = (hop: Hop): ((route: Route) => Routing) => {
    const secure: (socket: Socket) => Step = hop.secure ? tlsClient(hop.host, trust[hop.role]) : Effect.succeed
    return (route) => Effect.map(secure(route.top), (top) => ({ ...route, top }))
  }
  const open = (address: string, hop: Hop, onOpen: (socket: Socket) => void): Routing =>
    Effect.map(openTcp(address, hop.port, onOpen), (tcp) => ({ tcp, top: tcp, stops: [] }))

  const receiver = receiverHop(endpoint)
  const secureReceiver = securing(receiver)
  if (endpoint.proxy === undefined) {
    return (onOpen) => reachAny(receiver, (address) => Effect.flatMap(open(address, receiver, onOpen), secureReceiver))
  }

  const proxyUrl = Redacted.value(endpoint.proxy)
  const proxy = proxyHop(proxyUrl, endpoint)
  const secureProxy = securing(proxy)
  return (onOpen) => {
    const throughProxy = (address: string): Routing =>
      reachAny(proxy, (via) =>
        Effect.mapError(Effect.flatMap(open(via, proxy, onOpen), secureProxy), () => failed("proxy"))
      ).pipe(
        Effect.tap(({ top }) => tunnel(top, proxyUrl, address, receiver.port)),
        Effect.flatMap(secureReceiver)
      )
    if (!endpoint.proxyResolves) return reachAny(receiver, throughProxy)
    const admitted = Effect.mapError(admitByName(endpoint), (error) => refusal(receiver, error))
    return Effect.zipRight(admitted, withStop(throughProxy(receiver.host), { hop: receiver }))
  }
}

/** Every dial resolves and checks afresh. It runs on the live clock whatever the pipeline's is, as its sockets do. */
export const makeDial = (endpoint: Endpoint, resolver: ResolverService, trust: Trust): Dial => {
  const start = <A, E>(effect: Effect.Effect<A, E, Resolver>, done: (exit: Exit.Exit<A, E>) => void) => {
    const fiber = Effect.runFork(Effect.zipRight(Effect.yieldNow(), Effect.provideService(effect, Resolver, resolver)))
    fiber.addObserver(done)
    return () => fiber.unsafeInterruptAsFork(FiberId.none)
  }

  const dialled = (route: Route): Dialled => ({
    socket: route.top,
    confirm: (done) => {
      const cancel = start(isCurrent(route), (exit) => {
        clearTimeout(deadline)
        done(Exit.isSuccess(exit) && exit.value)
      })
      const deadline = setTimeout(cancel, CONFIRM_TIMEOUT_MS)
      return cancel
    }
  })

  // Made at the first dial, which many targets never come to, and kept for its TLS sessions.
  let routing: ReturnType<typeof router> | undefined
  return (done) => {
    routing ??= router(endpoint, trust)
    const opened: Array<Socket> = []
    return start(
      routing((socket) => opened.push(socket)),
      (exit) => {
        const winner = Exit.isSuccess(exit) ? exit.value.tcp : undefined
        for (const socket of opened) if (socket !== winner) socket.destroy()
        done(Exit.match(exit, { onSuccess: dialled, onFailure: mostTelling }))
      }
    )
  }
}
