/** The ledger balances, agrees with the history, and gives each delivery the fate that the wire bears out. */
import { isCounted, mostPaid } from "./attempts.ts"
import { type Book, type Delivery, isTaken, label, type Rule, settingsIn, stintsOf } from "./Book.ts"
import { madeUnder } from "./changes.ts"
import { judge } from "./Finding.ts"
import { type Change, type State, states } from "./History.ts"
import { endOf, isRejection, isRepeating, isSuccess, pairs, sum } from "./terms.ts"
import { inTouchBy, mayBeForgotten, SAVE_MS } from "./troubles.ts"

export const ledger: Rule = function* ({ deliveriesTo, history, lives, statement }) {
  for (const { ledgers } of [statement, ...lives.flatMap(({ samples }) => samples)]) {
    for (const [target, counts] of Object.entries(ledgers)) {
      const parts = states.map((state) => counts[state])
      yield judge(sum(parts) === counts.offered && Math.min(...parts) >= 0, `${target} has ${counts.offered}: ${parts}`)
    }
  }
  for (const [target, counts] of Object.entries(statement.ledgers)) {
    for (const state of states) {
      const listed = deliveriesTo(target).filter((each) => each.state === state && !each.isPurged).length
      // Without a store, dropped repeating events are counted but not listed. The cooldown rule accounts for them.
      const agrees = state === "dropped" && !history.setup.stored ? listed <= counts[state] : listed === counts[state]
      yield judge(agrees, `${target} counts ${counts[state]} as ${state}, and its history lists ${listed}`)
    }
  }
}

/** It ran out of attempts, or was rejected for good. */
const mayBeDead = (book: Book, { attempts }: Delivery): boolean => {
  const last = attempts.findLast(isCounted)
  if (!last) return false
  const isFinal = isRejection(last) && last.settings.retryOn === "transient"
  return isFinal || mostPaid(book, attempts).length >= last.settings.maxAttempts
}

const mayBeDropped = (book: Book, { attempts, cause, event, id, target }: Delivery): boolean => {
  const [from, to] = [cause?.at ?? 0, cause?.at ?? Infinity]
  const isOver = (earlier: Delivery) =>
    earlier.state === "dropped" || earlier.attempts.some((each) => isSuccess(each) && endOf(each) < from)
  const ahead = book
    .deliveriesTo(target)
    .filter((each) => each.id < id && isRepeating(each.event) === isRepeating(event) && !isOver(each))
  const isFull = stintsOf(book, target, from, to).some(({ settings }) => settings && ahead.length >= settings.maxQueue)
  return !book.history.setup.stored && attempts.length === 0 && isFull
}

/** It was given up, or left by a shutdown with no store, or is excluded by later settings or those of a new URL. */
const mayBeAbandoned = (book: Book, delivery: Delivery): boolean => {
  const { commands, history, isLast, lives } = book
  const { cause, finishedAt = Infinity, id, target } = delivery
  const { stored } = history.setup
  if (commands.some((command) => command.delivery === id)) return true
  if (!stored && !isLast && lives.some(({ stoppedAt }) => stoppedAt !== undefined)) return true
  const urls = madeUnder(book, delivery).map(({ url }) => url)
  const since = cause?.at ?? 0
  const isRefiltered = stintsOf(book, target, since, stored ? finishedAt : Infinity).some(
    ({ from, settings }) => settings && !isTaken(settings, delivery) && (from >= since || !urls.includes(settings.url))
  )
  const isPut = ({ at, version }: Change) =>
    version > (cause?.version ?? 0) && at <= finishedAt && !isTaken(settingsIn(history, version, target), delivery)
  return isRefiltered || history.changes.some(isPut)
}

/** Another process's reload excluded it, and had not reached the store when it was stored. */
const wasReloading = (book: Book, delivery: Delivery): boolean =>
  stintsOf(book, delivery.target, delivery.offeredAt, delivery.offeredAt).some(
    ({ by, from, isFirst, settings }) =>
      !isFirst && settings && !isTaken(settings, delivery) && delivery.offeredAt <= inTouchBy(book, by, from, SAVE_MS)
  )

/** The requests that its last sender knew of. A frozen process can end one long after another has taken over. */
const knownToLast = (book: Book, { attempts }: Delivery): Delivery["attempts"] =>
  attempts.filter((request) => request.by === attempts.at(-1)?.by || !mayBeForgotten(book, request))

const justifications: Readonly<Record<State, (book: Book, delivery: Delivery) => boolean>> = {
  delivered: (_, { attempts }) => attempts.some(isSuccess),
  dead: mayBeDead,
  dropped: mayBeDropped,
  abandoned: mayBeAbandoned,
  // The drain rule judges the last book.
  pending: ({ isLast, lives }) => isLast || lives.some(({ crashedAt }) => crashedAt !== undefined)
}

export const fate: Rule = function* (book) {
  for (const delivery of book.deliveries) {
    const { attempts, isPurged, state } = delivery
    const isJustified = justifications[state](book, delivery)
    yield judge(isJustified, `${label(delivery)} is ${state} for no reason, after ${attempts.length} requests`, {
      "reload under way": () => state === "abandoned" && wasReloading(book, delivery),
      "unsaved outcome": () =>
        state === "dead" && mayBeDead(book, { ...delivery, attempts: knownToLast(book, delivery) })
    })

    for (const [request, next] of pairs(attempts)) {
      yield judge(!isSuccess(request), `request ${next.number} repeats the success of request ${request.number}`, {
        "unsaved outcome": () => mayBeForgotten(book, request)
      })
    }

    const last = attempts.at(-1)
    // A purge takes the record with it, so an answer that comes later has none to correct.
    if (!last || !isSuccess(last) || (isPurged && state === "abandoned")) continue
    yield judge(state === "delivered", `${label(delivery)} succeeded in request ${last.number}, but is ${state}`, {
      "unsaved outcome": () => state === "abandoned" && mayBeForgotten(book, last)
    })
  }
}
