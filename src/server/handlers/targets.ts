/** Stored targets, by Tollbell's routes and by LUMEN's. */
import * as HttpApiBuilder from "@effect/platform/HttpApiBuilder"
import * as Effect from "effect/Effect"
import { Admin, type TargetStatus, type UnknownTarget } from "../../Admin.ts"
import type { ConfigError } from "../../config/ConfigError.ts"
import { StoredTargets } from "../../provisioning/StoredTargets.ts"
import type { StoreError } from "../../store/Store.ts"
import { Api } from "../api.ts"
import { invalidSettings, storeUnavailable, unknownTarget } from "../failures.ts"
import { Intake } from "../Intake.ts"
import { pageOfTargets } from "../targetPage.ts"
import { rotationView, targetView, testView, withMadeSecret } from "../views.ts"
import { SigningKey } from "../wire/targets.ts"
import { decodeBody, incoming } from "./request.ts"

const changing = <A>(change: Effect.Effect<A, ConfigError | StoreError>) =>
  Effect.mapError(change, (error) => (error._tag === "ConfigError" ? invalidSettings(error) : storeUnavailable(error)))

export const targets = HttpApiBuilder.group(Api, "targets", (handlers) =>
  Effect.gen(function* () {
    const [admin, stored, intake] = yield* Effect.all([Admin, StoredTargets, Intake])

    const view = (status: TargetStatus) =>
      Effect.map(stored.masked(status.target.name), (masked) => targetView(status, { ...masked }))
    const show = (name: string) =>
      Effect.flatMap(
        Effect.mapError(admin.target(name), () => unknownTarget),
        view
      )
    const showAfter = (name: string, action: Effect.Effect<void, UnknownTarget | StoreError>) =>
      action.pipe(
        Effect.mapError((error) => (error._tag === "StoreError" ? storeUnavailable(error) : unknownTarget)),
        Effect.zipRight(show(name))
      )

    /** The team under which a subject was last reported. Targets are listed also while the store is away. */
    const teamsOf = (subject: string) =>
      Effect.zipWith(admin.budgets({ subject }), admin.deliveries({ subject }, { limit: 1 }), ({ budgets }, latest) =>
        [...budgets, latest[0]?.event.subject].flatMap((each) => each?.team ?? [])
      ).pipe(
        Effect.timeout("2 seconds"),
        Effect.orElseSucceed(() => [])
      )

    return handlers
      .handle("list", ({ urlParams }) =>
        Effect.gen(function* () {
          const teams = urlParams.search ? yield* teamsOf(urlParams.search) : []
          const ledger = yield* admin.totalLedger
          const page = pageOfTargets(yield* admin.targets, urlParams, { ledger, teams })
          return { ...page, targets: yield* Effect.forEach(page.targets, view) }
        })
      )
      .handle("get", ({ path }) => show(path.name))
      .handleRaw("put", ({ path: { name }, request }) =>
        intake.withJson(incoming(request), (body) =>
          Effect.zipWith(changing(stored.put(name, body)), show(name), withMadeSecret)
        )
      )
      .handle("remove", ({ path }) =>
        Effect.flatMap(changing(stored.remove(path.name)), (wasOn) =>
          wasOn ? Effect.void : Effect.fail(unknownTarget)
        )
      )
      .handle("test", ({ path, urlParams }) =>
        Effect.mapBoth(admin.test(path.name, urlParams), { onFailure: () => unknownTarget, onSuccess: testView })
      )
      .handle("rotateSecret", ({ path }) =>
        Effect.flatMap(changing(stored.rotateSecret(path.name)), (rotation) =>
          rotation ? Effect.succeed(rotationView(rotation)) : Effect.fail(unknownTarget)
        )
      )
      .handle("pause", ({ path }) => showAfter(path.name, admin.pause(path.name)))
      .handle("resume", ({ path }) => showAfter(path.name, admin.resume(path.name)))
  })
)

export const webhooks = HttpApiBuilder.group(Api, "webhooks", (handlers) =>
  Effect.map(Effect.all([StoredTargets, Intake]), ([stored, intake]) =>
    handlers
      .handle("get", () => stored.getWebhooks)
      .handleRaw("put", ({ request }) =>
        intake.withJson(incoming(request), (body) =>
          Effect.zipRight(changing(stored.putWebhooks(body)), stored.getWebhooks)
        )
      )
      .handle("remove", () => changing(stored.deleteWebhooks))
      .handleRaw("putSigningKey", ({ request }) =>
        intake.withJson(incoming(request), (body) =>
          Effect.flatMap(decodeBody(SigningKey, body), ({ secret }) => changing(stored.putSigningKey(secret)))
        )
      )
      .handle("removeSigningKey", () => changing(stored.deleteSigningKey))
  )
)
