/** The gateway's own database. It knows nothing of Tollbell, so its count of dips is an independent one. */

/** A balance of this or less is a dip. `tollbell.yaml` has the same figure. */
export const LOW = 20
/** A dip is over once a quarter more than that is left. */
const RECOVERED = LOW * 1.25
/** More than `LOW`, so that even an empty account recovers. */
const TOP_UP = 25
const REFUND = 10

export type Operation = { readonly customer: string } & (
  | { readonly type: "spend" | "refund" }
  | { readonly type: "changePlan"; readonly credits: number }
  | { readonly type: "topUp"; readonly idempotencyKey: string }
)

export interface Booking {
  readonly spent: number
  readonly limit: number
  readonly at: number
  readonly isRefused: boolean
}

interface Account {
  spent: number
  limit: number
  isLow: boolean
  /** Dips that have had no top-up yet. */
  owed: number
}

export class Ledger {
  readonly counts = { spend: 0, refund: 0, changePlan: 0, topUp: 0, dips: 0, repeats: 0, doubled: 0, refused: 0 }
  readonly #accounts = new Map<string, Account>()
  readonly #paid = new Set<string>()

  open(customer: string, spent: number, limit: number): void {
    this.#accounts.set(customer, { spent, limit, isLow: false, owed: 0 })
  }

  get owed(): number {
    return [...this.#accounts.values()].reduce((sum, { owed }) => sum + owed, 0)
  }

  /** One transaction. */
  book(operation: Operation): Booking {
    const account = this.#accounts.get(operation.customer)
    if (!account) throw new Error("There is no such customer.")
    const isRefused = operation.type === "spend" && account.spent >= account.limit
    const isRepeat = operation.type === "topUp" && this.#paid.has(operation.idempotencyKey)
    this.counts[isRefused ? "refused" : isRepeat ? "repeats" : operation.type]++
    if (!isRefused && !isRepeat) this.#apply(account, operation)

    const balance = account.limit - account.spent
    if (balance >= RECOVERED) account.isLow = false
    if (balance <= LOW && !account.isLow) {
      account.isLow = true
      account.owed++
      this.counts.dips++
    }
    return { spent: account.spent, limit: account.limit, at: Date.now(), isRefused }
  }

  #apply(account: Account, operation: Operation): void {
    switch (operation.type) {
      case "spend":
        account.spent++
        break
      case "refund":
        account.spent = Math.max(0, account.spent - REFUND)
        break
      case "changePlan":
        account.spent = 0
        account.limit = operation.credits
        break
      case "topUp":
        this.#paid.add(operation.idempotencyKey)
        account.limit += TOP_UP
        if (account.owed > 0) account.owed--
        else this.counts.doubled++
    }
  }
}
