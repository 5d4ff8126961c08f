/** Takes an OTLP request a slice at a time, so that its size decides neither the heap nor a stall. */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Iterable from "effect/Iterable"
import * as Struct from "effect/Struct"
import type { TraceSubjects } from "../../config/Settings.ts"
import * as Time from "../../runtime/Time.ts"
import type { StoreError } from "../../store/Store.ts"
import { type ExportedSpan, makeSpanReader } from "../../traces/attributes.ts"
import type { Span } from "../../traces/calls.ts"
import { complaints, type TakeTraces } from "../../traces/Traces.ts"
import type { RequestHeaders } from "../body.ts"
import { type BadBody, isRefusal, refusal } from "../wire/refusal.ts"
import type { PartialSuccess } from "../wire/signals.ts"
import { json } from "./json.ts"
import { isProtobuf } from "./status.ts"

export interface Encoding {
  readonly contentType: string
  readonly invalid: BadBody
  /** It throws a refusal at a limit, and anything else if the body is `invalid`. */
  readonly spansIn: (body: Buffer, wanted: ReadonlySet<string>) => Iterable<ExportedSpan>
  readonly reply: (rejected: PartialSuccess | undefined) => Uint8Array
}

export interface TracesTaken {
  readonly contentType: string
  readonly body: Uint8Array
}

/** An exporter's usual batch is 512 spans, with their prompts, and it discards one that is refused as too large. */
export const MAX_TRACES_BYTES: number = 32 * 1024 * 1024
/** A collector's usual batch is 8,192. */
const MAX_SPANS = 20_000
const SPANS_PER_TURN = 64
const SLICE_TRACES = 512

const tooMany = refusal("too_large", `The request holds more than the limit of ${MAX_SPANS} spans.`)

const noIds = "A span has no trace id or span id of its own."

const encodingOf = (headers: RequestHeaders): Effect.Effect<Encoding> =>
  isProtobuf(headers["content-type"])
    ? Effect.promise(async () => (await import("./protobuf.ts")).protobuf)
    : Effect.succeed(json)

/** Some senders of JSON write base64 or a UUID in the place of hex. All zeros means none. */
const isId = (id: string) => /^(?!0+$)[\da-z+/=-]{1,36}$/.test(id)

/** Its function succeeds once every usage is in the sum. A bad body changes nothing. */
export const makeTraceTaker = (
  takeTraces: TakeTraces,
  subjects: TraceSubjects
): Effect.Effect<(body: Buffer, headers: RequestHeaders) => Effect.Effect<TracesTaken, BadBody | StoreError>> =>
  Effect.map(Time.current, (time) => {
    const { read, wanted } = makeSpanReader(subjects)

    const decode = (body: Buffer, { invalid, spansIn }: Encoding) =>
      Effect.gen(function* () {
        const slices = Iterable.chunksOf(spansIn(body, wanted), SPANS_PER_TURN)[Symbol.iterator]()
        // A parser's own message would quote the body.
        const next = Effect.try({
          try: () => slices.next(),
          catch: (error) => (isRefusal(error) ? (error as BadBody) : invalid)
        })
        const spans: Array<Span> = []
        for (let slice = yield* next; !slice.done; slice = yield* next) {
          if (spans.push(...slice.value.map(read)) > MAX_SPANS) return yield* Effect.fail(tooMany)
          if (slice.value.length === SPANS_PER_TURN) yield* time.nextTurn
        }
        return spans
      })

    return (body, headers) =>
      Effect.gen(function* () {
        const encoding = yield* encodingOf(headers)
        const [nameless, spans] = Arr.partition(
          yield* decode(body, encoding),
          ({ id, traceId }) => isId(id) && isId(traceId)
        )
        const traces = Object.values(Arr.groupBy(spans, ({ traceId }) => traceId))
        const uncounted = yield* Effect.forEach(Arr.chunksOf(traces, SLICE_TRACES), (slice) =>
          Effect.zipLeft(takeTraces(slice), time.nextTurn)
        )
        const rejected = [
          { message: noIds, count: nameless.length },
          ...Struct.keys(complaints).map((reason) => ({
            message: complaints[reason],
            count: uncounted.reduce((sum, each) => sum + each[reason], 0)
          }))
        ].filter(({ count }) => count > 0)
        const partialSuccess = {
          rejectedSpans: rejected.reduce((sum, { count }) => sum + count, 0),
          errorMessage: rejected.map(({ message }) => message).join(" ")
        }
        return {
          contentType: encoding.contentType,
          body: encoding.reply(rejected.length > 0 ? partialSuccess : undefined)
        }
      })
  })
