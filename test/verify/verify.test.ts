import { once } from "node:events"
import { createServer, type IncomingMessage } from "node:http"
import type { AddressInfo } from "node:net"
import { buffer } from "node:stream/consumers"
import { inspect } from "node:util"
import { Webhook } from "standardwebhooks"
import { describe, expect, it } from "vitest"
import { builtinFormats } from "../../src/destinations/all.ts"
import { type SignedFormat, VerificationError, verify, type VerifyOptions } from "../../src/verify.ts"
import { crossing, firing, payload, request, samplesFor, sentAt, whsec } from "../formats/wire.ts"

const secret = whsec("right")
const other = whsec("wrong")
const now = sentAt * 1000

/** Takes anything, as a JavaScript caller can pass anything. */
const failure = (options: unknown) => {
  try {
    verify(options as VerifyOptions)
    return undefined
  } catch (error) {
    if (error instanceof VerificationError) return error
    throw error
  }
}

const signed = builtinFormats.filter(({ secrets }) => secrets !== "none").map(({ name }) => name as SignedFormat)

describe.each(signed)("%s", (format) => {
  const event =
    format === "ollama-gateway" ? firing : { ...crossing, subject: { ...crossing.subject, name: "é😀\u2028" } }
  const { body, headers } = request(format, event, [secret])
  const genuine = { format, secret, headers, body, now }
  const expected = verify(genuine)
  const reason = (change: object) => failure({ ...genuine, ...change })?.reason
  const headerEnding = (suffix: string) => Object.keys(headers).find((name) => name.endsWith(suffix)) ?? ""
  const withHeader = (suffix: string, value: unknown) => ({ headers: { ...headers, [headerEnding(suffix)]: value } })

  it("returns every event that the format carries", () => {
    for (const sample of samplesFor(format)) {
      const id = format === "standard" ? { id: sample.id } : {}
      expect(verify({ ...genuine, ...request(format, sample, [secret]) })).toEqual({
        ...payload(format, sample),
        ...id
      })
    }
  })

  it("accepts a request as Node's server presents it", async () => {
    const server = createServer().listen(0, "127.0.0.1")
    await once(server, "listening")
    const received = new Promise<[IncomingMessage, Buffer]>((resolve) =>
      server.on("request", async (incoming, response) => {
        resolve([incoming, await buffer(incoming)])
        response.writeHead(204, { connection: "close" }).end()
      })
    )
    await fetch(`http://127.0.0.1:${(server.address() as AddressInfo).port}`, { method: "POST", headers, body })
    server.close()
    const [incoming, bytes] = await received
    expect(verify({ ...genuine, headers: incoming.headers, body: bytes })).toEqual(expected)
    expect(verify({ ...genuine, headers: incoming.headersDistinct, body: bytes })).toEqual(expected)
  })

  it("takes headers, bodies and times in every form", () => {
    const shouted = Object.fromEntries(Object.entries(headers).map(([name, value]) => [name.toUpperCase(), value]))
    const bytes = new Uint8Array(body)
    for (const change of [
      { headers: new Headers(headers) },
      { headers: { ...shouted, get: "a header named get" } },
      { body: body.toString() },
      { body: bytes },
      { body: bytes.buffer },
      { now: new Date(now) },
      { now: undefined, ...request(format, event, [secret], Math.floor(Date.now() / 1000)) }
    ]) {
      expect(verify({ ...genuine, ...change })).toEqual(expected)
    }
  })

  it("accepts any of several secrets", () => {
    expect([[other, secret], [secret, other], [other], other].map((each) => reason({ secret: each }))).toEqual([
      undefined,
      undefined,
      "signature_mismatch",
      "signature_mismatch"
    ])
  })

  it("refuses a change to any byte of the body or the signature", () => {
    const signature = headers[headerEnding("signature")] ?? ""
    const changes = [
      ...Array.from(body, (byte, index) => ({ body: body.with(index, byte ^ 1) })),
      ...Array.from(signature, (_, at) =>
        withHeader("signature", `${signature.slice(0, at)}é${signature.slice(at + 1)}`)
      ),
      withHeader("signature", signature.slice(0, -1)),
      withHeader("signature", `${signature}0`),
      withHeader("signature", " ")
    ]
    expect(new Set(changes.map(reason))).toEqual(new Set(["signature_mismatch"]))
  })

  if (format !== "lumen")
    it("holds the timestamp to the tolerance both ways", () => {
      const after = (seconds: number, toleranceSeconds?: number) =>
        reason({ now: now + seconds * 1000, toleranceSeconds })
      expect([after(300), after(-300), after(0, 0), after(1e6, Infinity)]).toEqual(Array(4).fill(undefined))
      expect([after(301), after(1, 0)]).toEqual(["timestamp_too_old", "timestamp_too_old"])
      expect([after(-301), after(-11, 10)]).toEqual(["timestamp_too_new", "timestamp_too_new"])
    })

  it("accepts a retry days after the event", () => {
    const later = sentAt + 3 * 86_400
    expect(verify({ ...genuine, ...request(format, event, [secret], later), now: later * 1000 })).toEqual(expected)
  })

  it("notices a changed timestamp if the format signs it", () => {
    expect(reason(withHeader("timestamp", String(sentAt + 1)))).toBe(
      format === "lumen" ? undefined : "signature_mismatch"
    )
  })

  it("takes the id only from what is signed", () => {
    const forged = withHeader(format === "continuum" ? "-delivery" : "-id", "evt_2")
    if (format === "standard" || format === "cloudevents") expect(reason(forged)).toBe("signature_mismatch")
    else expect(verify({ ...genuine, ...forged })).toEqual(expected)
  })

  it("names a missing or malformed header", () => {
    expect(reason(request(format, event, []))).toBe("missing_header")
    expect(failure({ ...genuine, ...withHeader("timestamp", undefined) })?.message).toContain(headerEnding("timestamp"))
    for (const timestamp of ["soon", "-1", "1.5", "1e9", `${sentAt}.{`, "9".repeat(400), [`${sentAt}`, `${sentAt}`]]) {
      expect(reason(withHeader("timestamp", timestamp))).toBe("malformed_timestamp")
    }
  })

  it("tells a fault in the call from one in the request", () => {
    for (const bad of [undefined, null, "", [], [secret, undefined], [secret, ""], 42]) {
      expect(reason({ secret: bad })).toBe("invalid_secret")
    }
    for (const bad of [JSON.parse(body.toString()), undefined, Promise.resolve(body)]) {
      expect(failure({ ...genuine, body: bad })).toMatchObject({
        reason: "invalid_body",
        message: expect.stringContaining("not parsed JSON")
      })
    }
    for (const change of [
      { headers: undefined },
      { toleranceSeconds: Number.NaN },
      { toleranceSeconds: -1 },
      { toleranceSeconds: "300" },
      { now: Number.NaN },
      { now: new Date("never") },
      { format: "slack" },
      { format: "constructor" }
    ]) {
      expect(failure({ ...genuine, ...change })).toMatchObject({
        reason: "invalid_option",
        message: expect.stringContaining(Object.keys(change).join())
      })
    }
  })

  it("quotes no secret, signature or body in an error", () => {
    const marker = "MARKER"
    const errors = [
      { secret: [marker, ""] },
      { secret: marker },
      { body: marker },
      { body: { marker } },
      withHeader("signature", marker),
      withHeader("timestamp", marker)
    ].map((change) => failure({ ...genuine, ...change }))
    expect(errors).not.toContain(undefined)
    for (const hidden of [marker, secret, headers[headerEnding("signature")]])
      expect(inspect(errors)).not.toContain(hidden)
  })
})

describe("what the standardwebhooks package signs", () => {
  const signedElsewhere = (body: string) => ({
    format: "standard" as const,
    secret,
    now,
    body,
    headers: {
      "webhook-id": "msg_1",
      "webhook-timestamp": String(sentAt),
      "webhook-signature": `v1a,AAAA ${new Webhook(secret).sign("msg_1", new Date(now), body)}`
    }
  })

  it("verifies, beside a signature of another version", () => {
    const body = payload("standard", crossing)
    expect(verify(signedElsewhere(JSON.stringify(body)))).toEqual({ ...body, id: "msg_1" })
  })

  it.each(["", "{", "null", "[]", '"text"', '{"type":"x"}'])("is refused if the body is %j", (body) => {
    expect(failure(signedElsewhere(body))?.reason).toBe("malformed_payload")
  })

  it.each([whsec("a", 1), whsec("a", 16), whsec("a", 100), secret.slice("whsec_".length), ` ${secret}\n`])(
    "verifies under the secret %j",
    (each) => {
      const { body, headers, ...options } = signedElsewhere(JSON.stringify(payload("standard", crossing)))
      headers["webhook-signature"] = new Webhook(each).sign("msg_1", new Date(now), body)
      const key = Buffer.from(each.replace("whsec_", ""), "base64")
      // Python's library also takes base64 without its padding, and both take the key's bytes.
      for (const given of [each, each.replaceAll("=", ""), key]) {
        expect(verify({ ...options, body, headers, secret: given }).id).toBe("msg_1")
      }
    }
  )

  it.each(["whsec_", "whsec_!!!!", `v1,${secret}`])("is not checked against the secret %s", (bad) => {
    expect(failure({ ...signedElsewhere("{}"), secret: bad })?.reason).toBe("invalid_secret")
  })
})

it("holds lumen's signed ts to a tolerance that is given, whatever the header says", () => {
  const { body, headers } = request("lumen", crossing, [secret])
  const after = (seconds: number, toleranceSeconds?: number) => {
    const at = crossing.occurredAt + seconds * 1000
    const forged = { ...headers, "x-lumen-timestamp": String(at / 1000) }
    return failure({ format: "lumen", secret, body, headers: forged, now: at, toleranceSeconds })?.reason
  }
  expect([after(1e6), after(60, 60), after(-60, 60)]).toEqual(Array(3).fill(undefined))
  expect([after(61, 60), after(-61, 60)]).toEqual(["timestamp_too_old", "timestamp_too_new"])
})

it("does not take one format's body for another's, though both sign alike", () => {
  const { body, headers } = request("continuum", firing, [secret])
  const renamed = Object.entries(headers).map(([name, value]) => [name.replace("continuum", "ollama-gateway"), value])
  const options = { format: "ollama-gateway", secret, body, headers: Object.fromEntries(renamed), now }
  expect(failure(options)?.reason).toBe("malformed_payload")
})

it("explains a call without options", () => {
  expect(failure(undefined)?.message).toContain("{ format, secret, headers, body }")
})
