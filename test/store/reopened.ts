/** For the tests that run a notifier on a store which an earlier release wrote. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { Admin, Notifier, Transport } from "../../src/index.ts"
import { eventIds } from "./fixtures.ts"

export const recording = () => {
  const sent: Array<{ target: string; headers: Record<string, string>; body: string }> = []
  const transport = Layer.succeed(Transport, {
    open: ({ name }) =>
      Effect.succeed({
        post: ({ body, headers }) =>
          Effect.sync(() => {
            sent.push({ target: name, headers, body: Buffer.from(body).toString() })
            return { _tag: "Answered", status: 204 } as const
          })
      })
  })
  return { sent, transport, sentTo: (name: string) => sent.filter(({ target }) => target === name) }
}

export const idsOf = (target: string, state: "delivered" | "dead") =>
  Effect.map(
    Effect.flatMap(Admin, (admin) => admin.deliveries({ target, state }, { limit: 99 })),
    (found) => eventIds(found).toSorted()
  )

/** Each release's scene had these. */
export const repeatRefusals = Effect.gen(function* () {
  const notifier = yield* Notifier
  yield* notifier.budgetRefused({
    scope: "team",
    id: "acme",
    spent: 10,
    limit: 10,
    unit: "tokens",
    window: "day"
  })
  yield* notifier.rateLimited({ keyId: "monthly", team: "acme", limitType: "rpm" })
})
