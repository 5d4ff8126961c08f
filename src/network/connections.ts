/** A target's keep-alive connections. Each carries one request at a time, so none ever waits behind another. */
import type { Socket } from "node:net"
import type { Dispatcher } from "undici"
// The package's index would install a global dispatcher, and so take over the host's own `fetch`.
import Client from "undici/lib/dispatcher/client.js"
import type { FailureClass } from "../events/History.ts"
import type { Dial } from "./dial.ts"

/** A socket takes no new request this long after the lookup behind it, however busy it is. */
const MAX_SOCKET_AGE_MS = 30_000
const MAX_REPLY_BYTES = 64 * 1024

const STATUS_OFFSET = "HTTP/1.1 ".length
const DIGIT_ONE = 0x31

/**
 * undici skips every interim reply but 100, for which it drops the connection; a receiver that sends one unasked
 * would get each event over and over. This sees the bytes before the parser does. No reply's body is ever used.
 */
const relabelContinue = (chunk: Buffer): void => {
  if (chunk[STATUS_OFFSET] !== DIGIT_ONE) return
  chunk.write(chunk.toString("latin1").replaceAll("HTTP/1.1 100", "HTTP/1.1 102"), "latin1")
}

export class Connection {
  /** Whether the present request went to a socket that an earlier one left open. */
  reused = false
  /** Why the socket could not be set up. */
  dialFailure: FailureClass | undefined
  expiresAt = Infinity
  socket: Socket | undefined
  private abandonDial: (() => void) | undefined
  private readonly client: Client

  constructor(origin: string, dial: Dial, now: () => number) {
    this.client = new Client(origin, {
      headersTimeout: 0,
      bodyTimeout: 0,
      keepAliveTimeout: MAX_SOCKET_AGE_MS,
      keepAliveMaxTimeout: MAX_SOCKET_AGE_MS,
      maxResponseSize: MAX_REPLY_BYTES,
      connect: (_, callback) => {
        // undici would redial without end a receiver that hangs up before the request is written.
        if (!this.reused) return queueMicrotask(() => callback(new Error("hung up"), null))
        this.reused = false
        this.expiresAt = now() + MAX_SOCKET_AGE_MS
        this.abandonDial = dial((result: Socket | FailureClass) => {
          this.abandonDial = undefined
          if (typeof result === "string") {
            this.dialFailure = result
            return callback(new Error(result), null)
          }
          this.socket = result
          callback(null, result)
          result.on("data", relabelContinue).on("error", ({ code }: NodeJS.ErrnoException) => {
            // Under TLS 1.3 a client hears that its certificate was refused only after its own handshake is over.
            if (!this.reused && code?.startsWith("ERR_SSL_")) this.dialFailure = "tls"
          })
        })
      }
    })
  }

  send(options: Dispatcher.DispatchOptions, handler: Dispatcher.DispatchHandler): void {
    // Until undici asks for a new socket.
    this.reused = true
    this.dialFailure = undefined
    this.client.dispatch(options, handler)
  }

  destroy(): Promise<void> {
    this.abandonDial?.()
    return this.client.destroy()
  }
}

export class Connections {
  closed = false
  private readonly all = new Set<Connection>()
  /** A stack: the warmest is used again, and those that a burst left behind time out. */
  private readonly idle: Array<Connection> = []
  private readonly create: () => Connection
  private readonly now: () => number

  constructor(origin: string, dial: Dial, now: () => number) {
    this.create = () => new Connection(origin, dial, now)
    this.now = now
  }

  /** Whether the next request would go without a dial. */
  get isWarm(): boolean {
    const next = this.idle.at(-1)
    return next?.socket?.destroyed === false && this.now() < next.expiresAt
  }

  take(): Connection {
    for (let connection = this.idle.pop(); connection !== undefined; connection = this.idle.pop()) {
      if (this.now() < connection.expiresAt) return connection
      this.discard(connection)
    }
    const connection = this.create()
    this.all.add(connection)
    return connection
  }

  release(connection: Connection): void {
    this.idle.push(connection)
  }

  discard(connection: Connection): void {
    this.all.delete(connection)
    void connection.destroy()
  }

  /** What failed one connection has likely failed its siblings, so the next request starts from a lookup. */
  discardIdle(): void {
    for (const connection of this.idle.splice(0)) this.discard(connection)
  }

  async close(): Promise<void> {
    this.closed = true
    await Promise.all(Array.from(this.all, (connection) => connection.destroy()))
  }
}
