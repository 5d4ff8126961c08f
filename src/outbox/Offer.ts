/** What detectors hand to the outbox. */
import type * as Effect from "effect/Effect"
import type { Target } from "../config/Settings.ts"
import type { Envelope } from "../events/Envelope.ts"
import type { Kind } from "../events/Event.ts"
import type { StoreError } from "../store/Store.ts"

/** An event and who gets it. An alert enters the alert history even if nobody does. */
export interface Offer {
  readonly envelope: Envelope
  readonly targets: ReadonlyArray<Target>
}

/** The clock that all replicas share, as seen from this process's monotonic one. */
export interface SharedClock {
  readonly replica: string
  readonly toShared: (monotonic: number) => number
  readonly toMonotonic: (shared: number) => number
}

export interface Decision<State> {
  /** Left out, the memo stays as it is. */
  readonly memo?: { readonly state: State; readonly keepMs: number; readonly watched?: boolean }
  readonly offers?: ReadonlyArray<Offer>
  readonly onCommit?: () => void
}

/** Something that may be news, depending on what any replica has said before. */
export interface Claim<State = unknown> {
  readonly key: string
  /** Repeating claims are the first to be shed. */
  readonly kind: Kind
  /** Runs again if another replica changes the memo first, so all that it changes belongs in `onCommit`. */
  decide(state: State | undefined, clock: SharedClock, now: number): Decision<State>
  /** The claim found no room. Returns one target for each delivery that it would have made. */
  readonly shed?: () => ReadonlyArray<Target>
}

/** The memory of what was said, which survives a restart and holds across replicas. */
export interface Memory {
  readonly clock: SharedClock
  readonly claim: <State>(claim: Claim<State>) => void
  /** Claims in a while, once for any number of calls with the same `owner`, and before `persisted` succeeds. */
  readonly defer: <Owner extends object>(owner: Owner, make: (owner: Owner) => Claim | undefined) => void
  /** The watched memos that have not expired, by key, once the claims made so far are committed. */
  readonly watched: <State>() => Effect.Effect<ReadonlyMap<string, State>, StoreError>
}
