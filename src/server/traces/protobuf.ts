/**
 * OTLP's protobuf encoding. Only the fields that matter are decoded, so a prompt is stepped over and never enters the
 * heap. The numbers are those of opentelemetry-proto's `trace.proto`, `common.proto` and `trace_service.proto`.
 */
import { BinaryReader, BinaryWriter, WireType } from "@bufbuild/protobuf/wire"
import { type ExportedSpan, MAX_VALUE_LENGTH } from "../../traces/attributes.ts"
import { refusal } from "../wire/refusal.ts"
import { PROTOBUF } from "./status.ts"
import type { Encoding } from "./take.ts"

/** More than the largest body of real spans has. Empty fields take two bytes each, and would take seconds to read. */
const MAX_FIELDS = 4_000_000

const tooMany = refusal("too_large", `The body holds more than the limit of ${MAX_FIELDS} fields.`)

const { Bit64, LengthDelimited, Varint } = WireType

/** A field's number and its wire type. One of another type than expected is stepped over, as an unknown one is. */
const tag = (number: number, type: WireType = LengthDelimited) => number * 8 + type

const Request = { resourceSpans: tag(1) }
const ResourceSpans = { resource: tag(1), scopeSpans: tag(2) }
const Resource = { attributes: tag(1) }
const ScopeSpans = { spans: tag(2) }
const Span = { traceId: tag(1), spanId: tag(2), parentSpanId: tag(4), endTime: tag(8, Bit64), attributes: tag(9) }
const KeyValue = { key: tag(1), value: tag(2) }
const AnyValue = { string: tag(1), int: tag(3, Varint), double: tag(4, Bit64) }

/** Where a message lies in the body. */
type Range = readonly [from: number, to: number]

function* spansIn(body: Buffer, wanted: ReadonlySet<string>): Generator<ExportedSpan> {
  const reader = new BinaryReader(body)
  let fields = 0

  /** Calls `read` with the reader at each field's value. It may read that value, or leave it. */
  const eachField = ([from, to]: Range, read: (tag: number) => void): void => {
    for (reader.pos = from; reader.pos < to;) {
      if (++fields > MAX_FIELDS) throw tooMany
      const [number, type] = reader.tag()
      const value = reader.pos
      if (type === LengthDelimited) reader.pos = range()[1]
      else reader.skip(type, number)
      const next = reader.pos
      if (next > to) throw new RangeError("A field ends after its message.")
      reader.pos = value
      read(tag(number, type))
      reader.pos = next
    }
  }

  const range = (): Range => {
    const length = reader.uint32()
    return [reader.pos, reader.pos + length]
  }

  const text = (encoding: "utf8" | "hex"): string | undefined => {
    const [from, to] = range()
    return to - from > MAX_VALUE_LENGTH ? undefined : body.toString(encoding, from, to)
  }

  /** Two numbers for each, which take far less room than a pair. */
  function* messagesIn(message: Range, wantedTag: number): Generator<Range> {
    const bounds: Array<number> = []
    eachField(message, (tag) => {
      if (tag === wantedTag) bounds.push(...range())
    })
    for (let at = 0; at < bounds.length; at += 2) yield [bounds[at] ?? 0, bounds[at + 1] ?? 0]
  }

  const addAttribute = (attributes: Map<string, string | number>, pair: Range): void => {
    let key: string | undefined
    let value: Range | undefined
    eachField(pair, (tag) => {
      if (tag === KeyValue.key) key = text("utf8")
      else if (tag === KeyValue.value) value = range()
    })
    if (key === undefined || value === undefined || !wanted.has(key)) return
    let scalar: string | number | undefined
    eachField(value, (tag) => {
      if (tag === AnyValue.string) scalar = text("utf8")
      // As text, since an id may have more digits than a float holds.
      else if (tag === AnyValue.int) scalar = String(reader.int64())
      else if (tag === AnyValue.double) scalar = reader.double()
    })
    if (scalar !== undefined) attributes.set(key, scalar)
  }

  const spanAt = (message: Range, resource: ExportedSpan["resource"]): ExportedSpan => {
    const span = { traceId: "", spanId: "", parentSpanId: "", endMs: 0, attributes: new Map(), resource }
    eachField(message, (tag) => {
      if (tag === Span.attributes) addAttribute(span.attributes, range())
      else if (tag === Span.traceId) span.traceId = text("hex") ?? ""
      else if (tag === Span.spanId) span.spanId = text("hex") ?? ""
      else if (tag === Span.parentSpanId) span.parentSpanId = text("hex") ?? ""
      else if (tag === Span.endTime) span.endMs = Math.floor(Number(reader.fixed64()) / 1e6)
    })
    return span
  }

  for (const group of messagesIn([0, body.length], Request.resourceSpans)) {
    const resource = new Map<string, string | number>()
    for (const message of messagesIn(group, ResourceSpans.resource)) {
      for (const pair of messagesIn(message, Resource.attributes)) addAttribute(resource, pair)
    }
    for (const scope of messagesIn(group, ResourceSpans.scopeSpans)) {
      for (const message of messagesIn(scope, ScopeSpans.spans)) yield spanAt(message, resource)
    }
  }
}

export const protobuf: Encoding = {
  contentType: PROTOBUF,
  invalid: refusal("invalid_request", "The body is not an OTLP trace request in protobuf."),
  spansIn,
  reply: (rejected) => {
    const writer = new BinaryWriter()
    if (rejected) {
      writer.tag(1, LengthDelimited).fork()
      writer.tag(1, Varint).int64(rejected.rejectedSpans).tag(2, LengthDelimited).string(rejected.errorMessage).join()
    }
    return writer.finish()
  }
}
