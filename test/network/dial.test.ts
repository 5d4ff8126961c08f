import { once } from "node:events"
import * as http from "node:http"
import * as https from "node:https"
import { connect, createServer, type Socket } from "node:net"
import { pipeline } from "node:stream"
import type { TLSSocket } from "node:tls"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { receiver } from "../support/receiver.ts"
import { makeAuthority } from "../support/tls.ts"
import { answered, eventually, failed, listening, poster, postOnce, tcpServer } from "./harness.ts"

const { ca, issue, issueExpired } = makeAuthority()
const identity = issue("hooks.test", "127.0.0.1")
const tls = { ca }
const splice = (socket: Socket, port: number, host = "127.0.0.1") =>
  pipeline(socket, connect(port, host), socket, () => {})

describe("TLS", () => {
  it.scopedLive("gives the name as SNI and Host, and no SNI for an address", () =>
    Effect.gen(function* () {
      const { port, requests, url } = yield* receiver({ tls: identity })
      for (const origin of [`https://hooks.test:${port}`, `https://hooks.test.:${port}`, url]) {
        expect(yield* postOnce(origin, { tls })).toEqual(answered(204))
      }
      expect(requests.map(({ headers, servername }) => [headers.host, servername])).toEqual([
        [`hooks.test:${port}`, "hooks.test"],
        [`hooks.test.:${port}`, "hooks.test"],
        [`127.0.0.1:${port}`, undefined]
      ])
    })
  )

  it.scopedLive("refuses an unknown authority, another name and a bad key, at every attempt", () =>
    Effect.gen(function* () {
      const { port, requests } = yield* receiver({ tls: identity })
      const posts = [
        yield* poster(`https://hooks.test:${port}`),
        yield* poster(`https://other.test:${port}`, { tls }),
        yield* poster(`https://hooks.test:${port}`, { tls: { ca, cert: identity.cert, key: "not a key" } })
      ]
      const failures = [failed("tls", "untrusted"), failed("tls", "wrong_name"), failed("tls")]
      expect(yield* Effect.all([...posts, ...posts])).toEqual([...failures, ...failures])
      expect(requests).toEqual([])
    })
  )

  it.scopedLive("tells an expired certificate from a port that speaks no TLS", () =>
    Effect.gen(function* () {
      const [expired, plain] = [yield* receiver({ tls: issueExpired("127.0.0.1") }), yield* receiver()]
      expect(yield* postOnce(expired.url, { tls })).toEqual(failed("tls", "expired"))
      expect(yield* postOnce(`https://127.0.0.1:${plain.port}`, { tls })).toEqual(failed("tls", "protocol"))
    })
  )

  it.scopedLive("presents a client certificate", () =>
    Effect.gen(function* () {
      const { url } = yield* receiver({ tls: { ...identity, ca, requestCert: true } })
      expect(yield* postOnce(url, { tls })).toEqual(failed("tls", "protocol"))
      expect(yield* postOnce(url, { tls: { ca, ...issue("client.test") } })).toEqual(answered(204))
    })
  )

  it.scopedLive("resumes its session on a new connection", () =>
    Effect.gen(function* () {
      const reply = (response: http.ServerResponse) =>
        response.writeHead((response.socket as TLSSocket).isSessionReused() ? 202 : 201, { connection: "close" }).end()
      const { url } = yield* receiver({ tls: identity, replies: [reply] })
      expect(yield* Effect.replicateEffect(yield* poster(url, { tls }), 2)).toEqual([answered(201), answered(202)])
    })
  )
})

describe("several addresses", () => {
  const resolve = () => Effect.succeed(["127.0.0.2", "127.0.0.1"])

  it.scopedLive("deliver when the first hangs, which is then let go", () =>
    Effect.gen(function* () {
      const { port } = yield* receiver({ tls: identity })
      const silent = yield* tcpServer((socket) => socket.resume(), "127.0.0.2", port)
      expect(yield* postOnce(`https://hooks.test:${port}`, { tls, resolve })).toEqual(answered(204))
      yield* eventually(() => expect(silent.sockets.size).toBe(0))
    })
  )

  it.scopedLive("deliver when the first answers only after the second is tried, which hangs", () =>
    Effect.gen(function* () {
      const server = yield* receiver({ tls: identity })
      const second = createServer((socket) => socket.resume())
      const isTried = once(second, "connection")
      const { port } = yield* listening(second)
      yield* tcpServer((socket) => isTried.then(() => splice(socket, server.port)), "127.0.0.2", port)
      expect(yield* postOnce(`https://hooks.test:${port}`, { tls, resolve })).toEqual(answered(204))
      expect(server.requests).toHaveLength(1)
    })
  )

  it.scopedLive("report the failure of the one that got furthest", () =>
    Effect.gen(function* () {
      const { port } = yield* receiver({ tls: identity })
      yield* Effect.scoped(tcpServer(() => {}, "127.0.0.2", port))
      expect(yield* postOnce(`https://other.test:${port}`, { tls, resolve })).toEqual(failed("tls", "wrong_name"))
    })
  )

  it.scopedLive("are all let go at the deadline", () =>
    Effect.gen(function* () {
      const first = yield* tcpServer((socket) => socket.resume())
      const second = yield* tcpServer((socket) => socket.resume(), "127.0.0.2", first.port)
      expect(yield* postOnce(`https://hooks.test:${first.port}`, { resolve, timeoutMs: 400 })).toEqual(
        failed("timeout")
      )
      yield* eventually(() => expect(first.sockets.size + second.sockets.size).toBe(0))
    })
  )
})

describe("a proxy", () => {
  const proxyTo = (port: number, status = 200, server: http.Server = http.createServer()) => {
    const asked: Array<http.IncomingMessage> = []
    server.on("connect", (request: http.IncomingMessage, socket: Socket) => {
      asked.push(request)
      socket.write(`HTTP/1.1 ${status} Said\r\n\r\n`)
      splice(socket, port)
    })
    return Effect.map(listening(server), (proxy) => ({ ...proxy, asked }))
  }

  it.scopedLive.each(["https", "http"])("tunnels %s to the checked address, and alone sees its credentials", (scheme) =>
    Effect.gen(function* () {
      const { port, requests } = yield* receiver({ tls: scheme === "https" ? identity : undefined })
      const { asked, port: via } = yield* proxyTo(port)
      const post = yield* poster(`${scheme}://hooks.test:${port}/in`, {
        tls,
        proxy: `http://me:p%40ss@proxy.test:${via}`
      })
      expect([yield* post, yield* post]).toEqual([answered(204), answered(204)])
      expect(asked.map(({ headers, url }) => [url, headers["proxy-authorization"]])).toEqual([
        [`127.0.0.1:${port}`, `Basic ${btoa("me:p@ss")}`]
      ])
      expect(requests[0]).toMatchObject({ path: "/in", headers: { host: `hooks.test:${port}` } })
      expect(requests[0]?.headers).not.toHaveProperty("proxy-authorization")
    })
  )

  it.scopedLive("is not contacted for a blocked destination, nor outside a confined target's networks", () =>
    Effect.gen(function* () {
      const server = yield* receiver({ tls: identity, host: "127.0.0.2" })
      const spy = yield* receiver()
      const proxy = `http://proxy.test:${spy.port}`
      const resolve = (host: string) => Effect.succeed([host === "proxy.test" ? "127.0.0.1" : "127.0.0.2"])
      for (const rules of [{ allowedNetworks: [] }, { allowedNetworks: ["127.0.0.2/32"], confined: true }]) {
        const reply = yield* postOnce(`https://hooks.test:${server.port}`, { ...rules, proxy, resolve })
        expect(reply).toEqual(failed("blocked_address"))
      }
      expect(spy.accepted() + server.accepted()).toBe(0)
    })
  )

  it.scopedLive("that refuses, is down, hangs up or is not trusted fails as the proxy", () =>
    Effect.gen(function* () {
      const server = yield* receiver()
      const proxies = [
        `http://127.0.0.1:${(yield* proxyTo(server.port, 407)).port}`,
        `http://127.0.0.1:${(yield* tcpServer((socket) => socket.destroy())).port}`,
        `https://127.0.0.1:${(yield* proxyTo(server.port, 200, https.createServer(identity))).port}`,
        `http://127.0.0.1:${(yield* Effect.scoped(proxyTo(server.port))).port}`
      ]
      for (const proxy of proxies) expect(yield* postOnce(server.url, { proxy })).toEqual(failed("proxy"))
      expect(server.requests).toEqual([])
    })
  )
})
