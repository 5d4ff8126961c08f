/**
 * Keeps a gateway's totals away from the budgets that Tollbell keeps. Any replica can give a subject a budget, so with a
 * durable store the total's own commit looks at the account. On `memory` this process knows them all.
 */
import * as Record from "effect/Record"
import type { BudgetSignal, Report } from "../detect/budgets/report.ts"
import type { Environment } from "../detect/Detector.ts"
import { wholeId } from "../events/bounds.ts"
import { isKept, type Terms } from "../events/Budget.ts"
import type { About } from "../events/Envelope.ts"
import { scopes, type SubjectScope } from "../events/Signal.ts"
import type { Guard } from "../outbox/Offer.ts"
import { type Account, accountKey, accounts, inForce } from "./account.ts"

export type Total = Pick<BudgetSignal, "scope" | "id" | "unit" | "window">

/** Of a durable store's accounts, for each scope: enough for the requests that are waiting for their answers. */
const MAX_KNOWN = 100_000

const NONE: ReadonlyArray<never> = []

export class Totals {
  readonly #environment: Environment
  /** The accounts that have budgets, by whole id. */
  readonly #known = Record.fromIterableWith(scopes, (scope) => [scope, new Map()]) as Record<
    SubjectScope,
    Map<string, Account>
  >
  #hasKnown = false

  constructor(environment: Environment) {
    this.#environment = environment
  }

  /** With a durable store, this is exact once the total has been committed. */
  isKept(total: Total): boolean {
    return isKept(this.budgetsOf(total), total)
  }

  /** Those in force for a subject, as far as this process knows. */
  budgetsOf({ id, scope }: Pick<Total, "scope" | "id">): ReadonlyArray<Terms> {
    return this.#inForce(scope, this.#hasKnown ? this.#known[scope].get(wholeId(id))?.own : undefined)
  }

  guardOf({ about, unit, window }: Report, onRefused: () => void): Guard {
    const key = accountKey(about)
    return {
      key,
      allows: (transaction) => {
        const account = transaction.get(accounts, key)
        const isRefused = isKept(this.#inForce(about.scope, account?.own), { unit, window: window || undefined })
        if (account || this.#hasKnown) transaction.onCommit(() => this.learn(about, account))
        if (isRefused) transaction.onCommit(onRefused)
        return !isRefused
      }
    }
  }

  learn({ id, scope }: About, account: Account | undefined): void {
    const known = this.#known[scope]
    known.delete(id)
    if (!account?.own.length) return
    if (known.size >= MAX_KNOWN && this.#environment.outbox.isDurable) {
      for (const oldest of [...known.keys()].slice(0, MAX_KNOWN / 2)) known.delete(oldest)
    }
    known.set(id, account)
    this.#hasKnown = true
  }

  forget(isChosen: (about: About) => boolean): void {
    for (const [scope, known] of Record.toEntries(this.#known)) {
      for (const [id, { team }] of known) if (isChosen({ scope, id, team })) known.delete(id)
    }
  }

  #inForce(scope: SubjectScope, own: ReadonlyArray<Terms> = NONE): ReadonlyArray<Terms> {
    return inForce(own, this.#environment.settings().budgets[scope] ?? NONE)
  }
}
