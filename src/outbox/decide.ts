/** Turns intents into a batch, given the memos that their claims are about. */
import type { StateRow } from "../store/Store.ts"
import type { Intent } from "./Intents.ts"
import type { Decision, Offer, SharedClock } from "./Offer.ts"

export interface Decided {
  readonly memos: ReadonlyArray<StateRow>
  readonly offers: ReadonlyArray<Offer>
  readonly onCommit: ReadonlyArray<() => void>
  /** The intents that it left for the next batch. */
  readonly rest: ReadonlyArray<Intent>
}

/** A store writes a row for each event and target, and one transaction must end well inside its deadline. */
const DELIVERIES_PER_BATCH = 5000
/** A request's events go together up to here, since half of one could not always be sent again safely. */
const DELIVERIES_PER_REQUEST = 100_000

export const isLive = (memo: StateRow, now: number): boolean => (memo.expiresAt ?? Infinity) > now

export const keysOf = (intents: ReadonlyArray<Intent>): ReadonlyArray<string> => {
  const keys = new Set<string>()
  for (const { content } of intents) if ("key" in content) keys.add(content.key)
  return [...keys]
}

export const decide = (
  intents: ReadonlyArray<Intent>,
  recalled: ReadonlyArray<StateRow>,
  clock: SharedClock,
  now: number
): Decided => {
  const stored = new Map(recalled.map((memo) => [memo.key, memo]))
  const changed = new Map<string, NonNullable<Decision<unknown>["memo"]>>()
  const offers: Array<Offer> = []
  const onCommit: Array<() => void> = []

  const stateOf = (key: string): unknown => {
    const memo = stored.get(key)
    return changed.get(key)?.state ?? (memo && isLive(memo, now) ? JSON.parse(memo.value) : undefined)
  }

  let [taken, deliveries] = [0, 0]
  const add = (offer: Offer) => {
    offers.push(offer)
    deliveries += offer.targets.length
  }

  for (const { content, request } of intents) {
    const isMidRequest = request !== undefined && request === intents[taken - 1]?.request
    if (deliveries >= (isMidRequest ? DELIVERIES_PER_REQUEST : DELIVERIES_PER_BATCH)) break
    taken++
    if (!("key" in content)) {
      if (!request?.withdrawn) add(content)
      continue
    }
    const decision = content.decide(stateOf(content.key), clock, now)
    if (decision.memo) changed.set(content.key, decision.memo)
    decision.offers?.forEach(add)
    if (decision.onCommit) onCommit.push(decision.onCommit)
  }

  const memos = [...changed].map(([key, { keepMs, state, watched }]) => ({
    key,
    value: JSON.stringify(state),
    version: stored.get(key)?.version ?? 0,
    expiresAt: Math.ceil(now + keepMs),
    watched
  }))
  return { memos, offers, onCommit, rest: intents.slice(taken) }
}
