/** One repeating event per subject and cooldown, and every refusal counted in one of them. */
import { type Book, type Delivery, isTroubled, label, type Rule, serialOf, steadyTargets } from "./Book.ts"
import type { Fact, Signal, Target } from "./History.ts"
import { clockErrorMs, groupBy, isRepeating, NEWS_MS, overlaps, pairs, sum, takes } from "./terms.ts"

const eventOf = (fact: Fact) => {
  if (fact.type === "rateLimited") return "rate_limit_exceeded"
  return fact.type === "budgetRefused" && fact.limit < Infinity ? "quota_exhausted" : ""
}

const wants = (target: Target, fact: Fact) =>
  takes(target, eventOf(fact), fact.subject, "unit" in fact ? fact.unit : undefined)

const keyOf = ({ fact }: Signal) => `${eventOf(fact)} ${fact.subject?.id}`

/** In one process the events follow exactly from the signals. */
function* inOneProcess({ deliveries, history, signals, statement }: Book): Iterable<string> {
  const { cooldownMs, versions } = history.setup
  const windows = new Map<string, { openedAt: number; suppressed: number }>()
  const expected = new Set<string>()
  for (const signal of signals) {
    const window = windows.get(keyOf(signal))
    if (window && signal.at - window.openedAt < cooldownMs) {
      window.suppressed++
      continue
    }
    const targets = (versions[signal.version] ?? []).filter((target) => wants(target, signal.fact))
    if (targets.length > 0) windows.set(keyOf(signal), { openedAt: signal.at, suppressed: 0 })
    for (const { name } of targets) expected.add(`${name} s${signal.serial} ${window?.suppressed ?? 0}`)
  }

  for (const delivery of deliveries.filter(({ event }) => isRepeating(event))) {
    const { cause, event, target } = delivery
    if (!expected.delete(`${target} s${cause?.serial} ${event.suppressed}`)) {
      yield `${label(delivery)}, with ${event.suppressed} suppressed, does not follow from the signals`
    }
  }
  for (const [name, { dropped }] of Object.entries(statement.ledgers)) {
    const unlisted = dropped - deliveries.filter(({ state, target }) => target === name && state === "dropped").length
    const missing = [...expected].filter((each) => each.startsWith(`${name} `))
    if (missing.length !== unlisted)
      yield `${name} dropped ${unlisted} repeating events, but lacks: ${missing.join(", ")}`
  }
}

const timeOf = ({ cause }: Delivery) => cause?.at ?? NaN

/** A refusal can wait for news of a stored target, or for its process to thaw. Its cooldown then begins later. */
const latestStartOf = ({ history, lives }: Book, delivery: Delivery) => {
  const wait = { from: timeOf(delivery), to: timeOf(delivery) + NEWS_MS }
  if (!history.setup.usesApi) return wait.from
  const slot = lives.find(({ name }) => name === delivery.cause?.by)?.slot
  const freezes = history.troubles.filter((each) => each.isFreeze && each.cutsOff === slot && overlaps(each, wait))
  return Math.min(delivery.offeredAt, Math.max(wait.from, ...freezes.map(({ to }) => to)) + NEWS_MS)
}

/** Across replicas the store decides who was first, so only spacing, coverage and the total are certain. */
function* acrossReplicas(book: Book): Iterable<string> {
  const { cooldownMs } = book.history.setup
  const errorMs = clockErrorMs(book.history)
  for (const [key, refusals] of groupBy(book.signals, keyOf)) {
    const all = book.deliveries.filter(({ cause, event }) => isRepeating(event) && cause && keyOf(cause) === key)
    for (const events of groupBy(all, ({ target }) => target).values()) {
      for (const [a, b] of pairs(events.toSorted((x, y) => timeOf(x) - timeOf(y)))) {
        // A refusal that waited may have begun its cooldown after the next one.
        const apartMs = Math.max(latestStartOf(book, b) - timeOf(a), latestStartOf(book, a) - timeOf(b))
        const isTooSoon = a.cause === b.cause || apartMs < cooldownMs - errorMs
        if (isTooSoon) yield `${label(b)} came ${timeOf(b) - timeOf(a)} ms after the last one`
      }
    }

    const confirmed = refusals.filter(({ confirmedAt }) => confirmedAt !== undefined)
    // A cooldown runs on in its process after a failover has lost the event that began it.
    const lost = refusals.filter(({ serial }) =>
      book.history.lost.some((entry) => isRepeating(entry.event) && serialOf(entry) === serial)
    )
    for (const { name } of steadyTargets(book, (target) => refusals.every(({ fact }) => wants(target, fact)))) {
      const events = all.filter(({ target }) => target === name)
      const counted = sum(events.map(({ event }) => 1 + (event.suppressed ?? 0)))
      if (counted < confirmed.length || counted > refusals.length) {
        yield `${name} heard of ${counted} of ${key}: ${refusals.length} were reported, ${confirmed.length} confirmed`
      }
      for (const { at, serial } of confirmed) {
        // A refusal that an outage held back may be counted in an event that came after it.
        const isCovered = (event: Delivery) =>
          Math.abs(timeOf(event) - at) <= cooldownMs + errorMs ||
          (timeOf(event) > at && isTroubled(book, { from: at, to: timeOf(event) }))
        const followsLost = lost.some((each) => each.at <= at && at - each.at <= cooldownMs + errorMs)
        if (!followsLost && !events.some(isCovered))
          yield `s${serial} fell in no cooldown, and made no event for ${name}`
      }
    }
  }
}

export const cooldown: Rule = (book) => (book.history.setup.stored ? acrossReplicas(book) : inOneProcess(book))
