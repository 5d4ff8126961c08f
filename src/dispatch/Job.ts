import type { Target } from "../config/Settings.ts"
import type { PreparedMessage } from "../destinations/Destination.ts"
import type { Backoff } from "./retry.ts"
import { type Kind, kindOf } from "../events/Event.ts"
import type { Attempt, DeliveryState } from "../events/History.ts"
import type { Envelope } from "../events/Envelope.ts"
import type { Turns } from "./Turns.ts"

/** Where an actor reports on its jobs: the ledger in memory, or the store. */
export interface Journal {
  /** The job outlives this process, so an actor that cannot finish it lets it go as `pending`. */
  readonly durable: boolean
  /** Where its jobs stand in line, if not in their actor's: a stored job can move on to a new URL. */
  readonly turns?: Turns
  /** False while another replica may hold the target, or once the shutdown drain of these settings is over. */
  readonly mayStart: (target: Target) => boolean
  /** An attempt failed, and the job waits until `dueAt`. */
  readonly retrying: (job: Job) => void
  /** The actor is done with the job, which is now in `job.state`. */
  readonly ended: (job: Job) => void
  /** The receiver answered 410, and the actor has paused. */
  readonly gone: () => void
}

const NO_ATTEMPTS: ReadonlyArray<Attempt> = []

/** One event's delivery to one target, while an actor holds it. */
export class Job {
  /** Ascends in the order of offers. */
  readonly id: number
  readonly target: string
  readonly envelope: Envelope
  readonly kind: Kind
  readonly journal: Journal
  /** Unix milliseconds. */
  readonly offeredAt: number

  state: DeliveryState = "pending"
  attemptCount = 0
  attempts: ReadonlyArray<Attempt> = NO_ATTEMPTS
  finishedAt: number | undefined = undefined
  /** On the monotonic clock. */
  dueAt = -Infinity

  /** `parked` is due, but waits for its turn. */
  phase: "mailed" | "parked" | "ready" | "sleeping" | "flying" | "ended" = "mailed"
  /** Stays true for a job that is ended from outside, until its attempt is over. */
  inFlight = false
  /** Whether it counts toward `max_queue`. A replay does not: it only moves out of the history. */
  bounded = true
  message: PreparedMessage | undefined = undefined
  backoff: Backoff | undefined = undefined

  /** Set while it stands in its topic's line, to call when it reaches the front. */
  onTurn: ((job: Job) => void) | undefined = undefined
  ahead: Job | undefined = undefined
  behind: Job | undefined = undefined

  constructor(id: number, target: string, envelope: Envelope, journal: Journal, offeredAt: number) {
    this.id = id
    this.target = target
    this.envelope = envelope
    this.kind = kindOf(envelope.event.name)
    this.journal = journal
    this.offeredAt = offeredAt
  }
}
