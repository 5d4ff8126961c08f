/** Keeps the live configuration in step with the store's rows, whichever replica writes them. */
import * as Effect from "effect/Effect"
import * as Struct from "effect/Struct"
import type { Resolver } from "../network/Resolver.ts"
import type { StoreError, StoreService } from "../store/Store.ts"
import type { Cell } from "../config/Cell.ts"
import { ConfigError, configError } from "../config/ConfigError.ts"
import { MAX_TARGETS, tooManyTargets } from "../config/file/limits.ts"
import { merge, type Merged } from "../config/merge.ts"
import { openRows, type Rows } from "./rows.ts"
import type { Sealer } from "./seal.ts"

export interface Parts {
  readonly store: StoreService
  readonly sealer: Sealer | undefined
  readonly cell: Cell
  /** Runs under the resolver and the variables that the configuration started with. */
  readonly inEnvironment: <A, E>(effect: Effect.Effect<A, E, Resolver>) => Effect.Effect<A, E>
}

export interface RowWriter {
  /**
   * Writes what `decide` makes of the latest state to `row`, unless that would break `target`, and starts over if
   * another replica wrote first. Gives the state from before.
   */
  readonly write: (
    target: string,
    row: string,
    decide: (present: Merged) => Effect.Effect<string | undefined, ConfigError>
  ) => Effect.Effect<Merged, ConfigError | StoreError>
  /** Takes up what other replicas have stored. */
  readonly refresh: Effect.Effect<void, StoreError>
}

/** Whether another process may write to it. */
export const isShared = (store: StoreService): boolean => store.durable && store.kind !== "sqlite"

export const makeRowWriter = ({ cell, inEnvironment, sealer, store }: Parts): Effect.Effect<RowWriter> =>
  Effect.map(Effect.makeSemaphore(1), ({ withPermits }) => {
    const withRows = (present: Merged, rows: Rows): Effect.Effect<Merged> =>
      inEnvironment(merge(present.file, openRows(rows, present.file.commons, sealer, present.stored), present))

    // The store is never waited for inside the cell, so an outage cannot hold up a reload.
    const catchUp = Effect.gen(function* () {
      const { stored } = yield* cell.get
      if ((yield* store.settingsVersion) === stored.rows.version) return
      const rows = yield* store.settings
      yield* cell.update((present) => withRows(present, rows))
    })

    const write: RowWriter["write"] = (target, row, decide) =>
      Effect.gen(function* () {
        for (;;) {
          yield* catchUp
          const before = yield* cell.get
          const value = yield* decide(before)
          const { version } = before.stored.rows
          const values = new Map(before.stored.rows.values)
          if (value === values.get(row)) return before
          if (value === undefined) values.delete(row)
          else values.set(row, value)
          // Should the store's version rise by more, the next look at it reads the rows again.
          const rows = { version: version + 1, values }
          const after = yield* withRows(before, rows)
          const problems = after.faults.filter((fault) => fault.target === target).map(Struct.pick("path", "message"))
          if (problems.length > 0) return yield* new ConfigError({ problems })
          if (after.live.size > Math.max(MAX_TARGETS, before.live.size)) {
            return yield* configError("configuration", tooManyTargets)
          }
          const apply = cell.update((present) => (present === before ? Effect.succeed(after) : withRows(present, rows)))
          const commit = store.writeSettings(version, new Map([[row, value]]))
          // A write that lands unseen is picked up by the next poll, but only a shared store is polled.
          const written = yield* Effect.uninterruptibleMask((restore) =>
            Effect.tap(isShared(store) ? restore(commit) : commit, (won) => (won ? apply : Effect.void))
          )
          if (written) return before
        }
      }).pipe(withPermits(1))

    return { write, refresh: withPermits(1)(catchUp) }
  })
