/**
 * The jobs that an actor holds, and which goes next: once-only before repeating, and the oldest first.
 *
 * A job arrives in its kind's dropping queue. Once read, it is `ready`, `sleeping` until a retry, or `parked` behind
 * an earlier event about its subject. A job that moves on leaves a stale entry behind, which is skipped when met.
 */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Queue from "effect/Queue"
import TinyQueue from "tinyqueue"
import { isRejection } from "../destinations/Destination.ts"
import type { Kind } from "../events/Event.ts"
import type { Time } from "../runtime/Time.ts"
import type { Job } from "./Job.ts"
import type { Line } from "./Line.ts"

export interface Backlog {
  /** All that it holds, those in flight too, in the order they came. */
  readonly jobs: ReadonlySet<Job>
  readonly room: (kind: Kind) => number
  /** False if the job's queue is full. */
  readonly offer: (job: Job) => boolean
  /** The job that goes next, among those that are due by `now`. */
  readonly peek: (now: number) => Job | undefined
  /** When the first sleeping job is due. */
  readonly nextDueAt: () => number
  readonly start: (job: Job) => void
  /** Its attempt is over. */
  readonly land: (job: Job) => void
  /** Takes back a job that failed, until its `dueAt`. */
  readonly sleep: (job: Job) => void
  readonly remove: (job: Job) => void
  readonly makeAllDue: () => void
}

interface Lane {
  readonly mailbox: Queue.Queue<Job>
  readonly ready: TinyQueue<Job>
  /** Bounded jobs that are not in flight. */
  waiting: number
  lastReadId: number
}

const READ_AT_ONCE = 256

const makeLane = (capacity: number): Effect.Effect<Lane> =>
  Effect.map(Queue.dropping<Job>(capacity), (mailbox) => ({
    mailbox,
    ready: new TinyQueue<Job>([], (a, b) => a.id - b.id),
    waiting: 0,
    lastReadId: 0
  }))

/** The twin that `Queue.unsafeOffer` lacks. `takeUpTo` never waits. */
const unsafeTakeUpTo = (queue: Queue.Queue<Job>, count: number) => Effect.runSync(Queue.takeUpTo(queue, count))

const unread = (lane: Lane) => Option.getOrElse(lane.mailbox.unsafeSize(), () => 0)

const firstReady = ({ ready }: Lane): Job | undefined => {
  while (ready.length > 0 && ready.peek()?.phase !== "ready") ready.pop()
  return ready.peek()
}

/** Only a job that the receiver rejected lets its successors pass while it waits. */
const keepsItsTurn = (job: Job) => {
  const last = job.attemptCount > 0 ? job.attempts.at(-1) : undefined
  return last === undefined || !isRejection(last) || job.dueAt === -Infinity
}

/** `onReady` is called when a job becomes ready other than by the caller's own doing. */
export const makeBacklog = (maxQueue: number, line: Line, time: Time, onReady: () => void): Effect.Effect<Backlog> =>
  Effect.zipWith(makeLane(maxQueue), makeLane(maxQueue), (once, repeating) => {
    const laneOf = (kind: Kind) => (kind === "once" ? once : repeating)
    const turnsOf = (job: Job) => job.journal.turns ?? line.turns
    const jobs = new Set<Job>()
    const sleepers = new TinyQueue<{ job: Job; dueAt: number }>([], (a, b) => a.dueAt - b.dueAt)

    const count = (job: Job, change: number) => {
      if (job.bounded) laneOf(job.kind).waiting += change
    }

    const onTurn = (job: Job) => {
      if (job.phase !== "parked") return
      makeDue(job)
      onReady()
    }

    const makeDue = (job: Job) => {
      turnsOf(job).join(job, onTurn)
      job.phase = job.ahead ? "parked" : "ready"
      if (job.phase === "ready") laneOf(job.kind).ready.push(job)
    }

    const place = (job: Job, now: number) => {
      if (job.dueAt <= now) return makeDue(job)
      job.phase = "sleeping"
      sleepers.push({ job, dueAt: job.dueAt })
    }

    const firstSleeper = () => {
      for (let first = sleepers.peek(); first; first = sleepers.peek()) {
        if (first.job.phase === "sleeping" && first.job.dueAt === first.dueAt) return first.job
        sleepers.pop()
      }
      return undefined
    }

    const read = (lane: Lane, count: number) => {
      const now = time.monotonic()
      for (const job of unsafeTakeUpTo(lane.mailbox, count)) {
        lane.lastReadId = job.id
        if (job.phase === "mailed") place(job, now)
      }
    }

    const firstOf = (lane: Lane) => {
      while ((firstReady(lane)?.id ?? Infinity) > lane.lastReadId && unread(lane) > 0) read(lane, READ_AT_ONCE)
      return firstReady(lane)
    }

    return {
      jobs,
      room: (kind) => maxQueue - laneOf(kind).waiting,
      offer: (job) => {
        const lane = laneOf(job.kind)
        if (job.bounded && (lane.waiting >= maxQueue || !lane.mailbox.unsafeOffer(job))) return false
        jobs.add(job)
        count(job, 1)
        if (keepsItsTurn(job)) turnsOf(job).join(job, onTurn)
        if (!job.bounded) makeDue(job)
        return true
      },
      peek: (now) => {
        for (let job = firstSleeper(); job && job.dueAt <= now; job = firstSleeper()) makeDue(job)
        return firstOf(once) ?? firstOf(repeating)
      },
      nextDueAt: () => firstSleeper()?.dueAt ?? Infinity,
      start: (job) => {
        job.phase = "flying"
        job.inFlight = true
        count(job, -1)
      },
      land: (job) => {
        job.inFlight = false
        if (job.phase === "ended") turnsOf(job).leave(job)
      },
      sleep: (job) => {
        count(job, 1)
        if (!keepsItsTurn(job)) turnsOf(job).leave(job)
        place(job, time.monotonic())
      },
      remove: (job) => {
        const { phase } = job
        if (phase !== "flying") count(job, -1)
        job.phase = "ended"
        jobs.delete(job)
        if (!job.inFlight) turnsOf(job).leave(job)
        // Left unread, it would take the room of a job that is alive.
        if (phase === "mailed") read(laneOf(job.kind), maxQueue)
      },
      makeAllDue: () => {
        for (const job of jobs) {
          job.dueAt = -Infinity
          if (job.phase === "sleeping") makeDue(job)
        }
      }
    }
  })
