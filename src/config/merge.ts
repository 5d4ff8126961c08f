/**
 * Lays stored targets over the file's, and makes `Settings` of the result. A change is planned first, which alters
 * nothing, and then committed. Only the targets that it names are worked out again, unless the file changed.
 */
import { isDeepStrictEqual } from "node:util"
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import { constVoid } from "effect/Function"
import { type Committed, reportOf } from "./Committed.ts"
import type { FileConfig } from "./load.ts"
import { sectionChanges } from "./masked.ts"
import type { Change, Merged, Override, Plan, Resolved, Sealed } from "./Plan.ts"
import type { Route, Settings, Target } from "./Settings.ts"
import { WEBHOOKS } from "./target/blocks.ts"
import { asRouteOnly, type Globals, type TargetDefinition } from "./target/definition.ts"
import { type StoredKey, takesSigningKey, withSigningKey } from "./target/signingKey.ts"
import { Unsealed } from "./Unsealed.ts"
import { logLine, NONE, sectionWarnings, signingWarnings, targetWarnings } from "./warnings.ts"

/** How far back a sealed target looks for shared settings that it can run under. */
const GLOBALS_KEPT = 16

const signed = (resolved: Resolved, key: StoredKey): Effect.Effect<Resolved> => {
  const { definition } = resolved
  const canSend = definition && !definition.target.routeOnly
  if (!canSend || !takesSigningKey(definition)) return Effect.succeed(resolved)
  return Effect.match(withSigningKey(definition, key), {
    onSuccess: (withKey) => ({ definition: withKey, faults: NONE }),
    onFailure: (fault) => ({ definition: asRouteOnly(definition), faults: [fault] })
  })
}

const grantorIn = ({ definitions }: FileConfig, name: string): TargetDefinition | undefined => {
  const definition = definitions.get(name)
  return definition?.masked.allow_private_network ? definition : undefined
}

/** Only the route says so. The definition keeps its secrets, so that this process can still change a stored target. */
const asDelivered = <Given extends Route>({ process }: FileConfig, route: Given): Given =>
  process.deliver ? route : { ...route, routeOnly: true }

const isSameTarget = (one: Target, other: Target): boolean =>
  one.fingerprint === other.fingerprint &&
  one.timeZone === other.timeZone &&
  one.ownEvents.join() === other.ownEvents.join()

const settingsOf = (file: FileConfig, targets: Settings["targets"], storeVersion = 0): Settings => ({
  enabled: file.on.notifications || file.on.alerts || targets.length > 0,
  ...file.general,
  wording: file.wording,
  eventTypes: file.globals.eventTypes,
  targets,
  ...(file.on.alerts && { alerts: file.alerts }),
  process: file.process,
  storeVersion
})

/** Up to this many changes are patched into a copy of the list, which is far quicker than listing all targets again. */
const FEW_CHANGES = 16

const swapped = (targets: ReadonlyArray<Route>, before?: Route, after?: Route): ReadonlyArray<Route> => {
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
  readonly #unsealed: Unsealed

  /** It has no target until the first commit. `warn` hears of the faults that show only once a target is unsealed. */
  constructor(file: FileConfig, warn: (line: string) => void = constVoid) {
    this.#unsealed = new Unsealed((line) => {
      if (this.file.process.deliver) warn(line)
    })
    this.file = file
    this.settings = settingsOf(file, [])
  }

  get hasSigningKey(): boolean {
    return this.#signingKey !== "none"
  }

  get targets(): ReadonlyMap<string, Merged> {
    return this.#targets
  }

  /** Undefined while the target is off. */
  definitionOf(name: string): TargetDefinition | undefined {
    return this.#definition(name, this.#targets.get(name))
  }

  #definition(name: string, merged: Merged | undefined): TargetDefinition | undefined {
    return merged?.sealed && merged.override
      ? this.#unsealed.get(name, merged.override, merged.sealed.globals)
      : merged?.running
  }

  #sealed(name: string, override: Override, file: FileConfig, globals: Sealed["globals"]): Merged | undefined {
    if (grantorIn(file, name)) return undefined
    const before = this.#targets.get(name)
    const isSame = before?.override === override && file.globals === this.file.globals
    const outlined = name === WEBHOOKS || isSame ? undefined : override.outline(file.globals)
    const unseal = (): Target => asDelivered(this.file, this.#unsealed.get(name, override, globals).target)
    // A spread would give each route a hidden class of its own, which is a fifth of all that an idle target takes.
    const sealed = outlined
      ? {
          choseEvents: outlined.choseEvents,
          globals,
          target: asDelivered(file, Object.assign(outlined.target, { unseal }))
        }
      : isSame && before.sealed
    if (!sealed) return undefined
    return { override, route: sealed.target, sealed, faults: NONE, warnings: targetWarnings(name, file, sealed, true) }
  }

  #whole(name: string, override: Override | undefined, file: FileConfig, key: StoredKey): Effect.Effect<Merged> {
    const before = this.#targets.get(name)
    const inFile = file.definitions.get(name)
    const resolved = override?.read(file.globals, grantorIn(file, name)) ?? {
      definition: inFile?.on ? inFile : undefined,
      faults: NONE
    }
    return Effect.map(signed(resolved, key), ({ definition, faults }) => {
      // A faulty target keeps its last good settings, unless it was stored anew: then those must send no more.
      const last = faults.length > 0 ? this.#definition(name, before) : undefined
      let running = definition
      if (last) running = override === before?.override ? last : (definition ?? asRouteOnly(last))
      // A target that did not change keeps its identity, by which its actor is left alone.
      const kept = before?.running?.target
      if (running && kept && isSameTarget(kept, running.target)) running = { ...running, target: kept }
      const route = running?.target === kept && kept ? before?.route : running && asDelivered(file, running.target)
      const ofSigning = faults.length > 0 ? NONE : signingWarnings(running)
      const warnings = [...targetWarnings(name, file, running, override !== undefined), ...ofSigning]
      return { override, route, running, faults, warnings }
    })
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
      const present = Arr.of(file.globals)
      const history = Arr.prepend(this.#globals, file.globals)
      for (const name of names) {
        const before = this.#targets.get(name)
        const override = overrides.has(name) ? overrides.get(name) : before?.override
        const globals = override === before?.override ? history : present
        const merged =
          (override && this.#sealed(name, override, file, globals)) ??
          (yield* this.#whole(name, override, file, signingKey))
        targets.set(name, merged)
        count += Number(merged.route !== undefined) - Number(before?.route !== undefined)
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
    const sameSections =
      JSON.stringify(settingsOf(file, [])) === JSON.stringify(settingsOf(this.file, [])) &&
      isDeepStrictEqual(file.globals.eventTypes, this.file.globals.eventTypes)
    const changed = pairs.filter(({ after, before }) => after.route !== before?.route)
    const isOfFile = file !== this.file || this.#globals.length === 0
    if (!isOfFile && changed.length > 0 && changed.length <= FEW_CHANGES) {
      const running = changed.reduce(
        (all, { after, before }) => swapped(all, before?.route, after.route),
        this.settings.targets
      )
      this.settings = settingsOf(file, running, storeVersion)
    } else if (!sameSections || changed.length > 0) {
      const running = [...this.#targets.values()].flatMap((merged) => merged.route ?? [])
      this.settings = settingsOf(file, running, storeVersion)
    } else if (storeVersion !== this.settings.storeVersion) {
      this.settings = { ...this.settings, storeVersion }
    }
    if (file.globals !== this.#globals[0]) this.#globals = [file.globals, ...this.#globals].slice(0, GLOBALS_KEPT)
    this.file = file
    this.#signingKey = signingKey
    this.#warnings = warnings
    const definitionOf = (name: string, merged: Merged | undefined) => this.#definition(name, merged)
    return reportOf({ file, isOfFile, sections: changes, fresh, pairs, changed, definitionOf })
  }
}
