/**
 * Lays stored targets over the file's, and makes `Settings` of the result. A change is planned first, which alters
 * nothing, and then committed. Only the targets that it names are worked out again, unless the file changed.
 */
import * as Effect from "effect/Effect"
import type { Problem } from "./ConfigError.ts"
import type { FileConfig } from "./load.ts"
import { sectionChanges, targetChanges } from "./masked.ts"
import type { Settings, Target } from "./Settings.ts"
import { WEBHOOKS } from "./target/blocks.ts"
import { asRouteOnly, type Globals, type TargetDefinition } from "./target/definition.ts"
import { type StoredKey, takesSigningKey, withSigningKey } from "./target/signingKey.ts"
import { subscriptionWarnings, targetPath } from "./warnings.ts"

/** With `faults`, `definition` is only fit to route to. With neither, the file's target of that name is off. */
export interface Resolved {
  readonly definition?: TargetDefinition | undefined
  readonly faults: ReadonlyArray<Problem>
}

/** A stored target, read under the file's shared settings. */
export type Override = (globals: Globals) => Resolved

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

const NONE: ReadonlyArray<never> = []

const signed = (resolved: Resolved, key: StoredKey): Effect.Effect<Resolved> => {
  const { definition } = resolved
  if (definition === undefined || definition.target.routeOnly || !takesSigningKey(definition))
    return Effect.succeed(resolved)
  return Effect.match(withSigningKey(definition, key), {
    onSuccess: (withKey) => ({ definition: withKey, faults: NONE }),
    onFailure: (fault) => ({ definition: asRouteOnly(definition), faults: [fault] })
  })
}

const warningsOf = (
  name: string,
  file: FileConfig,
  { faults, override, running }: Omit<Merged, "warnings">
): ReadonlyArray<Problem> => {
  const warnings = running ? [...subscriptionWarnings(running, file.on.alerts)] : []
  if (name === WEBHOOKS && running?.target.routeOnly && faults.length === 0) {
    const message = "signs with a stored key that this process cannot open, so its events are left to one that can"
    warnings.push({ path: targetPath(name), message })
  }
  if (override && file.definitions.get(name)?.on) {
    const message = `was ${running ? "replaced" : "deleted"} through the API, so the file's settings are not used`
    warnings.push({ path: targetPath(name), message })
  }
  if (
    name === WEBHOOKS &&
    running &&
    takesSigningKey(running) &&
    !running.target.routeOnly &&
    running.target.secrets.length === 0
  ) {
    const message = "deliveries are UNSIGNED, so anyone can forge them: set signing_key_env, or store a signing key"
    warnings.push({ path: WEBHOOKS, message })
  }
  return warnings.length > 0 ? warnings : NONE
}

const sectionWarnings = (file: FileConfig, count: number): ReadonlyArray<Problem> =>
  file.on.notifications && count === 0
    ? [...file.warnings, { path: "notifications", message: "is enabled but has no target, so nothing will be sent" }]
    : file.warnings

const line = ({ message, path }: Problem): string => `${path}: ${message}`

const remarksOf = (merged: Merged | undefined): ReadonlyArray<string> => {
  if (merged === undefined) return NONE
  const { faults, running, warnings } = merged
  const fate = !running
    ? "the target is off"
    : running.target.routeOnly
      ? "its events are stored, for another process to send"
      : "the target stays as it was"
  return [...faults.map((fault) => `${line(fault)} (${fate})`), ...warnings.map(line)]
}

const added = (after: ReadonlyArray<string>, before: ReadonlyArray<string>): ReadonlyArray<string> =>
  after.filter((remark) => !before.includes(remark))

function* lazily<A>(first: Iterable<string>, items: Iterable<A>, linesOf: (item: A) => Iterable<string>) {
  yield* first
  for (const item of items) yield* linesOf(item)
}

const routeOnlyTwins = new WeakMap<Target, Target>()

/** Only the settings say so. The definition keeps its secrets, so that this process can still change a stored target. */
const undelivered = (target: Target): Target => {
  const twin = routeOnlyTwins.get(target) ?? { ...target, routeOnly: true }
  routeOnlyTwins.set(target, twin)
  return twin
}

const settingsOf = (file: FileConfig, targets: Settings["targets"], storeVersion = 0): Settings => ({
  enabled: file.on.notifications || file.on.alerts || targets.length > 0,
  ...file.general,
  targets: file.process.deliver ? targets : targets.map(undelivered),
  ...(file.on.alerts && { alerts: file.alerts }),
  process: file.process,
  storeVersion
})

/** What a commit has to say, worked out only as far as it is read. */
export interface Report {
  readonly changes: Iterable<string>
  /** The warnings that have just become true. */
  readonly warnings: Iterable<string>
}

export class MergedConfig {
  file: FileConfig
  settings: Settings
  #signingKey: StoredKey = "none"
  #targets = new Map<string, Merged>()
  #warnings: ReadonlyArray<string> = []

  /** It has no target until the first commit. */
  constructor(file: FileConfig) {
    this.file = file
    this.settings = settingsOf(file, [])
  }

  get targets(): ReadonlyMap<string, Merged> {
    return this.#targets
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
      for (const name of names) {
        const before = this.#targets.get(name)
        const override = overrides.has(name) ? overrides.get(name) : before?.override
        const isRead = override === before?.override && file.globals === this.file.globals
        const stored = isRead ? before?.stored : override?.(file.globals)
        const inFile = file.definitions.get(name)
        const { definition, faults } = yield* signed(
          stored ?? { definition: inFile?.on ? inFile : undefined, faults: NONE },
          signingKey
        )
        // A faulty target keeps its last good settings, unless it was stored anew: then those must send no more.
        const last = before?.running
        let running = definition
        if (faults.length > 0 && last) running = override === before.override ? last : (definition ?? asRouteOnly(last))
        // A target that did not change keeps its identity, by which its actor is left alone.
        const kept = before?.running?.target
        if (running && kept !== running.target && kept?.fingerprint === running.target.fingerprint) {
          running = { ...running, target: kept }
        }
        const merged = { override, stored, running, faults }
        targets.set(name, { ...merged, warnings: warningsOf(name, file, merged) })
        count += Number(running !== undefined) - Number(kept !== undefined)
      }
      return { file, signingKey, storeVersion, targets, count }
    })
  }

  /** `plan` must have been made since the last commit. `settings` stays the same object if nothing in it changed. */
  commit({ count, file, signingKey, storeVersion, targets }: Plan): Report {
    const pairs = Array.from(targets, ([name, after]) => ({ name, before: this.#targets.get(name), after }))
    const changes = sectionChanges(this.file, file)
    const warnings = sectionWarnings(file, count).map(line)
    const fresh = added(warnings, this.#warnings)

    // A new file gives the targets their order.
    if (file !== this.file) this.#targets = new Map()
    for (const { after, name } of pairs) {
      if (after.override || file.definitions.has(name)) this.#targets.set(name, after)
      else this.#targets.delete(name)
    }
    const sameSections = JSON.stringify(settingsOf(file, [])) === JSON.stringify(settingsOf(this.file, []))
    if (!sameSections || pairs.some(({ after, before }) => after.running?.target !== before?.running?.target)) {
      const running = []
      for (const merged of this.#targets.values()) if (merged.running) running.push(merged.running.target)
      this.settings = settingsOf(file, running, storeVersion)
    } else if (storeVersion !== this.settings.storeVersion) {
      this.settings = { ...this.settings, storeVersion }
    }
    this.file = file
    this.#signingKey = signingKey
    this.#warnings = warnings
    return {
      changes: lazily(changes, pairs, ({ after, before, name }) => targetChanges(name, before?.running, after.running)),
      warnings: lazily(fresh, pairs, ({ after, before }) =>
        // A process that sends nothing has no use for the secrets that it cannot read.
        !file.process.deliver && after.running?.target.routeOnly ? NONE : added(remarksOf(after), remarksOf(before))
      )
    }
  }
}

/** Every fault and warning of a plan that concerns all targets. */
export const problemsOf = ({ count, file, targets }: Plan): ReadonlyArray<Problem> => [
  ...sectionWarnings(file, count),
  ...[...targets.values()].flatMap(({ faults, warnings }) => [...faults, ...warnings])
]
