/** This process's copy of the store's settings rows. It keeps the live configuration in step, whoever writes them. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { type ConfigError, configError } from "../config/ConfigError.ts"
import { MAX_TARGETS, tooManyTargets } from "../config/file/limits.ts"
import { type LiveConfig, refuse } from "../config/live.ts"
import * as Time from "../runtime/Time.ts"
import type { StoreError, StoreService } from "../store/Store.ts"
import { changeOf, type RowChanges } from "./codec.ts"
import type { Sealer } from "./seal.ts"

const POLL_MS = 1000

export interface Rows {
  readonly get: (row: string) => string | undefined
  /**
   * Runs `decide` on the latest state and writes its rows, unless they would break a target. If another process wrote
   * first, it starts over.
   */
  readonly write: <A, E>(
    decide: Effect.Effect<readonly [A, RowChanges], E>
  ) => Effect.Effect<A, E | ConfigError | StoreError>
}

interface Options {
  readonly store: StoreService
  readonly sealer: Sealer | undefined
  readonly live: LiveConfig
  /** The rows that `live` started with. */
  readonly snapshot: Effect.Effect.Success<StoreService["settings"]>
}

export const makeRows = ({ live, sealer, snapshot, store }: Options): Effect.Effect<Rows, never, Scope.Scope> =>
  Effect.gen(function* () {
    const time = yield* Time.current
    const inTurn = (yield* Effect.makeSemaphore(1)).withPermits(1)
    const isShared = store.durable && store.kind !== "sqlite"
    const values = new Map(snapshot.values)
    let version = snapshot.version

    const changed = (rows: Iterable<readonly [string, string | undefined]>): RowChanges =>
      new Map([...rows].filter(([row, value]) => values.get(row) !== value))

    const apply = (next: number, rows: RowChanges, change = changeOf(rows, sealer)): Effect.Effect<void> =>
      Effect.suspend(() => {
        version = next
        for (const [row, value] of rows) {
          if (value === undefined) values.delete(row)
          else values.set(row, value)
        }
        return live.apply(change)
      }).pipe(Effect.uninterruptible)

    const catchUp = Effect.gen(function* () {
      if ((yield* store.settingsVersion) === version) return
      const latest = yield* store.settings
      const names = new Set([...values.keys(), ...latest.values.keys()])
      yield* apply(latest.version, changed(Array.from(names, (row) => [row, latest.values.get(row)])))
    })

    const write: Rows["write"] = (decide) =>
      Effect.gen(function* () {
        for (;;) {
          yield* catchUp
          const [result, wanted] = yield* decide
          const rows = changed(wanted)
          if (rows.size === 0) return result
          const change = changeOf(rows, sealer)
          const { count, targets } = yield* live.plan(change)
          yield* refuse([...targets.values()].flatMap(({ faults }) => faults))
          if (count > Math.max(MAX_TARGETS, live.merged.settings.targets.length)) {
            return yield* configError("configuration", tooManyTargets)
          }
          const commit = store.writeSettings(version, rows)
          // A write that lands unseen is picked up by the next poll, but only a shared store is polled.
          const won = yield* Effect.uninterruptibleMask((restore) =>
            Effect.tap(isShared ? restore(commit) : commit, (ok) =>
              ok ? apply(version + 1, rows, change) : Effect.void
            )
          )
          if (won) return result
        }
      }).pipe(inTurn)

    if (isShared) {
      const poll = Effect.zipRight(time.idle(POLL_MS), Effect.ignore(inTurn(catchUp)))
      yield* poll.pipe(Effect.forever, Effect.interruptible, Effect.forkScoped)
    }
    return { get: (row) => values.get(row), write }
  })
