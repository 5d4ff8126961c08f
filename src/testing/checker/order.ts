/** Once-only events about one subject go in order, in one request at a time. Only one that was rejected lets others pass. */
import { type Book, type Delivery, isTroubled, label, type Rule, type Sent } from "./Book.ts"
import { endOf, groupBy, isRejection, isRepeating, isSuccess, NEWS_MS, pairs } from "./terms.ts"

const topicOf = ({ event, target }: Delivery) => `${target} ${event.alert?.key ?? event.subject?.id}`

/** Whether `request` overtook `earlier`, which was sent to the same URL afterwards. */
const overtakes = (book: Book, request: Sent, { attempts, id }: Delivery): boolean => {
  // A failover can bring back a delivery that was given up, whose turn had been over.
  const { failover } = book.history.setup
  const wasGivenUp = book.commands.some(({ at, delivery }) => delivery === id && at <= request.at)
  if (wasGivenUp && failover && request.at <= failover.to + NEWS_MS) return false
  const together = attempts.find(({ number }) => number === request.number)
  if (together) return together.place > request.place
  const next = attempts.find(({ number }) => number > request.number)
  if (next?.url !== request.url) return false
  const before = attempts.filter(({ number }) => number < request.number)
  const [first, last] = [before[0], before.at(-1)]
  if (!first || !last) return true
  if (isRejection(last) && last.size === 1) return false
  // What was sent but not saved is sent again, and then its turn had been over.
  const seemedOver = before.some(
    (each) => isSuccess(each) || isRejection(each) || before.length >= each.settings.maxAttempts
  )
  return !(seemedOver && isTroubled(book, { from: first.at, to: next.at }))
}

export const order: Rule = function* (book) {
  const onceOnly = book.deliveries.filter(({ event }) => !isRepeating(event))
  for (const line of groupBy(onceOnly, topicOf).values()) {
    for (const [index, delivery] of line.entries()) {
      for (const request of delivery.attempts) {
        const passed = line.slice(0, index).find((earlier) => overtakes(book, request, earlier))
        if (passed) yield `request ${request.number} overtook ${label(passed)}`
      }
    }

    const sent = line.flatMap(({ attempts }) => attempts).sort((a, b) => a.number - b.number)
    for (const [a, b] of pairs(sent)) {
      const isConcurrent = a.number !== b.number && a.url === b.url && b.at < endOf(a)
      if (isConcurrent && (a.by === b.by || !isTroubled(book, { from: a.at, to: b.at }))) {
        yield `requests ${a.number} and ${b.number} are about one subject, and were in flight together`
      }
    }

    for (const [a, b] of pairs(line)) {
      if (!a.cause || a.cause.by !== b.cause?.by) continue
      const isLower = a.cause === b.cause && Number(b.event.threshold) < Number(a.event.threshold)
      if (isLower || b.cause.serial < a.cause.serial) yield `${label(b)} was offered after ${label(a)}`
    }
  }
}
