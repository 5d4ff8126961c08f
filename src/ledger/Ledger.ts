/** The budgets that Tollbell keeps itself. It sums usage exactly, and gives the budget detector versioned totals. */
import { hash } from "node:crypto"
import * as Effect from "effect/Effect"
import { constVoid, identity } from "effect/Function"
import { currentAct } from "../access/Caller.ts"
import type { AdminService } from "../Admin.ts"
import { changedFields, forTrail } from "../config/changedFields.ts"
import { nowOf, timeOf } from "../detect/budgets/report.ts"
import type { Notes } from "../detect/notes.ts"
import type { AuditAction } from "../events/Audit.ts"
import type { Explanation, SubjectRef, Terms } from "../events/Budget.ts"
import type { About } from "../events/Envelope.ts"
import type { Clean } from "../events/readSignal.ts"
import { subjectFields } from "../events/Signal.ts"
import { tokenCount } from "../events/tokens.ts"
import { decodeRow } from "../outbox/commit/Draft.ts"
import type { StateKind, Transaction } from "../outbox/Offer.ts"
import { type Stored, StoreError, type StoreService } from "../store/Store.ts"
import * as Metrics from "../telemetry/metrics.ts"
import type { Warn } from "../telemetry/warn.ts"
import { accountKey, accounts, inForce } from "./account.ts"
import { Holder, type Parts } from "./Holder.ts"
import { noBudget, readBudget, readCredit, readRemoval } from "./input.ts"
import { makePlaces, noPlace, type TurnedAway } from "./Places.ts"
import { Tabs } from "./Tabs.ts"
import { Totals } from "./Totals.ts"

export interface BudgetLedger extends Pick<AdminService, "setBudget" | "removeBudget" | "addCredit"> {
  readonly usageRecorded: (usage: Clean<"usageRecorded">) => void
  readonly turnedAway: TurnedAway
  readonly totals: Pick<Totals, "isKept" | "guardOf">
  /** The budgets in force for a subject, by its whole id. */
  readonly keptFor: (subject: SubjectRef) => Stored<Explanation["kept"]>
  /** When a subject's sums were last found unreadable. It takes a whole id. */
  readonly lostAt: (subject: SubjectRef) => Stored<number | undefined>
  readonly forget: (isChosen: (about: About) => boolean, subjects: ReadonlyArray<About>) => void
}

interface Options extends Omit<Parts, "now" | "places" | "onClosedPeriod"> {
  readonly warn: Warn
  readonly notes: Notes
  readonly store: StoreService
  /** The whole billionths of a dollar that a usage with no `cost` comes to. */
  readonly costOf: (usage: Clean<"usageRecorded">, at: number) => number
}

/** Enters a change in the audit trail, as the fields in which `after` differs from `before`. */
type Recording = (action: AuditAction, before: object, after: object) => void

/** A subject's own budgets by unit, as HTTP spells them. */
const spelled = (own: ReadonlyArray<Terms>): object =>
  Object.fromEntries(own.map(({ timeZone, unit, ...same }) => [unit, { ...same, time_zone: timeZone }]))

/** That a credit has been added. */
const credits: StateKind<unknown> = { name: "ledger", decode: identity, replacement: () => true }

const CREDIT_KEPT_MS = 400 * 24 * 60 * 60 * 1000

const NONE: ReadonlyArray<never> = []

/** A half is rounded away from zero, so that a refund takes back just what its cost added. */
const billionthsOf = (dollars: number) => (dollars < 0 ? 0 - Math.round(dollars * -1e9) : Math.round(dollars * 1e9))

const dropped = () =>
  new StoreError({ reason: "full", message: "Nothing was changed, because too much is waiting for the store." })

/** What a change comes to that `Places` has no room for. */
const FULL = Symbol()

export const makeLedger = ({ budgets, costOf, environment, notes, store, warn }: Options): BudgetLedger => {
  const { outbox } = environment
  const { committer } = outbox
  const committed = outbox.isDurable ? committer.committed : committer.commitNow
  // Replicas share the store's clock. That of `memory` would fall behind the calendar whenever the machine slept.
  const now = outbox.isDurable ? () => nowOf(environment) : environment.time.wall
  const places = makePlaces(environment, notes, warn)
  const onClosedPeriod = (about: About, count: number) => {
    Metrics.lateUsages(count)
    warn("A usage was not counted, because its at lies before the previous period", { scope: about.scope })
    notes.add(about, "closed_period", "")
  }
  const parts = { budgets, environment, now, onClosedPeriod, places }
  const totals = new Totals(environment)
  const tabs = new Tabs(parts, notes, totals)

  /** Changes one subject's account, after the usage that has been reported, and gives the result once it is stored. */
  const change = <Result>(
    { id, scope }: SubjectRef,
    reads: { readonly keys?: ReadonlyArray<string>; readonly added?: ReadonlyArray<Terms> },
    run: (holder: Holder, transaction: Transaction, record: Recording) => Result | typeof FULL
  ): Stored<Result> =>
    Effect.gen(function* () {
      // Fails at once while the store is down. A buffered change could land much later, and undo a newer one.
      if (!committer.isReachable()) yield* committed
      const holder = new Holder(parts, scope, id, environment.trace())
      const onChanged = tabs.beforeChange(scope, id)
      const act = yield* currentAct
      const outcome: Array<Result | typeof FULL> = []
      committer.add({
        size: 1,
        keys: () => [...holder.keys(reads.added), ...(reads.keys ?? NONE)],
        furtherKeys: (transaction) => holder.furtherKeys(transaction),
        ids: () => NONE,
        run: (transaction) => {
          const result = run(holder, transaction, (action, before, after) => {
            const changes = forTrail(changedFields(before, after))
            if (Object.keys(changes).length > 0) transaction.record({ ...act, action, object: holder.about, changes })
          })
          const account = holder.account(transaction)
          transaction.onCommit(() => {
            outcome.push(result)
            totals.learn(holder.about, account)
            onChanged()
          })
        }
      })
      yield* committed
      if (outcome.length === 0) return yield* dropped()
      return outcome[0] === FULL ? yield* noPlace() : (outcome[0] as Result)
    })

  const accountOf = (subject: SubjectRef) =>
    Effect.map(
      store.readStates([accountKey(subject)]),
      ({ now, states: [row] }) => row && decodeRow(accounts, row, now, constVoid)
    )

  const lacksRoom = (usage: Clean<"usageRecorded">) =>
    subjectFields.some(([scope, field]) => {
      const id = usage[field]
      if (id === undefined) return false
      const holder = new Holder(parts, scope, id, undefined)
      return !totals.budgetsOf({ scope, id }).every((terms) => holder.hasRoomFor(terms))
    })

  return {
    usageRecorded: (usage) => {
      const at = timeOf(usage, now())
      const { cost } = usage
      const usd = cost === undefined ? costOf(usage, at) : billionthsOf(cost)
      // A refund is often a copy of the usage that it undoes, whose tokens are already in the sum.
      tabs.add(usage, at, usd, usd < 0 ? 0 : tokenCount(usage))
    },

    turnedAway: (items) =>
      outbox.isDurable || items.length === 0
        ? Effect.succeed(NONE)
        : Effect.map(committer.applied, () =>
            places.isFull() ? items.filter(({ signal }) => lacksRoom(signal)) : NONE
          ),

    setBudget: (subject, written) =>
      Effect.flatMap(readBudget(subject, written), (terms) =>
        change(subject, { added: [terms] }, (holder, transaction, record) => {
          const { own } = holder.account(transaction)
          const wanted = [...own.filter(({ unit }) => unit !== terms.unit), terms]
          if (!holder.setOwn(transaction, wanted, terms.unit)) return FULL
          return record("budget.set", spelled(own), spelled(wanted))
        })
      ),

    removeBudget: (subject, written) =>
      Effect.flatMap(readRemoval(written), ({ unit }) =>
        change(subject, {}, (holder, transaction, record) => {
          const { own } = holder.account(transaction)
          const others = own.filter((terms) => terms.unit !== (unit ?? terms.unit))
          if (others.length === own.length) return false
          holder.setOwn(transaction, others, unit)
          record("budget.remove", spelled(own), spelled(others))
          return true
        })
      ),

    addCredit: (written) =>
      Effect.gen(function* () {
        const { amount, id, names, scope, topUpFor, unit } = yield* readCredit(written)
        const keys = names.map(
          (name) => `credit:${hash("sha256", JSON.stringify([scope, id, unit, name]), "base64url")}`
        )
        const result = yield* change({ scope, id }, { keys }, (holder, transaction, record) => {
          if (keys.some((key) => transaction.get(credits, key))) return { added: false }
          if (!holder.budgets(transaction).some((terms) => terms.unit === unit)) return undefined
          const hasPlaces = keys.every((key) => places.take(key, holder.about, CREDIT_KEPT_MS))
          if (!hasPlaces || !holder.credit(transaction, unit, amount, topUpFor)) return FULL
          const save = { state: true, keepMs: CREDIT_KEPT_MS, about: holder.about }
          for (const key of keys) transaction.apply({ of: credits, key, kind: "once", decide: () => ({ save }) })
          record("budget.credit", {}, { amount, unit, top_up_for: topUpFor })
          return { added: true }
        })
        return result ?? (yield* noBudget(scope, unit))
      }),

    totals,
    keptFor: (subject) =>
      Effect.map(accountOf(subject), (account) => {
        const own: ReadonlyArray<Terms> = account?.own ?? NONE
        const defaults = environment.settings().budgets[subject.scope] ?? NONE
        return inForce(own, defaults).map((terms) => ({ ...terms, own: own.includes(terms) }))
      }),
    lostAt: (subject) => Effect.map(accountOf(subject), (account) => account?.lostAt),
    forget: (isChosen, subjects) => {
      for (const subject of subjects) tabs.forget(subject)
      places.forget(isChosen)
      totals.forget(isChosen)
    }
  }
}
