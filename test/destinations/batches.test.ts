import { readFileSync } from "node:fs"
import { expect, it } from "@effect/vitest"
import { Ajv } from "ajv"
import { type CloudEvent, HTTP } from "cloudevents"
import * as Effect from "effect/Effect"
import { Webhook } from "standardwebhooks"
import { verify } from "../../src/verify.ts"
import { receiver } from "../support/receiver.ts"
import { start } from "./harness.ts"

const secret = `whsec_${Buffer.alloc(32, 7).toString("base64")}`

/** What a receiver gets of three events, and their ids. */
const send = (settings: object) =>
  Effect.gen(function* () {
    const { requests, url } = yield* receiver()
    const { admin, notifier } = yield* start([{ url, allow_http: true, signing_secret: secret, ...settings }])
    for (const id of ["a", "b", "a"]) notifier.unsafe.keyChanged({ change: "rotated", id })
    yield* notifier.flush()
    return { requests, ids: (yield* admin.deliveries({}, { limit: 100 })).map(({ event }) => event.id).reverse() }
  })

it.scopedLive.each(["standard", "cloudevents"] as const)(
  "a %s batch is one signed message that fits its schema",
  (format) =>
    Effect.gen(function* () {
      const { ids, requests } = yield* send({ format, batch: { max_wait: "1m" } })
      expect(requests).toHaveLength(1)
      const { body, headers } = requests[0]
      const payload = new Webhook(secret).verify(body, headers)
      const validate = new Ajv().compile(JSON.parse(readFileSync(`schemas/${format}-batch.json`, "utf8")))
      expect(validate(payload) || validate.errors).toBe(true)
      expect(verify({ format, secret, headers, body })).toMatchObject(payload)
      expect(verify({ format, secret, headers, body, batch: true }).map(({ id }) => id)).toEqual(ids)
      expect(() => verify({ format, secret, headers, body: `${body} `, batch: true })).toThrow(/signature/)
      if (format === "standard") return
      expect((HTTP.toEvent({ headers, body: `${body}` }) as Array<CloudEvent>).map(({ id }) => id)).toEqual(ids)
    })
)

it.scopedLive("a receiver that is ready for batches also reads single events", () =>
  Effect.gen(function* () {
    const { ids, requests } = yield* send({ format: "standard" })
    const events = requests.flatMap((request) => verify({ format: "standard", secret, ...request, batch: true }))
    expect(events.map(({ id }) => id).sort()).toEqual(ids.sort())
  })
)
