/** What dispatch knows of a destination: it takes events, and each attempt has one of four outcomes. */
import type { NonEmptyReadonlyArray } from "effect/Array"
import type * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import type { Target } from "../config/Settings.ts"
import type { Envelope } from "../events/Envelope.ts"
import type { Attempt, DeliveryState } from "../events/History.ts"

export type Outcome =
  | { readonly _tag: "Delivered"; readonly attempt: Attempt }
  /** The receiver could not take it now. `retryAfterMs` is how long it asked the whole target to wait, uncapped. */
  | { readonly _tag: "Retry"; readonly attempt: Attempt; readonly retryAfterMs?: number }
  /** The receiver refused this message, or the format could not write it. */
  | { readonly _tag: "Rejected"; readonly attempt: Attempt }
  /** The receiver wants no more messages at all. */
  | { readonly _tag: "Gone"; readonly attempt: Attempt }

/** Events made ready for one target. The id, bytes and secret are the same on every attempt. */
export interface PreparedMessage {
  /** Makes attempt `number`, counting from 1, within the target's timeout. A failure is an outcome. */
  readonly attempt: (number: number) => Effect.Effect<Outcome>
  /** Called once, when no more attempts follow in this process. */
  readonly close: (state: DeliveryState) => void
}

/** An open target. */
export interface Sender {
  /** Makes one message of the envelopes. A target that takes no batches rejects a message of several. */
  readonly prepare: (envelopes: NonEmptyReadonlyArray<Envelope>) => PreparedMessage
  /** Asked just before an attempt, to pace costly ones. After a no, it calls `retry` when it is time to ask again. */
  readonly admit?: (retry: () => void) => boolean
}

/** Equal for targets that send to the same receiver, whatever their other settings. Never show it. */
export const receiverOf = (target: Target): string => Redacted.value(target.url).href

// The predicates below need only an attempt's record, so they also serve for attempts read back from a store.

/** The receiver read the message and refused it, as opposed to being unable to take any. */
export const isRejection = ({ failure, status }: Attempt): boolean =>
  failure === "rejected" ||
  failure === "gone" ||
  (failure !== undefined && status !== undefined && status !== 429 && status < 500)

/** The format could not write the message, so nothing was sent and the receiver's health is unknown. */
export const isUnsendable = ({ failure }: Attempt): boolean => failure === "format"

/** The same message may succeed later. */
export const isTransient = (attempt: Attempt): boolean =>
  attempt.failure !== undefined && !isUnsendable(attempt) && !isRejection(attempt)

/** The message got through and the failure does not speak for the whole receiver, so this message may be its cause. */
export const mayBeTheMessage = ({ failure, status }: Attempt): boolean =>
  status === undefined
    ? failure === "timeout" || failure === "reset" || failure === "deferred"
    : status !== 429 && status !== 503

/** The outcome that an attempt's record implies. */
export const outcomeOf = (attempt: Attempt, retryAfterMs?: number): Outcome => {
  if (attempt.failure === undefined) return { _tag: "Delivered", attempt }
  if (attempt.failure === "gone") return { _tag: "Gone", attempt }
  return isTransient(attempt) ? { _tag: "Retry", attempt, retryAfterMs } : { _tag: "Rejected", attempt }
}
