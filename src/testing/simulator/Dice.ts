import { PCGRandom } from "effect/Utils"

/** Every choice of a run comes from its seed, through one of these. */
export class Dice {
  readonly #random: PCGRandom
  readonly #seed: number

  /** Each `stream` of one seed is a sequence of its own. */
  constructor(seed: number, stream: number) {
    this.#seed = seed
    this.#random = new PCGRandom(Math.floor(seed / 2 ** 32) + stream, seed >>> 0, 0, 2 * stream + 1)
    // The generator's first outputs are alike for seeds that are close.
    for (let warming = 0; warming < 4; warming++) this.#random.number()
  }

  /** Another sequence of the same seed, whose use leaves this one's choices as they are. */
  stream(stream: number): Dice {
    return new Dice(this.#seed, stream)
  }

  /** Both ends included. */
  between(least: number, most: number): number {
    return least + Math.floor(this.#random.number() * (most - least + 1))
  }

  /** From 0 to `most`, with every order of magnitude as likely as the next. */
  upTo(most: number): number {
    return Math.floor((most + 2) ** this.#random.number()) - 1
  }

  chance(probability: number): boolean {
    return this.#random.number() < probability
  }

  pick<const A>(choices: ReadonlyArray<A>): A {
    const choice = choices[this.between(0, choices.length - 1)]
    if (choice === undefined) throw new RangeError("There is nothing to pick from.")
    return choice
  }

  /** At least one. */
  some<const A>(choices: ReadonlyArray<A>, probability: number): ReadonlyArray<A> {
    const chosen = choices.filter(() => this.chance(probability))
    return chosen.length > 0 ? chosen : [this.pick(choices)]
  }

  several<A>(least: number, most: number, make: (index: number) => A): Array<A> {
    return Array.from({ length: this.between(least, most) }, (_, index) => make(index))
  }
}
