/** A change to the live configuration, and how each target would stand after it. */
import type * as Arr from "effect/Array"
import type { Problem } from "./ConfigError.ts"
import type { FileConfig } from "./load.ts"
import type { Route } from "./Settings.ts"
import type { Globals, TargetDefinition } from "./target/definition.ts"
import type { StoredKey } from "./target/signingKey.ts"
import type { Outlined } from "./warnings.ts"

/** With `faults`, `definition` is only fit to route to. With neither, the file's target of that name is off. */
export interface Resolved {
  readonly definition?: TargetDefinition | undefined
  readonly faults: ReadonlyArray<Problem>
}

/** A stored target, read under the file's shared settings. */
export interface Override {
  /** `grantor` is the file's target of that name, if it may reach private networks. */
  readonly read: (globals: Globals, grantor?: TargetDefinition) => Resolved
  /** Far quicker than `read`, and nothing if it takes `read` to tell how the target stands. */
  readonly outline: (globals: Globals) => Outlined | undefined
}

export interface Change {
  readonly file?: FileConfig
  /** By target name. `undefined` takes an override away. */
  readonly overrides?: ReadonlyMap<string, Override | undefined>
  readonly signingKey?: StoredKey
  readonly storeVersion?: number
}

/** A stored target whose outline is all that has been read. */
export interface Sealed extends Outlined {
  readonly target: Route
  /** The present shared settings and then earlier ones, so that a faulty target can keep its last good ones. */
  readonly globals: Arr.NonEmptyReadonlyArray<Globals>
}

/** How one target name stands. */
export interface Merged {
  readonly override: Override | undefined
  /** Undefined while the target is off. */
  readonly route: Route | undefined
  /** What it runs as. Left out for a stored target that is still sealed: `definitionOf` reads that. */
  readonly running?: TargetDefinition | undefined
  readonly sealed?: Sealed
  /** Why it cannot run as it is now written. */
  readonly faults: ReadonlyArray<Problem>
  readonly warnings: ReadonlyArray<Problem>
}

export interface Plan {
  readonly file: FileConfig
  readonly signingKey: StoredKey
  readonly storeVersion: number
  /** The names that the change concerns. */
  readonly targets: ReadonlyMap<string, Merged>
  /** How many targets would be on. */
  readonly count: number
}
