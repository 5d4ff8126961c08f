/**
 * A target under one set of settings, whether or not it has an actor now. Without one it keeps only the target's
 * pause, health and waits, and the first delivery wakes it, or waits here while a crowd of others wakes first.
 */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import type { Target } from "../config/Settings.ts"
import type { Kind } from "../events/Event.ts"
import type { Time } from "../runtime/Time.ts"
import { type QueuedDelivery, Topics } from "./Backlog.ts"
import { type Health, healthOf, type Observed, type PauseReason } from "./Health.ts"
import { Pacing, type Waits } from "./Pacing.ts"
import type { TargetActor } from "./TargetActor.ts"

interface Host {
  readonly time: Time
  /** Has `start` called at once. */
  readonly wake: (handle: TargetHandle) => void
  /** Whether its actor would only wait for a sender. If so, the host wakes it once that is over. */
  readonly putsOff: (handle: TargetHandle) => boolean
}

const NO_DELIVERIES: TargetActor["deliveries"] = new Map()
const UNTRIED = healthOf({ failuresInARow: 0 }, 0, { inFlight: 0 })

export class TargetHandle implements TargetActor {
  readonly target: Target
  /** What it shares with other handles of its name, or of its receiver. Left out until it is needed. */
  topics: Topics | undefined = undefined
  waits: Waits | undefined = undefined
  /** Whether it has been offered a delivery since this was last cleared. */
  isInUse = false

  readonly #host: Host
  #actor: TargetActor | undefined = undefined
  #scope: Scope.CloseableScope | undefined = undefined
  /** Its state while it has no actor. Left out for a target to which nothing has happened. */
  #pacing: Pacing | undefined = undefined
  /** The deliveries that wait for it to wake. */
  #parked: Map<number, QueuedDelivery> | undefined = undefined

  constructor(target: Target, host: Host) {
    this.target = target
    this.#host = host
  }

  get isAwake(): boolean {
    return this.#actor !== undefined
  }

  start(make: (topics: Topics, waits: Waits) => Effect.Effect<TargetActor, never, Scope.Scope>): Effect.Effect<void> {
    return Effect.gen(this, function* () {
      this.#scope = yield* Scope.make()
      const actor = yield* Scope.extend(make((this.topics ??= new Topics()), this.#waits), this.#scope)
      if (this.#pacing) actor.takeOver(this.#pacing.observed)
      if (this.#pacing?.pause) actor.pause(this.#pacing.pause)
      for (const delivery of this.#parked?.values() ?? []) actor.offer(delivery, true)
      this.#actor = actor
      this.#pacing = this.#parked = undefined
    })
  }

  /** Drains its actor, which answers for it to the end. */
  close(): Effect.Effect<void> {
    return this.#scope ? Scope.close(this.#scope, Exit.void) : Effect.void
  }

  /** Lets go of an actor that holds nothing. The effect closes it. */
  sleep(): Effect.Effect<void> {
    const closing = this.close()
    const health = this.health()
    this.#actor = this.#scope = undefined
    this.takeOver(health)
    this.pause(health.pause)
    return closing
  }

  get #waits(): Waits {
    return (this.waits ??= { throttledUntil: -Infinity, nextStartAt: -Infinity })
  }

  get #asleep(): Pacing {
    return (this.#pacing ??= new Pacing(this.target, this.#waits))
  }

  get deliveries(): TargetActor["deliveries"] {
    return this.#actor?.deliveries ?? this.#parked ?? NO_DELIVERIES
  }

  inFlight(): ReturnType<TargetActor["inFlight"]> {
    return this.#actor?.inFlight() ?? []
  }

  room(kind: Kind): number {
    return this.#actor?.room(kind) ?? ((kind === "once" && this.target.once) || this.target).maxQueue
  }

  offer(delivery: QueuedDelivery, force?: boolean): boolean {
    this.isInUse = true
    if (!this.#actor && !force && this.#park(delivery)) return true
    if (!this.#actor) this.#host.wake(this)
    return this.#actor?.offer(delivery, force) ?? false
  }

  /** Only an actor can tell whether a queue is full, so this takes no more than fit in either. */
  #park(delivery: QueuedDelivery): boolean {
    const fits = this.deliveries.size < Math.min(this.room("once"), this.room("repeating"))
    if (!fits || !this.#host.putsOff(this)) return false
    // A successor must find these, to stay behind what is parked.
    this.topics ??= new Topics()
    this.waits ??= this.#waits
    this.#parked = (this.#parked ?? new Map()).set(delivery.id, delivery)
    return true
  }

  abandon(id: number): boolean {
    if (this.#parked?.has(id)) this.#host.wake(this)
    return this.#actor?.abandon(id) ?? false
  }

  recall(isChosen: (delivery: QueuedDelivery) => boolean): ReadonlyArray<number> {
    return this.#actor?.recall(isChosen) ?? []
  }

  stop(fate: "return" | "abandon"): void {
    this.#actor?.stop(fate)
  }

  abort(): void {
    this.#actor?.abort()
  }

  pause(reason: PauseReason | undefined): void {
    if (this.#actor) this.#actor.pause(reason)
    else this.#asleep.pause = reason
  }

  resume(): void {
    ;(this.#actor ?? this.#asleep).resume()
  }

  notBefore(): number {
    return this.#actor?.notBefore() ?? (this.waits ? this.#asleep.notBefore : -Infinity)
  }

  takeOver(observed: Observed, notBefore = -Infinity): void {
    if (this.#actor) return this.#actor.takeOver(observed, notBefore)
    const { failingSince, failuresInARow, lastAttempt } = observed
    this.#asleep.observed = { failingSince, failuresInARow, lastAttempt }
    this.#asleep.waitUntil(notBefore, this.#host.time.monotonic())
  }

  wake(): void {
    this.#actor?.wake()
  }

  isBusy(moreToCome: boolean): boolean {
    if (moreToCome && !this.#actor) this.#host.wake(this)
    return this.#actor?.isBusy(moreToCome) ?? false
  }

  isAiling(): boolean {
    return this.#actor?.isAiling() ?? false
  }

  health(): Health {
    if (this.#actor) return this.#actor.health()
    const { time } = this.#host
    return this.waits ? this.#asleep.health(time.monotonic(), time.wall()) : UNTRIED
  }
}
