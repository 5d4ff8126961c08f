/** A subject's budgets inside one transaction. It changes their sums, and gives the detector each new total. */
import type { Budgets } from "../detect/budgets/Budgets.ts"
import { type Report, reportOf } from "../detect/budgets/report.ts"
import { keyOf, storedBudgets } from "../detect/budgets/row.ts"
import type { Book, Sum } from "../detect/budgets/state.ts"
import { KEEP_MS } from "../detect/budgets/stored.ts"
import { aboutOf, type Environment } from "../detect/Detector.ts"
import { capId, wholeId } from "../events/bounds.ts"
import type { KeptUnit, Terms } from "../events/Budget.ts"
import type { About, TraceContext } from "../events/Envelope.ts"
import type { SubjectScope } from "../events/Signal.ts"
import type { Transaction } from "../outbox/Offer.ts"
import { type Account, accountKey, accounts, inForce, isSameBudget } from "./account.ts"
import { fromExact, openBook, sumAt, toExact } from "./book.ts"
import { covers, spanAt } from "./calendar.ts"
import type { Places } from "./Places.ts"

/** What was used at one time. Dollars are in billionths. */
export interface Used extends Record<KeptUnit, number> {
  /** Unix seconds. */
  readonly second: number
}

export interface Parts {
  readonly environment: Environment
  readonly budgets: Budgets
  readonly places: Places
  /** The time that periods go by. */
  readonly now: () => number
  /** Tells that a budget left out so many usages, since their periods are closed. */
  readonly onClosedPeriod: (about: About, count: number) => void
}

/** How much more can be used in each unit before there may be news. */
export type Room = Record<KeptUnit, number>

/** A key's team: whole, and as events show it. */
interface Team {
  readonly id: string
  readonly shown: string | undefined
}

/** A sum that has changed, and how. */
type Change = readonly [Sum, "settled" | "adjusted"]

const NONE: ReadonlyArray<never> = []

const NO_ACCOUNT: Account = { own: NONE }

const add = (sum: Sum, amount: number): Change => {
  sum.spent = String(BigInt(sum.spent) + BigInt(amount))
  return [sum, amount < 0 ? "adjusted" : "settled"]
}

export class Holder {
  /** Its account's. */
  readonly key: string
  readonly about: About
  readonly #id: string
  readonly #parts: Parts
  /** Taken once, so that a reload cannot come between the read and the decision. */
  readonly #defaults: ReadonlyArray<Terms>
  readonly #defaultKeys: ReadonlyArray<string>
  readonly #trace: TraceContext | undefined

  constructor(parts: Parts, scope: SubjectScope, id: string, trace: TraceContext | undefined) {
    this.about = aboutOf(scope, id, {})
    this.key = accountKey(this.about)
    this.#id = id
    this.#parts = parts
    this.#defaults = parts.environment.settings().budgets[scope] ?? NONE
    this.#defaultKeys = this.#defaults.map((terms) => keyOf(this.#identity(terms)))
    this.#trace = trace
  }

  account(transaction: Transaction): Account {
    return transaction.get(accounts, this.key) ?? NO_ACCOUNT
  }

  budgets(transaction: Transaction): ReadonlyArray<Terms> {
    return inForce(this.account(transaction).own, this.#defaults)
  }

  /** Its account, and the rows of the file's budgets and of those that it is about to be given. */
  keys(added: ReadonlyArray<Terms> = NONE): ReadonlyArray<string> {
    return [this.key, ...this.#defaultKeys, ...added.map((terms) => this.#keyOf(terms))]
  }

  /** The rows of its own budgets. */
  furtherKeys(transaction: Transaction): ReadonlyArray<string> {
    return this.account(transaction).own.map((terms) => this.#keyOf(terms))
  }

  hasRoomFor(terms: Terms): boolean {
    return this.#parts.places.hasRoomFor(this.#keyOf(terms))
  }

  use(transaction: Transaction, usage: ReadonlyArray<Used>, named: string | undefined): Room {
    const room = { usd: Infinity, tokens: Infinity, requests: Infinity }
    const isNamed = named !== undefined && this.about.scope === "key"
    const team = isNamed ? { id: wholeId(named), shown: capId(named) } : this.#lastTeam(transaction)
    for (const terms of this.budgets(transaction)) {
      const { unit } = terms
      if (!this.#hasPlace(terms, team)) {
        transaction.onCommit(() => this.#parts.places.turnAway(this.about))
        continue
      }
      const left = this.#change(transaction, terms, team, undefined, (book, present) => {
        let [inPresent, inLast, tooLate] = [0, 0, 0]
        for (const used of usage) {
          const at = used.second * 1000
          if (at >= present.from) inPresent += used[unit]
          else if (covers(spanAt(terms, present.from - 1), at)) inLast += used[unit]
          // An entry may stand for many usages. A refund is one, though it has no `requests`.
          else tooLate += Math.max(1, used.requests)
        }
        if (tooLate > 0) transaction.onCommit(() => this.#parts.onClosedPeriod(this.about, tooLate))
        const late = inLast === 0 ? NONE : [add(sumAt(book, terms, present.from - 1), inLast)]
        return [...late, add(present, inPresent)]
      })
      room[unit] = Math.min(room[unit], unit === "usd" ? left * 1e9 : left)
    }
    // Erasing a team finds its keys' accounts by this.
    const account = this.account(transaction)
    if (account !== NO_ACCOUNT && account.team !== team?.id) this.#save(transaction, { ...account, team: team?.id })
    return room
  }

  /** Makes `own` its own budgets. One that is no longer in force is forgotten, with its sums. False if there is no room. */
  setOwn(transaction: Transaction, own: ReadonlyArray<Terms>, unit: KeptUnit | undefined): boolean {
    const { budgets, places } = this.#parts
    const [account, team] = [this.account(transaction), this.#lastTeam(transaction)]
    const after = inForce(own, this.#defaults)
    const changed = after.filter((terms) => terms.unit === (unit ?? terms.unit))
    if (!changed.every((terms) => !own.includes(terms) || this.#hasPlace(terms, team))) return false
    for (const gone of this.budgets(transaction).filter((terms) => !after.some((each) => isSameBudget(each, terms)))) {
      budgets.drop(transaction, this.#keyOf(gone), this.#identity(gone))
      transaction.onCommit(() => places.leave(this.#keyOf(gone)))
    }
    this.#save(transaction, { ...account, own, team: team?.id })
    for (const terms of changed.filter((each) => this.#hasPlace(each, team)))
      this.#change(transaction, terms, team, undefined, (_, present) => [[present, "adjusted"]])
    return true
  }

  /**
   * Beside a prepaid balance, a budget with periods is a cap on its pace, which paying in does not lift. False if there
   * is no room.
   */
  credit(transaction: Transaction, unit: KeptUnit, amount: number, topUpFor: string | undefined): boolean {
    const team = this.#lastTeam(transaction)
    const inUnit = this.budgets(transaction).filter((terms) => terms.unit === unit)
    const prepaid = inUnit.filter(({ every }) => every === undefined)
    const raised = prepaid.length > 0 ? prepaid : inUnit
    if (!raised.every((terms) => this.#hasPlace(terms, team))) return false
    for (const terms of raised) {
      this.#change(transaction, terms, team, topUpFor, (_, present) => {
        present.credit = String(BigInt(present.credit) + toExact(amount, unit))
        return [[present, "adjusted"]]
      })
    }
    return true
  }

  /** Changes one budget's sums, and says how much more can then be spent before there may be news. */
  #change(
    transaction: Transaction,
    terms: Terms,
    team: Team | undefined,
    topUpFor: string | undefined,
    change: (book: Book, present: Sum) => ReadonlyArray<Change>
  ): number {
    const { budgets, environment } = this.#parts
    const { every, unit } = terms
    const [key, now] = [this.#keyOf(terms), this.#parts.now()]
    if (transaction.isUnreadable(storedBudgets, key))
      this.#save(transaction, { ...this.account(transaction), lostAt: transaction.now })
    const { book, isFresh } = openBook(transaction.get(storedBudgets, key)?.book, terms, now)
    book.keepMs = this.#keepMsOf(terms)
    if (isFresh) budgets.drop(transaction, key, this.#identity(terms))

    const reports: Array<Report> = []
    for (const [sum, kind] of change(book, sumAt(book, terms, now))) {
      const [spent, limit] = [BigInt(sum.spent), toExact(terms.limit, unit) + BigInt(sum.credit)]
      const signal = {
        scope: this.about.scope,
        id: this.#id,
        team: team?.shown,
        name: undefined,
        lagSeconds: undefined,
        unit,
        window: every,
        period: every && sum.name,
        resetsAt: every && sum.to,
        at: Math.floor(transaction.now),
        spent: fromExact(spent, unit),
        limit: fromExact(limit, unit),
        version: ++book.version,
        topUpFor
      }
      const report = reportOf(environment, signal, kind, { about: this.#aboutIn(team), book, trace: this.#trace })
      reports.push(report)
      // The detector knows a spent budget by a refusal. Tollbell refuses nothing, so the total stands for one.
      if (spent > 0n && spent >= limit) reports.push({ ...report, kind: "refused", topUpFor: undefined })
    }
    return budgets.keep(transaction, key, reports)
  }

  /** A prepaid balance and a budget of one's own are kept for good. On `memory`, sums that have ended must make room. */
  #keepMsOf(terms: Terms): number | undefined {
    if (terms.every === undefined || !this.#defaults.includes(terms)) return undefined
    if (this.#parts.environment.outbox.isDurable) return KEEP_MS
    const { from, to } = spanAt(terms, this.#parts.now())
    return 3 * (to - from)
  }

  #hasPlace(terms: Terms, team: Team | undefined): boolean {
    return this.#parts.places.take(this.#keyOf(terms), this.#aboutIn(team), this.#keepMsOf(terms) ?? Infinity)
  }

  /** As its latest usage named it. */
  #lastTeam(transaction: Transaction): Team | undefined {
    if (this.about.scope !== "key") return undefined
    for (const terms of this.budgets(transaction)) {
      const stored = transaction.get(storedBudgets, this.#keyOf(terms))
      if (stored?.about.team !== undefined) return { id: stored.about.team, shown: stored.subject.team }
    }
    return undefined
  }

  #identity({ every, unit }: Terms) {
    return { about: this.about, unit, window: every ?? "" }
  }

  #keyOf(terms: Terms): string {
    return this.#defaultKeys[this.#defaults.indexOf(terms)] ?? keyOf(this.#identity(terms))
  }

  #aboutIn(team: Team | undefined): About {
    return { scope: this.about.scope, id: this.about.id, team: team?.id }
  }

  #save(transaction: Transaction, account: Account): void {
    const keepMs = account.own.length > 0 ? Infinity : account.lostAt === undefined ? 0 : KEEP_MS
    const save = { state: account, keepMs, about: { ...this.about, team: account.team } }
    transaction.apply({ of: accounts, key: this.key, kind: "once", decide: () => ({ save }) })
  }
}
