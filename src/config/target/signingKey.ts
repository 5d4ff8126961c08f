/** LUMEN's order for the key of the `webhooks` target: the variable that it names, then the stored key. */
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import { WEBHOOKS } from "./blocks.ts"
import type { Problem } from "../ConfigError.ts"
import { secretProblem } from "./credentials.ts"
import { asRouteOnly, type TargetDefinition, fingerprint } from "./definition.ts"
import { readVariable, unset } from "../file/references.ts"

/** `sealed` is a key that is stored, but that this process cannot open. */
export type StoredKey = Redacted.Redacted | "none" | "sealed"

export const takesSigningKey = ({ masked, target }: TargetDefinition): boolean =>
  masked.signing_key_env !== undefined ||
  (target.name === WEBHOOKS && target.secrets.length === 0 && target.format.secrets !== "none")

export const withSigningKey = (
  definition: TargetDefinition,
  stored: StoredKey
): Effect.Effect<TargetDefinition, Problem> =>
  Effect.gen(function* () {
    const { masked, path, target } = definition
    const variable = masked.signing_key_env
    const fail = (message: string) => Effect.fail({ path: `${path && `${path}.`}signing_key_env`, message })
    const fromVariable = variable === undefined ? undefined : yield* readVariable(variable)
    const fromStore = target.name === WEBHOOKS ? stored : "none"
    if (fromVariable === undefined && fromStore === "sealed") return asRouteOnly(definition)
    const key = fromVariable ?? (typeof fromStore === "string" ? undefined : Redacted.value(fromStore))
    if (key === undefined)
      return variable === undefined ? definition : yield* fail(`${unset(variable)}, or store a key`)
    const problem = secretProblem(target.format, key)
    if (problem !== undefined) return yield* fail(`the signing key ${problem}`)
    const signed = { ...target, secrets: [Redacted.make(key)], fingerprint: fingerprint(target.fingerprint, key) }
    return { ...definition, target: signed }
  })
