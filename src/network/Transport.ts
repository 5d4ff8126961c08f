import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { FailureClass } from "../events/History.ts"
import type { Destination } from "./Destination.ts"

export interface Request {
  /** By lower-case name. */
  readonly headers: Readonly<Record<string, string>>
  readonly body: Uint8Array
}

/** A receiver's 500 and a refused connection are both outcomes, not errors. */
export type Reply =
  | { readonly _tag: "Answered"; readonly status: number; readonly retryAfter?: string }
  | { readonly _tag: "Failed"; readonly failure: FailureClass }

/** Stands for a defect. It may hold anything, a URL included, so nothing of it is kept. */
export const INTERNAL_FAILURE: Reply = { _tag: "Failed", failure: "internal" }

/** The connections to one target. */
export interface Channel {
  /** Makes one POST, and ends within the destination's `timeoutMs`. Interrupting it aborts the request. */
  readonly post: (request: Request) => Effect.Effect<Reply>
  /** Asked just before an attempt, to pace costly ones. After a no, it calls `retry` once it is time to ask again. */
  readonly admit?: (retry: () => void) => boolean
}

export interface TransportService {
  /** Does no I/O until the first `post`. Closing the scope closes the connections. */
  readonly open: (destination: Destination & { readonly name: string }) => Effect.Effect<Channel, never, Scope.Scope>
}

/**
 * Carries requests to receivers.
 *
 * @example
 * const acceptsAll = Layer.succeed(Transport, {
 *   open: () => Effect.succeed({ post: () => Effect.succeed({ _tag: "Answered", status: 204 }) })
 * })
 */
export class Transport extends Context.Tag("tollbell/Transport")<Transport, TransportService>() {}
