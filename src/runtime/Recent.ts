/** Remembers at least the last `capacity` entries that were set, and at most twice as many. */
export class Recent<A> {
  readonly #capacity: number
  #newer = new Map<string, A>()
  #older = new Map<string, A>()

  constructor(capacity: number) {
    this.#capacity = capacity
  }

  get(key: string): A | undefined {
    return (this.#newer.has(key) ? this.#newer : this.#older).get(key)
  }

  set(key: string, value: A): void {
    if (this.#newer.size >= this.#capacity) [this.#older, this.#newer] = [this.#newer, new Map()]
    this.#newer.set(key, value)
  }
}
