/** The ledger balances, agrees with the history, and gives each delivery the fate that the wire bears out. */
import { type Book, type Delivery, isTroubled, label, revisionsOf, type Rule, settingsIn } from "./Book.ts"
import { whileRouterLives } from "./changes.ts"
import { states, type Target } from "./History.ts"
import { endOf, isCounted, isRejection, isRepeating, isSuccess, NEWS_MS, sum, takes } from "./terms.ts"

const RETIRED_PATIENCE_MS = 60_000
const SAVE_MS = 300

export const ledger: Rule = function* ({ deliveries, history, lives, statement }) {
  for (const { ledgers } of [statement, ...lives.flatMap(({ samples }) => samples)]) {
    for (const [target, counts] of Object.entries(ledgers)) {
      const parts = states.map((state) => counts[state])
      if (sum(parts) !== counts.offered || Math.min(...parts) < 0) yield `${target} has ${JSON.stringify(counts)}`
    }
  }
  for (const [target, counts] of Object.entries(statement.ledgers)) {
    for (const state of states) {
      const listed = deliveries.filter(
        (each) => each.target === target && each.state === state && !each.isPurged
      ).length
      // Without a store, dropped repeating events are counted but not listed. The cooldown rule accounts for them.
      const agrees = state === "dropped" && !history.setup.stored ? listed <= counts[state] : listed === counts[state]
      if (!agrees) yield `${target} counts ${counts[state]} as ${state}, and its history lists ${listed}`
    }
  }
}

/** When a reload first replaced or removed the settings that it was offered under. */
const retiredAt = ({ history, lives }: Book, { cause, target }: Delivery): number => {
  const revisionIn = (version: number) => history.setup.versions[version]?.find(({ name }) => name === target)?.revision
  const configs = lives.flatMap((life) => life.configs)
  const since = cause?.at ?? 0
  const replaced = configs.find(
    ({ at, version }, index) =>
      at >= since && revisionIn(version) !== revisionIn(configs[index - 1]?.version ?? version)
  )
  return replaced?.at ?? Infinity
}

const mayBeDead = (book: Book, delivery: Delivery): boolean => {
  const counted = delivery.attempts.filter(isCounted)
  const last = counted.at(-1)
  if (last && counted.length >= last.settings.maxAttempts) return true
  if (last && isRejection(last) && last.settings.retryOn === "transient") return true
  const [life] = book.lives
  const endedAt = life?.crashedAt ?? life?.closedAt ?? Infinity
  return !book.history.setup.stored && retiredAt(book, delivery) + RETIRED_PATIENCE_MS <= endedAt
}

const mayBeDropped = ({ deliveries, history }: Book, { attempts, cause, event, id, target }: Delivery): boolean => {
  const isOver = (earlier: Delivery) =>
    earlier.state === "dropped" || earlier.attempts.some((each) => isSuccess(each) && endOf(each) < (cause?.at ?? 0))
  const ahead = deliveries.filter(
    (each) => each.target === target && each.id < id && isRepeating(each.event) === isRepeating(event) && !isOver(each)
  )
  const isFull = revisionsOf(history, target).some(({ maxQueue }) => ahead.length >= maxQueue)
  return !history.setup.stored && attempts.length === 0 && isFull
}

/** A shutdown with no store abandons events. So does a change that excludes them, but not while their router lags. */
const mayBeAbandoned = (book: Book, delivery: Delivery): boolean => {
  const { history, isLast } = book
  const { cause, event, finishedAt = Infinity, target } = delivery
  const { stored, usesApi, versions } = history.setup
  const unit = cause && "unit" in cause.fact ? cause.fact.unit : undefined
  const excludes = (settings: Target | undefined) => !settings || !takes(settings, event.name, event.subject, unit)
  const isExcluded = versions.some((_, version) => excludes(settingsIn(history, version, target)))
  if (!stored) return !isLast || isExcluded
  const routers = whileRouterLives(book, delivery, finishedAt + (usesApi ? NEWS_MS : 0))
  return isExcluded && (routers === undefined || routers.some((each) => each !== routers[0] || excludes(each)))
}

export const fate: Rule = function* (book) {
  for (const delivery of book.deliveries) {
    const { attempts, id, state } = delivery
    const success = attempts.find(isSuccess)
    const isJustified = {
      delivered: () => success !== undefined,
      dead: () => mayBeDead(book, delivery),
      dropped: () => mayBeDropped(book, delivery),
      abandoned: () => mayBeAbandoned(book, delivery),
      pending: () => book.isLast || book.lives.some(({ crashedAt }) => crashedAt !== undefined)
    }[state]
    const wasGivenUp = book.commands.some((command) => command.delivery === id)
    if (state === "abandoned" && wasGivenUp) continue
    if (!isJustified()) yield `${label(delivery)} is ${state} for no reason, after ${attempts.length} requests`

    if (!success || (success === attempts.at(-1) && state === "delivered")) continue
    const next = attempts[attempts.indexOf(success) + 1]
    // A `DELETE` abandons whatever the store still has as pending, and a success takes a moment to get there.
    const isOvertaken = state === "abandoned" && !next && (delivery.finishedAt ?? Infinity) < endOf(success) + SAVE_MS
    if (book.history.setup.usesApi && isOvertaken) continue
    if (!isTroubled(book, { from: success.at, to: next?.at ?? Infinity })) {
      yield `${label(delivery)} succeeded in request ${success.number}, but ${next ? "was sent again" : `is ${state}`}`
    }
  }
}
