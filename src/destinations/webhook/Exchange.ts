/** One POST over a target's connections, and what its reply comes to. */
import type { Dispatcher } from "undici"
import type { FailureClass } from "../../events/History.ts"
import type { Connection, Connections } from "./connections.ts"
import { failed } from "./dial.ts"
import type { Answered, Failed, Reply, Request } from "./Transport.ts"

/** The status decides the outcome. The body is read only to keep the connection, and for no longer than this. */
const BODY_GRACE_MS = 250
const MAX_INTERIM_REPLIES = 32
const MAX_TEXT = 1024
const OK = 200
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

const answered = (status: number, headers: ReadonlyArray<Buffer>): Answered => {
  const retryAfter = status < 300 ? undefined : findRetryAfter(headers)
  return retryAfter === undefined ? { _tag: "Answered", status } : { _tag: "Answered", status, retryAfter }
}

/** Adds what the request looks for in a reply's body. */
const withText = (answer: Answered, text: string, { codes, statusIn, wantsText }: Request): Answered => {
  const { status } = answer
  if (wantsText) return { ...answer, text }
  if (text === "") return answer
  if (status === OK) return { ...answer, status: statusIn?.(text) ?? OK }
  const code = status >= 400 && status < 500 && text.split(/[^\w.]+/).find((word) => codes?.includes(word))
  return code ? { ...answer, code } : answer
}

/** Timers run before sockets are read, so after a stall of the event loop a reply that came in time goes first. */
const expire = (exchange: Exchange): void => void setImmediate(() => exchange.abort(failed("timeout")))
const limitBody = (exchange: Exchange): void => exchange.limitBody()

/**
 * One POST, from dispatch to reply. It uses undici's raw callbacks, which version 8 removes. Their successors parse
 * every reply's headers, which adds an eighth to the CPU time of an attempt whose reply has ten.
 */
export class Exchange implements Dispatcher.DispatchHandler {
  private readonly connections: Connections
  private readonly options: Dispatcher.DispatchOptions
  private done: ((reply: Reply) => void) | undefined
  private readonly deadline: NodeJS.Timeout
  private grace: NodeJS.Timeout | undefined
  /** Unset once the exchange is over, which makes every later callback a no-op. */
  private connection: Connection | undefined
  private answer: Answered | undefined
  private readonly request: Request
  /** The start of the reply's body, if the request has something to look for in it. */
  private text = ""
  private interimReplies = 0

  constructor(
    connections: Connections,
    options: Dispatcher.DispatchOptions,
    timeoutMs: number,
    request: Request,
    done: (reply: Reply) => void
  ) {
    this.connections = connections
    this.options = options
    this.request = request
    this.done = done
    this.deadline = setTimeout(expire, timeoutMs, this)
  }

  send(): void {
    if (this.connections.closed) return this.finish(failed("reset"))
    this.connection = this.connections.take()
    this.connection.send(this.options, this)
  }

  /** Ends the exchange and its connection, so that a request not yet written never is. A status already read stands. */
  abort(failure: Failed): void {
    const connection = this.connection
    if (connection === undefined) return
    this.connection = undefined
    this.connections.discard(connection)
    if (this.answer === undefined) this.connections.discardIdle()
    this.finish(this.answer ? withText(this.answer, this.text, this.request) : failure)
  }

  cancel(): void {
    this.done = undefined
    this.abort(failed("reset"))
  }

  limitBody(): void {
    if (this.connection !== undefined) this.grace = setTimeout(expire, BODY_GRACE_MS, this)
  }

  onConnect(): void {}

  onHeaders(status: number, headers: Array<Buffer>): boolean {
    if (status >= 200) {
      this.answer = answered(status, headers)
      // Most replies end in the packet that they began in, and need no second timer.
      if (status !== NO_CONTENT && !this.request.wantsText) process.nextTick(limitBody, this)
    } else if (++this.interimReplies > MAX_INTERIM_REPLIES) {
      this.abort(failed("protocol"))
    }
    return true
  }

  onData(chunk: Buffer): boolean {
    const { codes, statusIn, wantsText } = this.request
    if (wantsText) this.text += chunk.toString("latin1")
    else if (codes || statusIn) this.text += chunk.toString("latin1", 0, MAX_TEXT - this.text.length)
    return true
  }

  onComplete(): void {
    if (this.connection === undefined || this.answer === undefined) return
    this.connections.release(this.connection)
    this.finish(withText(this.answer, this.text, this.request))
  }

  onError(error: Error): void {
    const { connection, connections } = this
    if (connection === undefined) return
    const failure = connection.dialFailure ?? failed(classify(error))
    const closedWhileIdle = failure.failure === "reset" && connection.reused && !connection.replyBegun
    if (!closedWhileIdle) return this.abort(failure)
    // With no idle connection left the request goes on a new one, so this happens once at most.
    connections.discard(connection)
    connections.discardIdle()
    this.send()
  }

  /** `done` may send the next request at once, so release or discard the connection before calling this. */
  private finish(reply: Reply): void {
    this.connection = undefined
    clearTimeout(this.deadline)
    clearTimeout(this.grace)
    this.done?.(reply)
  }
}
