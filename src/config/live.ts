/** The live configuration. Changes go through it one at a time, and it tells the log and the subscribers. */
import { resolve } from "node:path"
import * as Effect from "effect/Effect"
import * as FiberHandle from "effect/FiberHandle"
import * as Iterable from "effect/Iterable"
import * as Runtime from "effect/Runtime"
import type * as Scope from "effect/Scope"
import { builtInActors, Caller } from "../access/Caller.ts"
import type { Recorder } from "../access/Recorder.ts"
import { Resolver } from "../network/Resolver.ts"
import * as Time from "../runtime/Time.ts"
import type { ConfigOptions, ConfigService, Subscriber } from "./Config.ts"
import type { Committed } from "./Committed.ts"
import { ConfigError, logRefusedReload, type Problem } from "./ConfigError.ts"
import type { Stamps } from "./file/files.ts"
import { type Source, sourceOf } from "./file/source.ts"
import { makeWatcher } from "./file/watch.ts"
import { load, type FileConfig } from "./load.ts"
import { maskConfig, type MaskedConfig } from "./masked.ts"
import { MergedConfig } from "./merge.ts"
import type { Change, Plan } from "./Plan.ts"
import { type Overrides, sameProcess } from "./schema/process.ts"
import type { Settings } from "./Settings.ts"
import { sectionWarnings } from "./warnings.ts"

const MAX_LOG_LINES = 50
/** One shared setting can change every target of a file. */
const MAX_ENTRIES_PER_RELOAD = 1000
/** Some faults show only when a stored target is unsealed. Each is tried in the background, so many at a time. */
const AUDITED_AT_ONCE = 25
const AUDIT_EVERY_MS = 250

export interface LiveConfig {
  readonly service: ConfigService
  readonly merged: Pick<MergedConfig, "definitionOf" | "hasSigningKey" | "file" | "targets" | "settings">
  /** What a change would come to. It changes nothing. */
  readonly plan: (change: Change) => Effect.Effect<Plan>
  readonly apply: (change: Change) => Effect.Effect<void>
  /** Runs under the resolver and the variables that the configuration started with. */
  readonly inEnvironment: <A, E>(effect: Effect.Effect<A, E, Resolver>) => Effect.Effect<A, E>
}

const firstOf = (lines: Iterable<string>): ReadonlyArray<string> => {
  const first = [...Iterable.take(lines, MAX_LOG_LINES + 1)]
  return first.length > MAX_LOG_LINES ? first.with(-1, "and more") : first
}

export const refuse = (faults: ReadonlyArray<Problem>): Effect.Effect<void, ConfigError> => {
  const problems = [...new Map(faults.map((fault) => [fault.path + fault.message, fault])).values()]
  return problems.length > 0 ? new ConfigError({ problems }) : Effect.void
}

/** A stored target's fault is logged, and hurts only that target. */
const faultsOfFile = ({ targets }: Plan): ReadonlyArray<Problem> =>
  [...targets.values()].flatMap(({ faults, override }) => (override ? [] : faults))

const keepProcess = (file: FileConfig, { process }: FileConfig): FileConfig => {
  const warning = { path: "tollbell", message: "has changed, but is read at start only: restart to apply it" }
  const warnings = sameProcess(file.process, process) ? file.warnings : [...file.warnings, warning]
  return { ...file, process, warnings }
}

/** Starts from a file that has been loaded, with `stamps`, and follows its changes until the scope closes. */
export const makeLiveConfig: (
  options: ConfigOptions & Overrides,
  first: Change & { readonly file: FileConfig; readonly stamps: Stamps },
  record: Recorder["record"]
) => Effect.Effect<LiveConfig, ConfigError, Resolver | Scope.Scope> = Effect.fnUntraced(
  function* (options, first, record) {
    const resolver = yield* Resolver
    const variables = yield* Effect.configProviderWith(Effect.succeed)
    const inEnvironment: LiveConfig["inEnvironment"] = (effect) =>
      effect.pipe(Effect.provideService(Resolver, resolver), Effect.withConfigProvider(variables))

    const inTurn = (yield* Effect.makeSemaphore(1)).withPermits(1)
    const subscribers = new Set<Subscriber>()
    const fork = Runtime.runFork(yield* Effect.runtime())
    const warned = new Set<string>()
    const merged = new MergedConfig(first.file, (line) => {
      if (warned.size >= MAX_LOG_LINES || warned.has(line)) return
      warned.add(line)
      fork(Effect.logWarning(line))
    })
    const plan = (change: Change): Effect.Effect<Plan> => inEnvironment(merged.plan(change))

    const time = yield* Time.current
    const auditor = yield* FiberHandle.runtime(yield* FiberHandle.make())()
    const audit = Effect.gen(function* () {
      warned.clear()
      const sealed = Iterable.filter(merged.targets, ([, each]) => each.sealed !== undefined)
      for (const some of Iterable.chunksOf(sealed, AUDITED_AT_ONCE)) {
        for (const [name] of some) merged.definitionOf(name)
        if (some.length === AUDITED_AT_ONCE) yield* time.idle(AUDIT_EVERY_MS)
      }
    })

    const commit = (planned: Plan, { quiet = false } = {}): Effect.Effect<Committed> =>
      Effect.gen(function* () {
        const before = merged.settings
        const committed = merged.commit(planned)
        const changes = quiet ? [] : firstOf(committed.changes)
        if (changes.length > 0) yield* Effect.logInfo(`The configuration changed: ${changes.join("; ")}`)
        for (const warning of firstOf(new Set(committed.warnings))) yield* Effect.logWarning(warning)
        if (!committed.targets) auditor(Effect.interruptible(audit))
        if (merged.settings === before) return committed
        for (const apply of subscribers)
          yield* Effect.catchAllCause(apply(merged.settings, committed.targets), Effect.logError)
        return committed
      }).pipe(Effect.uninterruptible)

    const initial = yield* plan(first)
    yield* refuse(faultsOfFile(initial))
    yield* commit(initial, { quiet: true })

    const watcher = yield* makeWatcher
    const given = yield* sourceOf(options)
    const configFile = "file" in given ? { file: resolve(given.file) } : undefined
    let inUse: Source = configFile ?? given

    const prepare = (source: Source, stamps: Stamps): Effect.Effect<Plan, ConfigError> =>
      Effect.gen(function* () {
        const present = merged.file
        const running = { stamps, durable: present.globals.durable, holdsKey: true, present }
        const file = yield* inEnvironment(load(source, { ...options, ...configFile }, running))
        const planned = yield* plan({ file: keepProcess(file, present) })
        yield* refuse(faultsOfFile(planned))
        return planned
      })

    const reload = (choose: () => Source): Effect.Effect<void, ConfigError> =>
      Effect.gen(function* () {
        const source = choose()
        const stamps: Stamps = new Map()
        // A refused configuration may name a secret file that is still to come, so that file is watched too.
        const planned = yield* Effect.tapError(prepare(source, stamps), () => watcher.add(stamps))
        yield* watcher.replace(stamps, configFile?.file)
        inUse = source
        const wasOn = merged.settings.enabled
        const { trail } = yield* commit(planned)
        // A notifier that is off writes nothing, so that it makes no file.
        return wasOn || merged.settings.enabled ? [...Iterable.take(trail, MAX_ENTRIES_PER_RELOAD)] : []
      }).pipe(inTurn, Effect.flatMap(record), Effect.provideService(Caller, builtInActors.reload))

    yield* watcher.replace(first.stamps)
    yield* watcher.start((changed) =>
      Effect.catchAll(
        reload(() => (configFile && changed.has(configFile.file) ? configFile : inUse)),
        logRefusedReload
      )
    )

    const service: ConfigService = {
      current: Effect.sync(() => merged.settings),
      reload: (config) => reload(() => (config === undefined ? (configFile ?? inUse) : { config })),
      subscribe: (apply) =>
        Effect.gen(function* () {
          // Wrapped, so that one function can subscribe twice.
          const subscriber: Subscriber = (settings, changes) => apply(settings, changes)
          yield* subscriber(merged.settings)
          yield* Effect.acquireRelease(
            Effect.sync(() => subscribers.add(subscriber)),
            () => inTurn(Effect.sync(() => subscribers.delete(subscriber)))
          )
        }).pipe(inTurn)
    }
    return {
      service,
      merged,
      plan,
      apply: (change) => inTurn(Effect.asVoid(Effect.flatMap(plan(change), commit))),
      inEnvironment
    }
  }
)

export interface Checked {
  readonly config: MaskedConfig
  readonly warnings: ReadonlyArray<Problem>
  /** Without the stored targets. */
  readonly settings: Settings
}

/** Validates a configuration, addresses included. It opens no store, so what a stored key could mend is a warning. */
export const checkConfig = (options: ConfigOptions & Overrides): Effect.Effect<Checked, ConfigError, Resolver> =>
  Effect.gen(function* () {
    const file = yield* load(options, options, { stamps: new Map() })
    const merged = new MergedConfig(file)
    const planned = yield* merged.plan({ file })
    merged.commit(planned)
    const ofTargets = [...planned.targets.values()].flatMap(({ faults, warnings }) => [...faults, ...warnings])
    const warnings = [...sectionWarnings(file, planned.count), ...ofTargets]
    return { config: maskConfig(file, []), warnings, settings: merged.settings }
  })
