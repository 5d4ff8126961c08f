import * as Effect from "effect/Effect"
import { scopes, type SubjectScope } from "../events/Signal.ts"
import type { Explanation } from "../server/wire/budgets.ts"
import { get, type ServerInput } from "./client.ts"
import { print, printJson } from "./terminal.ts"

interface Input extends ServerInput {
  readonly id: string
  readonly scope?: SubjectScope
  readonly json: boolean
}

const isKnown = ({ reasons }: Explanation) => reasons.some(({ reason }) => reason !== "never_reported")

export const why = ({ id, json, scope, ...server }: Input): Effect.Effect<void, Error> =>
  Effect.gen(function* () {
    const all = yield* Effect.forEach(scope ? [scope] : scopes, (each) =>
      get<Explanation>(server, `admin/subjects/${each}/${encodeURIComponent(id)}`, "reasons")
    )
    const known = all.filter(isKnown)
    if (json) return yield* Effect.forEach(known.length > 0 ? known : all.slice(0, 1), printJson, { discard: true })
    if (known.length === 0) return yield* print(`No signal about ${id} has been reported.`)
    for (const explanation of known) {
      yield* print(`${explanation.scope} ${id}`)
      for (const { message, reason } of explanation.reasons) yield* print(`  ${reason.padEnd(13)}  ${message}`)
    }
  })
