/** A target's pauses, waits and health, between its row in the store and its actors in this process. */
import type { Envelope } from "../events/Envelope.ts"
import type { StoreClock } from "../outbox/StoreClock.ts"
import type { Time } from "../runtime/Time.ts"
import { REMOVED, type TargetProgress, type SharedHealth, type TargetRow } from "../store/Store.ts"
import { type Health, healthOf } from "./Health.ts"
import { type Manifests, settingsDigest } from "./Manifests.ts"
import type { TargetActor } from "./TargetActor.ts"
import type { TargetRegistryService } from "./TargetRegistry.ts"

export type UnwantedListener = (target: string, envelope: Envelope) => void

export interface StoredOptions {
  readonly onUnwanted: UnwantedListener
  readonly registry: TargetRegistryService
  readonly manifests: Manifests
  readonly clock: StoreClock
  readonly time: Time
}

/** The values of a row's `pause`. */
export const BY_OPERATOR = "operator"
const GONE = "gone:"
/** A 410 pauses the settings that drew it, so a reconfigured target is free, also after a restart. */
const goneMark = ({ target }: TargetActor) => GONE + settingsDigest(target)
/** Replaces an outdated `goneMark`. Clearing the pause would be a resume, which also ends backoffs and `Retry-After`. */
const LIFTED = "lifted"

const NOTHING_OBSERVED = { failuresInARow: 0 }

export const isPausedOrFailing = ({ health, pause }: TargetRow): boolean =>
  (pause !== undefined && pause !== LIFTED) || health?.lastAttempt?.failure !== undefined

/** A target's health as its row tells it, for a replica that does not hold it. */
export const healthInRow = (
  actor: TargetActor,
  row: TargetRow,
  isHeld: boolean,
  { clock, time }: StoredOptions
): Health => {
  const { target } = actor
  const { health, notBefore } = row
  const waitMs = notBefore === 0 ? 0 : clock.toMonotonic(notBefore) - time.monotonic()
  const isGone = row.pause?.startsWith(GONE) && (target.routeOnly || row.pause === goneMark(actor))
  // Just after a start the actor has not yet followed its row.
  const pauseInRow = row.pause === BY_OPERATOR ? "operator" : isGone ? "gone" : undefined
  return healthOf(observedIn(row), target.probeAfter, {
    pause: actor.health().pause ?? pauseInRow,
    throttledUntil: waitMs > target.spacingMs ? Math.round(notBefore) : undefined,
    inFlight: isHeld ? (health?.attemptsInFlight ?? health?.inFlight.length ?? 0) : 0
  })
}

/** A resume ends probing, also if nobody held the target then. */
const observedIn = ({ health, resumedAt }: TargetRow) =>
  health && (health.lastAttempt?.at ?? 0) < resumedAt ? { ...health, failuresInARow: 0 } : (health ?? NOTHING_OBSERVED)

export class SharedState {
  /** A pause that the store has yet to hear of. */
  pauseToWrite: string | undefined = undefined
  deadNotices: number | undefined = undefined

  readonly #name: string
  readonly #options: StoredOptions
  #row: TargetRow | undefined = undefined
  /** The latest actor under this replica's hold. It is kept for the last save, after it has closed. */
  #actor: TargetActor | undefined = undefined
  /** The one before it, which may still drain under settings that another replica has. */
  #former: TargetActor | undefined = undefined
  #changedAt: number | undefined = undefined
  /** The wait that the previous holder left, and its settings then. A reload may bring those here. */
  #inherited: { readonly settings: string; readonly notBefore: number } | undefined = undefined
  #writtenHealth = ""
  #writtenNotBefore = -Infinity

  constructor(name: string, options: StoredOptions) {
    this.#name = name
    this.#options = options
  }

  follow(row: TargetRow, isHeld: boolean, isNewlyHeld: boolean): void {
    const { registry } = this.#options
    const actor = registry.unsafeActors().get(this.#name)
    const before = this.#row
    this.#row = row
    if (
      !isHeld ||
      isNewlyHeld ||
      (before?.pause === REMOVED && row.pause !== REMOVED) ||
      (before?.health && !row.health)
    ) {
      this.#actor = this.#former = undefined
    }
    if (isHeld) this.#followActor()

    const isOutdated = actor && row.pause?.startsWith(GONE) && row.pause !== goneMark(actor)
    const isAnothers = this.#disputedSettings().some((settings) => row.pause === GONE + settings)
    if (isHeld && isOutdated && !isAnothers) this.pauseToWrite ??= LIFTED
    const wasResumed = before && (row.resumedAt !== before.resumedAt || (before.pause && !row.pause))
    if (wasResumed) this.#inherited = undefined
    for (const each of registry.unsafeGenerations(this.#name)) {
      if (wasResumed) each.resume()
      if (row.pause === BY_OPERATOR || row.pause === REMOVED) each.pause("operator")
      else if (row.pause === goneMark(each)) each.pause("gone")
      else if (row.pause === LIFTED && before?.pause === goneMark(each)) each.pause(undefined)
      each.wake()
    }
  }

  noteGone(): void {
    const actor = this.#options.registry.unsafeActors().get(this.#name)
    if (actor?.health().pause === "gone") this.pauseToWrite = goneMark(actor)
  }

  /** Deliveries that last failed before this time are due, since the target was resumed or changed then. */
  dueBefore(): number {
    this.#followActor()
    return Math.max(this.#row?.resumedAt ?? 0, this.#changedAt ?? 0)
  }

  /** What has changed since the last save. Only the holder may ask. */
  takeNews(): Pick<TargetProgress, "health" | "notBefore"> | undefined {
    const { clock, registry, time } = this.#options
    this.#followActor()
    if (!this.#actor) return undefined
    const { failingSince, failuresInARow, lastAttempt } = this.#actor.health()
    const inFlight = registry.unsafeGenerations(this.#name).flatMap((each) => each.inFlight())
    const settings = settingsDigest(this.#actor.target)
    const health: SharedHealth = {
      settings,
      changedAt: this.#changedAt,
      failuresInARow,
      lastAttempt,
      failingSince,
      deadNotices: this.deadNotices,
      inFlight,
      attemptsInFlight: this.#actor.target.batch && this.#actor.health().inFlight
    }
    const text = JSON.stringify(health)
    const notBefore = Math.max(this.#actor.notBefore(), this.#formerNotBefore())
    const mustWait = notBefore > Math.max(this.#writtenNotBefore, time.monotonic())
    if (text === this.#writtenHealth && !mustWait) return undefined
    this.#writtenHealth = text
    this.#writtenNotBefore = notBefore
    return { health, notBefore: mustWait ? Math.ceil(clock.toShared(notBefore)) : undefined }
  }

  forgetWritten(): void {
    this.#writtenHealth = ""
    this.#writtenNotBefore = -Infinity
  }

  /** Other replicas' settings for a target of this one's file. For a stored target, theirs are merely out of date. */
  #disputedSettings(): ReadonlyArray<string> {
    const { manifests } = this.#options
    return manifests.own().has(this.#name) ? manifests.others(this.#name).map(({ settings }) => settings) : []
  }

  /** The former settings' wait, if another replica may take over with them. */
  #formerNotBefore(): number {
    const former = this.#former
    return former && this.#disputedSettings().includes(settingsDigest(former.target)) ? former.notBefore() : -Infinity
  }

  /** Starts the holder's first actor from the row, and notes when the settings change. */
  #followActor(): void {
    const { clock, registry, time } = this.#options
    const actor = registry.unsafeActors().get(this.#name)
    const row = this.#row
    if (!actor || !row || actor === this.#actor) return
    const now = Math.floor(clock.toShared(time.monotonic()))
    if (this.#actor) {
      this.#former = this.#actor
      this.#changedAt = now
      if (this.#inherited?.settings === settingsDigest(actor.target))
        actor.takeOver(actor.health(), this.#inherited.notBefore)
    } else {
      const last = row.health?.settings ?? settingsDigest(actor.target)
      const isSame = last === settingsDigest(actor.target)
      const isAnothers = this.#disputedSettings().includes(last)
      this.#changedAt = isSame || isAnothers ? row.health?.changedAt : now
      actor.takeOver({ ...observedIn(row), ...(!isSame && NOTHING_OBSERVED) }, clock.toMonotonic(row.notBefore))
      this.#inherited = isSame ? undefined : { settings: last, notBefore: clock.toMonotonic(row.notBefore) }
      this.deadNotices = row.health?.deadNotices
      this.forgetWritten()
    }
    this.#actor = actor
  }
}
