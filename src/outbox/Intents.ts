/** What waits to be committed. Once-only intents go first, and repeating ones are shed first. */
import Denque from "denque"
import type { Claim, Offer } from "./Offer.ts"

export interface Intent {
  /** Ascends in the order of arrival. */
  readonly number: number
  readonly content: Offer | Claim
  /** The request whose events stand or fall together. */
  readonly request?: { withdrawn: boolean }
}

export class Intents {
  readonly #first = new Denque<Intent>()
  readonly #last = new Denque<Intent>()

  get size(): number {
    return this.#first.length + this.#last.length
  }

  /** The lowest number that waits. */
  get oldest(): number {
    return Math.min(this.#first.peekFront()?.number ?? Infinity, this.#last.peekFront()?.number ?? Infinity)
  }

  add(intent: Intent, isUrgent: boolean): void {
    ;(isUrgent ? this.#first : this.#last).push(intent)
  }

  /** Takes out the newest repeating intent, to make room. */
  evict(): Intent | undefined {
    return this.#last.pop()
  }

  /** Takes about `count`: more if that keeps a request whole. */
  take(count: number): Array<Intent> {
    const taken: Array<Intent> = []
    for (let next = this.#first.peekFront(); next; next = this.#first.peekFront()) {
      if (taken.length >= count && (!next.request || next.request !== taken.at(-1)?.request)) break
      taken.push(next)
      this.#first.shift()
    }
    for (let next = this.#last.peekFront(); next && taken.length < count; next = this.#last.peekFront()) {
      taken.push(next)
      this.#last.shift()
    }
    return taken
  }
}
