/** A `Transport` with no sockets, whose receivers answer as they are told. */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import type { FailureClass } from "../events/History.ts"
import type { Reply, TransportService } from "../destinations/webhook/Transport.ts"

/** What a receiver does with one request: a status code, no reply at all, a reset connection, or any of them later. */
export type Answer =
  | number
  | "hang"
  | "reset"
  | {
      readonly status: number | "reset"
      readonly delay?: Duration.DurationInput
      /** The `Retry-After` header: seconds, or any text. */
      readonly retryAfter?: number | string
    }

export interface ReceivedRequest {
  /** The target's name. */
  readonly target: string
  readonly url: string
  /** By lower-case name. */
  readonly headers: Readonly<Record<string, string>>
  readonly body: string
}

export interface Reception {
  /** A failure is one that keeps the request from the receiver. */
  readonly answer: Answer | { readonly failure: FailureClass }
  /** Hears what the sender heard: nothing, if it aborted the request. */
  readonly onEnd?: (reply: Reply | undefined) => void
}

/** What every name resolves to, so that the address guard lets it pass. Nothing dials it. */
export const PUBLIC_ADDRESS = "93.184.216.34"

const failed = (failure: FailureClass): Reply => ({ _tag: "Failed", failure })

const play = (answer: Reception["answer"]): { readonly afterMs: number; readonly reply: Reply } => {
  if (answer === "hang") return { afterMs: Infinity, reply: failed("timeout") }
  if (typeof answer !== "object") return play({ status: answer })
  if ("failure" in answer) return { afterMs: 0, reply: failed(answer.failure) }
  const { delay = 0, retryAfter, status } = answer
  return {
    afterMs: Duration.toMillis(delay),
    reply: status === "reset" ? failed("reset") : { _tag: "Answered", status, retryAfter: retryAfter?.toString() }
  }
}

export const scriptedTransport = (
  receive: (request: ReceivedRequest, endpoint: Parameters<TransportService["open"]>[0]) => Effect.Effect<Reception>
): TransportService => ({
  open: (endpoint) =>
    Effect.succeed({
      post: ({ body, headers }) => {
        const { name: target, timeoutMs, url } = endpoint
        const request = { target, url: Redacted.value(url).href, headers, body: Buffer.from(body).toString() }
        return Effect.flatMap(receive(request, endpoint), ({ answer, onEnd }) => {
          const { afterMs, reply } = play(answer)
          return Effect.sleep(Math.min(afterMs, timeoutMs)).pipe(
            Effect.as(afterMs < timeoutMs ? reply : failed("timeout")),
            Effect.onExit((exit) => Effect.sync(() => onEnd?.(exit._tag === "Success" ? exit.value : undefined)))
          )
        })
      }
    })
})
