/** Cooldowns across restarts and replicas. The local one spares the store all but the first refusal of each window. */
import type { Target } from "../config/Settings.ts"
import type { Envelope } from "../events/Envelope.ts"
import type { Claim } from "../outbox/Offer.ts"
import type { Cooldown } from "./Coalescer.ts"

interface State {
  /** On the shared clock. */
  readonly openedAt: number
  readonly suppressed: number
}

/** How long a count waits for the next event to carry it. */
const COUNT_KEPT_MS = 7 * 24 * 60 * 60 * 1000

/** How long a window is known after it has ended, for a refusal that an outage kept from the store. */
const WINDOW_KEPT_MS = 60 * 60 * 1000

const remember = (state: State, cooldownMs: number) => ({
  state,
  keepMs: cooldownMs + (state.suppressed > 0 ? COUNT_KEPT_MS : WINDOW_KEPT_MS)
})

export const takeCount = (cooldown: Cooldown): number => {
  const { suppressed } = cooldown
  cooldown.suppressed = 0
  return suppressed
}

interface Opening {
  readonly key: string
  readonly cooldown: Cooldown
  readonly cooldownMs: number
  readonly targets: ReadonlyArray<Target>
  readonly envelope: (suppressed: number) => Envelope
  /** Another replica, or this one before a restart, had spoken already. */
  readonly onCoalesced: () => void
}

export const opening = ({ cooldown, cooldownMs, key, envelope, onCoalesced, targets }: Opening): Claim<State> => {
  const { openedAt } = cooldown
  const carried = takeCount(cooldown)
  return {
    key,
    kind: "repeating",
    decide: (state, clock, now) => {
      const at = clock.toShared(openedAt)
      const suppressed = carried + (state?.suppressed ?? 0)
      // One from before the stored window is only counted, unless the store's clock has been set back since.
      if (state === undefined || at - state.openedAt >= cooldownMs || state.openedAt - now > cooldownMs) {
        const memo = remember({ openedAt: at, suppressed: 0 }, cooldownMs)
        return { memo, offers: [{ envelope: envelope(suppressed), targets }] }
      }
      return {
        memo: remember({ openedAt: state.openedAt, suppressed: suppressed + 1 }, cooldownMs),
        onCommit: () => {
          if (cooldown.openedAt === openedAt) cooldown.openedAt = clock.toMonotonic(state.openedAt)
          onCoalesced()
        }
      }
    },
    shed: () => {
      cooldown.suppressed += carried
      return targets
    }
  }
}

/** Adds what was suppressed here to the count that the next event carries, whichever replica sends it. */
export const counting = (key: string, cooldown: Cooldown, cooldownMs: number): Claim<State> | undefined => {
  const count = takeCount(cooldown)
  if (count === 0) return undefined
  return {
    key,
    kind: "repeating",
    decide: (state) => ({
      memo: remember({ openedAt: state?.openedAt ?? 0, suppressed: count + (state?.suppressed ?? 0) }, cooldownMs)
    }),
    shed: () => {
      cooldown.suppressed += count
      return []
    }
  }
}
