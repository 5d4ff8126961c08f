import * as HttpApiBuilder from "@effect/platform/HttpApiBuilder"
import type * as HttpApiGroup from "@effect/platform/HttpApiGroup"
import * as Effect from "effect/Effect"
import type * as Layer from "effect/Layer"
import { Admin } from "../../Admin.ts"
import { Config } from "../../config/Config.ts"
import type { Settings } from "../../config/Settings.ts"
import { StoredTargets } from "../../provisioning/StoredTargets.ts"
import { budgetFires } from "../../events/Event.ts"
import { Notifier } from "../../Notifier.ts"
import { Store } from "../../store/Store.ts"
import { Api } from "../api.ts"
import { storeUnavailable } from "../failures.ts"
import type { AdminGuard } from "../guards.ts"
import { version } from "../version.ts"
import { alertView, deliveryView } from "../views.ts"

const capabilitiesOf = ({ alerts, enabled, process, targets }: Settings) => ({
  signals: enabled,
  budget_alerts: targets.some(({ events }) => budgetFires.some((name) => events.has(name))),
  alerts: alerts !== undefined,
  ingest_token: process.ingestToken !== undefined
})

export const overview = (options: {
  readonly otlp: boolean
}): Layer.Layer<
  HttpApiGroup.ApiGroup<"tollbell", "overview">,
  never,
  Admin | AdminGuard | Config | Notifier | Store | StoredTargets
> =>
  HttpApiBuilder.group(Api, "overview", (handlers) =>
    Effect.gen(function* () {
      const [admin, notifier, config, stored, store] = yield* Effect.all([
        Admin,
        Notifier,
        Config,
        StoredTargets,
        Store
      ])
      return handlers
        .handle("alerts", () =>
          Effect.mapBoth(admin.alerts, {
            onFailure: storeUnavailable,
            onSuccess: ({ active, history }) => ({ active: active.map(alertView), history: history.map(alertView) })
          })
        )
        .handle("recent", () =>
          Effect.mapBoth(notifier.recent(), {
            onFailure: storeUnavailable,
            onSuccess: (fires) => ({ fires: fires.map(deliveryView) })
          })
        )
        .handle("config", () =>
          Effect.map(
            Effect.all([config.current, stored.maskedConfig, stored.tenants.formats]),
            ([settings, masked, formats]) => ({
              version,
              router_id: settings.routerId,
              store: store.kind,
              per_instance: store.kind !== "postgres",
              capabilities: { ...capabilitiesOf(settings), durable: store.durable, otlp: options.otlp },
              formats,
              config: masked
            })
          )
        )
    })
  )
