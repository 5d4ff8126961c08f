/** Nothing confirmed is lost: it was offered, and once the faults have healed it arrives. */
import { label, type Rule, steadyTargets } from "./Book.ts"
import { groupBy, isSuccess, pairs, takes } from "./terms.ts"

export const loss: Rule = function* (book) {
  const changes = book.signals.filter(({ fact }) => fact.type === "keyChanged")
  const keyOf = ({ fact, serial }: (typeof changes)[number]) =>
    "idempotencyKey" in fact && fact.idempotencyKey ? `${fact.subject.id} ${fact.idempotencyKey}` : `s${serial}`
  for (const [key, reports] of groupBy(changes, keyOf)) {
    const subject = reports[0]?.fact.subject
    const least = reports.some(({ confirmedAt }) => confirmedAt !== undefined) ? 1 : 0
    for (const { name } of steadyTargets(book, (target) => takes(target, "key.rotated", subject))) {
      const { length } = book.deliveries.filter(
        ({ cause, target }) => target === name && cause && reports.includes(cause)
      )
      if (length < least || length > 1) yield `${name} was offered the change ${key} ${length} times`
    }
  }
}

export const drain: Rule = function* ({ deliveries, history, isLast }) {
  const { ending, setup } = history
  if (!isLast || !ending) return
  const stuck = deliveries.filter(({ state }) => state === "pending")
  if (!ending.flushed || stuck.length > 0) return yield `the faults healed, and it did not drain: ${stuck.map(label)}`

  for (const delivery of deliveries) {
    const { cause, event, replays, state, target } = delivery
    const settings = setup.versions.at(-1)?.find(({ name }) => name === target)
    const unit = cause && "unit" in cause.fact ? cause.fact.unit : undefined
    const isSuperseded = deliveries.some(
      (later) =>
        later.id > delivery.id && later.target === target && event.alert && later.event.alert?.key === event.alert.key
    )
    const isTaken = settings !== undefined && takes(settings, event.name, event.subject, unit)
    const expected = (state === "dead" || state === "dropped") && isTaken && !isSuperseded && !delivery.isPurged ? 1 : 0
    const arrived = replays.filter(isSuccess).length
    if (arrived !== expected) yield `${label(delivery)} was ${state}, and the replay delivered it ${arrived} times`
  }
  for (const [target, { offered, pending }] of Object.entries(ending.replayed.ledgers)) {
    const replayed = deliveries.filter((each) => each.target === target && each.replays.length > 0).length
    if (pending > 0 || offered !== (ending.drained.ledgers[target]?.offered ?? 0) + replayed) {
      yield `${target} did not count its ${replayed} replays as new offers, and deliver them`
    }
  }
}

export const alerts: Rule = function* (book) {
  const takesBoth = steadyTargets(book, (target) =>
    ["alert.firing", "alert.resolved"].every((name) => takes(target, name, undefined))
  )
  for (const { name } of takesBoth) {
    const own = book.deliveries.filter(({ event, target }) => target === name && event.alert)
    for (const [key, line] of groupBy(own, ({ event }) => event.alert?.key ?? "")) {
      const names = ["alert.resolved", ...line.map(({ event }) => event.name)]
      if (pairs(names).some((pair) => pair.every((each) => each === "alert.resolved"))) {
        yield `${name} was told that ${key} is resolved when it was not firing`
      }
      if (book.isLast && names.at(-1) !== "alert.resolved") yield `${name} was never told that ${key} is resolved`
    }
  }
}
