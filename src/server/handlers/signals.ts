import * as HttpApiBuilder from "@effect/platform/HttpApiBuilder"
import * as Effect from "effect/Effect"
import { Api } from "../api.ts"
import { Intake } from "../Intake.ts"
import { incoming } from "./request.ts"

export const signals = HttpApiBuilder.group(Api, "signals", (handlers) =>
  Effect.map(Intake, (intake) =>
    handlers
      .handleRaw("ingest", ({ request }) => intake.ingest(incoming(request)))
      .handleRaw("litellm", ({ request }) => intake.ingestLiteLlm(incoming(request)))
  )
)
