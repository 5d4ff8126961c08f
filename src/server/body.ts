/** Reads request bodies within the limits on size, time and total memory. */
import type { Readable } from "node:stream"
import { gunzip } from "node:zlib"
import * as Effect from "effect/Effect"
import { type BadBody, refusal } from "./wire/refusal.ts"

const MIB = 1024 * 1024
export const MAX_BODY_BYTES: number = 4 * MIB
/** What the bodies of all requests in progress may hold together. */
export const MAX_HELD_BYTES: number = 64 * MIB
export const BODY_TIMEOUT_MS = 10_000

/** By lower-case name. */
export type RequestHeaders = Readonly<Record<string, string | ReadonlyArray<string> | undefined>>

export interface Incoming {
  readonly headers: RequestHeaders
  readonly stream: Readable
}

/** Hands the whole body to `use`. Its bytes count against the memory cap until `use` ends. */
export type WithBody = <A, E>(
  request: Incoming,
  use: (body: Buffer) => Effect.Effect<A, E>
) => Effect.Effect<A, E | BadBody>

const tooLarge = refusal("too_large", `The body is larger than the limit of ${MAX_BODY_BYTES / MIB} MiB.`)
const tooSlow = refusal("too_slow", `The body did not arrive within ${BODY_TIMEOUT_MS / 1000} s.`)
const busy = refusal("busy", `Requests in progress hold the limit of ${MAX_HELD_BYTES / MIB} MiB; try again.`)
const cutShort = refusal("invalid_request", "The connection closed before the body was complete.")
const compressed = refusal("unsupported_encoding", "The body's Content-Encoding must be gzip, or be left out.")
const notGzip = refusal("invalid_request", "The body is not valid gzip.")

/** `hold` is asked before a chunk is kept. After a refusal the rest flows by unread, so the client can get the reply. */
const collect = (stream: Readable, hold: (bytes: number) => BadBody | undefined): Effect.Effect<Buffer, BadBody> =>
  Effect.async((resume) => {
    const chunks: Array<Uint8Array> = []
    const stop = (): void => {
      clearTimeout(timer)
      stream.off("data", onData).off("end", onEnd)
      chunks.length = 0
    }
    const refuse = (why: BadBody): void => {
      stop()
      resume(Effect.fail(why))
    }
    const onData = (chunk: Uint8Array): void => {
      const refused = hold(chunk.length)
      if (refused) refuse(refused)
      else chunks.push(chunk)
    }
    const onEnd = (): void => {
      const body = Buffer.concat(chunks)
      stop()
      resume(Effect.succeed(body))
    }
    const timer = setTimeout(refuse, BODY_TIMEOUT_MS, tooSlow)
    stream.on("data", onData).on("end", onEnd)
    stream.on("error", () => refuse(cutShort))
    return Effect.sync(stop)
  })

const inflate = (body: Buffer): Effect.Effect<Buffer, BadBody> =>
  Effect.async((resume) =>
    gunzip(body, { maxOutputLength: MAX_BODY_BYTES }, (error, inflated) =>
      resume(error ? Effect.fail(error instanceof RangeError ? tooLarge : notGzip) : Effect.succeed(inflated))
    )
  )

/** One reader has one memory cap. */
export const makeBodyReader = (): WithBody => {
  let heldBytes = 0
  return ({ headers, stream }, use) => {
    if (Number(headers["content-length"]) > MAX_BODY_BYTES) return Effect.fail(tooLarge)
    const encoding = String(headers["content-encoding"] ?? "identity").toLowerCase()
    if (encoding !== "identity" && encoding !== "gzip") return Effect.fail(compressed)
    let ownBytes = 0
    const hold = (bytes: number): BadBody | undefined => {
      ownBytes += bytes
      heldBytes += bytes
      return ownBytes > MAX_BODY_BYTES ? tooLarge : heldBytes > MAX_HELD_BYTES ? busy : undefined
    }
    const release = Effect.sync(() => void (heldBytes -= ownBytes))
    const inflated = (body: Buffer) =>
      Effect.flatMap(inflate(body), (whole) => {
        const refused = hold(whole.length - ownBytes)
        return refused ? Effect.fail(refused) : Effect.succeed(whole)
      })
    const body = encoding === "gzip" ? Effect.flatMap(collect(stream, hold), inflated) : collect(stream, hold)
    return Effect.ensuring(Effect.flatMap(body, use), release)
  }
}
