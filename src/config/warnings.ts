/** What is allowed, but is probably not what was meant. */
import type { Problem } from "./ConfigError.ts"
import { isSection } from "./schema/decode.ts"
import type { TargetDefinition } from "./target/definition.ts"
import { obstacle } from "./target/subscription.ts"
import { nearest } from "./schema/suggest.ts"
import { spellPercent } from "./schema/values.ts"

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
    const likely = /^[\w-]+$/.test(key) ? nearest(key, absent, 1) : undefined
    return likely === undefined ? [] : { path: key, message: `is ignored: did you mean ${likely}?` }
  })
}

/** Warns of events that can never reach a target. Of a format's default events, only if that is true of them all. */
export const subscriptionWarnings = (
  { choseEvents, target }: TargetDefinition,
  alertsOn: boolean
): ReadonlyArray<Problem> => {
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
