/** The live configuration: the source, with the stored targets over it, kept up to date with both. */
import { resolve } from "node:path"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import type * as Redacted from "effect/Redacted"
import { Resolver } from "../network/Resolver.ts"
import * as Time from "../runtime/Time.ts"
import { openStore } from "../store/open.ts"
import { Store, type StoreError } from "../store/Store.ts"
import { makeCell } from "./Cell.ts"
import { Config, type ConfigOptions } from "./Config.ts"
import { ConfigError, configError, logRefusedReload, type Problem } from "./ConfigError.ts"
import type { Stamps } from "./file/files.ts"
import { MAX_TARGETS, tooManyTargets } from "./file/limits.ts"
import { load, type Loaded } from "./load.ts"
import { merge, type Merged } from "./merge.ts"
import { type Overrides, sameProcess } from "./schema/process.ts"
import { makeProvisioning } from "../provisioning/provisioning.ts"
import { openRows, SIGNING_KEY } from "../provisioning/rows.ts"
import { isShared, makeRowWriter } from "../provisioning/RowWriter.ts"
import { makeSealer, transientKey } from "../provisioning/seal.ts"
import type { StoreAddress } from "./Settings.ts"
import { type Source, sourceOf } from "./file/source.ts"
import { StoredTargets } from "../provisioning/StoredTargets.ts"
import { makeWatcher } from "./file/watch.ts"

export type LiveOptions = ConfigOptions &
  Overrides & {
    /** Supplies the master key when neither the configuration nor `TOLLBELL_MASTER_KEY` does. */
    readonly masterKey?: (store: StoreAddress) => Effect.Effect<Redacted.Redacted, ConfigError>
  }

const STORE_POLL_MS = 1000

const refuse = (faults: ReadonlyArray<Problem>): Effect.Effect<void, ConfigError> => {
  const problems = [...new Map(faults.map(({ message, path }) => [path + message, { path, message }])).values()]
  return problems.length > 0 ? new ConfigError({ problems }) : Effect.void
}

const keepProcess = (file: Loaded, { process }: Loaded): Loaded => {
  const warning = { path: "tollbell", message: "has changed, but is read at start only: restart to apply it" }
  return {
    ...file,
    process,
    warnings: sameProcess(file.process, process) ? file.warnings : [...file.warnings, warning]
  }
}

const start = (source: Source, options: LiveOptions, stamps: Stamps) =>
  Effect.gen(function* () {
    const provided = Option.getOrUndefined(yield* Effect.serviceOption(Store))
    const loaded = yield* load(source, options, {
      stamps,
      durable: provided?.durable,
      holdsKey: provided !== undefined
    })
    const masterKey =
      loaded.process.masterKey ?? (options.masterKey && (yield* options.masterKey(loaded.process.store)))
    const file = masterKey ? { ...loaded, process: { ...loaded.process, masterKey } } : loaded
    const store = provided ?? (yield* openStore(file.process.store))
    const sealingKey = masterKey ?? (store.durable ? undefined : transientKey)
    const sealer = sealingKey && makeSealer(sealingKey)
    const merged = yield* merge(file, openRows(yield* store.settings, file.commons, sealer))
    yield* refuse([...merged.faults, ...Option.toArray(Either.getLeft(merged.stored.signingKey))])
    return { store, sealer, cell: yield* makeCell(merged) }
  })

const make = (options: LiveOptions) =>
  Effect.gen(function* () {
    const given = yield* sourceOf(options)
    const time = yield* Time.current
    const resolver = yield* Resolver
    const variables = yield* Effect.configProviderWith(Effect.succeed)
    const inEnvironment = <A, E>(effect: Effect.Effect<A, E, Resolver>): Effect.Effect<A, E> =>
      effect.pipe(Effect.provideService(Resolver, resolver), Effect.withConfigProvider(variables))

    const firstStamps: Stamps = new Map()
    const { cell, sealer, store } = yield* start(given, options, firstStamps)
    const parts = { store, sealer, cell, inEnvironment }
    const { refresh, write } = yield* makeRowWriter(parts)
    const watcher = yield* makeWatcher
    const configFile = "file" in given ? { file: resolve(given.file) } : undefined
    let inUse: Source = configFile ?? given

    const prepare = (source: Source, stamps: Stamps, before: Merged) =>
      Effect.gen(function* () {
        const { rows } = before.stored
        const holdsKey = rows.values.has(SIGNING_KEY) || before.stored.targets.size > 0
        const circumstances = { stamps, durable: store.durable, holdsKey, present: before.file }
        const file = keepProcess(yield* load(source, { ...options, ...configFile }, circumstances), before.file)
        const after = yield* merge(file, openRows(rows, file.commons, sealer, before.stored), before)
        yield* refuse(after.faults.filter((fault) => !fault.stored))
        return after.live.size > MAX_TARGETS ? yield* configError("configuration", tooManyTargets) : after
      })

    const swapIn = (choose: () => Source): Effect.Effect<void, ConfigError> =>
      cell.update((before) =>
        Effect.gen(function* () {
          const source = choose()
          const stamps: Stamps = new Map()
          // After a failure, the file that mends it may be one that only the refused configuration names.
          const after = yield* Effect.tapError(inEnvironment(prepare(source, stamps, before)), () =>
            watcher.add(stamps)
          )
          yield* watcher.replace(stamps, configFile?.file)
          inUse = source
          return after
        })
      )

    yield* watcher.replace(firstStamps)
    yield* watcher.start((changed) =>
      swapIn(() => (configFile && changed.has(configFile.file) ? configFile : inUse)).pipe(
        Effect.catchAll(logRefusedReload)
      )
    )
    if (isShared(store)) {
      const poll = Effect.zipRight(time.idle(STORE_POLL_MS), Effect.ignore(refresh))
      yield* poll.pipe(Effect.forever, Effect.interruptible, Effect.forkScoped)
    }

    return Context.make(Config, {
      current: Effect.map(cell.get, ({ settings }) => settings),
      reload: (config) => swapIn(() => (config === undefined ? (configFile ?? inUse) : { config })),
      subscribe: cell.subscribe
    }).pipe(Context.add(StoredTargets, makeProvisioning(parts, write)), Context.add(Store, store))
  })

/**
 * Reads the configuration and opens its store, unless a `Store` is already provided.
 *
 * @example
 * layerConfig({ file: "tollbell.yaml" }).pipe(Layer.provide(Resolver.layerStatic({ "hooks.test": ["8.8.8.8"] })))
 */
export const layerConfig = (
  options: LiveOptions
): Layer.Layer<Config | StoredTargets | Store, ConfigError | StoreError, Resolver> => Layer.scopedContext(make(options))
