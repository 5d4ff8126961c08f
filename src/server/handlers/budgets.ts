import * as HttpApiBuilder from "@effect/platform/HttpApiBuilder"
import * as Effect from "effect/Effect"
import { Admin } from "../../Admin.ts"
import type { BudgetStatus } from "../../events/Budget.ts"
import { isoMillis, maybeIsoMillis } from "../../events/time.ts"
import { Api } from "../api.ts"
import { storeUnavailable } from "../failures.ts"
import { Intake } from "../Intake.ts"
import { deliveryView } from "../views.ts"
import { type Budget, SubjectRef } from "../wire/budgets.ts"
import { decodeBody, incoming } from "./request.ts"

export const budgetView = ({ fired, ignored, reportedAt, resetsAt, runsOutAt, ...same }: BudgetStatus): Budget => ({
  ...same,
  window: same.window ?? null,
  period: same.period ?? null,
  limit: same.limit ?? null,
  resets_at: maybeIsoMillis(resetsAt),
  runs_out_at: maybeIsoMillis(runsOutAt),
  reported_at: isoMillis(reportedAt),
  fired: fired.map(({ at, eventId, ...level }) => ({ ...level, event_id: eventId, at: maybeIsoMillis(at) })),
  ignored: ignored && { ...ignored, at: isoMillis(ignored.at) }
})

export const budgets = HttpApiBuilder.group(Api, "budgets", (handlers) =>
  Effect.map(Effect.all([Admin, Intake]), ([admin, intake]) =>
    handlers
      .handle("list", ({ urlParams: { min_percent, ...query } }) =>
        Effect.mapBoth(admin.budgets({ ...query, minPercent: min_percent }), {
          onFailure: storeUnavailable,
          onSuccess: (page) => ({ budgets: page.budgets.map(budgetView), next: page.next ?? null })
        })
      )
      .handleRaw("reset", ({ request }) =>
        Effect.gen(function* () {
          const { id, scope } = yield* intake.withJson(incoming(request), (json) => decodeBody(SubjectRef, json))
          return { budgets: yield* Effect.mapError(admin.resetBudget({ scope, id: String(id) }), storeUnavailable) }
        })
      )
      .handle("explain", ({ path }) =>
        Effect.mapBoth(admin.explain(path), {
          onFailure: storeUnavailable,
          onSuccess: (explanation) => ({
            ...explanation,
            budgets: explanation.budgets.map(budgetView),
            deliveries: explanation.deliveries.map(deliveryView)
          })
        })
      )
      .handle("erase", ({ path }) => Effect.mapError(admin.erase(path), storeUnavailable))
  )
)
