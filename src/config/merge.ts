/** Lays the stored targets over the file's, and makes `Settings` of the result. */
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import { WEBHOOKS } from "./target/blocks.ts"
import type { Problem } from "./ConfigError.ts"
import type { Entry } from "./target/Entry.ts"
import type { Loaded } from "./load.ts"
import type { Stored } from "../provisioning/rows.ts"
import type { Settings } from "./Settings.ts"
import { takesSigningKey, withSigningKey } from "./target/signingKey.ts"
import { subscriptionWarnings, targetPath } from "./warnings.ts"

/** Why a target cannot run as it is now written. It keeps its last good settings, if it has any. */
export interface Fault extends Problem {
  readonly target: string
  readonly stored: boolean
}

export interface Merged {
  readonly file: Loaded
  readonly stored: Stored
  /** The targets that are on, by name. */
  readonly live: ReadonlyMap<string, Entry>
  readonly settings: Settings
  readonly faults: ReadonlyArray<Fault>
  readonly warnings: ReadonlyArray<Problem>
}

const warningsOf = (file: Loaded, stored: Stored, live: ReadonlyMap<string, Entry>): ReadonlyArray<Problem> => {
  const warnings = [...file.warnings]
  if (file.on.notifications && live.size === 0) {
    warnings.push({ path: "notifications", message: "is enabled but has no target, so nothing will be sent" })
  }
  for (const [name, { section }] of file.entries) {
    if (!file.on[section] || !stored.targets.has(name)) continue
    const fate = live.has(name) ? "replaced" : "deleted"
    warnings.push({
      path: targetPath(name),
      message: `was ${fate} through the API, so the file's settings are not used`
    })
  }
  const webhooks = live.get(WEBHOOKS)
  if (webhooks !== undefined && takesSigningKey(webhooks) && webhooks.target.secrets.length === 0) {
    const message = "deliveries are UNSIGNED, so anyone can forge them: set signing_key_env, or store a signing key"
    warnings.push({ path: WEBHOOKS, message })
  }
  return warnings.concat([...live.values()].flatMap((entry) => subscriptionWarnings(entry, file.on.alerts)))
}

export const merge = (file: Loaded, stored: Stored, before?: Merged): Effect.Effect<Merged> =>
  Effect.gen(function* () {
    const live = new Map<string, Entry>()
    const faults: Array<Fault> = []
    const set = (name: string, entry: Entry | undefined): unknown => (entry ? live.set(name, entry) : live.delete(name))
    const fault = (name: string, problems: ReadonlyArray<Problem>): void => {
      faults.push(...problems.map((problem) => ({ ...problem, target: name, stored: stored.targets.has(name) })))
      set(name, before?.live.get(name))
    }

    for (const [name, entry] of file.entries) if (file.on[entry.section]) live.set(name, entry)
    for (const [name, { entry }] of stored.targets) {
      Either.match(entry, { onLeft: (problems) => fault(name, problems), onRight: (opened) => set(name, opened) })
    }
    for (const entry of [...live.values()].filter(takesSigningKey)) {
      const { name } = entry.target
      if (entry === before?.live.get(name) && faults.some(({ target }) => target === name)) continue
      const signed = yield* Effect.either(Effect.flatMap(stored.signingKey, (key) => withSigningKey(entry, key)))
      Either.match(signed, { onLeft: (problem) => fault(name, [problem]), onRight: (result) => set(name, result) })
    }
    for (const [name, entry] of live) {
      const kept = before?.live.get(name)?.target
      if (kept !== entry.target && kept?.fingerprint === entry.target.fingerprint)
        live.set(name, { ...entry, target: kept })
    }

    const settings: Settings = {
      enabled: file.on.notifications || file.on.alerts || live.size > 0,
      ...file.general,
      targets: Array.from(live.values(), ({ target }) => target),
      ...(file.on.alerts && { alerts: file.alerts }),
      process: file.process
    }
    const unchanged = before !== undefined && sameSettings(before.settings, settings)
    const warnings = warningsOf(file, stored, live)
    return { file, stored, live, settings: unchanged ? before.settings : settings, faults, warnings }
  })

const sameSettings = ({ targets: before, ...a }: Settings, { targets: after, ...b }: Settings): boolean =>
  JSON.stringify(a) === JSON.stringify(b) &&
  before.length === after.length &&
  new Set([...before, ...after]).size === after.length
