/** Makes usages of spans. What is known of each trace is a state in the store, so any replica can take its next spans. */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Struct from "effect/Struct"
import type { Environment } from "../detect/Detector.ts"
import { wholeId } from "../events/bounds.ts"
import type { About } from "../events/Envelope.ts"
import { readSignal, takeFaults } from "../events/readSignal.ts"
import { subjectFields, type UsageRecorded } from "../events/Signal.ts"
import { NOT_COUNTED, type TurnedAway } from "../ledger/Places.ts"
import type { StateKind } from "../outbox/Offer.ts"
import { guardOf } from "../runtime/guardOf.ts"
import { fittingHeap } from "../runtime/heap.ts"
import type { Stored } from "../store/Store.ts"
import * as Metrics from "../telemetry/metrics.ts"
import type { Warn } from "../telemetry/warn.ts"
import { type Settled, settle, type Span } from "./calls.ts"

/** How many model calls could not be counted, by the reason. */
export interface Uncounted {
  readonly unowned: number
  readonly malformed: number
  readonly noRoom: number
}

/** Takes spans, grouped by trace, and succeeds once the usages are in the sum. After a failure the same spans can be given again. */
export type TakeTraces = (batch: ReadonlyArray<Arr.NonEmptyReadonlyArray<Span>>) => Stored<Uncounted>

export const complaints: Readonly<Record<keyof Uncounted, string>> = {
  unowned: "A model call's spans name no subject: set tollbell.trace_subjects.",
  malformed: "A model call's span has a cost or a count of tokens that is not valid.",
  noRoom: NOT_COUNTED
}

const KEEP_MS = 60 * 60_000
/** Of an agent's run of a few steps. */
const TRACE_BYTES = 10_000

const haveIds = guardOf(Schema.Array(Schema.Struct({ traceId: Schema.String, id: Schema.String })))

const traces: StateKind<ReadonlyArray<Span>> = {
  name: "traces",
  decode: (json) => {
    if (!haveIds(json)) throw new Error("It is no list of spans")
    return json
  },
  mostInMemory: fittingHeap(TRACE_BYTES, 100_000)
}

const keyOf = (traceId: string) => `trace:${traceId}`

const TRACES_PER_PAGE = 200

/**
 * Takes subjects out of the unfinished traces, and with a team the keys that a trace names beside it. The spans stay,
 * since without them a call could be charged twice to its other subjects.
 */
export const eraseFromTraces = ({ state }: Environment, subjects: ReadonlyArray<About>): Stored<void> =>
  Effect.gen(function* () {
    const erased = new Set(subjects.map(({ id, scope }) => `${scope} ${id}`))
    const fieldsIn = ({ subjects: named = {} }: Span) =>
      subjectFields.flatMap(([scope, field]) => (erased.has(`${scope} ${wholeId(named[field] ?? "")}`) ? field : []))

    const without = (spans: ReadonlyArray<Span>): ReadonlyArray<Span> => {
      const ofTeam = spans.flatMap(fieldsIn).includes("team") ? (["keyId"] as const) : []
      return spans.map((span) => ({
        ...span,
        subjects: span.subjects && Struct.omit(span.subjects, ...fieldsIn(span), ...ofTeam)
      }))
    }

    let after: string | undefined
    do {
      const page = yield* state.find(traces, { prefix: keyOf(""), after, limit: TRACES_PER_PAGE })
      for (const spans of page.states) {
        const naming = spans.find((span) => fieldsIn(span).length > 0)
        if (naming === undefined) continue
        state.update({
          of: traces,
          key: keyOf(naming.traceId),
          kind: "once",
          decide: (kept) => ({ save: kept && { state: without(kept), keepMs: KEEP_MS } })
        })
      }
      after = page.next
    } while (after !== undefined)
    yield* state.applied
  })

const isMalformed = (usage: UsageRecorded) => takeFaults(readSignal.usageRecorded(usage)).length > 0

export const makeTraces =
  (
    { outbox, state }: Environment,
    record: (usage: UsageRecorded) => void,
    turnedAway: TurnedAway,
    warn: Warn
  ): TakeTraces =>
  (batch) =>
    Effect.gen(function* () {
      const results: Array<Settled> = []
      const join = (posted: Arr.NonEmptyReadonlyArray<Span>) =>
        state.update({
          of: traces,
          key: keyOf(posted[0].traceId),
          kind: "once",
          decide: (kept) => {
            const settled = settle(kept, posted)
            const save = settled.keep && { state: settled.keep, keepMs: KEEP_MS }
            return { save, onCommit: () => results.push(settled) }
          }
        })
      yield* outbox.ingest(() => batch.forEach(join))

      const usages = results.flatMap(({ usages }) => usages)
      if (usages.length > 0) yield* outbox.ingest(() => usages.forEach((usage) => record(usage)))

      const unowned = results.reduce((sum, each) => sum + each.unowned, 0)
      if (unowned > 0) {
        Metrics.unownedCalls(unowned)
        warn(complaints.unowned, {})
      }
      const [good, malformed] = Arr.partition(usages, isMalformed)
      const noRoom = yield* turnedAway(good.map((usage) => ({ signal: readSignal.usageRecorded(usage) })))
      return { unowned, malformed: malformed.length, noRoom: noRoom.length }
    })
