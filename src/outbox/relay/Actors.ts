/** The actors of one held queue: the present one, and those that still drain after a reload. Each goes on from the last. */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import type { Target } from "../../config/Settings.ts"
import { Topics } from "../../dispatch/actor/Backlog.ts"
import type { TargetActor } from "../../dispatch/actor/TargetActor.ts"
import type { TargetRegistryService } from "../../dispatch/TargetRegistry.ts"
import type { Feedback, Terms, Waits } from "../../dispatch/Terms.ts"
import { isNotice } from "../../events/Event.ts"
import type { Time } from "../../runtime/Time.ts"
import type { Progress, SharedHealth } from "../../store/Store.ts"
import type { SharedClock } from "../Offer.ts"
import { type Controls, receiverDigest, settingsDigest, standingOf } from "./standing.ts"

export interface ActorsOptions {
  readonly registry: TargetRegistryService
  readonly terms: Terms
  readonly clock: SharedClock
  readonly time: Time
}

/** The newest actor. It is kept after it has closed, for the last save and for its successor. */
interface Latest {
  readonly actor: TargetActor
  readonly waits: Waits
  readonly facts: Pick<SharedHealth, "settings" | "receiver">
}

export class Actors {
  /** Oldest first. */
  all: ReadonlyArray<TargetActor> = []
  /** Whether their health has changed since `takeNews`. */
  hasNews = false

  readonly #options: ActorsOptions
  readonly #listener: (feedback: Feedback, settings: string) => void
  readonly #topics = new Topics()
  #latest: Latest | undefined = undefined
  #resumedAt = 0
  #deadNotices = 0

  constructor(options: ActorsOptions, listener: (feedback: Feedback, settings: string) => void) {
    this.#options = options
    this.#listener = listener
  }

  /** The one that takes new deliveries. */
  get present(): TargetActor | undefined {
    return this.#latest?.actor.isOpen() ? this.#latest.actor : undefined
  }

  /** When a delivery is due, on the monotonic clock. A resume or other settings end its backoff. */
  dueAt(backoff: Progress["backoff"]): number | undefined {
    const { clock, time } = this.#options
    if (!backoff || backoff.failedAt < this.#resumedAt || backoff.settings !== this.#latest?.facts.settings) return
    const dueAt = clock.toMonotonic(backoff.dueAt)
    return dueAt > time.monotonic() ? dueAt : undefined
  }

  /** `inRow` is the health that the queue's last holder left. */
  spawn(target: Target, inRow: SharedHealth | undefined, controls: Controls): Effect.Effect<void> {
    const { clock, registry, terms } = this.#options
    const before = this.#health() ?? inRow
    const [settings, receiver] = [settingsDigest(target), receiverDigest(target)]
    const standing = standingOf(target, before, controls, clock)
    const observed = before?.settings === settings ? standing.observed : { ...standing.observed, failuresInARow: 0 }
    const waits = this.#latest?.facts.receiver === receiver ? this.#latest.waits : standing.waits
    let actor: TargetActor | undefined
    const tell = (feedback: Feedback) => this.#hear(actor, feedback, settings)
    const spawning = registry.spawn({
      target,
      observed,
      pauses: standing.pauses,
      waits,
      topics: this.#topics,
      terms,
      tell
    })
    return Effect.map(spawning, (spawned) => {
      if (!spawned.isOpen()) return
      actor = spawned
      this.all = [...this.all, actor]
      this.#latest = { actor, waits, facts: { settings, receiver } }
      this.#resumedAt = controls.resumedAt
      this.#deadNotices = before?.deadNotices ?? 0
    })
  }

  /** Takes up a pause or a resume, and says whether there was a resume. */
  follow({ pause, resumedAt }: Controls): boolean {
    // It goes back when a failover undoes a resume.
    const wasResumed = resumedAt > this.#resumedAt
    this.hasNews ||= resumedAt !== this.#resumedAt
    this.#resumedAt = resumedAt
    const latest = this.#latest?.actor
    for (const actor of !latest || this.all.includes(latest) ? this.all : [...this.all, latest]) {
      if (wasResumed) actor.resume()
      actor.setPaused(pause !== undefined)
      actor.wake()
    }
    return wasResumed
  }

  /** The queue is no longer held. What these have seen is forgotten, since its next holder may see more. */
  dismiss(): void {
    this.#latest = undefined
    for (const actor of this.all) {
      actor.stop()
      actor.abort()
      this.#options.registry.unsafeRetire(actor)
    }
  }

  inFlight(): SharedHealth["inFlight"] {
    return Arr.flatMap(this.all, (actor) => actor.inFlight())
  }

  takeNews(): SharedHealth | undefined {
    const news = this.hasNews ? this.#health() : undefined
    this.hasNews = false
    return news
  }

  #hear(actor: TargetActor | undefined, feedback: Feedback, settings: string): void {
    if (feedback._tag === "Closed") this.all = this.all.filter((each) => each !== actor)
    else this.hasNews = true
    if (feedback._tag === "Ended" && feedback.state === "dead")
      this.#deadNotices += feedback.deliveries.filter(({ envelope }) => isNotice(envelope.event.name)).length
    this.#listener(feedback, settings)
  }

  #health(): SharedHealth | undefined {
    if (!this.#latest) return undefined
    const { clock, time } = this.#options
    const { actor, facts, waits } = this.#latest
    const { failingSince, failuresInARow, inFlight, lastAttempt } = actor.health()
    const shared = (at: number) => (at > time.monotonic() ? Math.ceil(clock.toShared(at)) : undefined)
    return {
      settings: facts.settings,
      receiver: facts.receiver,
      resumedAt: this.#resumedAt,
      isGone: actor.isGone() || undefined,
      throttledUntil: shared(waits.throttledUntil),
      nextStartAt: shared(waits.nextStartAt),
      failuresInARow,
      lastAttempt,
      failingSince,
      deadNotices: this.#deadNotices || undefined,
      inFlight: this.inFlight(),
      attemptsInFlight: actor.target.batch && inFlight
    }
  }
}
