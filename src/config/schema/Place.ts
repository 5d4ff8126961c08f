import type { Problem } from "../ConfigError.ts"

const MAX_PROBLEMS = 1000

interface Findings {
  readonly root: string
  readonly problems: Array<Problem>
  readonly rejected: Set<string>
}

// A slip of the keyboard can put a URL or a secret where a key belongs.
const quotable = (key: string): string => (/^[\w-]{1,32}$/.test(key) ? key : "<key>")

/** A position in a configuration. All places under one root gather their problems in one list. */
export class Place {
  readonly #findings: Findings
  readonly #parent: Place | undefined
  readonly #key: string | number

  private constructor(findings: Findings, key: string | number, parent?: Place) {
    this.#findings = findings
    this.#key = key
    this.#parent = parent
  }

  /** `name` stands for the root itself, and is no part of the paths below it. */
  static root(name: string): Place {
    return new Place({ root: name, problems: [], rejected: new Set() }, name)
  }

  at(key: string | number): Place {
    return new Place(this.#findings, key, this)
  }

  /** Spelt only when it is asked for: most places never have a problem. */
  get path(): string {
    if (this.#parent === undefined) return ""
    const [above, key] = [this.#parent.path, this.#key]
    return typeof key === "number" ? `${above}[${key}]` : `${above}${above === "" ? "" : "."}${quotable(key)}`
  }

  get problems(): ReadonlyArray<Problem> {
    return this.#findings.problems
  }

  /** More problems would go unlisted, so looking for them is wasted work. */
  get isFull(): boolean {
    return this.problems.length > MAX_PROBLEMS
  }

  problem(message: string): undefined {
    const { problems, root } = this.#findings
    if (this.isFull || this.#isRejected()) return
    problems.push(
      problems.length < MAX_PROBLEMS
        ? { path: this.path || root, message }
        : { path: root, message: `has more problems than these ${MAX_PROBLEMS}` }
    )
  }

  /** A problem that leaves no value here, so that whatever follows from its absence is not reported too. */
  reject(message: string): undefined {
    this.problem(message)
    if (!this.isFull) this.#findings.rejected.add(this.path)
  }

  #isRejected(): boolean {
    return this.#findings.rejected.has(this.path) || (this.#parent !== undefined && this.#parent.#isRejected())
  }
}
