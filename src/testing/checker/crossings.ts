/** The promises about budgets, judged by what really happened at the gateway. */
import {
  type Book,
  type Delivery,
  incarnationAt,
  isTroubled,
  label,
  mayBeLost,
  revisionsOf,
  type Rule,
  settingsIn
} from "./Book.ts"
import { type Budget, budgetsOf, precedes, type Report } from "./budgets.ts"
import type { Life, BudgetFact, Target, Threshold } from "./History.ts"
import { groupBy, isForecast, NEWS_MS, pairs, takes } from "./terms.ts"

/** One thing that can be said about a budget. `budget.exhausted` has no threshold. */
interface Level {
  readonly name: string
  readonly threshold?: Threshold
}

interface Fire extends Level {
  readonly delivery: Delivery
  readonly report: Report
}

type Standing = Pick<BudgetFact, "spent" | "limit">

const levelsOf = ({ history }: Book, { events, thresholds }: Target): ReadonlyArray<Level> =>
  [
    ...thresholds.map((threshold) => ({ name: "budget.threshold", threshold })),
    { name: "quota_low", threshold: history.setup.lowPercent },
    { name: "budget.exhausted" }
  ].filter(({ name }) => events.includes(name))

const nameOf = ({ name, threshold }: Level) => `${name} ${JSON.stringify(threshold) ?? ""}`

/** A forecast has no fixed place, and so is `NaN`. */
const spentAt = ({ threshold = 100 }: Level, limit: number) =>
  typeof threshold === "number" ? (limit * threshold) / 100 : isForecast(threshold) ? NaN : limit - threshold.remaining

const isUnder = (level: Level, { limit, spent }: Standing) => spent < spentAt(level, limit)

/** A quarter more is left than the level leaves, and for a percentage two points more; or it is halfway to zero. */
const isWellUnder = (level: Level, { limit, spent }: Standing) => {
  if (limit === Infinity) return true
  const height = spentAt(level, limit)
  const margin = Math.max((limit - height) / 4, typeof level.threshold === "object" ? 0 : limit / 50)
  return spent <= Math.max(height - margin, height / 2) + 1e-9
}

/** Any budget that is partly spent may be forecast to run out. */
const reaches = (level: Level, fact: BudgetFact) => {
  if (fact.limit === Infinity) return false
  if (isForecast(level.threshold)) return fact.spent > 0 && fact.spent < fact.limit
  return level.threshold === undefined ? fact.type === "budgetRefused" : !isUnder(level, fact)
}

/** Whether it is a threshold that `on_jump: highest` can leave out, or that can stand in for a lower one. */
const canJump = ({ name, threshold }: Level) => name === "budget.threshold" && !isForecast(threshold)

/** The events about a budget. Reports that a process merged carry the name of the first, and the total of the last. */
const firesOf = ({ deliveries }: Book, { reports }: Budget) => {
  const own = deliveries.filter(
    ({ cause, event }) => event.name !== "quota_exhausted" && reports.some(({ serial }) => serial === cause?.serial)
  )
  const fires = own.flatMap((delivery): ReadonlyArray<Fire> => {
    const { cause, event } = delivery
    const report = reports.find(
      ({ by, fact, serial }) =>
        by === cause?.by && serial >= cause.serial && fact.spent === event.spent && fact.limit === event.limit
    )
    return report && reaches(event, report.fact)
      ? [{ name: event.name, threshold: event.threshold, delivery, report }]
      : []
  })
  return { fires, baseless: own.filter((delivery) => !fires.some((fire) => fire.delivery === delivery)) }
}

/** Whether the budget was back under the level between two of its events, or the reports could make it seem so. */
const wasBackUnder = ({ bookings, reports }: Budget, first: Fire, second: Fire): boolean => {
  const numbers = [first, second].map(({ report }) => report.fact.booking)
  const between = bookings.filter(
    ({ booking, run }) =>
      run === first.report.fact.run && booking >= Math.min(...numbers) && booking <= Math.max(...numbers)
  )
  if (between.some((each) => isWellUnder(first, each))) return true
  const isEased = pairs(between).some(([a, b]) => b.spent < a.spent || b.limit > a.limit)
  if (isForecast(first.threshold) && isEased) return true

  // A raise counts from the total at its moment, which the sender knows only as well as it was told.
  const wasRaised = reports.some((report) => {
    if (!between.some(({ booking }) => booking === report.fact.booking)) return false
    const known = reports.findLast((other) => other.isPlain && precedes(other, report))?.fact.booking ?? 0
    const since = between.filter(({ booking }) => booking >= known && booking <= report.fact.booking)
    const [spent, { limit }] = [Math.min(...since.map((each) => each.spent)), report.fact]
    return since.some((each) => each.limit < limit) && isUnder(first, { spent, limit })
  })
  const mayLieBetween = (report: Report) => !precedes(report, first.report) && !precedes(second.report, report)
  return wasRaised || reports.some((report) => report.misleads && mayLieBetween(report))
}

const hearerOf = ({ history }: Book, { offeredAt, target }: Delivery) =>
  `${target} ${incarnationAt(history, target, offeredAt)}`

/** A level whose event a change of settings abandoned is told again, also if trouble kept the store from ending it. */
const wasUnwanted = (book: Book, { finishedAt = Infinity, id, offeredAt, state, target }: Delivery) => {
  const { commands, history, lives } = book
  const isTroubledRemoval = ({ at, version }: Life["configs"][number]) =>
    at >= offeredAt &&
    at <= finishedAt &&
    !settingsIn(history, version, target) &&
    isTroubled(book, { from: at, to: at })
  if (lives.some(({ configs }) => configs.some(isTroubledRemoval))) return true
  const wasSurelyGivenUp = commands.some(
    ({ at, delivery, succeededAt }) =>
      delivery === id && succeededAt !== undefined && !mayBeLost(history, at, succeededAt)
  )
  return state === "abandoned" && !wasSurelyGivenUp
}

/** One crossing, one id, and each target hears that id once. */
export const crossing: Rule = function* (book) {
  for (const budget of budgetsOf(book)) {
    const { baseless, fires } = firesOf(book, budget)
    for (const delivery of baseless) yield `${label(delivery)} tells of a level that no report reached`

    for (const [index, fire] of fires.entries()) {
      const { delivery, report } = fire
      const revisions = revisionsOf(book.history, delivery.target)
      const isWanted = revisions.some((each) => levelsOf(book, each).some((level) => nameOf(level) === nameOf(fire)))
      if (!isWanted) yield `${label(delivery)} tells of a level that its target never asked for`

      const said = fires.slice(0, index).filter((each) => hearerOf(book, each.delivery) === hearerOf(book, delivery))
      if (said.some((each) => each.delivery.event.id === delivery.event.id && !wasUnwanted(book, each.delivery)))
        yield `${label(delivery)} repeats an id`
      const isSibling = (each: Fire) => canJump(each) && each.report === report
      if (revisions[0]?.onJump === "highest" && isSibling(fire) && said.some(isSibling)) {
        yield `${label(delivery)} is the second threshold of one report`
      }
    }

    for (const line of groupBy(fires, (fire) => `${nameOf(fire)} ${fire.report.fact.run}`).values()) {
      const firsts = [...groupBy(line, ({ delivery }) => delivery.event.id).values()].flatMap((same) =>
        same.slice(0, 1)
      )
      for (const [first, second] of pairs(firsts)) {
        if (wasBackUnder(budget, first, second)) continue
        yield `${label(second.delivery)} is a second id for the crossing of ${label(first.delivery)}`
      }
    }
  }
}

/** The targets that wanted a level from when the report was made until it was heard. */
const wantedBy = (book: Book, { at, by, fact, heardAt, version }: Report) => {
  const { versions } = book.history.setup
  const configs = book.lives.find(({ name }) => name === by)?.configs ?? []
  // A `PUT` counts once it is stored, and a process that is closing may take it up without telling.
  const reloads = [
    ...configs.filter((each) => each.at >= at),
    ...book.history.changes.filter((each) => each.version > version && each.at >= at - NEWS_MS)
  ].filter((each) => each.at <= heardAt)
  return (versions[version] ?? [])
    .filter((target) => reloads.every((reload) => versions[reload.version]?.includes(target)))
    .flatMap((target) => {
      const reached = levelsOf(book, target).filter(
        (level) =>
          !isForecast(level.threshold) && takes(target, level.name, fact.subject, fact.unit) && reaches(level, fact)
      )
      const isJumped = (level: Level) =>
        target.onJump === "highest" &&
        canJump(level) &&
        reached.some((other) => other.name === level.name && spentAt(other, fact.limit) > spentAt(level, fact.limit))
      return reached.filter((level) => !isJumped(level)).map((level) => ({ level, target }))
    })
}

/** No report silences a budget: by each plain report, every target has heard of each level since it was last under. */
export const silence: Rule = function* (book) {
  for (const budget of budgetsOf(book)) {
    const { fires } = firesOf(book, budget)
    const plain = budget.reports.filter(({ isPlain }) => isPlain)
    for (const report of plain) {
      const { run } = report.fact
      const before = plain.filter((other) => other.fact.run === run && precedes(other, report))
      for (const { level, target } of wantedBy(book, report)) {
        const dip = before.findLast((each, index) => {
          const last = before[index - 1]
          const isNext = last !== undefined && budget.reports[budget.reports.indexOf(each) - 1] === last
          const isRaise = isNext && precedes(last, each) && each.fact.limit > last.fact.limit
          return isRaise ? isUnder(level, each.fact) : isWellUnder(level, each.fact)
        })
        const tells = (fire: Fire) =>
          fire.delivery.target === target.name &&
          fire.report.fact.run === run &&
          !(dip && precedes(fire.report, dip)) &&
          fire.report.at <= report.heardAt &&
          (target.onJump === "highest"
            ? fire.name === level.name && !isForecast(fire.threshold) && reaches(level, fire.report.fact)
            : nameOf(fire) === nameOf(level))
        if (fires.some(tells)) continue
        const since = dip ? ` since the dip of s${dip.serial}` : ""
        yield `s${report.serial} reached ${nameOf(level)}, and ${target.name} was not offered it${since}`
      }
    }
  }
}
