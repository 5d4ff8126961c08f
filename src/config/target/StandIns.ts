/**
 * A whole target takes kilobytes, and most of a crowd of stored ones are idle. A stand-in holds only what routing and
 * dispatch ask of every target. Anything else, such as its address, makes it read the whole one, which stays a while.
 */
import type { Target } from "../Settings.ts"
import type { TargetDefinition } from "./definition.ts"

export interface Outline extends Pick<Target, "name" | "incarnation" | "tenant" | "filter"> {
  /** A target with the same events, format and policy. Many outlines share it. */
  readonly template: Target
}

/** The whole targets that were last used stay in two generations of this size. */
const KEPT = 1000

const DEFINITION = Symbol("definition")

class StandIn implements TargetDefinition {
  readonly target: Target
  readonly #whole: (standIn: StandIn) => TargetDefinition | undefined
  readonly read: () => TargetDefinition | undefined

  constructor(target: Target, read: StandIn["read"], whole: (standIn: StandIn) => TargetDefinition | undefined) {
    this.target = target
    this.read = read
    this.#whole = whole
  }

  get whole(): TargetDefinition {
    const whole = this.#whole(this)
    if (whole === undefined) throw new Error("A stored target has an outline, but cannot be read")
    return whole
  }

  get path(): string {
    return this.whole.path
  }

  get masked(): TargetDefinition["masked"] {
    return this.whole.masked
  }

  get credentials(): TargetDefinition["credentials"] {
    return this.whole.credentials
  }

  get inherited(): TargetDefinition["inherited"] {
    return this.whole.inherited
  }

  get choseEvents(): boolean {
    return this.whole.choseEvents
  }
}

/** Ends a stand-in target's chain of prototypes. Which keys a destination adds is its own matter, so all come here. */
const rest: object = new Proxy(
  {},
  { get: (_, key, target: { readonly [DEFINITION]: StandIn }) => Reflect.get(target[DEFINITION].whole.target, key) }
)

/** The keys in which a template differs from the targets that share it. */
const unshared = new Set([
  "name",
  "incarnation",
  "tenant",
  "filter",
  "fingerprint",
  "destination",
  "secrets",
  "routeOnly"
])

export class StandIns {
  #recent = new Map<StandIn, TargetDefinition | undefined>()
  #older = new Map<StandIn, TargetDefinition | undefined>()
  readonly #prototypes = new WeakMap<Target, object>()

  static has(definition: TargetDefinition | undefined): boolean {
    return definition instanceof StandIn
  }

  static whole(definition: TargetDefinition): TargetDefinition {
    return definition instanceof StandIn ? definition.whole : definition
  }

  make(
    { filter, incarnation, name, template, tenant }: Outline,
    read: () => TargetDefinition | undefined
  ): TargetDefinition {
    const target = Object.create(this.#prototypeOf(template))
    const standIn = new StandIn(target, read, this.#whole)
    Object.assign(target, { name, incarnation, tenant, filter })[DEFINITION] = standIn
    return standIn
  }

  #prototypeOf(template: Target): object {
    const known = this.#prototypes.get(template)
    if (known) return known
    const shared = Object.entries(template).filter(([key]) => !unshared.has(key))
    // The optional keys that are asked of every target are here even if unset, so that asking reads nothing.
    const unset = {
      name: "",
      incarnation: undefined,
      tenant: undefined,
      filter: undefined,
      once: undefined,
      batch: undefined,
      [DEFINITION]: undefined
    }
    const prototype = Object.setPrototypeOf({ ...unset, ...Object.fromEntries(shared) }, rest)
    this.#prototypes.set(template, prototype)
    return prototype
  }

  readonly #whole = (standIn: StandIn): TargetDefinition | undefined => {
    const recent = this.#recent.get(standIn)
    if (recent) return recent
    const whole = this.#older.get(standIn) ?? standIn.read()
    if (this.#recent.size >= KEPT) [this.#older, this.#recent] = [this.#recent, new Map()]
    this.#recent.set(standIn, whole)
    return whole
  }
}
