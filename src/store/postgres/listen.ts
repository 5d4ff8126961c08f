/** Hears of other replicas' changes, on a connection of its own that comes back when it is lost. */
import { Socket } from "node:net"
import * as Effect from "effect/Effect"
import type * as Redacted from "effect/Redacted"
import type * as Scope from "effect/Scope"
import Pg from "pg"
import * as Time from "../../runtime/Time.ts"
import { connectionConfig, ownsSession } from "./pool.ts"

export const CHANNEL = "tollbell"

const RECONNECT_MS = 1000
const POLL_MS = 250

/** Notifications whose payload is `self` are our own. Behind a pooler none would arrive, so there it polls. */
export const listen = (
  url: Redacted.Redacted,
  self: string,
  wake: () => void
): Effect.Effect<void, never, Scope.Scope> =>
  Effect.gen(function* () {
    const time = yield* Time.current

    const poll = (client: Pg.Client) => {
      let seen: unknown
      return Effect.tryPromise(() => client.query("SELECT revision FROM tollbell_state")).pipe(
        Effect.map(({ rows: [row] }) => {
          if (row?.revision !== seen) wake()
          seen = row?.revision
        }),
        Effect.zipRight(time.idle(POLL_MS)),
        Effect.forever
      )
    }

    const untilLost = Effect.gen(function* () {
      const socket = yield* Effect.acquireRelease(
        Effect.sync(() => new Socket().unref()),
        (socket) => Effect.sync(() => socket.destroy())
      )
      const client = yield* Effect.try(() => new Pg.Client({ ...connectionConfig(url), stream: () => socket }))
      const lost = new Promise<unknown>((resolve) => client.on("error", resolve).on("end", () => resolve("ended")))
      client.on("notification", ({ payload }) => payload !== self && wake())
      if (!(yield* Effect.tryPromise(() => client.connect().then(() => ownsSession(client)))))
        return yield* poll(client)
      yield* Effect.tryPromise(() => client.query(`LISTEN ${CHANNEL}`))
      // This covers whatever happened while nobody was listening.
      wake()
      yield* Effect.promise(() => lost)
    })

    yield* Effect.scoped(untilLost).pipe(
      Effect.ignore,
      Effect.zipRight(time.idle(RECONNECT_MS)),
      Effect.forever,
      Effect.interruptible,
      Effect.forkScoped
    )
  })
