/** What really happened to each budget, and how much of it a sender can be expected to know from the reports. */
import { type Book, isTroubled } from "./Book.ts"
import type { BudgetFact, Signal } from "./History.ts"
import { CLOCK_ERROR_MS, clockErrorMs, groupBy, pairs } from "./terms.ts"

export interface Report extends Signal<BudgetFact> {
  /** By when it had reached the sender's memory. `Infinity` if it may never have. */
  readonly heardAt: number
  /** It is true and current, and nothing before it gives the sender a reason to doubt it. */
  readonly isPlain: boolean
  /** It is out of date, and nothing lets the sender know that. */
  readonly misleads: boolean
}

export interface Budget {
  /** The gateway's own record, told or not. A wrong total that it reported is a booking too. */
  readonly bookings: ReadonlyArray<BudgetFact>
  readonly reports: ReadonlyArray<Report>
}

type Heard = Omit<Report, "isPlain" | "misleads">

const REORDER_WINDOW_MS = 10_000
/** A report reaches the store within this long, if nothing is wrong. */
const COMMIT_MS = 1000
/** A process that lost the store tries it again within this long. */
const RECONNECT_MS = 5000

const timeOf = ({ at, fact }: Heard) => (fact.isStamped ? fact.bookedAt : at)

const isReport = (signal: Signal): signal is Signal<BudgetFact> => "spent" in signal.fact

const heard = (book: Book, signal: Signal<BudgetFact>): Heard => {
  const { at, confirmedAt = Infinity } = signal
  const isPrompt = !isTroubled(book, { from: at - RECONNECT_MS, to: at + COMMIT_MS })
  return { ...signal, heardAt: Math.min(confirmedAt, isPrompt ? at + COMMIT_MS : Infinity) }
}

/** Whether `report` was surely in the sender's memory before `other` came. One process keeps its reports in order. */
export const precedes = (report: Heard, other: Heard): boolean =>
  report.serial < other.serial && (report.by === other.by ? report.heardAt < Infinity : report.heardAt < other.at)

const mayOvertake = (other: Heard, report: Heard) =>
  other.serial < report.serial || (other.by !== report.by && other.at <= report.heardAt)

const budgetOf = (book: Book, bookings: ReadonlyArray<BudgetFact>, all: ReadonlyArray<Heard>): Budget => {
  const errorMs = clockErrorMs(book.history)
  const windowMs = REORDER_WINDOW_MS + errorMs

  /** Whether anything but spending, or with `raises` a higher limit, lies between two bookings. */
  const differ = (a: BudgetFact, b: BudgetFact, raises: boolean) => {
    const [from, to] = [Math.min(a.booking, b.booking), Math.max(a.booking, b.booking)]
    return bookings.some(({ booking, isWrong, limit, run, spent }, index) => {
      const last = bookings[index - 1]
      if (!last || booking <= from || booking > to) return false
      const isRise = spent >= last.spent && (limit === last.limit || (raises && limit > last.limit))
      return !isRise || run !== last.run || isWrong || last.isWrong
    })
  }

  /** The reports of later bookings that may have got in before it. */
  const overtakers = (report: Heard) =>
    all.filter((other) => other.fact.booking > report.fact.booking && mayOvertake(other, report))

  /** A late total is only lower than the truth, unless there was a change. A late adjustment reads as a fall. */
  const contradicts = ({ fact }: Heard, newer: Heard) =>
    differ(fact, newer.fact, false) || (fact.type === "budgetAdjusted" && fact.spent < newer.fact.spent)

  const isOutdated = (report: Heard) => overtakers(report).some(({ fact }) => differ(report.fact, fact, false))
  const upsets = all.filter((report, index) => {
    const last = all[index - 1]
    return (
      overtakers(report).some((newer) => contradicts(report, newer)) ||
      (last !== undefined && differ(last.fact, report.fact, true))
    )
  })

  const isPlain = (report: Heard) => {
    const { at, fact, heardAt, serial } = report
    if (fact.isLate || fact.isWrong || heardAt === Infinity || isOutdated(report)) return false
    // A late total that another replica took first can pass for a fall, and this one for a total from before it.
    if (all.some((other) => other.fact.isLate && other.serial > serial && mayOvertake(other, report))) return false
    const before = all.filter((other) => other.serial < serial)
    // Replicas' clocks differ, so of a change and another replica's report at that moment, either can seem the older.
    const isBeside = (other: Heard) => other.by !== report.by && timeOf(report) - timeOf(other) < CLOCK_ERROR_MS
    const races = (other: Heard) => isBeside(other) && timeOf(other) - timeOf(report) < CLOCK_ERROR_MS
    if (pairs(before).some(([a, b]) => a.fact.limit !== b.fact.limit && isBeside(b))) return false
    if (fact.type === "budgetAdjusted" && all.some(races)) return false
    // A total that a later one overtook is a straggler. An adjustment still counts, if its time shows its place.
    const [later, earlier] = [overtakers(report), before.filter((other) => other.fact.booking < fact.booking)]
    const hasPlace = [...earlier, ...later].every((other) => Math.abs(timeOf(other) - timeOf(report)) > errorMs)
    if (later.length > 0 && !(fact.type === "budgetAdjusted" && hasPlace)) return false
    const upset = upsets.findLast((other) => other.serial <= serial)
    if (!upset || fact.type === "budgetAdjusted" || before.every((other) => other.at < at - windowMs)) return true
    // A fall is believed at the first report after one window, and totals from before it are doubted for one more.
    return before.some(
      (other) => timeOf(other) > upset.at + windowMs && other.at < at - windowMs && precedes(other, report)
    )
  }

  const plain = all.filter(isPlain)

  /** Its time gives it away; or the sender knew the state that it is from, and saw that change. */
  const isKnownToBeOld = (report: Heard, newer: Heard) =>
    timeOf(report) < timeOf(newer) - errorMs ||
    (plain.includes(newer) &&
      plain.some((known) => !differ(known.fact, report.fact, false) && precedes(known, newer)) &&
      report.fact.type !== "budgetAdjusted")

  const misleads = (report: Heard) =>
    overtakers(report).some((newer) => contradicts(report, newer) && !isKnownToBeOld(report, newer))

  return {
    bookings,
    reports: all.map((each) => ({ ...each, isPlain: plain.includes(each), misleads: misleads(each) }))
  }
}

const known = new WeakMap<Book, ReadonlyArray<Budget>>()

export const budgetsOf = (book: Book): ReadonlyArray<Budget> => {
  const budgets =
    known.get(book) ??
    Array.from(
      groupBy(book.signals.filter(isReport), ({ fact }) => fact.subject.id),
      ([id, signals]) =>
        budgetOf(
          book,
          book.history.bookings.filter(({ subject }) => subject.id === id),
          signals.map((signal) => heard(book, signal))
        )
    )
  known.set(book, budgets)
  return budgets
}
