/** The HttpApi with its handlers, as one application that never fails. */
import * as HttpApiBuilder from "@effect/platform/HttpApiBuilder"
import type * as HttpApp from "@effect/platform/HttpApp"
import * as HttpRouter from "@effect/platform/HttpRouter"
import { HttpServerRequest } from "@effect/platform/HttpServerRequest"
import * as HttpServerResponse from "@effect/platform/HttpServerResponse"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import type { Tokens } from "../access/Tokens.ts"
import type { Admin } from "../Admin.ts"
import type { Config } from "../config/Config.ts"
import type { StoredTargets } from "../provisioning/StoredTargets.ts"
import type { Notifier } from "../Notifier.ts"
import type { Store } from "../store/Store.ts"
import { Access, guarded } from "./access.ts"
import { Api, needOf } from "./api.ts"
import { errorReply, refusalFor, replyHeaders } from "./failures.ts"
import { access } from "./handlers/access.ts"
import { budgets } from "./handlers/budgets.ts"
import { consoleFiles } from "./handlers/console.ts"
import { deliveries } from "./handlers/deliveries.ts"
import { monitoring } from "./handlers/monitoring.ts"
import { overview } from "./handlers/overview.ts"
import { brand, links, portal, portalGuard } from "./handlers/portal.ts"
import { incoming } from "./handlers/request.ts"
import { targets, webhooks } from "./handlers/targets.ts"
import { Intake } from "./Intake.ts"

/** What `Notifier.layer` provides. */
export type Pipeline = Admin | Config | Notifier | Store | StoredTargets | Tokens

export type App = HttpApp.Default<never, HttpRouter.HttpRouter.DefaultServices>

/** The router's default of 100 is less than a target's name may have. */
const MAX_PARAM_LENGTH = 4096

const signals = HttpApiBuilder.group(Api, "signals", (handlers) =>
  Effect.map(Intake, (intake) =>
    handlers
      .handleRaw("ingest", ({ request }) => intake.ingest(incoming(request), "signals"))
      .handleRaw("publish", ({ request }) => intake.ingest(incoming(request), "events"))
      .handleRaw("litellm", ({ request }) => intake.ingestLiteLlm(incoming(request)))
      .handleRaw("traces", ({ request }) =>
        Effect.map(intake.ingestTraces(incoming(request)), ({ body, contentType }) =>
          HttpServerResponse.uint8Array(body, { contentType })
        )
      )
  )
)

/** The router ends a path at its first `;`, and so would take the target `acme;eu` for `acme`. */
const escapeSemicolons = (request: HttpServerRequest): HttpServerRequest =>
  request.url.includes(";") ? request.modify({ url: request.url.replaceAll(";", "%3B") }) : request

const replies = HttpApiBuilder.middleware((routes) =>
  routes.pipe(
    Effect.updateService(HttpServerRequest, escapeSemicolons),
    Effect.catchAllCause((cause) =>
      Effect.zipWith(refusalFor(cause), HttpServerRequest, (refused, { headers }) => {
        const { body, ...options } = errorReply(refused, headers["content-type"])
        return HttpServerResponse.uint8Array(body, options)
      })
    ),
    Effect.map(HttpServerResponse.setHeaders(replyHeaders))
  )
)

const guardedApp = Effect.flatMap(Access, (checks) =>
  Effect.updateService(HttpApiBuilder.httpApp, HttpApiBuilder.Router, (routes) => ({
    ...routes,
    router: Effect.map(routes.router, (router) => guarded(router, checks, needOf))
  }))
)

/** It has a router and middleware of its own, so nothing here touches a host's routes. */
export const makeApp = (options: {
  readonly otlp: boolean
}): Effect.Effect<App, never, Access | Intake | Pipeline | Scope.Scope> =>
  HttpApiBuilder.api(Api).pipe(
    Layer.provide([
      signals,
      targets,
      webhooks,
      deliveries,
      budgets,
      overview(options),
      access,
      links,
      brand,
      portal,
      monitoring,
      consoleFiles
    ]),
    Layer.provide(portalGuard),
    Layer.merge(Layer.mergeAll(replies, HttpApiBuilder.Router.Live, HttpApiBuilder.Middleware.layer)),
    Layer.build,
    Effect.flatMap((context) => Effect.provide(guardedApp, context)),
    HttpRouter.withRouterConfig({ maxParamLength: MAX_PARAM_LENGTH })
  )
