/** One budget at the gateway: what really happens to it, and how well or badly the gateway reports that. */
import type { BudgetFact, Setup, Subject } from "../checker/History.ts"
import type { Dice } from "./Dice.ts"

/** A report with no `at` is this late at most, which is well inside `reorder_window`. */
const UNSTAMPED_DELAY_MS = 3000
/** A mistyped label lies this many periods ahead. */
const SLIP = 540

const monthOf = (run: number) => new Date(Date.UTC(2027, 8 + run))

/** The ways in which gateways name their periods. */
const labels: ReadonlyArray<(run: number, dice: Dice) => string> = [
  (run) => monthOf(run).toISOString().slice(0, 7),
  (run) => `${monthOf(run).getUTCFullYear()}-${monthOf(run).getUTCMonth() + 1}`,
  (run) => monthOf(run).toUTCString().slice(8, 16).replace(" ", "-"),
  (run) => (run === 0 ? "lifetime" : `${monthOf(run).getUTCMonth() + 1}/${monthOf(run).getUTCFullYear()}`),
  // A reset time that is worked out anew for each report.
  (run, dice) => new Date(monthOf(run).getTime() + dice.upTo(5000)).toISOString(),
  // A reset time that comes nearer, as when a monthly plan becomes a daily one.
  (run) => monthOf(-run).toISOString().slice(0, 10)
]

type Change = Partial<Pick<BudgetFact, "type" | "run" | "spent" | "limit">>

/** Each call gives the next report at the time `at`. `number` counts the bookings of all budgets. */
export const makeBudget = (
  dice: Dice,
  subject: Subject,
  { versions }: Setup,
  number: () => number
): ((at: number) => BudgetFact) => {
  const label = dice.chance(0.65) ? dice.pick(labels) : undefined
  const unit = dice.pick(["usd", "usd", "tokens"])
  const isStamped = dice.chance(0.4)
  const errs = dice.chance(0.3)
  // An inferplane body has neither id nor period, so only the total can tell the checker one event from another.
  const needsOwnTotals = unit === "usd" && versions.flat().some(({ format }) => format === "inferplane")
  const past: Array<BudgetFact> = []
  let now = { run: 0, spent: 0, limit: 100 }

  const book = (at: number, change: Change): BudgetFact => {
    const { limit, run, spent, type = "budgetSettled" } = { ...now, ...change }
    const booking = number()
    const total = needsOwnTotals ? (spent * 1000 + booking) / 1000 : spent
    const period = label?.(run, dice)
    return { type, subject, unit, booking, bookedAt: at, isStamped, run, period, spent: total, limit }
  }

  const fall = (spent: number): Change => ({ type: dice.pick(["budgetAdjusted", "budgetSettled"]), spent })

  const advance = (): Change => {
    const { limit, run, spent } = now
    const spending = { spent: Math.max(spent, Math.min(limit, spent + dice.pick([1, 5, 5, 10, 25, 60]))) }
    if (limit === Infinity && dice.chance(0.3))
      return { ...fall(spent), limit: Math.max(20, spent + dice.pick([0, 10, 100])) }
    if (spent * 2 <= limit || dice.chance(0.65)) return spent >= limit ? { type: "budgetRefused" } : spending
    return dice.pick<Change>([
      label ? { run: run + 1, spent: dice.upTo(limit) } : fall(0),
      fall(0),
      fall(spent - dice.between(1, spent)),
      fall(spent - dice.between(1, 4)),
      { type: dice.pick(["budgetAdjusted", "budgetSettled"]), limit: limit + dice.pick([1, 20, 100]) },
      { limit: limit + dice.pick([1, 20, 100, Infinity]) },
      { ...fall(dice.pick([0, spent])), limit: Math.max(20, limit - dice.pick([10, 50])) }
    ])
  }

  const mistake = (): Change =>
    dice.pick<Change>([{ spent: 10_000_000 }, { spent: 0 }, label ? { run: SLIP + number() } : { limit: 10 }])

  return (at) => {
    // An adjustment is believed at once, so only one with a time can safely be sent again.
    const mayBeLate = ({ type }: BudgetFact, index: number) =>
      isStamped || (type !== "budgetAdjusted" && at - (past[index + 1]?.bookedAt ?? at) <= UNSTAMPED_DELAY_MS)
    const stragglers = past.filter(mayBeLate).slice(-6)
    if (stragglers.length > 0 && dice.chance(0.2)) return { ...dice.pick(stragglers), isLate: true }
    if (errs && dice.chance(0.06)) return { ...book(at, mistake()), isWrong: true }

    const { type, ...change } = advance()
    now = { ...now, ...change }
    const fact = book(at, type ? { type } : {})
    past.push(fact)
    return dice.chance(0.1) ? { ...fact, isUntold: true } : fact
  }
}
