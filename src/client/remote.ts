/** The client as a `Notifier`. */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import * as Runtime from "effect/Runtime"
import type * as Scope from "effect/Scope"
import { type ConfigError, configError } from "../config/ConfigError.ts"
import type { Stats } from "../events/History.ts"
import type { SignalMethods } from "../events/Signal.ts"
import { StoreError } from "../store/Store.ts"
import { type ClientOptions, createClient, type ServerError } from "./Client.ts"

export interface RemoteOptions extends Omit<ClientOptions, "token" | "log"> {
  readonly token: string | Redacted.Redacted
}

export interface Remote {
  readonly signals: SignalMethods<void>
  readonly persisted: (deadline?: Duration.DurationInput) => Effect.Effect<void, StoreError>
  readonly stats: () => Stats
}

const reasons: Readonly<Record<ServerError["reason"], StoreError["reason"]>> = {
  unreachable: "unreachable",
  misconfigured: "failed",
  dropped: "full",
  closed: "failed"
}

/** Closing the scope closes the client. */
export const makeRemote = ({ token, ...options }: RemoteOptions): Effect.Effect<Remote, ConfigError, Scope.Scope> =>
  Effect.gen(function* () {
    const runFork = Runtime.runFork(yield* Effect.runtime())
    const open = Effect.try({
      try: () =>
        createClient({
          ...options,
          token: Redacted.isRedacted(token) ? Redacted.value(token) : token,
          log: ({ message }) => runFork(Effect.logWarning(message))
        }),
      catch: (error) => configError("layerRemote", (error as TypeError).message)
    })
    const {
      close: _,
      persisted,
      stats,
      ...signals
    } = yield* Effect.acquireRelease(open, ({ close }) => Effect.promise(close))
    return {
      signals,
      persisted: (deadline) =>
        Effect.tryPromise({
          try: () => persisted(deadline === undefined ? undefined : Duration.toMillis(deadline)),
          catch: (error) => {
            const { message, reason } = error as ServerError
            return new StoreError({ reason: reasons[reason], message })
          }
        }),
      stats: () => {
        const { dropped, malformed, merged } = stats()
        return { targets: {}, malformed, coalesced: merged, evicted: dropped }
      }
    }
  })
