import * as Effect from "effect/Effect"
import type { Envelope } from "../events/Envelope.ts"
import type { Replayable, StoreService } from "../store/Store.ts"
import { isStillWanted, type TargetRegistryService } from "./TargetRegistry.ts"
import type { Outbox } from "../outbox/Outbox.ts"

const PAGE = 1000

export const makeStoredReplay =
  (
    store: StoreService,
    registry: TargetRegistryService,
    keptSince: () => number,
    onOffered: () => void
  ): Outbox["replay"] =>
  (filter, onProgress) =>
    Effect.gen(function* () {
      // What superseded so old an alert may have been pruned.
      const isStale = ({ event }: Envelope) => "alert" in event && event.occurredAt < keptSince()
      const canReplay = ({ envelope, superseded, target }: Replayable) =>
        !superseded && !isStale(envelope) && isStillWanted(registry, target, envelope)
      // A replayed event that dies again gets a new id, and this replay must not meet it a second time.
      const [newest] = yield* store.history({}, { limit: 1 })
      let totals = { replayed: 0, skipped: 0 }
      for (let after = 0; ;) {
        const page = (yield* store.replayable(filter, after, PAGE)).filter(({ id }) => id <= (newest?.id ?? 0))
        const ids = page.filter(canReplay).map(({ id }) => id)
        const replayed = ids.length > 0 ? yield* store.reoffer(ids) : 0
        if (replayed > 0) onOffered()
        totals = { replayed: totals.replayed + replayed, skipped: totals.skipped + page.length - ids.length }
        yield* onProgress(totals)
        const last = page[PAGE - 1]
        if (!last) return totals
        after = last.id
      }
    })
