import * as Http from "node:http"
import * as NodeHttpServer from "@effect/platform-node/NodeHttpServer"
import * as FetchHttpClient from "@effect/platform/FetchHttpClient"
import * as HttpApi from "@effect/platform/HttpApi"
import * as HttpApiBuilder from "@effect/platform/HttpApiBuilder"
import * as HttpApiClient from "@effect/platform/HttpApiClient"
import * as HttpApiEndpoint from "@effect/platform/HttpApiEndpoint"
import * as HttpApiGroup from "@effect/platform/HttpApiGroup"
import * as HttpClient from "@effect/platform/HttpClient"
import * as HttpClientRequest from "@effect/platform/HttpClientRequest"
import * as HttpServer from "@effect/platform/HttpServer"
import * as ConfigProvider from "effect/ConfigProvider"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import { expect, it, onTestFinished } from "vitest"
import * as TollbellServer from "../../src/server.ts"
import { caller, MASTER_KEY, pipeline, refused, testReceiver, untilTestEnds } from "./harness.ts"

const Gateway = HttpApi.make("gateway").add(
  HttpApiGroup.make("models").add(HttpApiEndpoint.get("list", "/models").addSuccess(Schema.String))
)
const gateway = HttpApiBuilder.api(Gateway).pipe(
  Layer.provide(
    HttpApiBuilder.group(Gateway, "models", (handlers) => handlers.handle("list", () => Effect.succeed("llama")))
  ),
  Layer.merge(TollbellServer.layer("/tollbell"))
)

const withTarget = (url: string) =>
  pipeline({ notifications: { enabled: true, targets: [{ name: "app", url, allow_http: true }] } })

it("mounts under a prefix beside a gateway's own routes, and gives a typed client", async () => {
  const receiver = await testReceiver()
  const { value: context } = await untilTestEnds(
    HttpApiBuilder.serve().pipe(
      Layer.provide(gateway),
      Layer.provideMerge(NodeHttpServer.layer(Http.createServer, { host: "127.0.0.1", port: 0 })),
      Layer.provide(withTarget(receiver.url)),
      Layer.build
    )
  )
  const origin = HttpServer.formatAddress(Context.get(context, HttpServer.HttpServer).address)
  const call = caller(origin)

  const own = await call("GET /models", { token: null })
  expect([own.json, own.headers.get("cache-control")]).toEqual(["llama", null])
  expect((await call("GET /admin/targets")).status).toBe(404)
  expect((await call("GET /tollbell/metrics", { token: null })).status).toBe(401)
  expect((await call("GET /tollbell")).headers.get("location")).toBe("./tollbell/")

  const link = await call("POST /tollbell/admin/portal-links", { body: { tenant: "acme", keys: ["a"] } })
  expect(link.json.url).toBe(`${origin}/tollbell/portal/#token=${link.json.token}`)
  expect((await call("GET /tollbell/portal/session", { token: link.json.token })).json.tenant).toBe("acme")

  const results = await Effect.runPromise(
    Effect.gen(function* () {
      const client = yield* HttpApiClient.make(TollbellServer.Api, {
        baseUrl: `${origin}/tollbell`,
        transformClient: HttpClient.mapRequest(HttpClientRequest.bearerToken(MASTER_KEY))
      })
      return [
        yield* client.signals.ingest({ payload: { type: "rate_limited", limit_type: "rpm" } }),
        yield* client.targets.list({ urlParams: { limit: 5 } }),
        yield* Effect.flip(client.targets.get({ path: { name: "other" } }))
      ]
    }).pipe(Effect.provide(FetchHttpClient.layer))
  )
  expect(results).toMatchObject([{ accepted: 1 }, { targets: [{ name: "app" }] }, { error: "not_found" }])
  expect(await receiver.received(1)).toHaveLength(1)
})

it("takes signals in a web handler too", async () => {
  const receiver = await testReceiver()
  const { dispose, handler } = HttpApiBuilder.toWebHandler(
    Layer.merge(Layer.provide(gateway, withTarget(receiver.url)), HttpServer.layerContext)
  )
  onTestFinished(dispose)
  const init = {
    method: "POST",
    headers: { authorization: `Bearer ${MASTER_KEY}` },
    body: JSON.stringify(refused("a"))
  }
  expect((await handler(new Request("http://gateway.test/tollbell/v1/signals", init))).status).toBe(202)
  expect(await receiver.received(1)).toHaveLength(1)
})

it("refuses to mount without a master key", async () => {
  const mounted = Effect.provide(
    Effect.scoped(TollbellServer.httpApp),
    pipeline({ tollbell: { master_key: undefined } })
  )
  const error = await Effect.runPromise(
    Effect.withConfigProvider(Effect.flip(mounted), ConfigProvider.fromMap(new Map()))
  )
  expect(error.message).toContain("tollbell.master_key")
})
