/** Without a store: the deliveries that have ended. Each sort has its own bound, so that no flood displaces a rarer one. */
import { budgetFires } from "../events/Event.ts"
import type { DeliveryRecord } from "../events/History.ts"
import { Ring } from "../runtime/Ring.ts"
import type { Time } from "../runtime/Time.ts"
import type { Job } from "./Job.ts"
import { RECENT_FIRES } from "../outbox/Outbox.ts"

const ORDINARY_KEPT = 1000
const DEAD_REPEATING_KEPT = 10_000
const UNDELIVERED_ONCE_KEPT = 100_000

export const recordOf = (job: Job, time: Time): DeliveryRecord => ({
  id: job.id,
  target: job.target,
  event: job.envelope.event,
  state: job.state,
  offeredAt: job.offeredAt,
  attemptCount: job.attemptCount,
  attempts: job.attempts,
  nextAttemptAt: job.phase === "sleeping" ? Math.round(time.wall() + job.dueAt - time.monotonic()) : undefined,
  finishedAt: job.finishedAt
})

export class Archive {
  readonly #ordinary = new Ring<Job>(ORDINARY_KEPT)
  readonly #deadRepeating = new Ring<Job>(DEAD_REPEATING_KEPT)
  readonly #undeliveredOnce = new Ring<Job>(UNDELIVERED_ONCE_KEPT)
  readonly #fires = new Ring<Job>(RECENT_FIRES)
  readonly #rings = [this.#ordinary, this.#deadRepeating, this.#undeliveredOnce]

  offered(job: Job): void {
    if (job.kind === "once" && budgetFires.includes(job.envelope.event.name)) this.#fires.push(job)
  }

  ended(job: Job): void {
    if (job.state === "delivered") this.#ordinary.push(job)
    else if (job.kind === "once") this.#undeliveredOnce.push(job)
    else if (job.state === "dead") this.#deadRepeating.push(job)
    else if (job.state === "abandoned") this.#ordinary.push(job)
  }

  /** In no particular order. */
  all(): Array<Job> {
    return this.#rings.flatMap((ring) => ring.toArray())
  }

  /** The latest budget fires, ended or not, newest first. */
  fires(): Array<Job> {
    return this.#fires.toArray().reverse()
  }

  remove(jobs: ReadonlySet<Job>): void {
    for (const ring of [...this.#rings, this.#fires]) ring.retain((job) => !jobs.has(job))
  }
}
