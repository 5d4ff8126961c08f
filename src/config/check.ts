import * as Effect from "effect/Effect"
import * as Struct from "effect/Struct"
import type { Resolver } from "../network/Resolver.ts"
import type { ConfigOptions } from "./Config.ts"
import type { ConfigError, Problem } from "./ConfigError.ts"
import { load } from "./load.ts"
import { maskConfig } from "./masked.ts"
import { merge } from "./merge.ts"
import type { Overrides } from "./schema/process.ts"
import { openRows } from "../provisioning/rows.ts"
import type { Settings } from "./Settings.ts"
import type { MaskedConfig } from "../provisioning/StoredTargets.ts"

export interface Checked {
  readonly config: MaskedConfig
  readonly warnings: ReadonlyArray<Problem>
  /** Without the stored targets. */
  readonly settings: Settings
}

/** Validates a configuration, addresses included. It opens no store, so what a stored key could mend is a warning. */
export const checkConfig = (options: ConfigOptions & Overrides): Effect.Effect<Checked, ConfigError, Resolver> =>
  Effect.gen(function* () {
    const file = yield* load(options, options, { stamps: new Map() })
    const merged = yield* merge(file, openRows({ version: 0, values: new Map() }, file.commons, undefined))
    const warnings = [...merged.faults.map(Struct.pick("path", "message")), ...merged.warnings]
    return { config: maskConfig(merged), warnings, settings: merged.settings }
  })
