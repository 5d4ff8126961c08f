/** Once-only events about one subject go in order, in one request at a time. Only one that was rejected lets others pass. */
import { mostPaid } from "./attempts.ts"
import { type Book, type Delivery, label, type Rule, type Sent, stintsOf } from "./Book.ts"
import { absencesOf, madeUnder, mayDrain } from "./changes.ts"
import { type Finding, judge } from "./Finding.ts"
import {
  endOf,
  groupBy,
  INHERIT_MS,
  isRejection,
  isRepeating,
  isSuccess,
  MOVE_MS,
  pairs,
  TAKEOVER_MS
} from "./terms.ts"
import { inTouchBy, lifeOf, mayBeForgotten, mayBeLost, SAVE_MS } from "./troubles.ts"

const topicOf = ({ event, target }: Delivery) => `${target} ${event.alert?.key ?? event.subject?.id}`

/** Whether another URL may still have a queue. That stays while it drains, or another process may have its URL. */
const mayHaveOtherQueue = (book: Book, request: Sent): boolean => {
  const { at, by, target } = request
  const isOther = ({ url }: Pick<Sent, "url">) => url !== request.url
  const isNewcomer = at <= inTouchBy(book, by, lifeOf(book, by)?.startedAt ?? 0, INHERIT_MS)
  // Without the store, a sender cannot tell that another process has gone.
  const others = stintsOf(book, target, 0, at).filter(
    (stint) => stint.by !== by && (isNewcomer || at <= inTouchBy(book, by, stint.to, MOVE_MS))
  )
  // The move that follows a drain takes a trip to the store.
  const inFlight = book.requestsTo(target).filter((each) => each.at <= at && at < endOf(each) + SAVE_MS)
  const draining = stintsOf(book, target, 0, at).filter(
    (stint) =>
      stint.by === by &&
      stint.settings &&
      mayDrain(book, { ...request, settings: stint.settings, at: at - SAVE_MS }, stint)
  )
  return [...others, ...draining].flatMap(({ settings }) => settings ?? []).some(isOther) || inFlight.some(isOther)
}

/** `request` must not go before an earlier delivery that is still to be sent to the same URL. */
const waitsFor = (book: Book, request: Sent, earlier: Delivery): Finding => {
  const { attempts, id } = earlier
  const before = attempts.filter(({ number }) => number < request.number)
  const [last, next] = [before.at(-1), attempts[before.length]]
  const isInTurn =
    next?.number === request.number
      ? next.place < request.place
      : next?.url !== request.url || (last !== undefined && isRejection(last) && last.size === 1)
  const seemedOver = (each: Sent, index: number) =>
    isSuccess(each) ||
    isRejection(each) ||
    mostPaid(book, before.slice(0, index + 1)).length >= each.settings.maxAttempts
  const isOfOldUrl = () => (last ? [last] : madeUnder(book, earlier)).some(({ url }) => url !== request.url)
  const waiting = { from: last?.at ?? earlier.offeredAt, to: request.at }
  const mayHaveMoved = () =>
    absencesOf(book, request.target, request.url, waiting).some(({ from, to }) => to - from > TAKEOVER_MS)
  return judge(isInTurn, `request ${request.number} overtook ${label(earlier)}`, {
    "unsaved outcome": () => before.some((each, index) => seemedOver(each, index) && mayBeForgotten(book, each)),
    "two URLs": () => isOfOldUrl() && mayHaveOtherQueue(book, request),
    "absent owner": () => mayHaveMoved() && mayHaveOtherQueue(book, request),
    "lost commit": () =>
      book.commands.some(
        ({ at, delivery, endedAt }) => delivery === id && at <= request.at && mayBeLost(book.history, at, endedAt)
      )
  })
}

/** A frozen process cannot cut its attempt off, and a failover gives its lease away before it knows. */
const outlivedLease = (book: Book, { at, by }: Sent, until: number) =>
  mayBeLost(book.history, at, until) ||
  book.history.troubles.some(
    ({ from, slot, to, type }) => type === "freeze" && slot === lifeOf(book, by)?.slot && from <= until && until <= to
  )

export const order: Rule = function* (book) {
  const onceOnly = book.deliveries.filter(({ event }) => !isRepeating(event))
  for (const line of groupBy(onceOnly, topicOf).values()) {
    for (const [index, { attempts }] of line.entries()) {
      for (const earlier of line.slice(0, index)) for (const request of attempts) yield waitsFor(book, request, earlier)
    }

    const sent = line.flatMap(({ attempts }) => attempts).sort((a, b) => a.number - b.number)
    for (const [a, b] of pairs(sent)) {
      const isApart = a.number === b.number || a.url !== b.url || b.at >= endOf(a)
      yield judge(isApart, `requests ${a.number} and ${b.number} are about one subject, and were in flight together`, {
        "outlived lease": () => a.by !== b.by && outlivedLease(book, a, b.at)
      })
    }

    for (const [a, b] of pairs(line)) {
      if (!a.cause || a.cause.by !== b.cause?.by) continue
      const isLower = a.cause === b.cause && Number(b.event.threshold) < Number(a.event.threshold)
      yield judge(!isLower && a.cause.serial <= b.cause.serial, `${label(b)} was offered after ${label(a)}`)
    }
  }
}
