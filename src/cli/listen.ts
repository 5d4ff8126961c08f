import type * as Http from "node:http"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as FiberSet from "effect/FiberSet"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import { CLOUDEVENTS_BATCH_CONTENT_TYPE, CLOUDEVENTS_CONTENT_TYPE } from "../destinations/webhook/formats/signing.ts"
import { isoMillis } from "../events/time.ts"
import { originOf } from "../network/address.ts"
import { makeBodyReader } from "../server/body.ts"
import { jsonText, parseJson } from "../server/json.ts"
import { listen as listenAt, refuse } from "../server/socket.ts"
import { refusal } from "../server/wire/refusal.ts"
import { type SignedFormat, verify } from "../verify.ts"
import { rules } from "../verify/rules.ts"
import { stopSignal } from "./stop.ts"
import { print, printJson, remark } from "./terminal.ts"

interface Input {
  readonly port: number
  readonly secret?: string
  readonly json: boolean
}

type Verdict = { readonly format?: SignedFormat } & (
  | { readonly verdict: "verified" | "unverified"; readonly event: unknown }
  | { readonly verdict: "refused"; readonly reason: string }
)

const formatOf = (headers: Http.IncomingHttpHeaders): SignedFormat | undefined => {
  const signedAs = Record.keys(rules).find((name) => rules[name].signatureHeader in headers)
  const hasType = (type: string) => headers["content-type"]?.startsWith(type)
  return signedAs === "standard" && [CLOUDEVENTS_CONTENT_TYPE, CLOUDEVENTS_BATCH_CONTENT_TYPE].some(hasType)
    ? "cloudevents"
    : signedAs
}

/** With a secret, only what is signed with it passes. Without one, any JSON does. */
const judge = (secret: string | undefined, headers: Http.IncomingHttpHeaders, body: Buffer): Verdict => {
  const format = formatOf(headers)
  if (secret === undefined) {
    const event = parseJson(Either.getOrElse(jsonText(body), () => ""))
    return event === undefined
      ? { verdict: "refused", reason: "The body is not JSON." }
      : { verdict: "unverified", format, event }
  }
  if (format === undefined) return { verdict: "refused", reason: "The request has no signature." }
  try {
    return { verdict: "verified", format, event: verify({ format, secret, headers, body }) }
  } catch (error) {
    return { verdict: "refused", format, reason: Predicate.isError(error) ? error.message : String(error) }
  }
}

const show = (verdict: Verdict, json: boolean): Effect.Effect<void> =>
  Effect.flatMap(Effect.map(Clock.currentTimeMillis, isoMillis), (at) => {
    if (json) return printJson({ at, ...verdict })
    const detail = verdict.verdict === "refused" ? verdict.reason : JSON.stringify(verdict.event)
    return print([at, verdict.verdict, verdict.format, detail].filter(Boolean).join(" "))
  })

export const listen = (input: Input): Effect.Effect<void, Error> =>
  Effect.gen(function* () {
    const stopped = yield* stopSignal
    const secret = input.secret ?? (process.env.WEBHOOK_SIGNING_SECRET || undefined)
    const withBody = makeBodyReader()
    const runFork = yield* FiberSet.makeRuntime()

    const receive = (stream: Http.IncomingMessage, response: Http.ServerResponse) =>
      withBody({ headers: stream.headers, stream }, (body) => Effect.succeed(judge(secret, stream.headers, body))).pipe(
        Effect.tap((verdict) => show(verdict, input.json)),
        Effect.tap((verdict) => verdict.verdict === "refused" && Effect.fail(refusal("unauthorized", verdict.reason))),
        Effect.match({ onSuccess: () => response.writeHead(204).end(), onFailure: (why) => refuse(response, why) })
      )

    const address = yield* listenAt({ host: "127.0.0.1", port: input.port }, (request, response) => {
      // A browser, or a script that waits for the port, is no failed delivery.
      if (request.method === "POST") runFork(receive(request, response))
      else response.writeHead(405, { allow: "POST" }).end()
    })
    yield* remark(
      `Listening on ${originOf(address)}${secret === undefined ? "; with no --secret, nothing is verified" : ""}`
    )
    yield* stopped
  }).pipe(Effect.scoped)
