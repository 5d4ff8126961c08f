/**
 * Lays stored targets over the file's, and makes `Settings` of the result. A change is planned first, which alters
 * nothing, and then committed. Only the targets that it names are worked out again, unless the file changed.
 */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import { constVoid } from "effect/Function"
import type { TargetChanges } from "./Config.ts"
import type { Problem } from "./ConfigError.ts"
import type { FileConfig } from "./load.ts"
import { sectionChanges, targetChanges } from "./masked.ts"
import type { Settings, Target } from "./Settings.ts"
import { WEBHOOKS } from "./target/blocks.ts"
import { asRouteOnly, type Globals, type TargetDefinition } from "./target/definition.ts"
import { type Outline, StandIns } from "./target/StandIns.ts"
import { type StoredKey, takesSigningKey, withSigningKey } from "./target/signingKey.ts"
import { logLine, logLinesOf, NONE, sectionWarnings, targetWarnings } from "./warnings.ts"

/** With `faults`, `definition` is only fit to route to. With neither, the file's target of that name is off. */
export interface Resolved {
  readonly definition?: TargetDefinition | undefined
  readonly faults: ReadonlyArray<Problem>
}

/** A stored target, read under the file's shared settings. */
export interface Override {
  readonly read: (globals: Globals) => Resolved
  /** Far quicker than `read`, and nothing if it takes `read` to tell how the target stands. */
  readonly outline: (globals: Globals) => Outline | undefined
}

export interface Change {
  readonly file?: FileConfig
  /** By target name. `undefined` takes an override away. */
  readonly overrides?: ReadonlyMap<string, Override | undefined>
  readonly signingKey?: StoredKey
  readonly storeVersion?: number
}

/** How one target name stands. */
export interface Merged {
  readonly override: Override | undefined
  readonly stored: Resolved | undefined
  /** Undefined while the target is off. */
  readonly running: TargetDefinition | undefined
  /** Why it cannot run as it is now written. */
  readonly faults: ReadonlyArray<Problem>
  readonly warnings: ReadonlyArray<Problem>
}

export interface Plan {
  readonly file: FileConfig
  readonly signingKey: StoredKey
  readonly storeVersion: number
  /** The names that the change concerns. */
  readonly targets: ReadonlyMap<string, Merged>
  /** How many targets would be on. */
  readonly count: number
}

/** Past this many targets, a stored one is kept in outline, and read whole only while it is in use. */
const KEPT_WHOLE = 1000
/** How far back a target in outline looks for shared settings that it can run under. */
const GLOBALS_KEPT = 16

const signed = (resolved: Resolved, key: StoredKey): Effect.Effect<Resolved> => {
  const { definition } = resolved
  const canSend = definition && !StandIns.has(definition) && !definition.target.routeOnly
  if (!canSend || !takesSigningKey(definition)) return Effect.succeed(resolved)
  return Effect.match(withSigningKey(definition, key), {
    onSuccess: (withKey) => ({ definition: withKey, faults: NONE }),
    onFailure: (fault) => ({ definition: asRouteOnly(definition), faults: [fault] })
  })
}

function* lazily<A>(first: Iterable<string>, items: Iterable<A>, linesOf: (item: A) => Iterable<string>) {
  yield* first
  for (const item of items) yield* linesOf(item)
}

const routeOnlyTwins = new WeakMap<Target, Target>()

/** Only the settings say so. The definition keeps its secrets, so that this process can still change a stored target. */
const asDelivered = (file: FileConfig, definition: TargetDefinition | undefined): Target | undefined => {
  const target = definition?.target
  if (file.process.deliver || target === undefined) return target
  // A stand-in has most of its keys from its prototype.
  const twin = routeOnlyTwins.get(target) ?? { __proto__: Object.getPrototypeOf(target), ...target, routeOnly: true }
  routeOnlyTwins.set(target, twin)
  return twin
}

const settingsOf = (file: FileConfig, targets: Settings["targets"], storeVersion = 0): Settings => ({
  enabled: file.on.notifications || file.on.alerts || targets.length > 0,
  ...file.general,
  targets,
  ...(file.on.alerts && { alerts: file.alerts }),
  process: file.process,
  storeVersion
})

/** What a commit has to say, worked out only as far as it is read. */
export interface Committed {
  readonly changes: Iterable<string>
  /** The warnings that have just become true. */
  readonly warnings: Iterable<string>
  /** Left out after a change of the file. */
  readonly targets: TargetChanges | undefined
}

/** Up to this many changes are patched into a copy of the list, which is far quicker than listing all targets again. */
const FEW_CHANGES = 16

const swapped = (targets: ReadonlyArray<Target>, before?: Target, after?: Target): ReadonlyArray<Target> => {
  if (before === undefined) return targets.concat(after ?? [])
  // `with` and `toSpliced` copy one element at a time, and take several times as long.
  const copy = targets.slice()
  copy.splice(targets.indexOf(before), 1, ...(after ? [after] : []))
  return copy
}

export class MergedConfig {
  file: FileConfig
  settings: Settings
  #signingKey: StoredKey = "none"
  #targets = new Map<string, Merged>()
  #warnings: ReadonlyArray<string> = []
  /** The shared settings that have been in force, the latest first. */
  #globals: ReadonlyArray<Globals> = []
  readonly #standIns = new StandIns()
  readonly #warn: (line: string) => void

  /** It has no target until the first commit. `warn` hears of the faults that show only once a target is read whole. */
  constructor(file: FileConfig, warn: (line: string) => void = constVoid) {
    this.#warn = warn
    this.file = file
    this.settings = settingsOf(file, [])
  }

  get hasSigningKey(): boolean {
    return this.#signingKey !== "none"
  }

  get targets(): ReadonlyMap<string, Merged> {
    return this.#targets
  }

  /** `globals` are the present ones and then earlier ones, so that a faulty target keeps its last good settings. */
  #inOutline(override: Override, globals: ReadonlyArray<Globals>): Resolved | undefined {
    const outline = globals[0] && override.outline(globals[0])
    return (
      outline && {
        definition: this.#standIns.make(outline, this.#readWhole.bind(this, override, globals)),
        faults: NONE
      }
    )
  }

  #readWhole(override: Override, globals: ReadonlyArray<Globals>): TargetDefinition | undefined {
    const [first, ...earlier] = globals
    const { definition, faults } = override.read(first ?? this.file.globals)
    if (faults.length === 0) return definition
    const running =
      earlier.map((each) => override.read(each)).find((each) => each.faults.length === 0)?.definition ?? definition
    if (this.file.process.deliver) for (const line of logLinesOf({ faults, running, warnings: NONE })) this.#warn(line)
    return running
  }

  plan(change: Change): Effect.Effect<Plan> {
    return Effect.gen(this, function* () {
      const {
        file = this.file,
        overrides = new Map(),
        signingKey = this.#signingKey,
        storeVersion = this.settings.storeVersion
      } = change
      const names = new Set(change.file ? [...file.definitions.keys(), ...this.#targets.keys()] : [])
      for (const name of overrides.keys()) names.add(name)
      if (change.signingKey) names.add(WEBHOOKS)

      const targets = new Map<string, Merged>()
      let count = this.settings.targets.length
      const present = [file.globals]
      const history = [file.globals, ...this.#globals]
      for (const name of names) {
        const before = this.#targets.get(name)
        const override = overrides.has(name) ? overrides.get(name) : before?.override
        const isRead = override === before?.override && file.globals === this.file.globals
        const wasInOutline = override === before?.override && StandIns.has(before?.running)
        const isInOutline =
          name !== WEBHOOKS && (wasInOutline || (override !== before?.override && count >= KEPT_WHOLE))
        const stored = isRead
          ? before?.stored
          : override &&
            ((isInOutline && this.#inOutline(override, wasInOutline ? history : present)) ||
              override.read(file.globals))
        const inFile = file.definitions.get(name)
        const { definition, faults } = yield* signed(
          stored ?? { definition: inFile?.on ? inFile : undefined, faults: NONE },
          signingKey
        )
        // A faulty target keeps its last good settings, unless it was stored anew: then those must send no more.
        const last = before?.running
        let running = definition
        if (faults.length > 0 && last)
          running = override === before.override ? last : (definition ?? asRouteOnly(StandIns.whole(last)))
        // A target that did not change keeps its identity, by which its actor is left alone.
        const kept = before?.running?.target
        const isComparable = !StandIns.has(running) && !StandIns.has(last)
        if (isComparable && running && kept !== running.target && kept?.fingerprint === running.target.fingerprint) {
          running = { ...running, target: kept }
        }
        const warnings = targetWarnings(name, file, { running, faults }, override !== undefined)
        targets.set(name, { override, stored, running, faults, warnings })
        count += Number(running !== undefined) - Number(kept !== undefined)
      }
      return { file, signingKey, storeVersion, targets, count }
    })
  }

  /** `plan` must have been made since the last commit. `settings` stays the same object if nothing in it changed. */
  commit({ count, file, signingKey, storeVersion, targets }: Plan): Committed {
    const pairs = Array.from(targets, ([name, after]) => ({ name, before: this.#targets.get(name), after }))
    const changes = sectionChanges(this.file, file)
    const warnings = sectionWarnings(file, count).map(logLine)
    const fresh = Arr.difference(warnings, this.#warnings)

    // A new file gives the targets their order.
    if (file !== this.file) this.#targets = new Map()
    for (const { after, name } of pairs) {
      if (after.override || file.definitions.has(name)) this.#targets.set(name, after)
      else this.#targets.delete(name)
    }
    const sameSections = JSON.stringify(settingsOf(file, [])) === JSON.stringify(settingsOf(this.file, []))
    const changed = pairs.filter(({ after, before }) => after.running?.target !== before?.running?.target)
    const isOfFile = file !== this.file || this.#globals.length === 0
    if (!isOfFile && changed.length > 0 && changed.length <= FEW_CHANGES) {
      const running = changed.reduce(
        (all, { after, before }) => swapped(all, asDelivered(file, before?.running), asDelivered(file, after.running)),
        this.settings.targets
      )
      this.settings = settingsOf(file, running, storeVersion)
    } else if (!sameSections || changed.length > 0) {
      const running = [...this.#targets.values()].flatMap((merged) => asDelivered(file, merged.running) ?? [])
      this.settings = settingsOf(file, running, storeVersion)
    } else if (storeVersion !== this.settings.storeVersion) {
      this.settings = { ...this.settings, storeVersion }
    }
    if (file.globals !== this.#globals[0]) this.#globals = [file.globals, ...this.#globals].slice(0, GLOBALS_KEPT)
    this.file = file
    this.#signingKey = signingKey
    this.#warnings = warnings
    return {
      targets: isOfFile
        ? undefined
        : new Map(changed.map(({ after, name }) => [name, asDelivered(file, after.running)])),
      changes: lazily(changes, pairs, ({ after, before, name }) =>
        // Telling what new shared settings mean for a target in outline would take reading it whole.
        isOfFile && StandIns.has(after.running) ? NONE : targetChanges(name, before?.running, after.running)
      ),
      warnings: lazily(fresh, pairs, ({ after, before }) =>
        // A process that sends nothing has no use for the secrets that it cannot read.
        !file.process.deliver && !StandIns.has(after.running) && after.running?.target.routeOnly
          ? NONE
          : Arr.difference(logLinesOf(after), logLinesOf(before))
      )
    }
  }
}
