import * as Effect from "effect/Effect"
import { dump } from "js-yaml"
import { checkConfig } from "../config/live.ts"
import type { ConfigError } from "../config/ConfigError.ts"
import { layerSystemResolver } from "../network/Resolver.ts"
import { serverOptions } from "./settings.ts"
import { counted, logAs, printBlock, printJson, remark } from "./terminal.ts"

interface Input {
  readonly config: string
  readonly json: boolean
}

/** Shows the file as `serve` would take it, which includes the retry defaults that go with a store. */
export const check = ({ config: file, json }: Input): Effect.Effect<void, ConfigError> =>
  Effect.gen(function* () {
    const { config, settings, warnings } = yield* Effect.tapError(checkConfig(serverOptions(file)), ({ problems }) =>
      json ? printJson({ valid: false, problems }) : Effect.void
    )
    if (json) return yield* printJson({ valid: true, warnings, config })
    yield* printBlock(dump(config, { noRefs: true, skipInvalid: true, lineWidth: -1 }))
    for (const { message, path } of warnings) yield* Effect.logWarning(`${path}: ${message}`)
    yield* remark(`${file} is valid, with ${counted(settings.targets.length, "target")} on.`)
  }).pipe(Effect.provide([layerSystemResolver, logAs("brief")]))
