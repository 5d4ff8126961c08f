/** Every way in which a request can fail, as a refusal that quotes nothing of it. */
import { HttpApiDecodeError } from "@effect/platform/HttpApiError"
import { RouteNotFound } from "@effect/platform/HttpServerError"
import * as Arr from "effect/Array"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import type { ConfigError } from "../config/ConfigError.ts"
import { WINDOW_MS } from "../portal/allowance.ts"
import type { StoreError } from "../store/Store.ts"
import { isRefusal, type Problem, type Refusal, refusal, statusOf } from "./wire/refusal.ts"

export const storeUnavailable = (error: StoreError): Refusal<"store_unavailable"> =>
  refusal("store_unavailable", error.message)

export const invalidSettings = (error: ConfigError): Refusal<"invalid_settings"> =>
  refusal("invalid_settings", "The settings are not valid, so nothing was changed.", error.problems)

export const unknownTarget: Refusal<"not_found"> = refusal("not_found", "No target of that name is on.")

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
export const headersFor = ({ error }: Refusal): Record<string, string> => ({
  ...(error === "unauthorized" && { "www-authenticate": "Bearer" }),
  ...(error === "too_slow" && { connection: "close" }),
  ...(error === "rate_limited" && { "retry-after": String(WINDOW_MS / 1000) }),
  ...(statusOf[error] === 503 && { "retry-after": "1" })
})
