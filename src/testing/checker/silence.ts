/** A dip that lasts gets its event, and no report silences a budget for good. */
import { type Book, revisionsOf, type Rule } from "./Book.ts"
import {
  type Budget,
  budgetsOf,
  isUnder,
  isWellUnder,
  type Level,
  nameOf,
  precedes,
  reaches,
  type Report,
  spentAt
} from "./budgets.ts"
import { canJump, type Fire, firesOf, isPastWindow, levelsOf } from "./crossings.ts"
import { judge } from "./Finding.ts"
import type { BudgetFact, Target } from "./History.ts"
import { CLOCK_ERROR_MS, isForecast, NEWS_MS, pairs, REORDER_WINDOW_MS, takes } from "./terms.ts"
import { mayBeLost, mayBeUnconfirmed, spanOf } from "./troubles.ts"

const WINDOW_MS = REORDER_WINDOW_MS + 2 * CLOCK_ERROR_MS
/** A straggler can arrive for one window after a change, and leave doubt for one more. */
const DOUBT_MS = 2 * REORDER_WINDOW_MS

/** The targets that a report's process had from when it was made until it was heard. */
const targetsAt = (book: Book, { at, by, heardAt, version }: Report): ReadonlyArray<Target> => {
  const { versions } = book.history.setup
  const configs = book.lives.find(({ name }) => name === by)?.configs ?? []
  // A `PUT` counts once it is stored, and a process that is closing may take it up without telling.
  const reloads = [
    ...configs.filter((each) => each.at >= at),
    ...book.history.changes.filter((each) => each.version > version && each.at >= at - NEWS_MS)
  ].filter((each) => each.at <= heardAt)
  return (versions[version] ?? []).filter((target) =>
    reloads.every((reload) => versions[reload.version]?.includes(target))
  )
}

const reachedBy = (book: Book, target: Target, fact: BudgetFact): ReadonlyArray<Level> =>
  levelsOf(book, target).filter(
    (level) =>
      !isForecast(level.threshold) && takes(target, level.name, fact.subject, fact.unit) && reaches(level, fact)
  )

/** Whether `on_jump: highest` leaves a level out, because a total has passed a higher one too. */
const isJumped = (book: Book, target: Target, level: Level, fact: BudgetFact): boolean =>
  canJump(level) &&
  revisionsOf(book.history, target.name).some(
    (settings) =>
      settings.onJump === "highest" &&
      reachedBy(book, settings, fact).some(
        (other) =>
          canJump(other) && spentAt(other, fact.limit) >= spentAt(level, fact.limit) && nameOf(other) !== nameOf(level)
      )
  )

/** The bookings that were anything but more spending, each with the one before it. */
const changesOf = ({ bookings }: Budget) =>
  pairs(bookings).filter(([a, b]) => b.spent < a.spent || b.limit !== a.limit || b.run !== a.run)

/** Whether the ledger had had nothing but spending for long enough that a report needs no version. */
const isBeyondDoubt = (budget: Budget, { fact }: Report) =>
  changesOf(budget).every(([, { bookedAt, booking }]) => booking > fact.booking || bookedAt + DOUBT_MS < fact.bookedAt)

/** Whether the budget had not changed again by the time that the sender heard of a report. */
const lasts = (budget: Budget, { fact }: Report, until: number) =>
  budget.reports.every(
    (other) =>
      other.at > until ||
      other.fact.booking <= fact.booking ||
      (fact.version === undefined &&
        changesOf(budget).every(([, { booking }]) => booking <= fact.booking || booking > other.fact.booking))
  )

const limitChangesOf = (budget: Budget) => changesOf(budget).filter(([a, b]) => a.limit !== b.limit || a.run !== b.run)

/**
 * The reports by which the sender may have learnt of a change of limit. That is long after it, if its own report:
 *
 * - was lost;
 * - went back to a former limit within a window of the change before;
 * - had a lower limit and a lower total than one just before, and so looked older;
 * - was undone by a straggler that passed for a raise or, if no report of its limit came first, for a cut.
 */
const firstToShow = (budget: Budget, { booking, limit }: BudgetFact): ReadonlyArray<Report> => {
  const since = budget.reports.filter(({ fact }) => fact.booking >= booking)
  const last = limitChangesOf(budget).findLast(([, b]) => b.booking < booking)
  const lastShown = last?.some((fact) => fact.limit >= limit) ? firstToShow(budget, last[1]) : []
  const mayBeIgnored = ({ fact }: Report) =>
    lastShown.some((shown) => shown.fact.booking < booking && fact.bookedAt <= shown.at + WINDOW_MS)
  const former = budget.reports.filter(({ fact }) => fact.booking < booking && fact.limit !== limit)
  const undoes = (late: Report, report: Report) => {
    const isKnown = former.some((other) => other.fact.limit === late.fact.limit && precedes(other, report))
    const passesForCut = late.fact.spent >= report.fact.spent && !isKnown
    return report.at - late.at < DOUBT_MS && !precedes(late, report) && (late.fact.limit > limit || passesForCut)
  }
  // The true limit is then a former one, and so is ignored for a window.
  const mayBeUndone = (report: Report) =>
    former.some(
      (late) => undoes(late, report) || (report.at <= late.at + WINDOW_MS && since.some((each) => undoes(late, each)))
    )
  const looksOlder = (report: Report) => {
    const { at, fact } = report
    const justBefore = former.filter(
      (other) => other.fact.run === fact.run && !precedes(report, other) && at - other.at <= WINDOW_MS
    )
    const isLower = justBefore.some((other) => other.fact.limit > fact.limit && other.fact.spent > fact.spent)
    return isLower && fact.version === undefined && fact.type !== "budgetAdjusted"
  }
  const lasting = since.filter((report) => !mayBeIgnored(report) && !mayBeUndone(report) && !looksOlder(report))
  return since.filter((report) => !lasting.some((other) => precedes(other, report)))
}

/** Whether a report tells the sender that a dip is over. `fires` are the events of that level. */
const endsDip = (budget: Budget, level: Level, fires: ReadonlyArray<Fire>, report: Report): boolean => {
  const { fact } = report
  const before = fires
    .filter((fire) => fire.report.fact.booking < fact.booking)
    .toSorted((a, b) => a.report.fact.booking - b.report.fact.booking)
  const isAdjustment = fact.type === "budgetAdjusted"
  const isRaised = before.every((fire) => fire.report.fact.limit < fact.limit)
  const isAnswer = fact.topUpFor !== undefined && fact.topUpFor === before.at(-1)?.delivery.event.id
  const isOver =
    isAnswer ||
    (fact.type !== "budgetRefused" && isWellUnder(level, fact)) ||
    (isAdjustment && isRaised && isUnder(level, fact))
  if (!isOver || fact.version !== undefined || isAnswer) return isOver

  // Without versions, it must be an adjustment that follows the event, or come a window after it.
  const isFar = (at: number) => Math.abs(at - fact.bookedAt) > DOUBT_MS
  // If a later report brings its limit first, it arrives within a window of that change. Only a raise may re-arm then.
  const overtakers = budget.reports.filter((other) => other.fact.booking > fact.booking && !precedes(report, other))
  const isOvertakenFrom = ({ limit }: BudgetFact) =>
    overtakers.some((other) => fact.limit < limit || !isUnder(level, other.fact))
  const isAlone = limitChangesOf(budget).every(([a, b]) =>
    b.booking === fact.booking
      ? !(isOvertakenFrom(a) && b.run === a.run)
      : isFar(b.bookedAt) &&
        firstToShow(budget, b).every((first) => first.fact.booking >= fact.booking || isFar(first.at))
  )
  // A mistyped period in between changes no limit.
  const previous = budget.bookings.findLast(({ booking, run }) => run === fact.run && booking < fact.booking)
  const isPlaced = isWellUnder(level, fact) || previous?.limit !== fact.limit
  const follows = (fire: Fire) =>
    isAdjustment ? precedes(fire.report, report) : fire.report.at + WINDOW_MS < fact.bookedAt
  return isAlone && isPlaced && before.every(follows) && (isAdjustment || isBeyondDoubt(budget, report))
}

/** Whether `settings` are of the target that is owed an event, and have its level. */
const asks = (book: Book, { level, target }: Due, settings: Target): boolean =>
  settings.name === target.name && levelsOf(book, settings).some((other) => nameOf(other) === nameOf(level))

/** The last heard report that ended a dip before `report`, if the budget had not changed again by then. */
const lastEnd = (book: Book, budget: Budget, due: Due, fires: ReadonlyArray<Fire>): Report | undefined => {
  const { earlier, level, report, target } = due
  const own = fires.filter((fire) => nameOf(fire) === nameOf(level))
  const isHeard = (end: Report) =>
    end.heardAt < Infinity &&
    lasts(budget, report, end.heardAt) &&
    (precedes(end, report) || targetsAt(book, end).includes(target))
  const isFromBeforeAsking = (fire: Fire) =>
    fire.delivery.target === target.name &&
    !book.history.setup.versions[fire.report.version]?.some((each) => asks(book, due, each))
  // With `on_jump: highest`, a higher threshold's event may have stood in for this one's, under the present limit.
  const wasStoodIn = ({ fact }: Report) =>
    target.onJump === "highest" &&
    !fires.some((fire) => isFromBeforeAsking(fire) && fire.delivery.event.id === fact.topUpFor) &&
    !isWellUnder(level, fact) &&
    fires.some(
      ({ report: { fact: told } }) => told.booking < fact.booking && told.limit >= fact.limit && reaches(level, told)
    )
  // It may also have come from a straggler, after a report with no version that would have ended its dip.
  const mayBeOvertaken = (end: Report) =>
    target.onJump === "highest" &&
    end.fact.version === undefined &&
    fires.some(
      (fire) =>
        fire.report.fact.booking < end.fact.booking &&
        isJumped(book, target, level, fire.report.fact) &&
        !precedes(fire.report, end)
    )
  // A top-up that names an event is too late once that dip has ended, and a higher threshold has stood in for the next.
  const answersOldDip = ({ fact }: Report) => {
    const named = own.find(({ delivery }) => delivery.event.id === fact.topUpFor)?.report.fact.booking ?? Infinity
    const since = earlier.filter((other) => other.fact.booking > named && other.fact.booking < fact.booking)
    const endedAt = since.findIndex((other) => endsDip(budget, level, own, other))
    const next = endedAt === -1 ? [] : since.slice(endedAt)
    return !isUnder(level, fact) && next.some((other) => isJumped(book, target, level, other.fact))
  }
  // Of the stragglers that reveal a dip, only the first fires, and its process may lack the target.
  const wasForestalled = (end: Report) =>
    !precedes(end, report) &&
    earlier.some(
      (other) =>
        !precedes(other, report) &&
        !precedes(end, other) &&
        !targetsAt(book, other).includes(target) &&
        endsDip(budget, level, own, other)
    )
  const isInVain = (end: Report) => wasForestalled(end) || wasStoodIn(end) || mayBeOvertaken(end) || answersOldDip(end)
  return earlier.findLast((other) => isHeard(other) && endsDip(budget, level, own, other) && !isInVain(other))
}

/** A report that owes a target an event, and the reports of its period up to it, in the ledger's order. */
interface Due {
  readonly report: Report
  readonly earlier: ReadonlyArray<Report>
  readonly target: Target
  readonly level: Level
}

function* duesOf(book: Book, budget: Budget): Generator<Due> {
  for (const report of budget.reports) {
    const { fact } = report
    const isVersioned = fact.version !== undefined
    if (!lasts(budget, report, report.heardAt) || !(isVersioned || isBeyondDoubt(budget, report))) continue
    const earlier = budget.reports
      .filter((other) => other.fact.run === fact.run && other.fact.booking <= fact.booking)
      .toSorted((a, b) => a.fact.booking - b.fact.booking)
    const recent = isVersioned ? [] : earlier.filter(({ at }) => at + WINDOW_MS >= fact.bookedAt)

    for (const target of targetsAt(book, report)) {
      for (const level of reachedBy(book, target, fact)) {
        // Without versions, what may be a straggler from the last dip waits for a report after the window.
        const isInDoubt = recent.some((other) => isUnder(level, other.fact) || other.fact.topUpFor !== undefined)
        if (!isInDoubt) yield { report, earlier, target, level }
      }
    }
  }
}

/** While the report waited for the store, a process that lacks its target stored a total from over a window later. */
const becameStraggler = (book: Book, { reports }: Budget, { report, target }: Due): boolean =>
  reports.some(
    (other) =>
      (report.fact.version === undefined || other.fact.version === undefined) &&
      other.fact.run === report.fact.run &&
      other.by !== report.by &&
      other.at > report.at + REORDER_WINDOW_MS &&
      other.at <= report.heardAt &&
      report.heardAt < Infinity &&
      !targetsAt(book, other).includes(target)
  )

/** Whether a top-up came after a restart on `memory`, and before any new event with the id that it names. */
const answersForgotten = ({ history }: Book, fires: ReadonlyArray<Fire>, end: Report): boolean => {
  if (history.setup.stored || !history.lives.some((life) => spanOf(life).to <= end.at)) return false
  const named = fires.filter(({ delivery }) => delivery.event.id === end.fact.topUpFor)
  return named.length > 0 && named.every(({ report }) => precedes(end, report))
}

export const silence: Rule = function* (book) {
  for (const budget of budgetsOf(book)) {
    const all = firesOf(book, budget).fires
    for (const due of duesOf(book, budget)) {
      const { level, report, target } = due
      const fires = all.filter((fire) => fire.report.fact.run === report.fact.run)
      const end = lastEnd(book, budget, due, fires)
      const dueAt = Math.max(report.heardAt, end?.heardAt ?? 0)
      const isInDip = ({ at, fact }: Pick<Report, "at" | "fact">) =>
        fact.run === report.fact.run && fact.booking >= (end?.fact.booking ?? 0) && at <= dueAt
      // An event can tell of an earlier report's total, so it is timed by the report that brought it on.
      const isOfDip = ({ delivery, report: { at, fact } }: Fire) => isInDip({ at: delivery.cause?.at ?? at, fact })
      if (budget.reports.some((other) => isInDip(other) && isJumped(book, target, level, other.fact))) continue

      // A target that has come to ask for a threshold need not hear of it, if it knows of a deeper one that still holds.
      const isNew = book.history.setup.versions.some((targets) => !targets.some((each) => asks(book, due, each)))
      const hasLasted = ({ report: { fact: told } }: Fire) =>
        due.earlier.every(
          ({ fact }) =>
            fact.booking <= told.booking ||
            (fact.limit <= told.limit && fact.topUpFor === undefined && !isWellUnder(level, fact))
        )
      const covers = (fire: Fire) =>
        isNew &&
        canJump(fire) &&
        canJump(level) &&
        typeof fire.threshold === typeof level.threshold &&
        spentAt(fire, 100) > spentAt(level, 100) &&
        (isOfDip(fire) ||
          (end !== undefined && (reaches(level, end.fact) || (fire.report.at <= dueAt && hasLasted(fire)))))
      const isTold = fires.some(
        (fire) =>
          fire.delivery.target === target.name && (nameOf(fire) === nameOf(level) ? isOfDip(fire) : covers(fire))
      )
      const since = end ? ` since the dip that s${end.serial} ended` : ""
      yield judge(isTold, `s${report.serial} reached ${nameOf(level)}, and ${target.name} was not offered it${since}`, {
        unconfirmed: () => mayBeUnconfirmed(book, report),
        "lost commit": () => mayBeLost(book.history, end?.at ?? report.at, dueAt),
        "forgotten event": () => end !== undefined && answersForgotten(book, fires, end),
        "past the window": () =>
          [end, report].some((each) => each && isPastWindow(book, each)) || becameStraggler(book, budget, due)
      })
    }
  }
}
