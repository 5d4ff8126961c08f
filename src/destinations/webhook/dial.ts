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
import * as Redacted from "effect/Redacted"
import type { FailureClass } from "../../events/History.ts"
import type { Endpoint } from "./Transport.ts"
import { admit, type Hop, proxyHop, receiverHop } from "./guard.ts"
import { Resolver, type ResolverService } from "../../network/Resolver.ts"

/** How long an address has to itself before the next is tried beside it, as RFC 8305 advises. */
const HEAD_START_MS = 250

/** Calls back once, and never in the caller's own stack. Returns a function that gives the attempt up. */
export type Dial = (done: (result: Socket | FailureClass) => void) => () => void

export interface Trust {
  readonly receiver: Effect.Effect<tls.SecureContext, FailureClass>
  readonly proxy: Effect.Effect<tls.SecureContext, FailureClass>
}

/** A way to the receiver: `top` carries the requests, and destroying `tcp` takes down every layer above it. */
interface Route {
  readonly tcp: Socket
  readonly top: Socket
}

type Routing = Effect.Effect<Route, FailureClass, Resolver>

/** One step in setting a socket up. If it fails, the caller destroys the socket. */
type Step = Effect.Effect<Socket, FailureClass>

/** The error listener stays for good, because an error that nobody hears would end the process. */
const ready = (socket: Socket, event: string, failure: FailureClass): Step =>
  Effect.async((resume) => {
    const fail = () => resume(Effect.fail(failure))
    socket.on("error", fail).once("close", fail)
    socket.once(event, () => resume(Effect.succeed(socket)))
  })

const openTcp = (address: string, port: number, onOpen: (socket: Socket) => void): Step =>
  Effect.suspend(() => {
    const socket = connect({ host: address, port, noDelay: true })
    onOpen(socket)
    return ready(socket, "connect", "connect")
  })

/** Starts TLS with one host over any socket, and resumes the last session that it had with it. */
const tlsClient = (
  host: string,
  context: Effect.Effect<tls.SecureContext, FailureClass>
): ((socket: Socket) => Step) => {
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
      secured.on("session", (next: Buffer) => (session = next))
      return Effect.tapError(ready(secured, "secureConnect", "tls"), () => Effect.sync(() => (session = undefined)))
    })
}

const authorization = ({ password, username }: URL): Record<string, string> =>
  username === "" && password === ""
    ? {}
    : { "proxy-authorization": `Basic ${Buffer.from(unescape(`${username}:${password}`)).toString("base64")}` }

/** Asks a proxy for a tunnel to an address. Given a name, it could resolve that to one that was never checked. */
const tunnel = (socket: Socket, proxy: URL, address: string, port: number): Step =>
  Effect.async((resume) => {
    const authority = isIPv6(address) ? `[${address}]:${port}` : `${address}:${port}`
    const headers = { host: authority, connection: "keep-alive", ...authorization(proxy) }
    request({ method: "CONNECT", path: authority, headers, createConnection: () => socket })
      .on("connect", ({ statusCode = 0 }) =>
        resume(statusCode >= 200 && statusCode < 300 ? Effect.succeed(socket) : Effect.fail("proxy"))
      )
      .on("error", () => resume(Effect.fail("proxy")))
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
  if (first === undefined) return Effect.fail("dns")
  if (rest.length === 0) return reach(first)
  return Effect.flatMap(Effect.makeLatch(), (failed) =>
    Effect.race(
      Effect.tapError(reach(first), () => failed.open),
      Effect.flatMap(Effect.timeoutOption(failed.await, HEAD_START_MS), () => race(rest, reach))
    )
  )
}

const reachAny = (hop: Hop, reach: (address: string) => Routing): Routing =>
  admit(hop).pipe(
    Effect.mapError((error): FailureClass => {
      if (error._tag === "Blocked") return "blocked_address"
      return hop.role === "proxy" ? "proxy" : "dns"
    }),
    Effect.flatMap((addresses) => race(interleave(addresses), reach))
  )

/** An address that got further says more: a bad certificate over IPv4 matters, no route over IPv6 does not. */
const mostTelling = (cause: Cause.Cause<FailureClass>): FailureClass => {
  const failures = [...Cause.failures(cause)]
  return failures.find((failure) => failure !== "connect") ?? failures[0] ?? "internal"
}

const router = (endpoint: Endpoint, trust: Trust): ((onOpen: (socket: Socket) => void) => Routing) => {
  const securing = (hop: Hop): ((route: Route) => Routing) => {
    const secure: (socket: Socket) => Step = hop.secure ? tlsClient(hop.host, trust[hop.role]) : Effect.succeed
    return (route) => Effect.map(secure(route.top), (top) => ({ tcp: route.tcp, top }))
  }
  const open = (address: string, hop: Hop, onOpen: (socket: Socket) => void): Routing =>
    Effect.map(openTcp(address, hop.port, onOpen), (tcp) => ({ tcp, top: tcp }))

  const receiver = receiverHop(endpoint)
  const secureReceiver = securing(receiver)
  if (endpoint.proxy === undefined) {
    return (onOpen) => reachAny(receiver, (address) => Effect.flatMap(open(address, receiver, onOpen), secureReceiver))
  }

  const proxyUrl = Redacted.value(endpoint.proxy)
  const proxy = proxyHop(proxyUrl, endpoint.addresses)
  const secureProxy = securing(proxy)
  return (onOpen) =>
    reachAny(receiver, (address) =>
      reachAny(proxy, (via) =>
        Effect.mapError(Effect.flatMap(open(via, proxy, onOpen), secureProxy), (): FailureClass => "proxy")
      ).pipe(
        Effect.tap(({ top }) => tunnel(top, proxyUrl, address, receiver.port)),
        Effect.flatMap(secureReceiver)
      )
    )
}

/** Every dial resolves and checks afresh. It runs on the live clock whatever the pipeline's is, as its sockets do. */
export const makeDial = (endpoint: Endpoint, resolver: ResolverService, trust: Trust): Dial => {
  // Made at the first dial, which many targets never come to, and kept for its TLS sessions.
  let route: ReturnType<typeof router> | undefined
  return (done) => {
    route ??= router(endpoint, trust)
    const opened: Array<Socket> = []
    const finish = (exit: Exit.Exit<Route, FailureClass>) => {
      const winner = Exit.isSuccess(exit) ? exit.value.tcp : undefined
      for (const socket of opened) if (socket !== winner) socket.destroy()
      done(Exit.match(exit, { onSuccess: ({ top }) => top, onFailure: mostTelling }))
    }
    const fiber = Effect.yieldNow().pipe(
      Effect.zipRight(route((socket) => opened.push(socket))),
      Effect.provideService(Resolver, resolver),
      Effect.onExit((exit) => Effect.sync(() => finish(exit))),
      Effect.runFork
    )
    return () => fiber.unsafeInterruptAsFork(FiberId.none)
  }
}
