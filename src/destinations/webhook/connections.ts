/** A target's keep-alive connections. Each carries one request at a time. */
import type { Dispatcher } from "undici"
// The package's index would install a global dispatcher, and so take over the host's own `fetch`. This path is not
// public, so package.json pins undici's version.
import Client from "undici/lib/dispatcher/client.js"
import { type Dial, type Dialled, tlsFailed } from "./dial.ts"
import type { Failed } from "./Transport.ts"

/** A socket takes no new request this long after the lookup behind it, however busy it is. */
const MAX_LOOKUP_AGE_MS = 30_000
/** Just short of the minute after which many load balancers close a connection. */
const MAX_IDLE_MS = 55_000
/** For a reply's headers, and for its body. */
const MAX_REPLY_BYTES = 64 * 1024

const STATUS_OFFSET = "HTTP/1.1 ".length
const DIGIT_ONE = 0x31

/**
 * undici skips every interim reply but 100, for which it drops the connection; a receiver that sends one unasked
 * would get each event over and over. This rewrites 100 to 102 before the parser sees it.
 */
const relabelContinue = (chunk: Buffer): void => {
  if (chunk[STATUS_OFFSET] !== DIGIT_ONE) return
  chunk.write(chunk.toString("latin1").replaceAll("HTTP/1.1 100", "HTTP/1.1 102"), "latin1")
}

export class Connection {
  /** Whether the present request went to a socket that an earlier one left open. */
  reused = false
  /** Whether any byte has come since the present request was sent. */
  replyBegun = false
  /** Why the socket could not be set up. */
  dialFailure: Failed | undefined
  expiresAt = Infinity
  private dialled: Dialled | undefined
  /** Gives up the dial or the renewal that is under way. */
  private abandon: (() => void) | undefined
  private readonly client: Client
  private readonly now: () => number

  constructor(origin: string, dial: Dial, now: () => number) {
    this.now = now
    this.client = new Client(origin, {
      headersTimeout: 0,
      bodyTimeout: 0,
      keepAliveTimeout: MAX_IDLE_MS,
      keepAliveMaxTimeout: MAX_IDLE_MS,
      maxHeaderSize: MAX_REPLY_BYTES,
      maxResponseSize: MAX_REPLY_BYTES,
      connect: (_, callback) => {
        // undici would redial without end a receiver that hangs up before the request is written.
        if (!this.reused) return queueMicrotask(() => callback(new Error("hung up"), null))
        this.reused = false
        this.expiresAt = now() + MAX_LOOKUP_AGE_MS
        this.abandon = dial((result) => {
          this.abandon = undefined
          if ("failure" in result) {
            this.dialFailure = result
            return callback(new Error(result.failure), null)
          }
          const { socket } = (this.dialled = result)
          callback(null, socket)
          socket.on("data", (chunk: Buffer) => {
            this.replyBegun = true
            relabelContinue(chunk)
          })
          socket.on("error", ({ code }: NodeJS.ErrnoException) => {
            // Under TLS 1.3 a client hears that its certificate was refused only after its own handshake is over.
            if (!this.reused && code?.startsWith("ERR_SSL_")) this.dialFailure = tlsFailed(code)
          })
        })
      }
    })
  }

  get isOpen(): boolean {
    return this.dialled?.socket.destroyed === false
  }

  /** A lookup costs far less than a handshake, so the socket stays if its address is still among the name's. */
  renew(done: (isRenewed: boolean) => void): void {
    const askedAt = this.now()
    this.abandon = this.dialled?.confirm((isCurrent) => {
      this.abandon = undefined
      if (isCurrent) this.expiresAt = askedAt + MAX_LOOKUP_AGE_MS
      done(isCurrent)
    })
  }

  send(options: Dispatcher.DispatchOptions, handler: Dispatcher.DispatchHandler): void {
    // `connect` clears this if undici asks for a new socket.
    this.reused = true
    this.replyBegun = false
    this.dialFailure = undefined
    this.client.dispatch(options, handler)
  }

  destroy(): Promise<void> {
    this.abandon?.()
    return this.client.destroy()
  }
}

export class Connections {
  closed = false
  private readonly all = new Set<Connection>()
  /** A stack: the last one used is used next, so those that a burst left behind time out. */
  private readonly idle: Array<Connection> = []
  private isRenewing = false
  private readonly create: () => Connection
  private readonly now: () => number

  constructor(origin: string, dial: Dial, now: () => number) {
    this.create = () => new Connection(origin, dial, now)
    this.now = now
  }

  /** Whether the next request would go without a dial. */
  get isWarm(): boolean {
    const next = this.idle.at(-1)
    return next?.isOpen === true && this.now() < next.expiresAt
  }

  /** Whether a connection is being renewed for the next request. If so, `retry` is called when that is over. */
  renew(retry: () => void): boolean {
    const connection = !this.isRenewing && this.idle.at(-1)?.isOpen ? this.idle.pop() : undefined
    if (connection === undefined) return this.isRenewing
    this.isRenewing = true
    connection.renew((isRenewed) => {
      this.isRenewing = false
      this.release(connection)
      if (!isRenewed) this.discardIdle()
      retry()
    })
    return true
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

  /** When one connection fails the idle ones are likely dead too, so the next request starts from a lookup. */
  discardIdle(): void {
    for (const connection of this.idle.splice(0)) this.discard(connection)
  }

  async close(): Promise<void> {
    this.closed = true
    await Promise.all(Array.from(this.all, (connection) => connection.destroy()))
  }
}
