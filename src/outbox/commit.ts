/** One group commit: recall the memos, decide, write. It lands exactly once, through conflicts and lost replies. */
import * as Effect from "effect/Effect"
import type { Time } from "../runtime/Time.ts"
import type { Batch, CommitResult, Receipt, StoreError, StoreService } from "../store/Store.ts"
import { decide, type Decided, keysOf } from "./decide.ts"
import type { Intent } from "./Intents.ts"
import { alertRecord } from "./Outbox.ts"
import type { StoreClock } from "./StoreClock.ts"

export type Commit = (
  intents: ReadonlyArray<Intent>,
  shed: Batch["shed"]
) => Effect.Effect<Decided & { readonly receipt?: Receipt }, StoreError>

const FENCE_KEPT_MS = 7 * 24 * 60 * 60 * 1000

/** After a failure it must be given the same intents again, because they may have landed. */
export const makeCommit = (store: StoreService, clock: StoreClock, time: Time, historyLimit: () => number): Commit => {
  const { replica } = clock
  let number = 1
  let inDoubt: Decided | undefined

  const recall = (keys: ReadonlyArray<string>) => {
    const askedAt = time.monotonic()
    return keys.length === 0
      ? Effect.succeed([])
      : Effect.map(store.readStates(keys), ({ states, now }) => {
          clock.observe(now, askedAt, time.monotonic())
          return states
        })
  }

  const write = ({ memos, offers: all }: Decided, shed: Batch["shed"]) => {
    const records = all.flatMap(({ envelope }) => alertRecord(envelope) ?? [])
    const offers = all
      .filter(({ targets }) => targets.length > 0)
      .map(({ envelope, targets }) => ({ envelope, targets: targets.map((target) => target.name) }))
    if (memos.length + all.length + shed.length === 0) return Effect.succeed<CommitResult>({ runs: [] })
    const alerts = records.length > 0 ? { records, keep: historyLimit() } : undefined
    return store.commit({ replica, number, states: memos, offers, shed, alerts })
  }

  /** Takes the batch's number with a mark, so that the batch cannot land later. Where there is no mark, it has landed. */
  const hasLanded = Effect.suspend(() => {
    const key = `fence:${replica}:${number}`
    const mark = {
      key,
      value: "true",
      version: 0,
      expiresAt: Math.ceil(clock.toShared(time.monotonic())) + FENCE_KEPT_MS
    }
    return store.commit({ replica, number, states: [mark], offers: [], shed: [] }).pipe(
      Effect.zipRight(store.readStates([key])),
      Effect.map(({ states }) => states.length === 0)
    )
  })

  return (intents, shed) =>
    Effect.gen(function* () {
      if (inDoubt) {
        const landed = (yield* hasLanded) ? inDoubt : undefined
        inDoubt = undefined
        number++
        if (landed) return landed
      }
      for (;;) {
        const memos = yield* recall(keysOf(intents))
        const decided = (inDoubt = decide(intents, memos, clock, clock.toShared(time.monotonic())))
        const result = yield* write(decided, shed)
        inDoubt = undefined
        if (result === "Conflict") continue
        number++
        return result === "Duplicate" ? decided : { ...decided, receipt: result }
      }
    })
}
