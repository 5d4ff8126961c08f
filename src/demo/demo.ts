/** `tollbell demo`: the example gateway and a verifying receiver, over real sockets on loopback. */
import { randomBytes } from "node:crypto"
import { createServer } from "node:http"
import * as NodeHttpServer from "@effect/platform-node/NodeHttpServer"
import * as FetchHttpClient from "@effect/platform/FetchHttpClient"
import * as HttpServer from "@effect/platform/HttpServer"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { gateway as exampleGateway } from "#example-gateway"
import { Notifier } from "../Notifier.ts"
import { serveBilling } from "./billing.ts"
import { acme, crawler, makeGatewayClient } from "./cast.ts"
import { aside, heading, narratedLog, say } from "./narration.ts"
import { COOLDOWN_MS, story, WARN_AT_PERCENT } from "./story.ts"

const configuration = (url: string, secret: string) => ({
  tollbell: { store: "memory" },
  notifications: {
    enabled: true,
    cooldown: `${COOLDOWN_MS}ms`,
    thresholds: [WARN_AT_PERCENT],
    // On Ctrl-C the receiver goes too, so there is no one to drain to.
    shutdown: { drain: "0s", in_flight: "abort" },
    allowed_networks: ["127.0.0.0/8"],
    targets: [{ name: "billing", url, format: "standard", signing_secret: secret, allow_http: true }]
  }
})

const randomSecret = (): string => randomBytes(24).toString("base64")

export const demo: Effect.Effect<void, Error> = Effect.gen(function* () {
  const [secret, adminToken] = [`whsec_${randomSecret()}`, randomSecret()]
  const billingServer = yield* NodeHttpServer.make(createServer, { host: "127.0.0.1", port: 0 })
  const billingOrigin = HttpServer.formatAddress(billingServer.address)

  const tollbell = { config: configuration(billingOrigin, secret) }
  const running = yield* Layer.build(exampleGateway({ port: 0, keys: [acme, crawler], adminToken, tollbell }))
  const gatewayOrigin = HttpServer.formatAddress(Context.get(running, HttpServer.HttpServer).address)

  const gateway = yield* makeGatewayClient(gatewayOrigin, adminToken)
  const billing = yield* serveBilling(billingServer, secret, gateway)

  yield* heading("Tollbell: signed webhooks for API gateways")
  yield* say("gateway", `${gatewayOrigin}  sells completions, and reports to Tollbell`)
  yield* say("billing", `${billingOrigin}  verifies Tollbell's webhooks, and acts on them`)
  yield* story({ gateway, billing, notifier: Context.get(running, Notifier) })
  yield* heading("Next")
  yield* aside("examples/gateway is this gateway; it calls Tollbell three times.")
  yield* aside("`tollbell serve` does the same for a gateway in any language.")
}).pipe(Effect.scoped, Effect.provide([FetchHttpClient.layer, narratedLog]))
