/** One POST, from dispatch to reply. It uses undici's raw callbacks, which spare parsing every reply's headers. */
import type { Dispatcher } from "undici"
import type { FailureClass } from "../events/History.ts"
import type { Connection, Connections } from "./connections.ts"
import type { Reply } from "./Transport.ts"

/** The status is the answer. The body is awaited only to keep the connection, which is worth no longer than this. */
const BODY_GRACE_MS = 250
const MAX_INTERIM_REPLIES = 32
const NO_CONTENT = 204

const classify = ({ name }: Error): FailureClass => {
  if (name === "HTTPParserError" || name === "HeadersOverflowError") return "protocol"
  if (name === "ResponseContentLengthMismatchError") return "protocol"
  if (name === "InvalidArgumentError" || name === "NotSupportedError") return "internal"
  return "reset"
}

const findRetryAfter = (headers: ReadonlyArray<Buffer>): string | undefined => {
  const at = headers.findIndex((name, index) => index % 2 === 0 && name.toString().toLowerCase() === "retry-after")
  return at === -1 ? undefined : headers[at + 1]?.toString().trim()
}

const answered = (status: number, headers: ReadonlyArray<Buffer>): Reply => {
  const retryAfter = status < 300 ? undefined : findRetryAfter(headers)
  return retryAfter === undefined ? { _tag: "Answered", status } : { _tag: "Answered", status, retryAfter }
}

/** Timers run before sockets are read, so after a stall of the event loop a reply that came in time goes first. */
const expire = (exchange: Exchange): void => void setImmediate(() => exchange.abort("timeout"))
const limitBody = (exchange: Exchange): void => exchange.limitBody()

export class Exchange implements Dispatcher.DispatchHandler {
  private readonly connections: Connections
  private readonly options: Dispatcher.DispatchOptions
  private done: ((reply: Reply) => void) | undefined
  private readonly deadline: NodeJS.Timeout
  private grace: NodeJS.Timeout | undefined
  /** Unset once the exchange is over, which makes every later callback a no-op. */
  private connection: Connection | undefined
  private answer: Reply | undefined
  private repliesBegun = 0

  constructor(
    connections: Connections,
    options: Dispatcher.DispatchOptions,
    timeoutMs: number,
    done: (reply: Reply) => void
  ) {
    this.connections = connections
    this.options = options
    this.done = done
    this.deadline = setTimeout(expire, timeoutMs, this)
  }

  send(): void {
    if (this.connections.closed) return this.settle({ _tag: "Failed", failure: "reset" })
    this.connection = this.connections.take()
    this.connection.send(this.options, this)
  }

  /** Ends the exchange and its connection, so that a request not yet written never is. A status already read stands. */
  abort(failure: FailureClass): void {
    const connection = this.connection
    if (connection === undefined) return
    this.connection = undefined
    this.connections.discard(connection)
    if (this.answer === undefined) this.connections.discardIdle()
    this.settle(this.answer ?? { _tag: "Failed", failure })
  }

  cancel(): void {
    this.done = undefined
    this.abort("reset")
  }

  limitBody(): void {
    if (this.connection !== undefined) this.grace = setTimeout(expire, BODY_GRACE_MS, this)
  }

  onConnect(): void {}

  onResponseStarted(): void {
    this.repliesBegun++
  }

  onHeaders(status: number, headers: Array<Buffer>): boolean {
    if (status >= 200) {
      this.answer = answered(status, headers)
      // Most replies end in the packet that they began in, and need no second timer.
      if (status !== NO_CONTENT) process.nextTick(limitBody, this)
    } else if (this.repliesBegun > MAX_INTERIM_REPLIES) {
      this.abort("protocol")
    }
    return true
  }

  onData(): boolean {
    return true
  }

  onComplete(): void {
    if (this.connection === undefined || this.answer === undefined) return
    this.connections.release(this.connection)
    this.settle(this.answer)
  }

  onError(error: Error): void {
    const { connection, connections } = this
    if (connection === undefined) return
    const failure = connection.dialFailure ?? classify(error)
    const closedWhileIdle = failure === "reset" && connection.reused && this.repliesBegun === 0
    if (!closedWhileIdle) return this.abort(failure)
    // With no idle connection left the request goes on a new one, so this happens once at most.
    connections.discard(connection)
    connections.discardIdle()
    this.send()
  }

  /** The caller may send its next request from here, so the connections must be in order by now. */
  private settle(reply: Reply): void {
    this.connection = undefined
    clearTimeout(this.deadline)
    clearTimeout(this.grace)
    this.done?.(reply)
  }
}
