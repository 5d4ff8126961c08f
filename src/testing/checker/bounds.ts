/** Limits hold: on queues, on requests in flight, on attempts, and on how soon a request may start. */
import {
  type Book,
  isTroubled,
  label,
  mayLosePause,
  onTheWire,
  revisionsOf,
  type Rule,
  type Sent,
  settingsIn
} from "./Book.ts"
import { settingsOf } from "./changes.ts"
import { CLOCK_ERROR_MS, endOf, groupBy, isCounted, isGone, NEWS_MS, pairs, retryAfterMs, sum } from "./terms.ts"

export const bounds: Rule = function* (book) {
  const { deliveries, history, lives } = book
  for (const sent of groupBy(
    onTheWire(book),
    ({ by, settings }) => `${by} ${settings.name} ${settings.revision}`
  ).values()) {
    for (const [index, { at, number, settings, size }] of sent.entries()) {
      const inFlight = sent.slice(0, index).filter((earlier) => endOf(earlier) > at).length
      if (size > (settings.batch?.maxEvents ?? 1)) yield `request ${number} had ${size} events`
      if (inFlight >= settings.concurrency) yield `request ${number} started with ${inFlight} in flight`
    }
  }

  for (const delivery of deliveries) {
    const counted = delivery.attempts.filter(isCounted)
    const last = counted.at(-1)
    // A probe is the target's attempt and not the event's.
    if (!last || counted.some(({ settings }) => settings.probeAfter > 0)) continue
    const allowed = Math.max(...counted.map(({ settings }) => settings.maxAttempts))
    // A reload can lower the limit under a stored event, which then gets one more.
    const grace = counted.some(({ settings }) => settings !== last.settings) ? 1 : 0
    if (counted.length > allowed + grace && !isTroubled(book, { from: counted[0]?.at ?? 0, to: last.at })) {
      yield `${label(delivery)} had ${counted.length} attempts`
    }
  }

  if (history.setup.stored) return
  for (const { at, ledgers } of lives.flatMap(({ samples }) => samples)) {
    for (const [name, { pending }] of Object.entries(ledgers)) {
      // Each of the two queues can be full when the attempts in flight fail and come back to it.
      const room = revisionsOf(history, name).map(
        ({ batch, concurrency, maxQueue }) => 2 * (maxQueue + concurrency * (batch?.maxEvents ?? 1))
      )
      if (pending > sum(room)) yield `${name} held ${pending} events at ${at}`
    }
  }
}

/** Whether a `resume` could have lifted a wait that began at `from`, by the time of `request`. */
const wasResumed = ({ commands }: Book, from: number, { at, target }: Sent): boolean =>
  commands.some(
    (each) =>
      each.type === "resume" &&
      each.target === target &&
      each.at <= at &&
      (each.succeededAt ?? Infinity) >= from - NEWS_MS
  )

/** Whether `later` began before `until`, although its sender knew or should have known of `earlier`. */
const isEarly = (book: Book, earlier: Sent, later: Sent, until: number): boolean => {
  const { stored } = book.history.setup
  if (later.at >= until - (stored ? CLOCK_ERROR_MS : 0) || wasResumed(book, earlier.at, later)) return false
  return !isTroubled(book, { from: earlier.at, to: later.at })
}

/** A change of settings makes a backlog due: also for a replica that has not taken it up yet, and again when it does. */
const wasChanged = ({ history, lives }: Book, failed: Sent, next: Sent): boolean =>
  failed.by !== next.by &&
  lives.some(({ configs, name }) =>
    configs.some(({ at, version }, index) => {
      const [before, after] = [configs[index - 1]?.version ?? version, version].map((each) =>
        settingsIn(history, each, failed.target)
      )
      // The failed request may itself be from settings that drained after the change.
      const isDraining = name === failed.by && before === failed.settings && after !== before
      const isChange = after !== failed.settings || (name === next.by && after !== before)
      return at <= next.at && (isDraining || (at >= failed.at && isChange))
    })
  )

/** Whether every process left a request's settings before `until`. What a receiver asked of them ends then. */
const wereLeft = (book: Book, { at, settings, target }: Sent, until: number): boolean =>
  book.lives
    .flatMap(({ configs }) => configs.filter((config) => config.at >= at && config.at < until))
    .some(({ at }) => book.lives.every((life) => !settingsOf(book, life, target, at + 1, at + 1).includes(settings)))

export const pace: Rule = function* (book) {
  const { commands, deliveries, history, requests } = book
  for (const delivery of deliveries) {
    for (const [index, [failed, next]] of pairs(delivery.attempts).entries()) {
      const { initialDelayMs, maxDelayMs, probeAfter } = failed.settings
      const before = delivery.attempts.slice(0, index + 1)
      const isPlain = before.every((each) => each.settings === next.settings && isCounted(each))
      if (!isPlain || probeAfter > 0 || isTroubled(book, { from: before[0]?.at ?? 0, to: next.at })) continue
      if (wasChanged(book, failed, next)) continue
      const leastMs = Math.min(initialDelayMs * 2 ** index, maxDelayMs) / 2
      if (isEarly(book, failed, next, endOf(failed) + leastMs)) yield `request ${next.number} did not back off`
    }
  }

  for (const sent of groupBy(onTheWire(book), ({ settings }) => `${settings.name} ${settings.revision}`).values()) {
    for (const [index, request] of sent.entries()) {
      const { settings } = request
      const next = sent[index + 1]
      if (next && isEarly(book, request, next, request.at + settings.spacingMs)) {
        yield `request ${next.number} broke the rate limit`
      }
      const pauseMs = isGone(settings, request) ? Infinity : retryAfterMs(settings, request)
      const after = pauseMs > 0 ? sent.find(({ at }) => at > endOf(request)) : undefined
      const wasReloaded = pauseMs === Infinity && history.setup.versions.length > 1
      if (!after || wasReloaded || !isEarly(book, request, after, endOf(request) + pauseMs)) continue
      if (after.by === request.by || !wereLeft(book, request, after.at))
        yield `request ${after.number} ignored the ${request.status} of request ${request.number}`
    }
  }

  for (const { at, succeededAt = Infinity, target, type } of commands) {
    const from = succeededAt + (history.setup.stored ? NEWS_MS : 0)
    const after = type === "pause" ? requests.find((each) => each.target === target && each.at > from) : undefined
    if (
      after &&
      !mayLosePause(history, target) &&
      !wasResumed(book, at, after) &&
      !isTroubled(book, { from: at, to: after.at })
    ) {
      yield `request ${after.number} ignored the pause at ${at}`
    }
  }
}
