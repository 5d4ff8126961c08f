/** Every way in which a request can fail, as a refusal that quotes nothing of it. */
import { HttpApiDecodeError } from "@effect/platform/HttpApiError"
import { RouteNotFound } from "@effect/platform/HttpServerError"
import * as Arr from "effect/Array"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import type { ConfigError } from "../config/ConfigError.ts"
import { type RateLimited, WINDOW_MS } from "../portal/allowance.ts"
import { Outdated } from "../provisioning/etag.ts"
import type { StoreError } from "../store/Store.ts"
import { isProtobuf, PROTOBUF, statusSaying } from "./traces/status.ts"
import { isRefusal, type Problem, type Refusal, refusal, statusOf } from "./wire/refusal.ts"

const unknownTarget = refusal("not_found", "No target of that name is on.")

/** The refusal for each of the pipeline's errors. */
const refusals = {
  ConfigError: ({ problems }: ConfigError) =>
    refusal("invalid_settings", "The settings are not valid, so nothing was changed.", problems),
  RateLimited: ({ message }: RateLimited) => refusal("rate_limited", message),
  StoreError: ({ message }: StoreError) => refusal("store_unavailable", message),
  UnknownTarget: () => unknownTarget
}

type Refused<E> = E extends { readonly _tag: keyof typeof refusals } ? ReturnType<(typeof refusals)[E["_tag"]]> : E

const outdated = refusal(
  "precondition_failed",
  "Somebody changed it after you read it, so nothing was changed. Load it again."
)

/** For a change with an `If-Match`, ahead of `refusing`. */
export const orChanged = <A, E, R>(change: Effect.Effect<A, E, R>): Effect.Effect<A, E | typeof outdated, R> =>
  Effect.mapError(change, (error) => (error instanceof Outdated ? outdated : error))

/** Turns the pipeline's errors into refusals, and leaves any other as it is. */
export const refusing = <A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<A, Refused<E>, R> =>
  Effect.mapError(effect, (error) => Reflect.get(refusals, Object(error)._tag)?.(error) ?? error)

/** As `refusing`, where a `ConfigError` is about the request, and not about settings. */
export const invalidRequest = <A>(
  effect: Effect.Effect<A, ConfigError | StoreError>
): Effect.Effect<A, Refusal<"invalid_request"> | Refusal<"store_unavailable">> =>
  Effect.mapError(effect, (error) =>
    error._tag === "ConfigError"
      ? refusal("invalid_request", "The request is not valid.", error.problems)
      : refusals.StoreError(error)
  )

/** For a change that gives `false` or `undefined` if no target of that name is on. */
export const orNotFound = <A, E, R>(
  change: Effect.Effect<A | false | undefined, E, R>
): Effect.Effect<A, E | Refusal<"not_found">, R> =>
  Effect.flatMap(change, (result) => (result ? Effect.succeed(result) : Effect.fail(unknownTarget)))

// Schema's own messages print the rejected value, and the name of an unknown field is input too.
const problemOf = ({ _tag, message, path }: HttpApiDecodeError["issues"][number]): Problem =>
  _tag === "Unexpected"
    ? {
        path: "",
        message: `has a field that is not among ${message.split("expected: ").at(-1)?.replaceAll(" |", ",")}`
      }
    : {
        path: String(path[0] ?? ""),
        message: _tag === "Missing" ? "is required" : message.startsWith("must be") ? message : "must be an object"
      }

/** One per field: an optional field also fails for not being `undefined`. */
const problemsOf = ({ issues }: HttpApiDecodeError): ReadonlyArray<Problem> =>
  Arr.dedupeWith(issues.map(problemOf), (one, other) => one.path === other.path)

/** What is not foreseen is logged, and the client learns only that. */
export const refusalFor = (cause: Cause.Cause<unknown>): Effect.Effect<Refusal> => {
  const error = Cause.squash(cause)
  if (isRefusal(error)) return Effect.succeed(error)
  if (error instanceof RouteNotFound) {
    return Effect.succeed(refusal("not_found", "No route has that method and path; /openapi.json lists them."))
  }
  if (error instanceof HttpApiDecodeError) {
    return Effect.succeed(refusal("invalid_request", "The request is not valid.", problemsOf(error)))
  }
  const logged = Cause.isInterruptedOnly(cause) ? Effect.void : Effect.logError("A request failed", cause)
  return Effect.as(logged, refusal("internal", "The server could not finish the request; see its log."))
}

export const replyHeaders: Readonly<Record<string, string>> = {
  "cache-control": "no-store",
  "x-content-type-options": "nosniff"
}

/** The headers that go with a refusal, beyond those of every reply. */
const headersFor = ({ error }: Refusal): Record<string, string> => ({
  ...(error === "unauthorized" && { "www-authenticate": "Bearer" }),
  ...(error === "too_slow" && { connection: "close" }),
  ...(error === "rate_limited" && { "retry-after": String(WINDOW_MS / 1000) }),
  ...(statusOf[error] === 503 && { "retry-after": "1" })
})

export interface ErrorReply {
  readonly status: number
  readonly headers: Readonly<Record<string, string>>
  readonly body: Uint8Array<ArrayBuffer>
}

/** It is JSON, except to an OTLP exporter that sent protobuf, which can read only that. */
export const errorReply = (refused: Refusal, requestType: unknown): ErrorReply => {
  const [type, body] = isProtobuf(requestType)
    ? [PROTOBUF, statusSaying(refused.message)]
    : ["application/json", Buffer.from(JSON.stringify(refused))]
  const headers = { ...replyHeaders, ...headersFor(refused), "content-type": type }
  return { status: statusOf[refused.error], headers, body }
}
