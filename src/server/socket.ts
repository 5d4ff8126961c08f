/** A `node:http` server with limits on what clients may hold, and an orderly end. */
import * as Http from "node:http"
import type { AddressInfo } from "node:net"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { type Address, originOf } from "../network/address.ts"
import { errorCode } from "../runtime/errorCode.ts"
import { BODY_TIMEOUT_MS } from "./body.ts"
import { errorReply, replyHeaders } from "./failures.ts"
import { type Refusal, refusal, statusOf } from "./wire/refusal.ts"

export class ListenError extends Data.TaggedError("ListenError")<{ readonly message: string }> {}

const HEADERS_TIMEOUT_MS = 10_000
const MAX_CONNECTIONS = 4096
/** Longer than the minute for which load balancers keep an idle connection, so that they are the ones to close it. */
const KEEP_ALIVE_MS = 65_000
/** How long the requests in progress get once the server stops. */
const FINISH_MS = 5000
const IDLE_SWEEP_MS = 20

const jsonHeaders = Object.entries({ ...replyHeaders, "content-type": "application/json" }).flat()

export const reply = (response: Http.ServerResponse, status: number, json: object): void => {
  const body = JSON.stringify(json)
  response.writeHead(status, [...jsonHeaders, "content-length", String(Buffer.byteLength(body))]).end(body)
}

export const refuse = (response: Http.ServerResponse, refused: Refusal): void => {
  const { body, headers, status } = errorReply(refused, response.req.headers["content-type"])
  response.writeHead(status, { ...headers, "content-length": body.length }).end(body)
}

const stopping = refusal("busy", "The server is stopping; send the request again.")
const notHttp = refusal("invalid_request", "The request is not valid HTTP/1.1.")
const unparsed: Readonly<Record<string, Refusal>> = {
  ERR_HTTP_REQUEST_TIMEOUT: refusal("too_slow", `The headers did not arrive within ${HEADERS_TIMEOUT_MS / 1000} s.`),
  HPE_HEADER_OVERFLOW: refusal("too_large", `The headers are larger than the limit of ${Http.maxHeaderSize} bytes.`)
}

/** For a request that Node could not read, and so made no response object for. */
const rawReply = (refused: Refusal): string => {
  const [status, body] = [statusOf[refused.error], JSON.stringify(refused)]
  const headers = `content-type: application/json\r\ncontent-length: ${body.length}\r\nconnection: close`
  return `HTTP/1.1 ${status} ${Http.STATUS_CODES[status]}\r\n${headers}\r\n\r\n${body}`
}

const makeServer = (handle: Http.RequestListener): Http.Server => {
  const options = {
    headersTimeout: HEADERS_TIMEOUT_MS,
    // Ends a client that is still sending a body which was refused.
    requestTimeout: HEADERS_TIMEOUT_MS + 2 * BODY_TIMEOUT_MS,
    connectionsCheckingInterval: 1000,
    keepAliveTimeout: KEEP_ALIVE_MS
  }
  const server = Http.createServer(options, (request, response) =>
    server.listening ? handle(request, response) : refuse(response.setHeader("connection", "close"), stopping)
  )
  server.maxConnections = MAX_CONNECTIONS
  return server.on("clientError", (error, socket) => {
    if (socket.writable) socket.write(rawReply(unparsed[errorCode(error)] ?? notHttp))
    socket.destroy()
  })
}

const close = (server: Http.Server): Effect.Effect<void> =>
  Effect.async((resume) => {
    const sweep = setInterval(() => server.closeIdleConnections(), IDLE_SWEEP_MS)
    const deadline = setTimeout(() => server.closeAllConnections(), FINISH_MS)
    server.close(() => {
      clearInterval(sweep)
      clearTimeout(deadline)
      resume(Effect.void)
    })
  })

const whyNotListening: Readonly<Record<string, string>> = {
  EADDRINUSE: "the port is in use; choose another with --port",
  EACCES: "this user may not use that port",
  EADDRNOTAVAIL: "this machine has no such address",
  ENOTFOUND: "that host name does not exist"
}

/** Listens until the scope closes, and then lets the requests in progress finish. Gives the port that it got. */
export const listen = (
  address: Address,
  handle: Http.RequestListener
): Effect.Effect<Address, ListenError, Scope.Scope> =>
  Effect.gen(function* () {
    const server = makeServer(handle)
    const listening = Effect.async<void, ListenError>((resume) => {
      server.on("error", (error) => {
        const why = whyNotListening[errorCode(error)] ?? errorCode(error)
        resume(Effect.fail(new ListenError({ message: `Cannot listen on ${originOf(address)}: ${why}.` })))
      })
      server.listen(address.port, address.host, () => resume(Effect.void))
    })
    yield* Effect.acquireRelease(listening, () => close(server))
    const bound = server.address() as AddressInfo
    return { host: bound.address, port: bound.port }
  })
