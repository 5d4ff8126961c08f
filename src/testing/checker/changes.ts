/** A change of settings takes effect, and while processes disagree an event goes to the URL that it was made for. */
import { isCounted } from "./attempts.ts"
import {
  type Book,
  type Delivery,
  isTaken,
  label,
  type Rule,
  type Sent,
  settingsIn,
  type Stint,
  stintsOf
} from "./Book.ts"
import { judge } from "./Finding.ts"
import type { Period, Target } from "./History.ts"
import { endOf, gapsIn, isSuccess, overlaps, TAKEOVER_MS } from "./terms.ts"
import { inTouchBy, inTouchDuring, mayBeForgotten, mayBeLost, SAVE_MS, spanOf } from "./troubles.ts"

const DRAIN_PATIENCE_MS = 60_000
/** Two URLs that were live together for this long are two deployments, and not two steps of one. */
export const SIDE_BY_SIDE_MS = 600_000

/** The settings under which a delivery may have been made. An alert's maker is not known, so it may be any process. */
export const madeUnder = (book: Book, { cause, offeredAt, target }: Delivery): ReadonlyArray<Target> => {
  const to = book.history.setup.stored ? offeredAt : (cause?.at ?? Infinity)
  return stintsOf(book, target, cause?.at ?? 0, to).flatMap(({ by, settings }) =>
    settings && by === (cause?.by ?? by) ? settings : []
  )
}

const ownersOf = (book: Book, target: string, url: string) =>
  stintsOf(book, target).filter(({ settings }) => settings?.url === url)

/** The longest time for which one process had the request's URL while another had one of `others`. */
export const sideBySideMs = (book: Book, { target, url }: Sent, others: ReadonlyArray<Stint>): number => {
  const own = ownersOf(book, target, url)
  return Math.max(...own.flatMap((a) => others.map((b) => Math.min(a.to, b.to) - Math.max(a.from, b.from))))
}

/** The stretches of `period` in which no process with `url` could reach the store. */
export const absencesOf = (book: Book, target: string, url: string, period: Period): ReadonlyArray<Period> =>
  gapsIn(period, inTouchDuring(book, ownersOf(book, target, url)))

/** Whether a request took its event away from a URL that a process still had, or that was due to come back. */
const takenFrom = (book: Book, { offeredAt }: Delivery, request: Sent, url: string) => {
  const { at, target } = request
  const owners = ownersOf(book, target, url)
  const isOwned = owners.some(({ from, to }) => from <= at && at < to)
  const soFar = owners.map((stint) => ({ ...stint, to: Math.min(stint.to, at) }))
  const isAwaited =
    owners.every(({ isLast, to }) => isLast || to > at) &&
    sideBySideMs(book, request, soFar) > SIDE_BY_SIDE_MS + TAKEOVER_MS
  return {
    isWrong: url !== request.url && (isOwned || isAwaited),
    wasAbsent: () => !isAwaited && absencesOf(book, target, url, { from: offeredAt, to: at }).length > 0
  }
}

export const routing: Rule = function* (book) {
  if (!book.history.setup.stored || book.history.setup.usesApi) return
  for (const delivery of book.deliveries) {
    // If its process reloaded between the signal and the commit, it is made for either URL.
    const urls = madeUnder(book, delivery).map(({ url }) => url)
    for (const request of delivery.attempts) {
      const { at, number, url } = request
      const cases = urls.map((each) => takenFrom(book, delivery, request, each))
      yield judge(
        cases.some(({ isWrong }) => !isWrong),
        `request ${number} took ${label(delivery)} to ${url}`,
        {
          "absent owner": () => cases.some(({ wasAbsent }) => wasAbsent()),
          "lost commit": () => mayBeLost(book.history, at - TAKEOVER_MS, at)
        }
      )
    }
  }
}

/** Whether a request's settings came after a delivery did: by a reload, or by a start with no other process running. */
const cameLater = (book: Book, { at, by, settings, target }: Sent, { offeredAt }: Delivery): boolean => {
  // A draining sender already has newer settings, so find the stint that had the request's.
  const { from = 0, isFirst = false } =
    stintsOf(book, target, 0, at).findLast((stint) => stint.by === by && stint.settings === settings) ?? {}
  const start = { from: from - TAKEOVER_MS, to: inTouchBy(book, by, from) }
  const isAlone = book.lives.every((life) => life.name === by || !overlaps(spanOf(life), start))
  return from > offeredAt + SAVE_MS && (!isFirst || isAlone)
}

/** A request's settings take its event. Or another process's did, for the same URL, and may be the newer ones. */
export const filter: Rule = function* (book) {
  const { stored, usesApi } = book.history.setup
  for (const delivery of book.deliveries) {
    const makers = usesApi ? [] : madeUnder(book, delivery).filter((settings) => isTaken(settings, delivery))
    if (!usesApi) yield judge(makers.length > 0, `${label(delivery)} was misrouted`)
    for (const request of [...delivery.attempts, ...delivery.replays]) {
      const { number, settings, url } = request
      const isAnothers = stored && makers.some((each) => each.url === url) && !cameLater(book, request, delivery)
      const isWanted = url === settings.url && (isTaken(settings, delivery) || isAnothers)
      yield judge(isWanted, `request ${number} carries ${label(delivery)}, which its settings exclude`)
    }
  }
}

/** Whether the last attempt at a request's URL before `at` was by its sender, under its settings, and failed. */
export const wasFailing = (book: Book, { by, settings, target, url }: Sent, at: number): boolean => {
  const ended = book.requestsTo(target).filter((each) => each.url === url && endOf(each) <= at)
  const lastEnd = Math.max(...ended.map(endOf))
  const failed = (each: Sent) =>
    each.by === by && each.settings === settings && isCounted(each) && !isSuccess(each) && !mayBeForgotten(book, each)
  return ended.length > 0 && lastEnd < at && ended.filter((each) => endOf(each) === lastEnd).every(failed)
}

/** Whether a request's sender had surely heard, during `stint`, of an operator's pause that was in force at its end. */
const wasPaused = (book: Book, { by, target }: Sent, { from, to }: Stint): boolean => {
  const own = book.commands.filter((each) => each.target === target && each.at <= to)
  return own.some(
    ({ at, succeededAt = Infinity, type }) =>
      type === "pause" &&
      at >= from &&
      inTouchBy(book, by, succeededAt) < to &&
      !mayBeLost(book.history, at, succeededAt) &&
      !own.some((each) => each.type === "resume" && (each.endedAt ?? Infinity) >= at)
  )
}

/** After a reload, a healthy target drains under its old settings for as long as that gets anywhere. */
export const mayDrain = (book: Book, request: Sent, stint: Stint): boolean => {
  const { at, settings, target } = request
  const successes = book.requestsTo(target).filter((each) => each.settings === settings && isSuccess(each))
  const since = Math.max(stint.to, ...successes.map(endOf).filter((end) => end <= at))
  const wasHealthy = !wasFailing(book, request, stint.to) && !wasPaused(book, request, stint)
  return !book.history.setup.usesApi && wasHealthy && at <= since + DRAIN_PATIENCE_MS
}

export const change: Rule = function* (book) {
  const { changes, setup } = book.history
  for (const request of book.requests) {
    const { at, by, number, settings, target } = request
    const stint = stintsOf(book, target).find((each) => each.by === by && each.settings === settings)
    const isCurrent = stint !== undefined && (stint.isLast || at <= stint.to || mayDrain(book, request, stint))
    yield judge(isCurrent, `request ${number} has settings that its process left at ${stint?.to}`)

    const outdatedIn = setup.versions.findLastIndex((targets) => targets.includes(settings)) + 1
    const done = changes.find(({ version }) => version === outdatedIn)?.done
    if (!done) continue
    yield judge(at <= done.at, `request ${number} has settings that a PUT or DELETE ended at ${done.at}`, {
      "unheard news": () => by !== done.by && at <= inTouchBy(book, by, done.at)
    })
  }

  for (const { at, target, version } of changes) {
    if (!settingsIn(book.history, version, target) || settingsIn(book.history, version - 1, target)) continue
    const deletedAt = changes.findLast((each) => each.target === target && each.at < at)?.at ?? 0
    const old = book.deliveriesTo(target).filter(({ isPurged, offeredAt }) => !isPurged && offeredAt < deletedAt)
    yield judge(old.length === 0, `${target} was deleted and made anew, and still has ${old.map(label)}`)
  }
}
