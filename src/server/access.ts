/** Decides who may call what. */
import { hash, timingSafeEqual } from "node:crypto"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import { isLoopback } from "../network/address.ts"
import type { RequestHeaders } from "./body.ts"
import { type Refusal, refusal } from "./wire/refusal.ts"

export type Check = (headers: RequestHeaders) => Effect.Effect<void, Refusal<"unauthorized">>

export interface Access {
  readonly admin: Check
  readonly ingest: Check
  readonly metrics: Check
}

export interface AccessOptions {
  readonly masterKey: Redacted.Redacted
  readonly ingestToken?: Redacted.Redacted
  /** The server is bound to loopback. */
  readonly openMetrics: boolean
}

/** A web page whose name was rebound to 127.0.0.1 can reach a loopback server, but its `Host` is still that name. */
const namesLoopback = ({ host }: RequestHeaders): boolean =>
  typeof host === "string" && isLoopback(host.replace(/:\d+$/, ""))

// Digests are of one length, so the comparison gives away neither a token's length nor its first wrong byte.
const digest = (token: string): Buffer => hash("sha256", token, "buffer")

export const bearerToken = ({ authorization }: RequestHeaders): string | undefined =>
  typeof authorization === "string" ? /^bearer +(.+)$/i.exec(authorization)?.[1] : undefined

const needs = (what: string, tokens: ReadonlyArray<Redacted.Redacted>): Check => {
  const digests = tokens.map((token) => digest(Redacted.value(token)))
  const refused = Effect.fail(refusal("unauthorized", `This route needs "Authorization: Bearer" with ${what}.`))
  return (headers) => {
    const token = bearerToken(headers)
    if (token === undefined) return refused
    const given = digest(token)
    return digests.some((known) => timingSafeEqual(known, given)) ? Effect.void : refused
  }
}

export const makeAccess = ({ ingestToken, masterKey, openMetrics }: AccessOptions): Access => {
  const admin = needs("the master key", [masterKey])
  const ingest = ingestToken ? needs("the ingest token or the master key", [ingestToken, masterKey]) : admin
  return {
    admin,
    ingest,
    metrics: (headers) => (openMetrics && namesLoopback(headers) ? Effect.void : ingest(headers))
  }
}
