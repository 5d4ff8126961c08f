/** Limits hold: on queues, on requests in flight, on attempts, and on how soon a request may start. */
import {
  payable,
  isTransient,
  leastPaid,
  mayBeDue,
  mayBeProbing,
  remembered,
  wasChanged,
  wasResumed
} from "./attempts.ts"
import { type Book, label, onTheWire, type Rule, type Sent, stintsOf } from "./Book.ts"
import { judge } from "./Finding.ts"
import { CLOCK_ERROR_MS, endOf, groupBy, isGone, NEWS_MS, pairs, PROBE_MS, retryAfterMs, sum } from "./terms.ts"
import { inTouchBy, mayBeForgotten, mayBeLost } from "./troubles.ts"

/** The requests of each process under each revision of each target. */
const bySender = (book: Book) =>
  groupBy(onTheWire(book), ({ by, settings }) => `${by} ${settings.name} ${settings.revision}`).values()

export const bounds: Rule = function* (book) {
  for (const sent of bySender(book)) {
    for (const [index, { at, number, settings, size }] of sent.entries()) {
      const inFlight = sent.slice(0, index).filter((earlier) => endOf(earlier) > at).length
      yield judge(size <= (settings.batch?.maxEvents ?? 1), `request ${number} had ${size} events`)
      yield judge(inFlight < settings.concurrency, `request ${number} started with ${inFlight} in flight`)
    }
  }

  const leaveOne = (attempts: ReadonlyArray<Sent>) =>
    leastPaid(book, attempts).every(({ settings }, index) => index + 1 < settings.maxAttempts)
  for (const delivery of book.deliveries.filter(({ attempts }) => attempts.length > 1)) {
    const before = delivery.attempts.slice(0, -1)
    yield judge(leaveOne(before), `${label(delivery)} was sent again when it was out of attempts`, {
      "unsaved outcome": () => leaveOne(remembered(book, before))
    })
  }

  if (book.history.setup.stored) return
  for (const { at, ledgers } of book.lives.flatMap(({ samples }) => samples)) {
    // An event is pending for a turn of the event loop before a full queue drops it.
    if (book.signals.some((signal) => signal.at === at)) continue
    for (const [name, { pending }] of Object.entries(ledgers).filter(([, each]) => each.pending > 0)) {
      // Each of the two queues can be full when the attempts in flight fail and come back to it.
      const room = stintsOf(book, name, 0, at).map(({ settings }) =>
        settings ? 2 * (settings.maxQueue + settings.concurrency * (settings.batch?.maxEvents ?? 1)) : 0
      )
      yield judge(pending <= sum(room), `${name} held ${pending} events at ${at}`)
    }
  }
}

/** A retry waits for its backoff, unless it is a probe. */
const backoffs: Rule = function* (book) {
  const hasWaited = (before: ReadonlyArray<Sent>, next: Sent) => {
    const paid = payable(book, before).filter((each) => !mayBeProbing(book, each, each.at))
    const failed = paid.at(-1)
    return !failed || mayBeDue(book, failed, paid.length, next) || mayBeProbing(book, next, next.at)
  }
  // A sender can know its own requests, though the store does not.
  const knownTo = ({ by }: Sent, before: ReadonlyArray<Sent>) =>
    before.filter((each) => each.by === by || !mayBeForgotten(book, each))
  for (const { attempts } of book.deliveries) {
    for (const [index, [, next]] of pairs(attempts).entries()) {
      const before = attempts.slice(0, index + 1)
      yield judge(hasWaited(before, next), `request ${next.number} did not back off`, {
        "unsaved outcome": () => [remembered(book, before), knownTo(next, before)].some((each) => hasWaited(each, next))
      })
    }
  }
}

/** While a target probes, a request starts only once the last has ended, and ten seconds after it began. */
const probes: Rule = function* (book) {
  for (const [last, next] of [...bySender(book)].flatMap(pairs)) {
    const { probeAfter } = next.settings
    const ended = book.requestsTo(next.target).filter((each) => each.place === 0 && endOf(each) <= next.at)
    const ends = ended.map(endOf).filter((end) => end < next.at)
    const since = ends.sort((a, b) => b - a)[probeAfter - 1] ?? Infinity
    const run = ended.filter((each) => endOf(each) >= since)
    const isOwnFailure = (each: Sent) => each.by === next.by && each.settings === next.settings && isTransient(each)
    if (run.length === 0 || !run.every(isOwnFailure) || wasResumed(book, since, next)) continue
    yield judge(next.at >= Math.max(last.at + PROBE_MS, endOf(last)), `request ${next.number} probed too soon`, {
      "unsaved outcome": () => remembered(book, run).length < run.length,
      "changed meanwhile": () => wasChanged(book, last, next)
    })
  }
}

/** `rate_limit`, `Retry-After` and a 410 hold the whole target, whichever process sends next. */
const holds: Rule = function* (book) {
  const errorMs = book.history.setup.stored ? CLOCK_ERROR_MS : 0
  for (const sent of groupBy(onTheWire(book), ({ settings }) => `${settings.name} ${settings.revision}`).values()) {
    for (const [request, next] of pairs(sent)) {
      const { at, number, settings, status } = request
      if (settings.spacingMs > 0) {
        const isSpaced = next.at >= at + settings.spacingMs - errorMs || wasResumed(book, at, next)
        yield judge(isSpaced, `request ${next.number} broke the rate limit`, {
          "unsaved outcome": () => mayBeForgotten(book, request, at)
        })
      }
      const holdMs = isGone(settings, request) ? Infinity : retryAfterMs(settings, request)
      const after = holdMs > 0 ? sent.find((each) => each.at > endOf(request)) : undefined
      if (!after) continue
      const isOver = after.at >= endOf(request) + holdMs - errorMs || wasResumed(book, at, after)
      const hadAnotherSender = () =>
        book.requestsTo(after.target).some((each) => each.by !== request.by && each.at >= at && each.at <= after.at)
      yield judge(isOver, `request ${after.number} ignored the ${status} of request ${number}`, {
        "unsaved outcome": () => mayBeForgotten(book, request),
        "changed meanwhile": () => hadAnotherSender() && wasChanged(book, request, after)
      })
    }
  }
}

/** A pause holds until a resume. Without a store, or by a `DELETE`, it also ends with its target. */
const pauses: Rule = function* (book) {
  const { stored, usesApi } = book.history.setup
  for (const { at, succeededAt, target, type } of book.commands) {
    if (type !== "pause" || succeededAt === undefined) continue
    const wasRemoved = (until: number) => stintsOf(book, target, at, until).some(({ settings }) => !settings)
    const after = book.requestsTo(target).filter((each) => each.at > succeededAt + (stored ? NEWS_MS : 0))
    for (const request of after) {
      const isOver = wasResumed(book, at, request) || ((!stored || usesApi === true) && wasRemoved(request.at))
      yield judge(isOver, `request ${request.number} ignored the pause at ${at}`, {
        "unheard news": () => request.at <= inTouchBy(book, request.by, succeededAt),
        "lost commit": () => mayBeLost(book.history, at, succeededAt)
      })
    }
  }
}

export const pace: Rule = (book) => [backoffs, probes, holds, pauses].flatMap((rule) => [...rule(book)])
