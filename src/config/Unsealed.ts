/** Reads a sealed target when it is used, and keeps the latest that were. */
import { Recent } from "../runtime/Recent.ts"
import type { Override, Sealed } from "./Plan.ts"
import type { TargetDefinition } from "./target/definition.ts"
import { faultLines, NONE } from "./warnings.ts"

const KEPT = 500

export class Unsealed {
  readonly #recent = new Recent<{ override: Override; globals: unknown; running: TargetDefinition }>(KEPT)
  readonly #warn: (line: string) => void

  constructor(warn: (line: string) => void) {
    this.#warn = warn
  }

  get(name: string, override: Override, globals: Sealed["globals"]): TargetDefinition {
    const known = this.#recent.get(name)
    if (known?.override === override && known.globals === globals) return known.running
    const { definition, faults } = override.read(globals[0])
    const earlier = faults.length > 0 ? globals.slice(1).map((each) => override.read(each)) : NONE
    const running = earlier.find((each) => each.faults.length === 0)?.definition ?? definition
    if (!running) throw new Error("A stored target has an outline, but cannot be read")
    faultLines(faults, running.target).forEach(this.#warn)
    this.#recent.set(name, { override, globals, running })
    return running
  }
}
