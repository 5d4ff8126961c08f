/** `tollbell demo`: the example gateway and a verifying receiver, over real sockets on loopback. */
import { randomBytes } from "node:crypto"
import { createServer } from "node:http"
import * as NodeHttpServer from "@effect/platform-node/NodeHttpServer"
import * as FetchHttpClient from "@effect/platform/FetchHttpClient"
import * as HttpServer from "@effect/platform/HttpServer"
import * as Console from "effect/Console"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { gateway as exampleGateway } from "#example-gateway"
import { Admin } from "../Admin.ts"
import { Notifier } from "../Notifier.ts"
import { portalUrl } from "../portal/links.ts"
import { serve } from "../server/standalone.ts"
import { serveBilling } from "./billing.ts"
import { acme, crawler, makeGatewayClient } from "./cast.ts"
import { aside, heading, narratedLog, paint, say } from "./narration.ts"
import { COOLDOWN_MS, story, WARN_AT_PERCENT } from "./story.ts"

const LOOPBACK = ["127.0.0.0/8"]

const configuration = (url: string, secret: string, masterKey: string) => ({
  tollbell: {
    store: "memory",
    port: 0,
    master_key: masterKey,
    portal: { name: "Demo AI", allowed_networks: LOOPBACK }
  },
  notifications: {
    enabled: true,
    cooldown: `${COOLDOWN_MS}ms`,
    thresholds: [WARN_AT_PERCENT],
    // On Ctrl-C the receiver goes too, so there is no one to drain to.
    shutdown: { drain: "0s", in_flight: "abort" },
    allowed_networks: LOOPBACK,
    targets: [{ name: "billing", url, format: "standard", signing_secret: secret, allow_http: true }]
  }
})

const randomSecret = (): string => randomBytes(24).toString("base64")

/** Serves the console and the portal over what the story has left, until the demo is stopped. */
const offerPages = (masterKey: string) =>
  Effect.gen(function* () {
    const origin = `http://127.0.0.1:${(yield* serve({ otlp: false })).port}`
    const { token } = yield* (yield* Admin).portalLink({ tenant: acme.name, keys: [acme.id], expiresIn: "1d" })
    yield* heading("See it as its operator, in the console")
    yield* Console.log(`   ${origin}/  ${paint("dim", "with the master key")} ${masterKey}`)
    yield* heading(`See it as ${acme.name}, in the portal`)
    yield* Console.log(`   ${portalUrl(origin, token)}\n`)
    yield* aside("Ctrl-C stops the demo.")
    return yield* Effect.never
  })

/** With `stays` it goes on to serve its pages. Otherwise it ends by itself, as a script needs. */
export const demo = (stays: boolean): Effect.Effect<void, Error> =>
  Effect.gen(function* () {
    const [secret, adminToken, masterKey] = [`whsec_${randomSecret()}`, randomSecret(), randomBytes(16).toString("hex")]
    const billingServer = yield* NodeHttpServer.make(createServer, { host: "127.0.0.1", port: 0 })
    const billingOrigin = HttpServer.formatAddress(billingServer.address)

    const tollbell = { config: configuration(billingOrigin, secret, masterKey) }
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
    if (stays) return yield* Effect.provide(offerPages(masterKey), running)
    yield* aside("`tollbell demo --stay` goes on to offer the operator's console and a customer's portal.")
  }).pipe(Effect.scoped, Effect.provide([FetchHttpClient.layer, narratedLog]))
