/** A shutdown keeps to its deadline and ends, and after it nothing is sent and nothing lives. */
import type { Rule, Sent } from "./Book.ts"
import { endOf, sum } from "./terms.ts"

/** The last commit, the last save, and a slow store's trips for them. */
const STORE_GRACE_MS = 45_000

export const closing: Rule = function* ({ deliveries, history, lives, requests }) {
  const { stored, versions } = history.setup
  const firsts = new Set(deliveries.flatMap(({ attempts }) => attempts.slice(0, 1)))
  for (const { closedAt, crashedAt, leftovers, name, stoppedAt } of lives) {
    if (crashedAt !== undefined) continue
    if (stoppedAt === undefined || closedAt === undefined) {
      yield `${name} never closed`
      continue
    }
    if (leftovers?.fibers || leftovers?.timers) yield `${name} left ${JSON.stringify(leftovers)}`

    const own = requests.filter(({ by }) => by === name)
    const isLate = ({ at, settings }: Sent) => at > stoppedAt + settings.drainMs
    for (const request of own) {
      const mayFinish = !stored && request.settings.inFlight === "finish" && !firsts.has(request)
      if (endOf(request) > closedAt) yield `request ${request.number} outlived ${name}`
      else if (isLate(request) && !mayFinish) yield `request ${request.number} started after the drain of ${name}`
    }

    const budgets = versions.flat().map((target) => {
      const { drainMs, inFlight, maxDelayMs, spacingMs, timeoutMs } = target
      const attemptsMs = sum(own.filter(isLate).map(() => timeoutMs + maxDelayMs + spacingMs))
      return drainMs + (inFlight === "abort" ? 0 : timeoutMs + (stored ? 0 : maxDelayMs + attemptsMs))
    })
    const tookMs = closedAt - stoppedAt
    if (tookMs > Math.max(...budgets) + (stored ? STORE_GRACE_MS : 0)) yield `${name} took ${tookMs} ms to close`
  }
}
