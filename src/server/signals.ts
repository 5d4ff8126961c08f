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

/** Each field's name, by either of its spellings. */
const namesOf = (type: SignalType | "worker"): ReadonlyMap<string, string> => {
  const names = Object.keys(fieldsOf(type)).flatMap((name) => (name === "team" ? [name, "teamId"] : name))
  return new Map(names.flatMap((name) => [[name, name] as const, [camelToSnake(name), name]]))
}

const workerNames = namesOf("worker")

const types = new Map<unknown, { readonly type: SignalType; readonly names: ReadonlyMap<string, string> }>(
  signalTypes.flatMap((type) => {
    const entry = { type, names: namesOf(type) }
    return [camelToSnake(type), type.toLowerCase()].map((spelling) => [spelling, entry] as const)
  })
)

const unknownType = `must be one of ${signalTypes.map(camelToSnake).join(", ")}`

const renamed = (wire: Readonly<Record<string, unknown>>, names: ReadonlyMap<string, string>, ignored: Set<string>) => {
  const signal: Record<string, unknown> = {}
  for (const field in wire) {
    const name = names.get(field)
    if (name !== undefined) signal[name] ??= wire[field]
    else if (field !== "type" && ignored.size < MAX_IGNORED_FIELDS) ignored.add(capText(field))
  }
  if (Array.isArray(signal.workers)) {
    signal.workers = signal.workers.map((each: unknown) =>
      Predicate.isRecord(each) ? renamed(each, workerNames, ignored) : each
    )
  }
  return signal
}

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

  for (const [index, item] of items.entries()) {
    const problem = (field: string, message: string) => problems.push({ path: `[${index}]${field}`, message })
    if (!Predicate.isRecord(item)) {
      problem("", item === undefined ? "must be valid JSON" : "must be an object")
      continue
    }
    const known = types.get(item.type) ?? types.get(typeof item.type === "string" && item.type.trim().toLowerCase())
    if (known === undefined) {
      problem(".type", unknownType)
      continue
    }
    const { names, type } = known
    const signal = renamed(item, names, ignored)
    const before = misses.count
    const read = readSignal[type](signal)
    const fault = misses.count === before ? undefined : takeFaults(read).find(({ isFatal }) => isFatal)
    if (fault) problem(`.${camelToSnake(fault.field)}`, `must be ${fault.expected}`)
    signals.push({ type, signal } as TypedSignal)
  }
  return Either.right({ signals, accepted: items.length - problems.length, problems, ignoredFields: [...ignored] })
}
