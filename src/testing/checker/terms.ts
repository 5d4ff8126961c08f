/** The contract's words, as predicates. */
import type { Event, Period, Request, Subject, Target, Threshold } from "./History.ts"

export const isRepeating = ({ name }: Pick<Event, "name">): boolean =>
  name === "rate_limit_exceeded" || name === "quota_exhausted"

export const isForecast = (threshold: Threshold | undefined): threshold is { readonly runs_out_within: number } =>
  typeof threshold === "object" && "runs_out_within" in threshold

export const isSuccess = ({ status = 0 }: Request): boolean => status >= 200 && status < 300

export const isRejection = ({ status = 0 }: Request): boolean =>
  status >= 300 && status < 500 && status !== 408 && status !== 429

/** A 410 pauses these targets, and costs the event no attempt. */
export const isGone = ({ format }: Target, { status }: Request): boolean =>
  status === 410 && ["standard", "cloudevents", "slack"].includes(format)

export const endOf = ({ endedAt }: Request): number => endedAt ?? Infinity

export const retryAfterMs = ({ format, maxRetryAfterMs }: Target, { retryAfter, status }: Request): number =>
  format !== "email" && (status === 429 || status === 503)
    ? Math.min(Number(retryAfter) * 1000 || 0, maxRetryAfterMs)
    : 0

export const takes = (target: Target, name: string, subject: Subject | undefined, unit?: string): boolean => {
  const { events, filter, format } = target
  if (!events.includes(name) || (unit === "tokens" && (format === "lumen" || format === "inferplane"))) return false
  if (!filter || !subject) return !filter
  const { id, scope, team = "" } = subject
  return filter[`${scope}s`].includes(id) || (scope === "key" && filter.teams.includes(team))
}

/** How late a command or a change may reach another process. */
export const NEWS_MS = 5000

export const REORDER_WINDOW_MS = 10_000

export const PROBE_MS = 10_000
export const TAKEOVER_MS = 10_000
/** After a change of URL, new events wait this long for the old backlog to join them. */
export const INHERIT_MS = 12_000
/** The backlog of a URL whose last process has gone moves on after about a minute. */
export const MOVE_MS = 75_000

/** How far two processes may differ on the store's time while it answers promptly. */
export const CLOCK_ERROR_MS = 100

export const overlaps = (a: Period, b: Period): boolean => a.from <= b.to && b.from <= a.to

/** The stretches of `period` that none of `covers` has. */
export const gapsIn = (period: Period, covers: ReadonlyArray<Period>): ReadonlyArray<Period> => {
  const gaps: Array<Period> = []
  let since = period.from
  for (const { from, to } of covers.filter((each) => overlaps(each, period)).sort((a, b) => a.from - b.from)) {
    if (from > since) gaps.push({ from: since, to: from })
    since = Math.max(since, to)
  }
  return since < period.to ? [...gaps, { from: since, to: period.to }] : gaps
}

export const groupBy = <A>(
  items: Iterable<A>,
  keyOf: (item: A) => string
): ReadonlyMap<string, readonly [A, ...Array<A>]> => {
  const groups = new Map<string, [A, ...Array<A>]>()
  for (const item of items) if (!groups.get(keyOf(item))?.push(item)) groups.set(keyOf(item), [item])
  return groups
}

/** Each item with the one that follows it. */
export const pairs = <A>(items: ReadonlyArray<A>): ReadonlyArray<readonly [A, A]> =>
  items.flatMap((item, index) => {
    const next = items[index + 1]
    return next === undefined ? [] : [[item, next] as const]
  })

export const sum = (numbers: ReadonlyArray<number>): number => numbers.reduce((a, b) => a + b, 0)
