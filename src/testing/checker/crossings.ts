/** The promises about budgets, judged by what really happened at the gateway. */
import {
  type Book,
  type Delivery,
  incarnationAt,
  isTaken,
  label,
  revisionsOf,
  type Rule,
  settingsIn,
  stintsOf
} from "./Book.ts"
import {
  type Budget,
  budgetsOf,
  isUnder,
  isWellUnder,
  type Level,
  nameOf,
  precedes,
  reaches,
  type Report
} from "./budgets.ts"
import { judge } from "./Finding.ts"
import type { BudgetFact, Life, Target } from "./History.ts"
import { groupBy, isForecast, pairs, REORDER_WINDOW_MS } from "./terms.ts"
import { clockErrorAt, mayBeForgotten, mayBeLost, wasOutOfTouch } from "./troubles.ts"

export interface Fire extends Level {
  readonly delivery: Delivery
  /** The report whose total it tells of. */
  readonly report: Report
}

export const levelsOf = ({ history }: Book, { events, thresholds }: Target): ReadonlyArray<Level> =>
  [
    ...thresholds.map((threshold) => ({ name: "budget.threshold", threshold })),
    { name: "quota_low", threshold: history.setup.lowPercent },
    { name: "budget.exhausted" }
  ].filter(({ name }) => events.includes(name))

/** Whether it is a threshold that `on_jump: highest` can leave out, or that can stand in for a lower one. */
export const canJump = ({ name, threshold }: Level): boolean => name === "budget.threshold" && !isForecast(threshold)

/** The events about a budget, and those among them whose total no report had at their level. */
export const firesOf = (
  { deliveries }: Book,
  { reports }: Budget
): { readonly fires: ReadonlyArray<Fire>; readonly baseless: ReadonlyArray<Delivery> } => {
  const own = deliveries.filter(
    ({ cause, event }) => event.name !== "quota_exhausted" && reports.some(({ serial }) => serial === cause?.serial)
  )
  const fires = own.flatMap((delivery): ReadonlyArray<Fire> => {
    const { cause, event } = delivery
    const alike = reports.filter(
      ({ fact }) => fact.spent === event.spent && fact.limit === event.limit && reaches(event, fact)
    )
    // A late report can bring out the event of a total that came before it, and that may come again.
    const merged = alike.find(({ by, serial }) => by === cause?.by && serial >= cause.serial)
    const report = merged && (merged.serial === cause?.serial || merged.fact.version === undefined) ? merged : alike[0]
    return report ? [{ name: event.name, threshold: event.threshold, delivery, report }] : []
  })
  return { fires, baseless: own.filter((delivery) => !fires.some((fire) => fire.delivery === delivery)) }
}

/** Whether by the ledger a dip ended between two events. */
const hasDipEnded = ({ bookings }: Budget, first: Fire, second: Fire): boolean => {
  const [from, to] = [first.report.fact, second.report.fact].sort((a, b) => a.booking - b.booking) as [
    BudgetFact,
    BudgetFact
  ]
  const between = bookings.filter(
    ({ booking, run }) => run === from.run && booking >= from.booking && booking <= to.booking
  )
  // After a restart on memory, a top-up can answer an id that the process before had sent.
  if (bookings.some((fact) => fact.topUpFor === first.delivery.event.id && fact.booking <= to.booking)) return true
  return between.some((fact, index) => {
    const earlier = between.slice(0, index)
    const isRaised = earlier.some(({ limit }) => limit < fact.limit)
    if (isForecast(first.threshold) && (isRaised || fact.spent < from.spent)) return true
    // A raise counts from the total before it.
    const totals = [fact, ...earlier.slice(-1)]
    const isLifted = isRaised && totals.some(({ spent }) => isUnder(first, { spent, limit: fact.limit }))
    const isDisproved =
      first.threshold === undefined && from.spent < fact.limit * 0.75 && fact.spent > from.spent + fact.limit / 4
    return isLifted || isDisproved || isWellUnder(first, fact)
  })
}

/** Without versions, a late refund or a late, higher limit cannot be told from a top-up. */
const looksLikeTopUp = ({ reports }: Budget, first: Fire, second: Fire): boolean =>
  reports.some((report) => {
    const { fact } = report
    // It can bring out an event that tells of an earlier report's total.
    const isTooLate = precedes(second.report, report) && second.delivery.cause?.serial !== report.serial
    if (fact.version !== undefined || precedes(report, first.report) || isTooLate) return false
    const overtakers = reports.filter((other) => other.fact.booking > fact.booking && !precedes(report, other))
    const isRefund = fact.type === "budgetAdjusted" && (isForecast(first.threshold) || isWellUnder(first, fact))
    // A former limit that the sender never saw passes for a smaller plan, and the present one then for a raise.
    const isUnseenPlan =
      fact.type === "budgetAdjusted" &&
      fact.limit < first.report.fact.limit &&
      !reports.some((other) => other.fact.limit === fact.limit && precedes(other, first.report))
    return (
      ((isRefund || isUnseenPlan) && overtakers.includes(first.report)) ||
      overtakers.some((other) => other.fact.limit < fact.limit)
    )
  })

/** Without versions, a raise counts from the last total that arrived. Spending since then may be late or lost. */
const wasRaisedOverOldTotal = ({ reports }: Budget, first: Fire, second: Fire): boolean => {
  const own = reports.filter(({ fact }) => fact.version === undefined && fact.run === first.report.fact.run)
  const mayBeLastBefore = (raise: Report, old: Report) =>
    !precedes(raise, old) &&
    !precedes(old, first.report) &&
    !own.some(
      (newer) =>
        newer.fact.limit === old.fact.limit &&
        newer.fact.spent > old.fact.spent &&
        newer.fact.booking > old.fact.booking &&
        precedes(old, newer) &&
        precedes(newer, raise)
    )
  return own.some(
    (raise) =>
      !precedes(second.report, raise) &&
      own.some(
        (old) =>
          old.fact.limit < raise.fact.limit &&
          isUnder(first, { spent: old.fact.spent, limit: raise.fact.limit }) &&
          mayBeLastBefore(raise, old)
      )
  )
}

/** Whether the target of `fire` came to ask for its level between `since` and that event. */
const hasJoined = (book: Book, fire: Fire, since: Report): boolean => {
  const { delivery, report } = fire
  const asks = (settings: Target) =>
    isTaken(settings, delivery) && levelsOf(book, settings).some((level) => nameOf(level) === nameOf(fire))
  const until = Math.max(report.at, delivery.cause?.at ?? 0)
  return stintsOf(book, delivery.target, since.at, until).some(({ settings }) => !settings || !asks(settings))
}

/** Whether `first` told a new target of a dip from before it joined, whose end was reported only afterwards. */
const wasOfEndedDip = (book: Book, budget: Budget, first: Fire): boolean => {
  const { booking, run } = first.report.fact
  const before = budget.reports.filter(({ fact }) => fact.run === run && fact.booking < booking)
  return before.some(
    (start) =>
      reaches(first, start.fact) &&
      start.at <= first.report.at &&
      hasJoined(book, first, start) &&
      before.some(
        (end) =>
          !precedes(end, first.report) &&
          end.fact.booking > start.fact.booking &&
          hasDipEnded(budget, { ...first, report: start }, { ...first, report: end })
      )
  )
}

/** Whether a report's lateness and its process's clock error together passed the window. */
export const isPastWindow = (book: Book, { at, by, fact }: Report): boolean =>
  fact.version === undefined && at - fact.bookedAt + 2 * clockErrorAt(book, by, at) >= REORDER_WINDOW_MS

const hearerOf = ({ history }: Book, { offeredAt, target }: Delivery) =>
  `${target} ${incarnationAt(history, target, offeredAt)}`

/** A level whose event a change of settings abandoned is told again, also if trouble kept the store from ending it. */
const wasUnwanted = (book: Book, { finishedAt = Infinity, id, offeredAt, state, target }: Delivery) => {
  const { commands, history, lives } = book
  const isTroubledRemoval = (by: string, { at, version }: Life["configs"][number]) =>
    at >= offeredAt &&
    at <= finishedAt &&
    !settingsIn(history, version, target) &&
    (wasOutOfTouch(book, by, { from: at, to: at }) || mayBeLost(history, at))
  if (lives.some(({ configs, name }) => configs.some((config) => isTroubledRemoval(name, config)))) return true
  const wasSurelyGivenUp = commands.some(
    ({ at, delivery, succeededAt }) =>
      delivery === id && succeededAt !== undefined && !mayBeLost(history, at, succeededAt)
  )
  return state === "abandoned" && !wasSurelyGivenUp
}

/** A process whose filter excludes it may have abandoned it, before another's success was saved. */
const seemedUnwanted = (book: Book, delivery: Delivery): boolean =>
  delivery.attempts.some(
    (request) =>
      mayBeForgotten(book, request) &&
      stintsOf(book, delivery.target, request.at, delivery.finishedAt).some(
        ({ settings }) => settings && !isTaken(settings, delivery)
      )
  )

const firstOfEach = <A>(items: ReadonlyArray<A>, keyOf: (item: A) => string): ReadonlyArray<A> =>
  Array.from(groupBy(items, keyOf).values(), ([first]) => first)

const originOf = (line: ReadonlyArray<Fire>, fire: Fire): Fire =>
  line.find(({ delivery }) => delivery.event.id === fire.delivery.event.id) ?? fire

/** Each id of a level with the next, as they were first told, and as each target heard them: it may have joined late. */
const successionsIn = (book: Book, line: ReadonlyArray<Fire>): ReadonlyArray<readonly [Fire, Fire]> => {
  const views = [line, ...groupBy(line, ({ delivery }) => hearerOf(book, delivery)).values()]
  return firstOfEach(
    views.flatMap((fires) => pairs(firstOfEach(fires, ({ delivery }) => delivery.event.id))),
    (pair) => pair.map(({ delivery, report }) => `${delivery.event.id} ${report.serial}`).join()
  )
}

/** One dip, one id, and each target hears that id once. */
export const crossing: Rule = function* (book) {
  for (const budget of budgetsOf(book)) {
    const { baseless, fires } = firesOf(book, budget)
    for (const delivery of baseless) yield judge(false, `${label(delivery)} tells of a level that no report reached`)

    for (const [index, fire] of fires.entries()) {
      const { delivery, report } = fire
      const revisions = revisionsOf(book.history, delivery.target)
      const isWanted = revisions.some((each) => levelsOf(book, each).some((level) => nameOf(level) === nameOf(fire)))
      yield judge(isWanted, `${label(delivery)} tells of a level that its target never asked for`)

      const said = fires.slice(0, index).filter((each) => hearerOf(book, each.delivery) === hearerOf(book, delivery))
      const repeated = said.filter(
        (each) => each.delivery.event.id === delivery.event.id && !wasUnwanted(book, each.delivery)
      )
      yield judge(repeated.length === 0, `${label(delivery)} repeats an id`, {
        "unsaved outcome": () => repeated.every((each) => seemedUnwanted(book, each.delivery))
      })
      const isSibling = (each: Fire) => canJump(each) && each.report === report
      if (revisions[0]?.onJump === "highest" && canJump(fire)) {
        const isSecond = said.some(
          (each) => isSibling(each) && each.delivery.event.occurredAt === delivery.event.occurredAt
        )
        yield judge(!isSecond, `${label(delivery)} is the second threshold of one report`)
      }
    }

    for (const line of groupBy(fires, (fire) => `${nameOf(fire)} ${fire.report.fact.run}`).values()) {
      for (const [first, second] of successionsIn(book, line)) {
        const complaint = `${label(second.delivery)} is a second id for the dip of ${label(first.delivery)}`
        const isBetween = ({ serial }: Report) => serial >= first.report.serial && serial <= second.report.serial
        // A target that joined during a dip heard of it late, so a raise before that counts too.
        const origin = originOf(line, first)
        const hasEndedForOthers = () => hasJoined(book, first, origin.report) && hasDipEnded(budget, origin, second)
        // A target can hear of an id from a straggler, whose total is older than the dip.
        const next = originOf(line, second)
        const isNextLater = next.report.fact.booking > first.report.fact.booking
        const hasEnded = hasDipEnded(budget, first, second) || (isNextLater && hasDipEnded(budget, first, next))
        yield judge(hasEnded, complaint, {
          "looks like a top-up": () => looksLikeTopUp(budget, first, second),
          "old total": () => wasRaisedOverOldTotal(budget, first, second),
          "joined late": () => wasOfEndedDip(book, budget, first) || hasEndedForOthers(),
          "past the window": () => budget.reports.some((report) => isBetween(report) && isPastWindow(book, report))
        })
      }
    }
  }
}
