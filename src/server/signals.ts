/** From the text of a request to signals. Only the listed fields are read. */
import * as Either from "effect/Either"
import * as Predicate from "effect/Predicate"
import { camelToSnake } from "effect/String"
import { capText } from "../events/bounds.ts"
import { misses } from "../events/fields.ts"
import { fieldsOf, readSignal, signalTypes, takeFaults } from "../events/readSignal.ts"
import type { SignalType, TypedSignal } from "../events/Signal.ts"
import { notJson, parseJson } from "./json.ts"
import { type BadBody, type Problem, refusal } from "./wire/refusal.ts"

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
  signalTypes.map(readerOf).flatMap((reader) => [
    [camelToSnake(reader.type), reader],
    [reader.type.toLowerCase(), reader]
  ])
)

const unknownType = `must be one of ${signalTypes.map(camelToSnake).join(", ")}`

/** The lines that are not blank, and no more of them than it takes to pass the limit. */
const linesOf = (text: string): Array<string> => {
  const lines: Array<string> = []
  for (const [line] of text.matchAll(/\S[^\n]*/g)) {
    if (lines.push(line) > MAX_SIGNALS) break
  }
  return lines
}

/** One value, an array, or NDJSON, which is known by a line that is an object by itself coming first or last. */
const itemsOf = (text: string): ReadonlyArray<unknown> | undefined => {
  const whole = parseJson(text)
  if (whole !== undefined) return Array.isArray(whole) ? whole : [whole]
  const lines = linesOf(text)
  const isNdjson = [lines[0], lines.at(-1)].some((line) => Predicate.isRecord(parseJson(line ?? "")))
  return isNdjson ? lines.map(parseJson) : undefined
}

const tooMany = refusal("too_large", `The request holds more than the limit of ${MAX_SIGNALS} signals.`)

export interface Submitted {
  /** The malformed ones are among them, so that the pipeline counts them and can explain them. */
  readonly signals: ReadonlyArray<TypedSignal>
  readonly accepted: number
  /** The first fault of each item that is not accepted. */
  readonly problems: ReadonlyArray<Problem>
  readonly ignoredFields: ReadonlyArray<string>
}

export const readSignals = (text: string): Either.Either<Submitted, BadBody> => {
  const items = itemsOf(text)
  if (items === undefined) return Either.left(notJson)
  if (items.length > MAX_SIGNALS) return Either.left(tooMany)
  const signals: Array<TypedSignal> = []
  const problems: Array<Problem> = []
  const ignored = new Set<string>()

  const problem = (index: number, field: string, message: string) =>
    void problems.push({ path: `[${index}]${field}`, message })

  items.forEach((item, index) => {
    if (!Predicate.isRecord(item))
      return problem(index, "", item === undefined ? "must be valid JSON" : "must be an object")
    const known = types.get(item.type) ?? types.get(typeof item.type === "string" && item.type.trim().toLowerCase())
    if (known === undefined) return problem(index, ".type", unknownType)
    const { noteIgnored, read, type } = known
    noteIgnored(item, ignored)
    const before = misses.count
    signals.push({ type, signal: read(item) } as TypedSignal)
    // The signal keeps its misses, so that the pipeline meets them too.
    const fault = misses.count === before ? undefined : takeFaults(read(item)).find(({ isFatal }) => isFatal)
    if (fault) problem(index, `.${camelToSnake(fault.field)}`, `must be ${fault.expected}`)
  })
  return Either.right({ signals, accepted: items.length - problems.length, problems, ignoredFields: [...ignored] })
}
