import * as Effect from "effect/Effect"
import { scopes, type SubjectScope } from "../events/Signal.ts"
import type { Explanation } from "../server/wire/budgets.ts"
import { call, connectionLost, expect, type ServerInput } from "./client.ts"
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
      call(server, `admin/subjects/${each}/${encodeURIComponent(id)}`).pipe(
        Effect.flatMap((response) => Effect.tryPromise({ try: () => response.text(), catch: () => connectionLost })),
        Effect.flatMap((text) => expect<Explanation>(text, "reasons"))
      )
    )
    if (!json && !all.some(isKnown)) return yield* print(`No signal about ${id} has been reported.`)
    for (const explanation of all.some(isKnown) ? all.filter(isKnown) : all.slice(0, 1)) {
      yield* json ? printJson(explanation) : print(`${explanation.scope} ${id}`)
      for (const { message, reason } of json ? [] : explanation.reasons)
        yield* print(`  ${reason.padEnd(13)}  ${message}`)
    }
  })
