/** What becomes of an actor's deliveries after an attempt, or without one, and the feedback that tells of it. */
import type { Target } from "../config/Settings.ts"
import { isUnsendable, type Outcome } from "../destinations/Destination.ts"
import { type Attempt, type FinalState, MAX_ATTEMPTS_KEPT } from "../events/History.ts"
import type { Tasks } from "../runtime/Tasks.ts"
import * as Metrics from "../telemetry/metrics.ts"
import { makeWarn } from "../telemetry/warn.ts"
import type { Entry, QueuedDelivery } from "./Backlog.ts"
import { type Backoffs, isRetryable, makeBackoffs } from "./Backoff.ts"
import type { Batch, Batches } from "./Batch.ts"
import type { Waits } from "./Pacing.ts"
import type { Terms } from "./Terms.ts"

/** What changes as an actor closes. */
export interface Closing {
  /** Its scope has begun to close. */
  hasBegun: boolean
  /** Set once it has stopped: what becomes of the deliveries that it still holds. */
  fate: "pending" | "abandoned" | undefined
  /** The policy of once-only deliveries, which lose their patience at a shutdown without a store. */
  oncePolicy: NonNullable<Target["once"]>
  /** On the monotonic clock. */
  lastSuccessAt: number
}

export interface Outcomes {
  readonly backoffs: Backoffs
  readonly end: (entries: ReadonlyArray<Entry>, state: FinalState) => void
  /** Returns or abandons them, as the actor's fate says. */
  readonly letGo: (entries: ReadonlyArray<Entry>) => void
  /** Adds an attempt to the history of those that it sent. For one that was ended meanwhile, that is all it changes. */
  readonly record: (sent: ReadonlyArray<Entry>, attempt: Attempt) => void
  readonly succeeded: (batch: Batch, attempt: Attempt) => void
  /** A probe that `wasEarly`, before the batch was due, costs no attempt, and nor does a receiver that is gone. */
  readonly failed: (batch: Batch, outcome: Outcome, wasEarly: boolean) => void
  /** Its deliveries go again in two halves, at the cost of no attempt. */
  readonly split: (batch: Batch, attempt: Attempt) => void
  /** The batch is due again at once, at the cost of no attempt. */
  readonly requeue: (batch: Batch, decision: string) => void
}

interface Options {
  readonly target: Target
  readonly batches: Batches
  readonly closing: Readonly<Closing>
  readonly waits: Waits
  readonly terms: Terms
  readonly tasks: Tasks
  readonly onDue: () => void
  readonly onRemoved: () => void
}

const WARNINGS_PER_WINDOW = 10

const plain = ({ attemptCount, attempts, dueAt, envelope, id, offeredAt, replayOf }: Entry): QueuedDelivery => {
  return { id, envelope, offeredAt, attemptCount, attempts, dueAt, replayOf }
}

export const makeOutcomes = ({
  batches,
  closing,
  onDue,
  onRemoved,
  target,
  tasks,
  terms,
  waits
}: Options): Outcomes => {
  const { name } = target
  const { time } = tasks
  const warn = makeWarn(tasks, WARNINGS_PER_WINDOW)

  const retryOf = ({ kind }: Pick<Batch, "kind">) => (kind === "once" ? closing.oncePolicy : target).retry

  const logFailure = (entries: ReadonlyArray<Entry>, decision: string) => {
    if (!entries[0]) return
    const { attemptCount, attempts, envelope } = entries[0]
    const { failure, status } = attempts.at(-1) ?? {}
    const about = { target: name, event: envelope.event.name, event_id: envelope.event.id }
    const fields = { ...about, attempt: attemptCount, failure, ...(status && { status }) }
    warn(`A delivery failed; ${decision}`, entries.length > 1 ? { ...fields, events: entries.length } : fields)
  }

  const retrying = (entries: ReadonlyArray<Entry>, decision: string) => {
    terms.tell({ _tag: "Retrying", target: name, deliveries: entries.map(plain) })
    logFailure(entries, decision)
  }

  const backoffs = makeBackoffs({
    tasks,
    isDurable: () => terms.isDurable,
    onDue,
    onScheduled: ({ entries }, dueAt) =>
      retrying(entries, `retrying in ${Math.round(Math.max(dueAt, waits.throttledUntil) - time.monotonic())} ms`)
  })

  const end: Outcomes["end"] = (entries, state) => {
    if (entries.length === 0) return
    batches.remove(entries, state)
    terms.tell({ _tag: "Ended", target: name, deliveries: entries.map(plain), state })
    onRemoved()
  }

  const putBack = (entries: ReadonlyArray<Entry>) => {
    for (const entry of entries) entry.queue.add(entry)
  }

  const requeue: Outcomes["requeue"] = (batch, decision) => {
    backoffs.end(batch)
    putBack(batch.entries)
    retrying(batch.entries, decision)
  }

  return {
    backoffs,
    end,
    requeue,
    letGo: (entries) => {
      if (entries.length === 0) return
      if (closing.fate === "abandoned") {
        end(entries, "abandoned")
        return warn("A target closed with events unsent; they are abandoned", { target: name, events: entries.length })
      }
      batches.remove(entries, "pending")
      terms.tell({ _tag: "Returned", target: name, deliveries: entries.map(plain) })
      onRemoved()
    },
    record: (sent, attempt) => {
      // Deliveries with the same history share one list, which a store then writes once.
      let before: ReadonlyArray<Attempt> | undefined
      let after: ReadonlyArray<Attempt> = [attempt]
      for (const entry of sent) {
        if (entry.attempts !== before && (entry.attempts.length > 0 || after.length > 1)) {
          after = [...(before = entry.attempts).slice(1 - MAX_ATTEMPTS_KEPT), attempt]
        }
        entry.attempts = after
        if (entry.phase !== "ended") continue
        const delivery = { ...plain(entry), attemptCount: entry.attemptCount + 1 }
        terms.tell({ _tag: "LateAttempt", target: name, delivery })
      }
    },
    succeeded: ({ entries }, { at, durationMs }) => {
      const series = Metrics.ofTarget(name)
      for (const entry of entries) {
        series.deliverySeconds(Math.max(0, at + durationMs - entry.offeredAt) / 1000)
        entry.attemptCount++
      }
      end(entries, "delivered")
    },
    failed: (batch, outcome, wasEarly) => {
      if (outcome._tag === "Gone") return requeue(batch, "the target is gone, and paused until it is resumed")
      if (!wasEarly) for (const entry of batch.entries) entry.attemptCount++
      const isSpent = ({ attemptCount, queue }: Entry) => !wasEarly && attemptCount >= retryOf(queue).maxAttempts
      const dead = isRetryable(target, outcome) ? batch.entries.filter(isSpent) : batch.entries
      end(dead, "dead")
      logFailure(dead, "the event is dead")
      const { entries } = batch
      if (entries.length === 0) return
      if (closing.fate && !terms.isShuttingDown) return requeue(batch, "the target has changed meanwhile")
      if (!wasEarly) for (const entry of entries) entry.dueAt = time.monotonic()
      putBack(entries)
      if (wasEarly) retrying(entries, "probing on")
      else backoffs.next(batch, retryOf(batch))
    },
    split: (batch, attempt) => {
      const { entries } = batch
      batches.dissolve(batch, Math.ceil(entries.length / 2))
      putBack(entries)
      retrying(entries, isUnsendable(attempt) ? "the batch is too large, and is split" : "the batch is split")
    }
  }
}
