/** Nothing confirmed is lost: it was offered, and once the faults have healed it arrives. */
import { type Book, isTaken, label, type Rule, settingsIn, stintsOf, steadyTargets } from "./Book.ts"
import { judge } from "./Finding.ts"
import { EVALUATION_MS, OWN_EVENT, type Signal, type Target } from "./History.ts"
import { CLOCK_ERROR_MS, groupBy, isSuccess, NEWS_MS, takes } from "./terms.ts"
import { clockErrorAt, inTouchBy, mayBeLost, mayBeUnconfirmed, SAVE_MS, spanOf } from "./troubles.ts"

/** The settings that a target may have had from when a signal was made until it was stored. */
const routesOf = (book: Book, { at, by, version }: Signal, name: string): ReadonlyArray<Target | undefined> => {
  const storedAt = inTouchBy(book, by, at, SAVE_MS)
  const changes = book.history.changes.filter((each) => each.version > version && each.at <= storedAt)
  const own = stintsOf(book, name, at, storedAt).filter((stint) => stint.by === by)
  return [
    ...own.map(({ settings }) => settings),
    ...changes.map((each) => settingsIn(book.history, each.version, name))
  ]
}

/** A key change or an own event is offered exactly once, however often it is sent with one idempotency key. */
export const loss: Rule = function* (book) {
  const outright = book.signals.filter(({ fact }) => fact.type === "keyChanged" || fact.type === "publish")
  const keyOf = ({ fact, serial }: Signal) =>
    "idempotencyKey" in fact && fact.idempotencyKey
      ? `${fact.type} ${fact.subject.id} ${fact.idempotencyKey}`
      : `s${serial}`
  for (const [key, reports] of groupBy(outright, keyOf)) {
    const [{ fact, version }] = reports
    const event = fact.type === "publish" ? OWN_EVENT : "key.rotated"
    const wants = (target: Target | undefined) => target !== undefined && takes(target, event, fact.subject)
    for (const { name } of book.history.setup.versions[version]?.filter(wants) ?? []) {
      const { length } = book.deliveriesTo(name).filter(({ cause }) => cause && reports.includes(cause))
      const isOwed = reports.every((report) => routesOf(book, report, name).every(wants))
      yield judge(length === 1 || (length === 0 && !isOwed), `${name} was offered ${key} ${length} times`, {
        unconfirmed: () => length === 0 && reports.every((report) => mayBeUnconfirmed(book, report))
      })
    }
  }
}

export const drain: Rule = function* ({ deliveries, deliveriesTo, history, isLast }) {
  const { ending, setup } = history
  if (!isLast || !ending) return
  const stuck = deliveries.filter(({ state }) => state === "pending")
  const hasDrained = ending.flushed && stuck.length === 0
  yield judge(hasDrained, `the faults healed, and it did not drain: ${stuck.map(label)}`)
  if (!hasDrained) return

  for (const delivery of deliveries) {
    const { event, id, isPurged, replays, state, target } = delivery
    const isSuperseded =
      event.alert && deliveriesTo(target).some((later) => later.id > id && later.event.alert?.key === event.alert?.key)
    const isWanted = isTaken(settingsIn(history, setup.versions.length - 1, target), delivery)
    const expected = (state === "dead" || state === "dropped") && isWanted && !isSuperseded && !isPurged ? 1 : 0
    const arrived = replays.filter(isSuccess).length
    yield judge(arrived === expected, `${label(delivery)} was ${state}, and the replay delivered it ${arrived} times`)
  }
  for (const [target, { offered, pending }] of Object.entries(ending.replayed.ledgers)) {
    const replayed = deliveriesTo(target).filter(({ replays }) => replays.length > 0).length
    const isCounted = pending === 0 && offered === (ending.drained.ledgers[target]?.offered ?? 0) + replayed
    yield judge(isCounted, `${target} did not count its ${replayed} replays as new offers, and deliver them`)
  }
}

const isBad = ({ fact }: Signal) => fact.type === "statusReported" && fact.isBad

/** How often a condition that was clear at first changed. */
const turnsIn = (breaches: ReadonlyArray<boolean>) =>
  breaches.filter((isBreached, index) => isBreached !== (breaches[index - 1] ?? false)).length

/** Whether a report was stored, and stayed the latest until some process had evaluated it. */
const hasLasted = (book: Book, report: Signal, others: ReadonlyArray<Signal>): boolean => {
  const { at, by } = report
  if (mayBeUnconfirmed(book, report)) return false
  const storedAt = inTouchBy(book, by, at, SAVE_MS)
  const evaluations = book.lives.flatMap((life) => {
    const evaluatedAt = inTouchBy(book, life.name, Math.max(storedAt, life.startedAt), EVALUATION_MS + NEWS_MS)
    const until = book.history.setup.stored ? evaluatedAt : at + EVALUATION_MS
    return until < spanOf(life).to && !mayBeLost(book.history, storedAt, until) ? until : []
  })
  const isRival = (other: Signal) =>
    isBad(other) !== isBad(report) &&
    other.at <= Math.min(...evaluations) &&
    (other.by === by
      ? other.serial > report.serial
      : other.at >= at - clockErrorAt(book, by, at) - clockErrorAt(book, other.by, other.at))
  return evaluations.length > 0 && !others.some(isRival)
}

/** Whether another process got a good report so close to a bad one that their clocks cannot tell which came last. */
const isTied = (report: Signal, others: ReadonlyArray<Signal>): boolean =>
  isBad(report) &&
  others.some((other) => !isBad(other) && other.by !== report.by && Math.abs(other.at - report.at) <= CLOCK_ERROR_MS)

/** An alert fires and resolves at least as often as reports that lasted say, and at most as often as all of them do. */
export const alerts: Rule = function* (book) {
  const takesBoth = steadyTargets(book, (target) =>
    ["alert.firing", "alert.resolved"].every((name) => takes(target, name, undefined))
  )
  const bySource = groupBy(book.signals, ({ fact }) => (fact.type === "statusReported" ? fact.source : ""))
  for (const [source, reports] of [...bySource].filter(([name]) => name !== "")) {
    const least = turnsIn(reports.filter((report) => hasLasted(book, report, reports)).map(isBad))
    const breaches = reports.filter(isBad).length
    for (const { name } of takesBoth) {
      const own = book.deliveriesTo(name).filter(({ event }) => event.alert?.source === source)
      const told = own.map(({ event }) => event.name === "alert.firing")
      const turns = turnsIn(told)
      yield judge(turns >= least, `${name} heard of ${turns} turns of the alert of ${source}, and ${least} lasted`)
      yield judge(turns <= 2 * breaches, `${name} heard of ${turns} turns for ${breaches} breaches of ${source}`, {
        "same instant": () => turns <= 2 * (breaches + reports.filter((each) => isTied(each, reports)).length)
      })
      const isInTurn = told.every((isFiring, index) => isFiring || told[index - 1] === true)
      yield judge(isInTurn, `${name} was told that the alert of ${source} is resolved when it was not firing`)
      if (book.isLast) yield judge(!told.at(-1), `${name} was never told that the alert of ${source} is resolved`)
    }
  }
}
