import * as HttpApiBuilder from "@effect/platform/HttpApiBuilder"
import * as OpenApi from "@effect/platform/OpenApi"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import version from "#embedded/version"
import { Admin } from "../../Admin.ts"
import { prometheusText } from "../../telemetry/prometheus.ts"
import { Api } from "../api.ts"
import { refusal } from "../wire/refusal.ts"

const ok = Effect.succeed({ status: "ok" } as const)
const notReady = Effect.fail(refusal("store_unavailable", "The store is not reachable."))

const describeApi = (): object => {
  // Every HttpApi declares Schema's own decoding error, which this one never sends.
  const api = Api.annotate(OpenApi.Version, version)
  Object.assign(api, { errorSchema: Schema.Never })
  // Relative to the document, so that it is right under any prefix.
  return { ...OpenApi.fromApi(api, { additionalPropertiesStrategy: "allow" }), servers: [{ url: "." }] }
}

export const monitoring = HttpApiBuilder.group(Api, "monitoring", (handlers) =>
  Effect.map(Effect.all([Admin, Effect.cached(Effect.sync(describeApi))]), ([admin, document]) =>
    handlers
      .handle("health", () => ok)
      .handle("ready", () => Effect.flatMap(admin.ready, (ready) => (ready ? ok : notReady)))
      .handle("metrics", () => prometheusText)
      .handle("openApi", () => document)
  )
)
