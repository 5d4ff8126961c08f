/** The routes as a function from `Request` to `Response`, for a host that is not built on Effect. */
import * as HttpApi from "@effect/platform/HttpApi"
import * as HttpApp from "@effect/platform/HttpApp"
import * as HttpMiddleware from "@effect/platform/HttpMiddleware"
import type * as HttpRouter from "@effect/platform/HttpRouter"
import * as HttpServer from "@effect/platform/HttpServer"
import { HttpServerRequest } from "@effect/platform/HttpServerRequest"
import * as Effect from "effect/Effect"
import { constVoid } from "effect/Function"
import type * as Scope from "effect/Scope"
import { Api } from "./api.ts"
import type { Pipeline } from "./app.ts"
import { errorReply } from "./failures.ts"
import { httpApp } from "./mount.ts"
import { type Refusal, refusal } from "./wire/refusal.ts"

export type Handler = (request: Request) => Promise<Response>

/** Each route's path in segments, but for the console's page, which is the prefix itself. */
const routes: Array<ReadonlyArray<string>> = []
HttpApi.reflect(Api, {
  onGroup: constVoid,
  onEndpoint: ({ endpoint: { path } }) => void (path === "/" || routes.push(path.split("/").slice(1)))
})

const roots = new Set(routes.map(([root]) => root))
const LONGEST = Math.max(...routes.map(({ length }) => length))

const isRoute = (segments: ReadonlyArray<string>): boolean =>
  routes.some(
    (route) =>
      route.length === segments.length &&
      route.every((part, index) => (part.startsWith(":") ? segments[index] !== "" : part === segments[index]))
  )

/** The longest end of the path that is a route. Any other path is the prefix, or else a mistyped route. */
const withoutAnyPrefix = (path: string, isForPerson: boolean): string | undefined => {
  const segments = path.split("/").slice(1)
  for (let length = Math.min(LONGEST, segments.length); length > 0; length--) {
    if (isRoute(segments.slice(-length))) return `/${segments.slice(-length).join("/")}`
  }
  return isForPerson || path.endsWith("/") || !segments.some((segment) => roots.has(segment)) ? "/" : undefined
}

const without = (prefix: string, path: string): string | undefined =>
  `${path}/`.startsWith(`${prefix}/`) ? path.slice(prefix.length) || "/" : undefined

const NO_ROUTE = "/no-route"

const answerWith =
  (refused: Refusal): Handler =>
  async ({ headers }) => {
    const { body, ...options } = errorReply(refused, headers.get("content-type"))
    return new Response(body, options)
  }

export const closed: Handler = answerWith(refusal("busy", "The notifier is closed."))

/** With no `prefix`, it is found from each request. */
export const makeHandler = (given?: string): Effect.Effect<Handler, never, Pipeline | Scope.Scope> =>
  Effect.gen(function* () {
    const prefix = given === undefined ? undefined : `/${given}`.replace(/\/+/g, "/").replace(/\/$/, "")
    const app = Effect.updateService(yield* httpApp, HttpServerRequest, (request) => {
      const { pathname, search } = new URL(request.originalUrl)
      const isForPerson = request.headers.accept?.includes("text/html") ?? false
      const path = prefix === undefined ? withoutAnyPrefix(pathname, isForPerson) : without(prefix, pathname)
      return request.modify({ url: `${path ?? NO_ROUTE}${search}` })
    })
    const handle = HttpApp.toWebHandlerRuntime(yield* Effect.runtime<HttpRouter.HttpRouter.DefaultServices>())(app)
    return (request: Request) => handle(request)
  }).pipe(
    Effect.provide(HttpServer.layerContext),
    // The platform's server span records the query and the headers, and either may hold a secret.
    HttpMiddleware.withTracerDisabledWhenEffect(() => true),
    Effect.catchAll((error) =>
      Effect.as(Effect.logError(error.message), answerWith(refusal("internal", error.message)))
    )
  )
