import type { Kind } from "../events/Event.ts"
import type { Run } from "./Store.ts"

/** Gathers a batch's new ids into its receipt. */
export class Runs {
  readonly all: Array<Run> = []
  readonly #ids = { once: new Map<string, Array<number>>(), repeating: new Map<string, Array<number>>() }

  /** `tail` counts only with a queue's first id. */
  add(target: string, kind: Kind, id: number, tail: number): void {
    if (this.#ids[kind].get(target)?.push(id)) return
    const ids = [id]
    this.#ids[kind].set(target, ids)
    this.all.push({ target, kind, after: tail, ids })
  }
}
