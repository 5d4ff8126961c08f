/** From the text of a request to signals. Only the listed fields are read. */
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Predicate from "effect/Predicate"
import { camelToSnake } from "effect/String"
import { type AdminService, isKeptTotal, turnedAway } from "../Admin.ts"
import { capText } from "../events/bounds.ts"
import { NOT_A_TOTAL } from "../events/Budget.ts"
import { misses } from "../events/fields.ts"
import { JsonText } from "../events/JsonText.ts"
import { DECLARED, type Declarations } from "../events/own.ts"
import { type Clean, fieldsOf, namedSignals, readSignal, signalNames, takeFaults } from "../events/readSignal.ts"
import type { SignalType, TypedSignal } from "../events/Signal.ts"
import type { Stored } from "../store/Store.ts"
import { membersAsWritten, notJson, parseJson } from "./json.ts"
import { type BadBody, type Problem, refusal } from "./wire/refusal.ts"

export type Route = "signals" | "events"

const MAX_SIGNALS = 10_000
const MAX_IGNORED_FIELDS = 50

type NoteIgnored = (item: Readonly<Record<string, unknown>>, ignored: Set<string>) => void

/** Adds the names of the fields that a signal of this type has in neither spelling. */
const notingIgnored = (type: SignalType | "worker"): NoteIgnored => {
  const own = Object.keys(fieldsOf(type)).flatMap((name) => (name === "team" ? [name, "teamId"] : name))
  const names = new Set(["type", ...own, ...own.map(camelToSnake)])
  const ofWorker = names.has("workers") ? notingIgnored("worker") : undefined
  // A sender writes its fields in one order, so most are known by their place, without a lookup.
  const usual = [...names]
  return (item, ignored) => {
    let place = 0
    for (const field in item) {
      if (field === usual[place]) place++
      else if (names.has(field)) usual[place++] = field
      else if (ignored.size < MAX_IGNORED_FIELDS) ignored.add(capText(field))
    }
    if (!ofWorker || !Array.isArray(item.workers)) return
    for (const worker of item.workers) if (Predicate.isRecord(worker)) ofWorker(worker, ignored)
  }
}

const readerOf = (type: SignalType) => ({ type, noteIgnored: notingIgnored(type), read: readSignal[type] })

const types = new Map<unknown, ReturnType<typeof readerOf>>(
  Array.from(signalNames, ([name, type]) => [name, readerOf(type)])
)

const ownEvent = readerOf("publish")

const unknownType = `must be one of ${namedSignals.map(camelToSnake).join(", ")}, or an event's type`

/** On `/v1/signals`, a `type` with no dot names a signal. */
const readerFor = (type: unknown, route: Route) => {
  if (route === "events") return ownEvent
  const word = typeof type === "string" ? type : ""
  return types.get(word) ?? (word.includes(".") ? ownEvent : types.get(word.trim().toLowerCase()))
}

/** The lines that are not blank, and no more of them than it takes to pass the limit. */
const linesOf = (text: string): Array<string> => {
  const lines: Array<string> = []
  for (const [line] of text.matchAll(/\S[^\n]*/g)) {
    if (lines.push(line) > MAX_SIGNALS) break
  }
  return lines
}

interface Items {
  readonly items: ReadonlyArray<unknown>
  /** An item's `data`, as it is written. */
  readonly dataAt: (index: number) => string | undefined
}

/** One value, an array, or NDJSON, which is known by a line that is an object by itself coming first or last. */
const itemsOf = (text: string): Items | undefined => {
  const whole = parseJson(text)
  if (whole !== undefined) {
    let data: ReadonlyArray<string | undefined> | undefined
    const dataAt = (index: number) => (data ??= membersAsWritten(text, "data"))[index]
    return { items: Array.isArray(whole) ? whole : [whole], dataAt }
  }
  const lines = linesOf(text)
  const isNdjson = [lines[0], lines.at(-1)].some((line) => Predicate.isRecord(parseJson(line ?? "")))
  const dataAt = (index: number) => membersAsWritten(lines[index] ?? "", "data")[0]
  return isNdjson ? { items: lines.map(parseJson), dataAt } : undefined
}

const isTotal = (type: SignalType, _signal: object): _signal is Clean<"budgetSettled"> =>
  type === "budgetSettled" || type === "budgetAdjusted"

const isUsage = (type: SignalType, _signal: object): _signal is Clean<"usageRecorded"> => type === "usageRecorded"

const indexIn = ({ path }: Problem) => Number.parseInt(path.slice(1))

const tooMany = refusal("too_large", `The request holds more than the limit of ${MAX_SIGNALS} signals.`)

export interface Submitted {
  /** The malformed ones are among them, so that the pipeline counts them and can explain them. */
  readonly signals: ReadonlyArray<TypedSignal>
  readonly accepted: number
  /** The first fault of each item that is not accepted. */
  readonly problems: ReadonlyArray<Problem>
  /** The accepted items that are a budget's total. */
  readonly totals: ReadonlyArray<{ readonly index: number; readonly signal: Clean<"budgetSettled"> }>
  readonly usages: ReadonlyArray<{ readonly index: number; readonly signal: Clean<"usageRecorded"> }>
  readonly ignoredFields: ReadonlyArray<string>
}

export const readSignals = (text: string, route: Route, declared: Declarations): Either.Either<Submitted, BadBody> => {
  const parsed = itemsOf(text)
  if (parsed === undefined) return Either.left(notJson)
  const { dataAt, items } = parsed
  if (items.length > MAX_SIGNALS) return Either.left(tooMany)
  const signals: Array<TypedSignal> = []
  const problems: Array<Problem> = []
  const totals: Array<Submitted["totals"][number]> = []
  const usages: Array<Submitted["usages"][number]> = []
  const ignored = new Set<string>()

  const problem = (index: number, field: string, message: string) =>
    void problems.push({ path: `[${index}]${field}`, message })

  items.forEach((item, index) => {
    if (!Predicate.isRecord(item))
      return problem(index, "", item === undefined ? "must be valid JSON" : "must be an object")
    const known = readerFor(item.type, route)
    if (known === undefined) return problem(index, ".type", unknownType)
    const { noteIgnored, read, type } = known
    noteIgnored(item, ignored)
    const data = known === ownEvent ? dataAt(index) : undefined
    if (data !== undefined) item.data = new JsonText(data)
    const before = misses.count
    const signal = read(item)
    signals.push({ type, signal } as TypedSignal)
    // The signal keeps its misses, so that the pipeline meets them too.
    const fault = misses.count === before ? undefined : takeFaults(read(item)).find(({ isFatal }) => isFatal)
    if (fault) problem(index, `.${camelToSnake(fault.field)}`, `must be ${fault.expected}`)
    else if (known === ownEvent && !declared.has(String(item.type))) problem(index, ".type", `must be ${DECLARED}`)
    else if (isTotal(type, signal)) totals.push({ index, signal })
    else if (isUsage(type, signal)) usages.push({ index, signal })
  })
  return Either.right({
    signals,
    accepted: items.length - problems.length,
    problems,
    totals,
    usages,
    ignoredFields: [...ignored]
  })
}

const NO_ROOM =
  "is not counted for a new subject, since the memory store holds no more sums: raise max_subjects, or use a durable store"

const saying =
  (message: string) =>
  ({ index }: { readonly index: number }): Problem => ({ path: `[${index}]`, message })

/** Once its signals are stored, it is known which of them the ledger refused. */
export const withoutRefused = (submitted: Submitted, admin: AdminService): Stored<Submitted> =>
  Effect.map(admin[turnedAway](submitted.usages), (uncounted) => {
    const kept = submitted.totals.filter(({ signal }) => admin[isKeptTotal](signal))
    const added = [...kept.map(saying(`must be ${NOT_A_TOTAL}`)), ...uncounted.map(saying(NO_ROOM))]
    if (added.length === 0) return submitted
    const problems = [...submitted.problems, ...added].sort((a, b) => indexIn(a) - indexIn(b))
    return { ...submitted, accepted: submitted.accepted - added.length, problems }
  })
