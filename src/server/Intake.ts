import * as Headers from "@effect/platform/Headers"
import * as HttpTraceContext from "@effect/platform/HttpTraceContext"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import { Admin, takeTraces } from "../Admin.ts"
import { Config } from "../config/Config.ts"
import type { StoreError } from "../store/Store.ts"
import { TraceState } from "../telemetry/ActiveSpan.ts"
import { type Incoming, makeBodyReader, type RequestHeaders } from "./body.ts"
import { refusing } from "./failures.ts"
import { jsonText, notJson, parseJson } from "./json.ts"
import { makePicker } from "./litellm/pick.ts"
import { shape } from "./litellm/record.ts"
import { makeRecordTaker } from "./litellm/take.ts"
import { makeRepeatable } from "./repeats.ts"
import { makeRoom, roomFor } from "./room.ts"
import { readSignals, type Route, type Submitted, withoutRefused } from "./signals.ts"
import { makeTraceTaker, MAX_TRACES_BYTES, type TracesTaken } from "./traces/take.ts"
import { type BadBody, type Refusal, refusal } from "./wire/refusal.ts"
import type { Accepted, RecordsTaken } from "./wire/signals.ts"

export interface IntakeService {
  /** Takes a request's good signals, and answers once they are in the store. It fails if there were bad ones too. */
  readonly ingest: (request: Incoming, route: Route) => Effect.Effect<Accepted, BadBody | Refusal<"disabled">>
  /** As `ingest`, for LiteLLM's log records. LiteLLM discards a batch on a 4xx, so no record can fail it. */
  readonly ingestLiteLlm: (request: Incoming) => Effect.Effect<RecordsTaken, BadBody | Refusal<"disabled">>
  /** Takes an OTLP request, and gives the reply in its encoding. Its bodies are large, and have a memory cap of their own. */
  readonly ingestTraces: (request: Incoming) => Effect.Effect<TracesTaken, BadBody | Refusal<"disabled">>
  /** Hands a request's JSON to `use`. An empty body is an empty object. */
  readonly withJson: <A, E>(
    request: Incoming,
    use: (json: unknown) => Effect.Effect<A, E>
  ) => Effect.Effect<A, E | BadBody>
  /** A tenant's bodies are small, and have a memory cap of their own, so that they cannot crowd out signals. */
  readonly tenantJson: (request: Incoming) => Effect.Effect<unknown, BadBody>
}

const disabled = refusal("disabled", "Everything is off: turn a section on in the configuration, or store a target.")

const MAX_TENANT_BYTES = 32 * 1024

const tooLargeForTenant = refusal("too_large", `The body is larger than the limit of ${MAX_TENANT_BYTES / 1024} KiB.`)

const MAX_KEY_LENGTH = 128

const keyOf = ({ "idempotency-key": key }: RequestHeaders): string | undefined =>
  typeof key === "string" && key !== "" && key.length <= MAX_KEY_LENGTH ? key : undefined

const underTraceparent = <A, E>(
  effect: Effect.Effect<A, E>,
  { traceparent, tracestate }: RequestHeaders
): Effect.Effect<A, E> =>
  typeof traceparent !== "string"
    ? effect
    : Option.match(HttpTraceContext.w3c(Headers.fromInput({ traceparent })), {
        onNone: () => effect,
        onSome: (parent) =>
          Effect.withParentSpan(
            effect,
            typeof tracestate === "string" ? { ...parent, context: Context.make(TraceState, tracestate) } : parent
          )
      })

const replyTo = ({ accepted, ignoredFields, problems }: Submitted): Either.Either<Accepted, BadBody> => {
  if (problems.length === 0)
    return Either.right({ accepted, ...(ignoredFields.length > 0 && { ignored_fields: ignoredFields }) })
  const message = `${problems.length} of ${accepted + problems.length} signals did not pass the checks; the others were taken.`
  return Either.left({ ...refusal("invalid_signals", message, problems), accepted })
}

const make: Effect.Effect<IntakeService, never, Admin | Config> = Effect.gen(function* () {
  const admin = yield* Admin
  const config = yield* Config
  const { traceSubjects = {} } = (yield* config.current).process
  const [withBody, withTenantBody] = [makeBodyReader(), makeBodyReader()]

  const withRoom = makeRoom()
  const takeRecords = yield* makeRecordTaker(admin, withRoom)
  const withTracesBody = makeBodyReader(MAX_TRACES_BYTES)
  const takeOtlp = yield* makeTraceTaker(admin[takeTraces], traceSubjects)
  const ingestOnce = makeRepeatable(admin)

  /** Another process may just have stored the first target. */
  const turnsOn = Effect.filterOrFail(
    Effect.zipRight(Effect.ignore(config.catchUp ?? Effect.void), config.current),
    ({ enabled }) => enabled,
    () => disabled
  )

  const whileOn = <A>(use: () => Effect.Effect<A, BadBody | StoreError>) =>
    Effect.flatMap(config.current, ({ enabled }): Effect.Effect<A, BadBody | Refusal<"disabled">> =>
      refusing(enabled ? use() : Effect.flatMap(turnsOn, use))
    )

  const take = (body: Buffer, headers: RequestHeaders, route: Route): ReturnType<IntakeService["ingest"]> =>
    Effect.flatMap(config.current, ({ eventTypes }) => {
      const read = Either.flatMap(jsonText(body), (text) => readSignals(text, route, eventTypes))
      if (Either.isLeft(read)) return read
      const request = { signals: read.right.signals, body, key: keyOf(headers) }
      const taken = whileOn(() =>
        Effect.flatMap(underTraceparent(ingestOnce(request), headers), () => withoutRefused(read.right, admin))
      )
      return Effect.flatMap(taken, replyTo)
    })

  const json = (body: Buffer): Either.Either<unknown, BadBody> =>
    Either.filterOrLeft(
      Either.map(jsonText(body), (text) => parseJson(text.trim() || "{}")),
      (value) => value !== undefined,
      () => notJson
    )

  return {
    ingest: (request, route) =>
      withBody(request, (body) => withRoom(roomFor(body), () => take(body, request.headers, route))),
    ingestLiteLlm: (request) => withBody(request, (lines) => whileOn(() => takeRecords(lines)), makePicker(shape)),
    ingestTraces: (request) =>
      withTracesBody(request, (body) => withRoom(roomFor(body), () => whileOn(() => takeOtlp(body, request.headers)))),
    withJson: (request, use) => withBody(request, (body) => Effect.flatMap(json(body), use)),
    tenantJson: (request) =>
      withTenantBody(request, (body) => (body.length > MAX_TENANT_BYTES ? Effect.fail(tooLargeForTenant) : json(body)))
  }
})

/** Takes in bodies. It needs no router, so `serve` can answer signals ahead of the HttpApi. */
export class Intake extends Context.Tag("tollbell/Intake")<Intake, IntakeService>() {
  static readonly layer: Layer.Layer<Intake, never, Admin | Config> = Layer.effect(Intake, make)
}
