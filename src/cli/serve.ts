import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import { Config } from "../config/Config.ts"
import { logRefusedReload } from "../config/ConfigError.ts"
import { originOf } from "../network/address.ts"
import { Notifier } from "../Notifier.ts"
import { serve as serveRoutes } from "../server/standalone.ts"
import { otlpExport } from "../telemetry/otlp.ts"
import { ensureKeyFile } from "./keyFile.ts"
import { processSettings, serverOptions } from "./settings.ts"
import { stopSignal } from "./stop.ts"
import { logAs } from "./terminal.ts"

interface Input {
  readonly config?: string
  readonly port?: number
  readonly store?: string
  readonly json: boolean
}

const reloadOnHangUp: Effect.Effect<void, never, Config | Scope.Scope> = Effect.gen(function* () {
  const config = yield* Config
  const runFork = yield* FiberSet.makeRuntime()
  const reload = Effect.catchAll(config.reload(), logRefusedReload)
  // The listener stays, so that a SIGHUP during the drain does not end the process.
  process.on("SIGHUP", () => void runFork(reload))
})

export const serve = ({ config, json, port, store }: Input): Effect.Effect<void, Error> =>
  Effect.gen(function* () {
    const stopped = yield* stopSignal
    const options = { ...serverOptions(config), port, store }
    // The pipeline reports the file's faults, all at once.
    const { otlp } = yield* processSettings(options, [])
    const telemetry = yield* otlpExport(otlp, process.env)
    const pipeline = Layer.provide(Notifier.layer({ ...options, masterKey: ensureKeyFile }), telemetry ?? Layer.empty)

    // Scopes close from the inside out: first the socket, then the pipeline with its drain, then the exporters.
    yield* Effect.gen(function* () {
      yield* reloadOnHangUp
      const address = yield* serveRoutes({ otlp: telemetry !== undefined })
      yield* Effect.logInfo(`Listening on ${originOf(address)}`)
      yield* stopped
      yield* Effect.logInfo("Stopping; a second signal ends the process at once")
    }).pipe(Effect.scoped, Effect.provide(pipeline))
    yield* Effect.logInfo("Stopped")
  }).pipe(Effect.scoped, Effect.provide(logAs(json ? "json" : "timed")))
