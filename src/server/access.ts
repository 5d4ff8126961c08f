/** Decides who a request is from, and whether they may call its route. */
import * as HttpRouter from "@effect/platform/HttpRouter"
import { HttpServerRequest } from "@effect/platform/HttpServerRequest"
import * as Chunk from "effect/Chunk"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import type * as Scope from "effect/Scope"
import { builtInActors, Caller } from "../access/Caller.ts"
import { makeRecorder } from "../access/Recorder.ts"
import { may, type Role } from "../access/Role.ts"
import { checking, digestOf, TOKEN_PREFIX, Tokens } from "../access/Tokens.ts"
import { Config } from "../config/Config.ts"
import { type ConfigError, configError } from "../config/ConfigError.ts"
import { nameProblem } from "../config/schema/values.ts"
import type { AuditObject } from "../events/Audit.ts"
import { isLoopback } from "../network/address.ts"
import * as Tasks from "../runtime/Tasks.ts"
import { Store } from "../store/Store.ts"
import * as Metrics from "../telemetry/metrics.ts"
import { makeWarn } from "../telemetry/warn.ts"
import type { RequestHeaders } from "./body.ts"
import type { Need } from "./guards.ts"
import { type Denied, refusal } from "./wire/refusal.ts"

/** Whose token a request has. */
export interface Holder {
  readonly name: string
  readonly role: Role
}

/** What a request asks for. The route is as declared, so it holds none of the caller's text. */
type Asked = AuditObject & { readonly route: string }

export interface AccessService {
  /** Gives the token's holder, if it has the right. */
  readonly check: (headers: RequestHeaders, need: Role, asked: Asked) => Effect.Effect<Holder, Denied>
  /** Whether the request needs no token for what `need` opens. */
  readonly isOpen: (headers: RequestHeaders, need: Role) => boolean
  /** Counts a refused token, and logs it at a bounded rate. */
  readonly noteRefused: (
    reason: Metrics.RefusedToken,
    about: { readonly route: string; readonly token?: string }
  ) => void
}

/** A web page whose name was rebound to 127.0.0.1 can reach a loopback server, but its `Host` is still that name. */
const namesLoopback = ({ host }: RequestHeaders): boolean =>
  typeof host === "string" && isLoopback(host.replace(/:\d+$/, ""))

export const bearerToken = ({ authorization }: RequestHeaders): string | undefined =>
  typeof authorization === "string" ? /^bearer +(.+)$/i.exec(authorization)?.[1] : undefined

const noMasterKey = configError("tollbell.master_key", "the HTTP routes need one; set it, or TOLLBELL_MASTER_KEY")

const unauthorized = {
  missing: refusal("unauthorized", 'This route needs "Authorization: Bearer" with a token.'),
  unknown: refusal("unauthorized", "The token is wrong, or has been removed."),
  expired: refusal("unauthorized", "The token has expired.")
}

// A gateway gives up on a 401, and the token may be a good one that this process has yet to read.
const cannotTell = refusal("store_unavailable", "The token cannot be checked while the store is unreachable.")
const CATCH_UP_MS = 2000
const LOG_LINES = 5

const master: Holder = { name: builtInActors.masterKey, role: "admin" }
const gateway: Holder = { name: builtInActors.ingestToken, role: "ingest" }

/** `tollbell.ingest_token` also opens `/metrics`. */
const hasRight = (holder: Holder, need: Role): boolean =>
  may(holder.role, need) || (holder === gateway && need === "metrics")

/** A refusal needs no word from the store, and the metrics must tell of its outage. */
const mustBeCurrent = (found: Holder | "expired", need: Role): boolean =>
  found !== "expired" && hasRight(found, need) && need !== "metrics"

/** With `isOnLoopback`, `/metrics` needs no token. It fails if no master key is set. */
export const makeAccess = (options: {
  readonly isOnLoopback: boolean
}): Effect.Effect<AccessService, ConfigError, Config | Tokens | Store | Scope.Scope> =>
  Effect.gen(function* () {
    const { ingestToken, masterKey } = (yield* (yield* Config).current).process
    if (masterKey === undefined) return yield* noMasterKey
    const stored = (yield* Tokens)[checking]
    const { recordHourly } = yield* makeRecorder(yield* Store)
    const warn = makeWarn(yield* Tasks.make, LOG_LINES)

    const configured = new Map([[digestOf(Redacted.value(masterKey)), master]])
    if (ingestToken) configured.set(digestOf(Redacted.value(ingestToken)), gateway)

    const noteRefused: AccessService["noteRefused"] = (reason, about) => {
      Metrics.refusedTokens(reason)(1)
      warn("A request was refused for its token", { reason, ...about })
    }

    const catchUp = stored.catchUp.pipe(
      Effect.interruptible,
      Effect.timeout(CATCH_UP_MS),
      Effect.mapError(() => cannotTell)
    )

    const judge = (
      found: Holder | keyof typeof unauthorized,
      need: Role,
      asked: Asked
    ): Effect.Effect<Holder, Denied> => {
      if (typeof found === "string") {
        noteRefused(found, { route: asked.route })
        return Effect.fail(unauthorized[found])
      }
      if (hasRight(found, need)) return Effect.succeed(found)
      noteRefused("forbidden", { route: asked.route, token: found.name })
      return recordHourly({ action: "request.forbidden", object: asked }).pipe(
        Effect.provideService(Caller, found.name),
        Effect.zipRight(
          Effect.fail(refusal("forbidden", `This route needs the role ${need}, and the token has ${found.role}.`))
        )
      )
    }

    const check: AccessService["check"] = (headers, need, asked) =>
      Effect.suspend(() => {
        const token = bearerToken(headers)
        if (token === undefined) return judge("missing", need, asked)
        const digest = digestOf(token)
        const own = configured.get(digest)
        if (own || !token.startsWith(TOKEN_PREFIX)) return judge(own ?? "unknown", need, asked)
        const found = stored.use(digest)
        if (found && (stored.isCurrent() || !mustBeCurrent(found, need))) return judge(found, need, asked)
        return Effect.flatMap(catchUp, () => judge(stored.use(digest) ?? "unknown", need, asked))
      })

    return {
      check,
      isOpen: (headers, need) => need === "metrics" && options.isOnLoopback && namesLoopback(headers),
      noteRefused
    }
  })

export class Access extends Context.Tag("tollbell/Access")<Access, AccessService>() {}

const closed = Effect.fail(refusal("forbidden", "This route names no role, so it is closed."))

/** Puts the check in front of every route, so that none is open by oversight. A handler runs as its `Caller`. */
export const guarded = <R>(
  router: HttpRouter.HttpRouter<unknown, R>,
  { check, isOpen }: AccessService,
  needOf: (method: string, path: string) => Need
): HttpRouter.HttpRouter<unknown, HttpRouter.HttpRouter.ExcludeProvided<R>> => {
  const guard = ({ handler, method, path }: HttpRouter.Route<unknown, R>): typeof handler => {
    const need = needOf(method, path)
    if (need === "nobody") return closed
    if (need === "anyone" || need === "tenant") return handler
    return Effect.gen(function* () {
      const { headers } = yield* HttpServerRequest
      if (isOpen(headers, need)) return yield* handler
      const { name } = yield* HttpRouter.params
      const target = path.startsWith("/admin/targets/") && name !== undefined && !nameProblem(name) && { target: name }
      const holder = yield* check(headers, need, { route: `${method} ${path}`, ...target })
      return yield* Effect.provideService(handler, Caller, holder.name)
    })
  }
  return HttpRouter.fromIterable(
    Chunk.map(router.routes, (route) => HttpRouter.makeRoute(route.method, route.path, guard(route)))
  )
}
