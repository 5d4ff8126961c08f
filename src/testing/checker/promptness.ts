/** No event waits without a reason: least of all for another target. */
import { backoffMs, mayBeProbing } from "./attempts.ts"
import { type Book, type Delivery, label, type Rule, type Sent, type Stint, stintsOf } from "./Book.ts"
import { madeUnder, SIDE_BY_SIDE_MS, sideBySideMs, wasFailing } from "./changes.ts"
import { type Finding, judge } from "./Finding.ts"
import type { Period, Trouble } from "./History.ts"
import {
  endOf,
  gapsIn,
  groupBy,
  INHERIT_MS,
  isGone,
  isRejection,
  isSuccess,
  MOVE_MS,
  overlaps,
  PROBE_MS,
  retryAfterMs,
  TAKEOVER_MS
} from "./terms.ts"
import { inTouchBy, inTouchDuring, lifeOf, mayBeLost, SAVE_MS, spanOf, spellsOf, wasOutOfTouch } from "./troubles.ts"

/** A few trips to the store, or with none a few requests about the same subject. */
const PROMPT_MS = { stored: 1000, direct: 100 }
const SET_ASIDE_MS = 12_000
/** What is set aside is read again within this long of the rest of its queue, which may have been held up. */
const REVISIT_MS = 2000
/** A process learns of a failover when it next renews its lease. */
const NOTICE_MS = 2000

/** When the first resume that surely came after `since` had taken effect. */
const resumedAt = ({ commands, history }: Book, name: string, since: number): number =>
  commands.find(
    ({ at, succeededAt, target, type }) =>
      type === "resume" && target === name && at > since && succeededAt && !mayBeLost(history, at, succeededAt)
  )?.succeededAt ?? Infinity

/** How long a request explains its target's silence before `next`. New settings end a 410's pause and a backoff. */
const holdOf = (book: Book, request: Sent, spent: number, next: Sent): Period => {
  const { at, by, settings, target } = request
  const end = endOf(request)
  const owedUntil = Math.max(at + settings.spacingMs, end + retryAfterMs(settings, request))
  if (isSuccess(request)) return { from: at, to: owedUntil }
  const kept = stintsOf(book, target, end, next.at).filter((stint) => stint.settings === settings)
  const leftAt = Math.max(...kept.map(({ to }) => to))
  // A sender that drains has had its change, and another process's does not end its wait.
  const isDraining = stintsOf(book, target).some(
    (stint) => stint.by === by && stint.settings === settings && !stint.isLast && stint.to < end
  )
  const changedAt = next.settings !== settings && leftAt > end && !isDraining ? leftAt : Infinity
  const backoff = Math.max(backoffMs(settings, spent), mayBeProbing(book, request, end) ? PROBE_MS : 0)
  const isDueThen = book.history.setup.usesApi || wasFailing(book, request, changedAt)
  const failingUntil = isGone(settings, request)
    ? Math.min(resumedAt(book, target, inTouchBy(book, by, end, SAVE_MS)), changedAt)
    : Math.min(end + backoff, isDueThen ? changedAt : Infinity)
  return { from: at, to: Math.max(owedUntil, failingUntil) }
}

/** The processes that could send to one of these URLs. Only those that share a store and a file can disagree on it. */
const sendersOf = (book: Book, target: string, urls: ReadonlyArray<string>): ReadonlyArray<Stint> => {
  const { router, stored, usesApi } = book.history.setup
  return stintsOf(book, target).filter(
    ({ by, settings }) =>
      settings && lifeOf(book, by)?.slot !== router?.slot && (!stored || usesApi || urls.includes(settings.url))
  )
}

/** Whether a request could still explain a silence after `since`, at the very longest. Most are long past. */
const mayHold = (request: Sent, since: number): boolean => {
  const { maxDelayMs, spacingMs } = request.settings
  const longestMs = Math.max(maxDelayMs, spacingMs, PROBE_MS, retryAfterMs(request.settings, request))
  return isGone(request.settings, request) || endOf(request) + longestMs >= since
}

const isLimping = ({ type }: Trouble): boolean => type === "flaky" || type === "slow"

/** The waits for the backlog of one of `urls` to move, each from when a process with that URL was last in touch. */
const movesOf = (book: Book, next: Sent, urls: ReadonlyArray<string>): ReadonlyArray<Period> => {
  if (book.history.setup.usesApi) return []
  const { by, target, url } = next
  const others = sendersOf(book, target, urls).filter(({ settings }) => settings?.url !== url)
  const moveMs = sideBySideMs(book, next, others) > SIDE_BY_SIDE_MS - MOVE_MS ? Infinity : MOVE_MS
  // A process whose store only limps can still show that it runs.
  const limping = others.filter((stint) =>
    spellsOf(book, stint.by).some((spell) => isLimping(spell) && spell.from <= stint.to && stint.to <= spell.to)
  )
  return [...inTouchDuring(book, others), ...limping].map(({ to }) => ({
    from: to,
    to: inTouchBy(book, by, Math.max(to, lifeOf(book, by)?.startedAt ?? 0), moveMs)
  }))
}

/** The waits that the manual promises: for the target's own requests, a pause, or a process that has one of `urls`. */
const reasonsOf = (book: Book, since: number, next: Sent, urls: ReadonlyArray<string>): ReadonlyArray<Period> => {
  const { number, target, url } = next
  const sent = book.requestsTo(target).filter((each) => each.number < number)
  const holds = [...groupBy(sent, ({ reading }) => reading.tag).values()].flatMap((attempts) =>
    attempts.flatMap((request, index) => (mayHold(request, since) ? holdOf(book, request, index + 1, next) : []))
  )
  const pauses = book.commands
    .filter((each) => each.type === "pause" && each.target === target)
    .map(({ at, endedAt = at }) => ({ from: at, to: resumedAt(book, target, endedAt) }))
  const senders = sendersOf(book, target, [url, ...urls])
  // An event that has to move may go by way of any URL of its time, without being sent there.
  const passed = urls.some((each) => each !== url) ? stintsOf(book, target, since, next.at) : []
  const moves = movesOf(book, next, [...urls, ...passed.flatMap(({ settings }) => settings?.url ?? [])])
  return [...holds, ...pauses, ...gapsIn({ from: 0, to: Infinity }, senders), ...moves]
}

const andALease = ({ from, to }: Period): Period => ({ from, to: to + TAKEOVER_MS - PROMPT_MS.stored })

/** The deliveries to a request's target that were made for another URL. */
const madeForOthers = (book: Book, { target, url }: Sent): ReadonlyArray<Delivery> =>
  book.deliveriesTo(target).filter((each) => madeUnder(book, each).some((settings) => settings.url !== url))

/** When a target may be between two senders: while one shuts down, and for a lease after one dies or its URL changes. */
const takeoversOf = (book: Book, delivery: Delivery, next: Sent): ReadonlyArray<Period> => {
  const { by, number, target, url } = next
  const ends = book.lives.map((life) => {
    const end = { from: life.stoppedAt ?? spanOf(life).to, to: spanOf(life).to }
    return life.crashedAt === undefined && !wasOutOfTouch(book, life.name, end) ? end : andALease(end)
  })
  const left = stintsOf(book, target).filter(({ settings }) => settings?.url !== url)
  const inherited = madeForOthers(book, next).filter(({ attempts }) =>
    attempts.some((each) => each.by === by && each.number <= number)
  )
  // A backlog that another URL took has to move back. The rule `routing` judges the taking.
  const wasTakenAway = book
    .deliveriesTo(target)
    .filter((each) => madeUnder(book, each).some((settings) => settings.url === url))
    .some(({ attempts }) =>
      attempts.some((each) => each.url !== url && each.at >= delivery.offeredAt && each.number < number)
    )
  // A process that starts before the old backlog has moved must ask the others anew.
  const restart = inherited.length > 0 || wasTakenAway ? [lifeOf(book, by)?.startedAt ?? 0] : []
  // An event that is stored after its URL has changed starts a wait of its own.
  const stored = inherited.includes(delivery) ? [delivery.offeredAt] : []
  const changes = [...left.map(({ to }) => to), ...restart, ...stored]
  return book.history.setup.stored
    ? [...ends, ...changes.map((from) => ({ from, to: inTouchBy(book, by, from, INHERIT_MS) }))]
    : []
}

/** A process that is frozen or cut off is replaced, if another can send. One whose store limps may keep its lease. */
const troublesOf = (book: Book, { cause }: Delivery, { target, url }: Sent): ReadonlyArray<Period> => {
  const able = inTouchDuring(book, sendersOf(book, target, [url]))
  const spells = book.lives.flatMap(({ name }) => spellsOf(book, name))
  return [
    ...spells.flatMap((spell) => (isLimping(spell) ? andALease(spell) : gapsIn(spell, able))),
    ...spells.map(({ from, to }) => ({ from, to: Math.min(to, andALease({ from, to: from }).to) })),
    ...(cause ? [{ from: cause.at, to: inTouchBy(book, cause.by, cause.at, SAVE_MS) - SAVE_MS }] : [])
  ]
}

/** In a store, a rejected event gives up its place in a full queue, and is read again some seconds after it is due. */
const setAsideAfter = (book: Book, last: Sent | undefined, { at, settings, target }: Sent): ReadonlyArray<Period> => {
  const maxQueue = Math.min(settings.maxQueue, last?.settings.maxQueue ?? Infinity)
  if (!book.history.setup.stored || book.deliveriesTo(target).length <= maxQueue / 2) return []
  const waits = book
    .deliveriesTo(target)
    .flatMap(({ attempts }) =>
      attempts.flatMap((each, index) =>
        isRejection(each) ? { from: each.at, to: endOf(each) + backoffMs(each.settings, index + 1) + SET_ASIDE_MS } : []
      )
    )
  return last && isRejection(last) ? [...waits, { from: at - REVISIT_MS, to: at }] : waits
}

/** What was settled while the standby lagged comes back at the failover, and a backlog's wait to move begins again. */
const failoverOf = (book: Book, delivery: Delivery, next: Sent): ReadonlyArray<Period> => {
  const { failover } = book.history.setup
  if (!failover) return []
  const urls = [...madeUnder(book, delivery), ...delivery.attempts].map(({ url }) => url)
  const isMoving = movesOf(book, next, urls).some((move) => overlaps(move, failover))
  const isInheriting = madeForOthers(book, next).some(
    ({ finishedAt = Infinity, offeredAt }) => offeredAt <= failover.to && finishedAt >= failover.to
  )
  const waitMs = isMoving ? MOVE_MS : isInheriting ? INHERIT_MS : 0
  return [andALease(failover), { ...failover, to: inTouchBy(book, next.by, failover.to + NOTICE_MS, waitMs) }]
}

/** Judges the wait before one of a delivery's requests. */
const waitFor = (book: Book, delivery: Delivery, last: Sent | undefined, next: Sent): Finding => {
  const { stored } = book.history.setup
  const from = last ? endOf(last) : (delivery.cause?.at ?? (stored ? delivery.offeredAt : next.at))
  const promptMs = (stored ? PROMPT_MS.stored : PROMPT_MS.direct) + (next.settings.batch?.maxWaitMs ?? 0)
  const urls = (last ? [last] : madeUnder(book, delivery)).map(({ url }) => url)
  const reasons = next.at - from > promptMs ? reasonsOf(book, from, next, urls) : []
  const gapBeside = (excuses: ReadonlyArray<Period>) =>
    gapsIn({ from, to: next.at }, [...reasons, ...excuses]).find((gap) => gap.to - gap.from > promptMs)
  if (!gapBeside([])) return {}
  // Each excuse adds to those before it.
  const takeovers = takeoversOf(book, delivery, next)
  const troubles = [...takeovers, ...troublesOf(book, delivery, next)]
  const setAside = [...troubles, ...setAsideAfter(book, last, next)]
  const gap = gapBeside([...setAside, ...failoverOf(book, delivery, next)])
  return judge(false, `${label(delivery)} waited from ${gap?.from} to ${gap?.to} for request ${next.number}`, {
    takeover: () => !gapBeside(takeovers),
    "store trouble": () => !gapBeside(troubles),
    "set aside": () => !gapBeside(setAside),
    "lost commit": () => !gap
  })
}

const waits = (book: Book, isWell: boolean) =>
  book.deliveries.flatMap((delivery) =>
    delivery.attempts.flatMap((next, index) =>
      next.settings.isWell === isWell ? waitFor(book, delivery, delivery.attempts[index - 1], next) : []
    )
  )

/** A target whose receiver always answers is sent each event at once, whatever ails the others. */
export const isolation: Rule = (book) => waits(book, true)

/** Any other is silent only while it backs off, or is told to wait. */
export const stall: Rule = (book) => waits(book, false)
