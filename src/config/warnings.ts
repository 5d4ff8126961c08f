/** What is allowed, but is probably not what was meant, and the lines in which the log says so. */
import { subjectLists } from "../events/Signal.ts"
import type { Problem } from "./ConfigError.ts"
import type { FileConfig } from "./load.ts"
import { isSection } from "./schema/decode.ts"
import { WEBHOOKS } from "./target/blocks.ts"
import type { Outline } from "./Settings.ts"
import type { TargetDefinition } from "./target/definition.ts"
import { takesSigningKey } from "./target/signingKey.ts"
import { obstacle } from "./target/subscription.ts"
import { nearest } from "./schema/suggest.ts"
import { spellPercent } from "./schema/thresholds.ts"

export const targetPath = (name: string): string => `target ${JSON.stringify(name)}`

const equivalentTarget = (block: unknown): string => {
  const { thresholds, timeout, webhook_url_ref: reference } = isSection(block) ? block : {}
  const { env, file } = isSection(reference) ? reference : {}
  const url = typeof file === "string" && /^[\w./-]+$/.test(file) ? { file } : { env: "BUDGET_WEBHOOK_URL" }
  const fractions = Array.isArray(thresholds) ? thresholds.slice(0, 100) : [0.8, 1]
  return JSON.stringify({
    name: "budget-alerts",
    format: "inferplane",
    url: typeof env === "string" && /^[A-Z][A-Z\d_]*$/.test(env) ? { env } : url,
    thresholds: fractions
      .filter((fraction) => typeof fraction === "number" || typeof fraction === "string")
      .map((fraction) => Number((Number(fraction) * 100).toPrecision(12)))
      .filter(Number.isFinite)
      .map(spellPercent),
    ...(typeof timeout === "string" && /^\d+m?s$/.test(timeout) && { timeout })
  })
}

/** One that has lost its indentation leaves its target open to every customer's events. */
const isSubjectFilter = (key: string, value: unknown): boolean =>
  subjectLists.some((list) => list === key) && Array.isArray(value) && value.some((id) => typeof id === "string")

/** Top-level keys belong to the host unless they are among `sections`, so a misspelt one is only a warning. */
export const hostKeyWarnings = (
  input: Readonly<Record<string, unknown>>,
  sections: ReadonlyArray<string>
): ReadonlyArray<Problem> => {
  const absent = sections.filter((section) => !(section in input))
  return Object.keys(input).flatMap((key) => {
    if (sections.includes(key)) {
      return input[key] === null ? { path: key, message: "is empty, so it does nothing: indent its keys under it" } : []
    }
    if (key === "budget_alerts") {
      const mend = `enable notifications and add this to its targets: ${equivalentTarget(input[key])}`
      return { path: key, message: `is not read: ${mend}` }
    }
    if (isSubjectFilter(key, input[key])) {
      return { path: key, message: "is ignored: if it is a target's subject filter, indent it under that target" }
    }
    const likely = /^[\w-]+$/.test(key) ? nearest(key, absent, 1) : undefined
    return likely === undefined ? [] : { path: key, message: `is ignored: did you mean ${likely}?` }
  })
}

/** As much of a definition as a stored target shows while it is sealed. */
export interface Outlined extends Pick<TargetDefinition, "choseEvents"> {
  readonly target: Outline
}

/** Warns of events that can never reach a target. Of a format's default events, only if that is true of them all. */
const subscriptionWarnings = ({ choseEvents, target }: Outlined, alertsOn: boolean): ReadonlyArray<Problem> => {
  const blocked = [...target.events].flatMap((name) => {
    const why = obstacle(name, target, alertsOn)
    return why === undefined ? [] : { name, why }
  })
  if (!choseEvents && blocked.length < target.events.size) return []
  return [...new Set(blocked.map(({ why }) => why))].map((cause) => {
    const names = blocked.filter(({ why }) => why === cause).map(({ name }) => name)
    return { path: targetPath(target.name), message: `nothing can trigger ${names.join(", ")}, because ${cause}` }
  })
}

/** One list for all that have nothing to say, since there may be 100,000 of them. */
export const NONE: ReadonlyArray<never> = []

export const targetWarnings = (
  name: string,
  file: FileConfig,
  running: Outlined | undefined,
  isStored: boolean
): ReadonlyArray<Problem> => {
  const warnings = running ? subscriptionWarnings(running, file.on.alerts) : NONE
  if (!isStored || !file.definitions.get(name)?.on) return warnings.length > 0 ? warnings : NONE
  const message = `was ${running ? "replaced" : "deleted"} through the API, so the file's settings are not used`
  return [...warnings, { path: targetPath(name), message }]
}

export const signingWarnings = (running: TargetDefinition | undefined): ReadonlyArray<Problem> => {
  if (running?.target.name !== WEBHOOKS) return NONE
  if (running.target.routeOnly) {
    const message = "signs with a stored key that this process cannot open, so its events are left to one that can"
    return [{ path: targetPath(WEBHOOKS), message }]
  }
  const message = "deliveries are UNSIGNED, so anyone can forge them: set signing_key_env, or store a signing key"
  return takesSigningKey(running) && running.target.secrets.length === 0 ? [{ path: WEBHOOKS, message }] : NONE
}

export const sectionWarnings = (file: FileConfig, targetCount: number): ReadonlyArray<Problem> =>
  file.on.notifications && targetCount === 0
    ? [
        ...file.warnings,
        { path: "notifications", message: "is enabled but has no target, so nothing is sent until one is added" }
      ]
    : file.warnings

export const logLine = ({ message, path }: Problem): string => `${path}: ${message}`

export const faultLines = (faults: ReadonlyArray<Problem>, running: Outline | undefined): ReadonlyArray<string> => {
  if (!running) return faults.map((fault) => `${logLine(fault)} (the target is off)`)
  const fate = running.routeOnly ? "its events are stored, for another process to send" : "the target stays as it was"
  return faults.map((fault) => `${logLine(fault)} (${fate})`)
}
