/** Shutdown with a store. Whatever is not sent stays pending for the next start, so nothing here waits for long. */
import * as Effect from "effect/Effect"
import * as Iterable from "effect/Iterable"
import { kinds } from "../events/Event.ts"
import type { TargetRegistryService } from "./TargetRegistry.ts"
import type { Committer } from "../outbox/Committer.ts"
import type { Feeder } from "./Feeder.ts"
import type { Holding } from "./Holding.ts"

const LAST_WORD_MS = 5000

const isGettingSomewhere = (holding: Holding): boolean => {
  const { actor } = holding
  if (!actor || !holding.mayStart(actor.target)) return false
  const { inFlight, status } = actor.health()
  if (status !== "idle" && status !== "healthy") return false
  return (
    inFlight > 0 ||
    kinds.some((kind) => holding.appetite(kind) > 0) ||
    Iterable.some(actor.jobs, ({ phase }) => phase === "mailed" || phase === "ready")
  )
}

export const closeStored = (
  committer: Committer,
  feeder: Feeder,
  registry: TargetRegistryService
): Effect.Effect<void> =>
  Effect.gen(function* () {
    const none = (predicate: (holding: Holding) => boolean) => () => !Iterable.some(feeder.holdings(), predicate)

    feeder.beginClosing()
    yield* committer.close
    const drains = [...registry.unsafeActors().values()].map(({ target }) => target.shutdown.drainMs)
    const longestDrainMs = drains.reduce((a, b) => Math.max(a, b), 0)
    if (longestDrainMs > 0) yield* feeder.until(none(isGettingSomewhere), longestDrainMs, "give up")
    yield* registry.shutdown

    if (Iterable.isEmpty(feeder.holdings())) return
    feeder.refresh(true)
    yield* feeder.until(
      none((holding) => holding.epoch !== undefined || !holding.isEmpty),
      LAST_WORD_MS,
      "give up"
    )
  })
