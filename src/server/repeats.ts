/**
 * Makes a request that is sent again say no more than it did the first time. A total without `at` would count as read
 * at the retry, and undo a top-up that came between. A key change without `idempotency_key` would get a second id.
 */
import { hash } from "node:crypto"
import * as Effect from "effect/Effect"
import type { TypedSignal } from "../events/Signal.ts"
import { Recent } from "./Recent.ts"

type Signals = ReadonlyArray<TypedSignal>

interface Request {
  readonly signals: Signals
  readonly body: Buffer
  /** Its `Idempotency-Key`. */
  readonly key: string | undefined
}

export type Repeatable = <A, E>(
  request: Request,
  ingest: (signals: Signals) => Effect.Effect<A, E>
) => Effect.Effect<A, E>

const REQUESTS_KEPT = 50_000
/** With no key, a body is a retry if the same one has failed within this time and not succeeded since. */
const RETRIED_WITHIN_MS = 10 * 60 * 1000

const isUnpinned = (typed: TypedSignal): boolean =>
  typed.type === "keyChanged" ? !typed.signal.idempotencyKey : "spent" in typed.signal && typed.signal.at == null

const withId = (typed: TypedSignal, id: string): TypedSignal =>
  typed.type === "keyChanged" && isUnpinned(typed)
    ? { ...typed, signal: { ...typed.signal, idempotencyKey: id } }
    : typed

const withTime = (typed: TypedSignal, at: number): TypedSignal =>
  typed.type !== "keyChanged" && isUnpinned(typed)
    ? ({ ...typed, signal: { ...typed.signal, at } } as TypedSignal)
    : typed

export const makeRepeatable = (): Repeatable => {
  const firstSeen = new Recent<number | undefined>(REQUESTS_KEPT)
  let lastFailureAt = -Infinity

  const timed = (signals: Signals, at: number | undefined) =>
    at === undefined ? signals : signals.map((typed) => withTime(typed, at))

  const keyed = ({ body, key, signals }: Request, now: number): Signals => {
    const digest = hash("sha256", `${key} ${hash("sha256", body)}`, "base64url")
    const first = firstSeen.get(digest)
    if (first === undefined) firstSeen.set(digest, now)
    return timed(signals, first).map((typed, index) => withId(typed, `${digest} ${index}`))
  }

  return (request, ingest) =>
    Effect.clockWith((clock) => {
      const { body, key, signals } = request
      const now = clock.unsafeCurrentTimeMillis()
      if (key) return ingest(signals.some(isUnpinned) ? keyed(request, now) : signals)

      // While nothing fails, no body is hashed.
      const digest = now - lastFailureAt < RETRIED_WITHIN_MS ? hash("sha256", body) : undefined
      const seen = digest === undefined ? undefined : firstSeen.get(digest)
      const first = seen !== undefined && now - seen < RETRIED_WITHIN_MS ? seen : undefined
      if (digest !== undefined && seen !== undefined) firstSeen.set(digest, undefined)
      return Effect.tapError(ingest(timed(signals, first)), () =>
        Effect.sync(() => {
          lastFailureAt = now
          firstSeen.set(digest ?? hash("sha256", body), first ?? now)
        })
      )
    })
}
