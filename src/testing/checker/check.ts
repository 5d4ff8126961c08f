import { booksOf } from "./Book.ts"
import { bounds, pace } from "./bounds.ts"
import { type Branch, branchesReached } from "./branches.ts"
import { change, routing } from "./changes.ts"
import { closing } from "./closing.ts"
import { cooldown } from "./cooldowns.ts"
import { crossing, silence } from "./crossings.ts"
import type { History } from "./History.ts"
import { fate, ledger } from "./ledger.ts"
import { alerts, drain, loss } from "./loss.ts"
import { order } from "./order.ts"
import { isolation, stall } from "./promptness.ts"
import { filter, identity, signature } from "./requests.ts"

// oxfmt-ignore
const rules = {
  ledger, fate, bounds, pace, crossing, silence, cooldown, alerts, order, identity, signature, filter, isolation,
  stall, loss, drain, closing, change, routing
}

/** A promise that a run broke. A `defect` is an exception that should never have got out. */
export interface Violation {
  readonly rule: keyof typeof rules | "defect"
  readonly detail: string
}

export interface Verdict {
  readonly violations: ReadonlyArray<Violation>
  readonly reached: ReadonlyArray<Branch>
}

const unfinished: Violation = { rule: "drain", detail: "the run did not get as far as the drain" }

export const check = (history: History): Verdict => {
  const violations = history.defects.map((detail): Violation => ({ rule: "defect", detail }))
  if (!history.ending) return { violations: [...violations, unfinished], reached: [] }
  const books = booksOf(history)
  for (const rule of Object.keys(rules) as ReadonlyArray<keyof typeof rules>) {
    for (const book of books) for (const detail of rules[rule](book)) violations.push({ rule, detail })
  }
  return { violations, reached: branchesReached(books) }
}
