/** Lines up signals, statements and requests. A book covers one memory: a store's, or without one a process's. */
import type { Finding } from "./Finding.ts"
import type { Command, Entry, History, Life, Period, Request, Signal, Statement, Target } from "./History.ts"
import { EPOCH_MS, RESETS_AT, REVISION_HEADER } from "./History.ts"
import { endOf, groupBy, isSuccess, overlaps, takes } from "./terms.ts"
import { spanOf } from "./troubles.ts"
import { read, type Reading, tagOf, unbatched } from "./wire.ts"

/** One event's part in a request. */
export interface Sent extends Request {
  /** The request as it was sent, how many events it had, and which of them this is. */
  readonly whole: Request
  readonly size: number
  readonly place: number
  /** As the trace counts them. */
  readonly number: number
  readonly settings: Target
  readonly reading: Reading
}

/** With a store, its times are the run's. */
export interface Delivery extends Entry {
  /** Left out for an alert. */
  readonly cause: Signal | undefined
  /** It is no longer in the history, because its target was deleted and made anew. */
  readonly isPurged: boolean
  /** Up to the replay, and after it. */
  readonly attempts: ReadonlyArray<Sent>
  readonly replays: ReadonlyArray<Sent>
}

/** A time in which one process had the same settings for a target, or none. All but its last end with a change. */
export interface Stint extends Period {
  readonly by: string
  readonly settings: Target | undefined
  readonly isFirst: boolean
  readonly isLast: boolean
}

export interface Book {
  readonly history: History
  readonly lives: ReadonlyArray<Life>
  readonly signals: ReadonlyArray<Signal>
  readonly commands: ReadonlyArray<Command>
  readonly requests: ReadonlyArray<Sent>
  readonly statement: Statement
  /** In the order of offers. */
  readonly deliveries: ReadonlyArray<Delivery>
  readonly requestsTo: (target: string) => ReadonlyArray<Sent>
  readonly deliveriesTo: (target: string) => ReadonlyArray<Delivery>
  readonly stints: (target: string) => ReadonlyArray<Stint>
  /** The requests about deliveries that a failover lost. */
  readonly orphans: ReadonlyArray<Sent>
  /** Whether it saw the run's ending. */
  readonly isLast: boolean
}

/** Holds a book against one promise, and yields a finding for each case that it judges. */
export type Rule = (book: Book) => Iterable<Finding>

/** One for each request, however many events it had. */
export const onTheWire = ({ requests }: Book): ReadonlyArray<Sent> => requests.filter(({ place }) => place === 0)

export const revisionsOf = ({ setup }: History, name: string): ReadonlyArray<Target> =>
  setup.versions.flatMap((targets) => targets.find((target) => target.name === name) ?? [])

export const settingsIn = ({ setup }: History, version: number, name: string): Target | undefined =>
  setup.versions[version]?.find((target) => target.name === name)

/** What each process had for a target between two times. */
export const stintsOf = (book: Book, name: string, from = 0, to = Infinity): ReadonlyArray<Stint> =>
  book.stints(name).filter((stint) => overlaps(stint, { from, to }))

const stintsIn = (history: History, life: Life, name: string): ReadonlyArray<Stint> =>
  life.configs
    .map(({ at, version }) => ({ at, settings: settingsIn(history, version, name) }))
    .filter(({ settings }, index, all) => index === 0 || settings !== all[index - 1]?.settings)
    .map(({ at, settings }, index, { [index + 1]: next }) => {
      return { by: life.name, settings, from: at, to: next?.at ?? spanOf(life).to, isFirst: index === 0, isLast: !next }
    })

export const isTaken = (settings: Target | undefined, { cause, event }: Delivery): boolean =>
  settings !== undefined &&
  takes(settings, event.name, event.subject, cause && "unit" in cause.fact ? cause.fact.unit : undefined)

/** The targets for which `holds` in every configuration of the book, so that no reload can excuse them. */
export const steadyTargets = ({ history, lives }: Book, holds: (target: Target) => boolean): ReadonlyArray<Target> => {
  const versions = lives.flatMap(({ configs }) => configs.map(({ version }) => history.setup.versions[version] ?? []))
  return (versions[0] ?? []).filter(({ name }) =>
    versions.every((targets) => targets.some((target) => target.name === name && holds(target)))
  )
}

/** Which target of that name there was at a time. Each `DELETE` ends one, and its successor starts afresh. */
export const incarnationAt = (history: History, name: string, at: number): number =>
  history.changes.filter(
    (change) =>
      change.target === name &&
      change.at <= at &&
      settingsIn(history, change.version, name) &&
      !settingsIn(history, change.version - 1, name)
  ).length

export const label = ({ event, id, target }: Entry): string =>
  `delivery ${id} of ${event.name} ${event.id} to ${target}`

/** The serial of the signal that an event names as its cause. */
export const serialOf = ({ event }: Entry): number => {
  if (event.resetsAt) return event.resetsAt - RESETS_AT
  const name = event.json ? JSON.parse(event.json).name : (event.dimension ?? event.subject?.name)
  return Number(name?.slice(1))
}

const byTarget = <A extends { readonly target: string }>(items: ReadonlyArray<A>) => {
  const groups = groupBy(items, ({ target }) => target)
  return (name: string): ReadonlyArray<A> => groups.get(name) ?? []
}

/** When a request's target was deleted, or Infinity. A process that is cut off can still send for it afterwards. */
const deletedAt = (history: History, { settings }: Sent): number => {
  const last = history.setup.versions.findLastIndex((targets) => targets.includes(settings))
  const deletion = history.changes.find(({ version }) => version > last && !settingsIn(history, version, settings.name))
  return deletion?.at ?? Infinity
}

const bookOf = (history: History, lives: ReadonlyArray<Life>, last: Statement | undefined): Book => {
  const { ending } = history
  const isOwn = ({ by }: { readonly by: string }) => lives.some(({ name }) => name === by)
  const isLast = ending !== undefined && isOwn(ending)
  const statement = (isLast ? ending.drained : last) ?? { ledgers: {}, entries: [] }
  const replayedAt = isLast ? ending.replayedAt : Infinity

  const requests = history.requests.flatMap((request, index): ReadonlyArray<Sent> => {
    if (!isOwn(request)) return []
    const revision = Number(request.headers[REVISION_HEADER] ?? /^mailto:(\d+)/.exec(request.url)?.[1])
    const settings = revisionsOf(history, request.target).find((target) => target.revision === revision)
    if (!settings) throw new Error(`Request ${index + 1} lacks its target's headers.`)
    return unbatched(settings, request).map((part, place, { length: size }) => {
      return {
        ...part,
        whole: request,
        size,
        place,
        number: index + 1,
        settings,
        reading: read(settings, part)
      }
    })
  })
  const byEvent = groupBy(requests, ({ reading, target }) => `${target} ${reading.tag}`)

  const keyOf = ({ event, target }: Entry) => {
    const [settings] = revisionsOf(history, target)
    return `${target} ${settings && tagOf(settings, event)}`
  }
  const requestsOf = (entry: Entry): ReadonlyArray<Sent> => byEvent.get(keyOf(entry)) ?? []

  const orphans = history.lost.flatMap(requestsOf)
  const entries = [...history.purged, ...statement.entries].sort((a, b) => a.id - b.id)
  const byKey = groupBy(entries, keyOf)
  const causeOf = (entry: Entry) => history.signals[serialOf(entry)]
  const beganAt = (entry: Entry) => (history.setup.stored ? entry.offeredAt - EPOCH_MS : (causeOf(entry)?.at ?? 0))
  /** When a delivery's requests begin. In a format with no ids, two events can look alike, and then they go in turn. */
  const turnOf = (twins: ReadonlyArray<Entry>, index: number): number => {
    const [before, entry] = [twins[index - 1], twins[index]]
    if (!before || !entry) return before ? Infinity : -Infinity
    if (before.event.id === entry.event.id || before.state !== "delivered") return beganAt(entry)
    const success = requestsOf(before).find((each) => each.at >= turnOf(twins, index - 1) && isSuccess(each))
    return Math.max(beganAt(entry), success ? endOf(success) : 0)
  }
  const deliveries = entries.map((entry): Delivery => {
    const offeredAt = entry.offeredAt - EPOCH_MS
    // An event is offered again to a target that is made anew, or if a change of settings abandoned it.
    const twins: ReadonlyArray<Entry> = byKey.get(keyOf(entry)) ?? []
    const [from, to] = [turnOf(twins, twins.indexOf(entry)), turnOf(twins, twins.indexOf(entry) + 1)]
    const all = requestsOf(entry).filter((request) => {
      const at = Math.min(request.at, deletedAt(history, request))
      return at >= from && at < to
    })
    // An event that a failover lost can be made again, under the same id.
    const isRemade = all.some((request) => orphans.includes(request))
    const sent = isRemade ? all.filter(({ at, body }) => at >= offeredAt && body === all.at(-1)?.body) : all
    // Of several deliveries of one event, a replay is of the dead one.
    const dead = twins.findLast((twin) => twin.state === "dead" && !history.purged.includes(twin))
    const replayed = dead && twins.length > 1 ? (dead === entry ? requestsOf(entry) : []) : sent
    return {
      ...entry,
      offeredAt,
      finishedAt: entry.finishedAt && entry.finishedAt - EPOCH_MS,
      isPurged: history.purged.includes(entry),
      cause: causeOf(entry),
      attempts: sent.filter(({ at }) => at < replayedAt),
      replays: replayed.filter(({ at }) => at >= replayedAt)
    }
  })
  const [signals, commands] = [history.signals.filter(isOwn), history.commands.filter(isOwn)]
  const [requestsTo, deliveriesTo] = [byTarget(requests), byTarget(deliveries)]
  const known = new Map<string, ReadonlyArray<Stint>>()
  const stints = (name: string) => {
    if (!known.has(name))
      known.set(
        name,
        lives.flatMap((life) => stintsIn(history, life, name))
      )
    return known.get(name) ?? []
  }
  const indexes = { requestsTo, deliveriesTo, stints }
  return { history, lives, signals, commands, requests, statement, deliveries, orphans, isLast, ...indexes }
}

export const booksOf = (history: History): ReadonlyArray<Book> =>
  history.setup.stored
    ? [bookOf(history, history.lives, undefined)]
    : history.lives.map((life) => bookOf(history, [life], life.statement))
