import { createServer } from "node:http"
import { connect, type Socket } from "node:net"
import { pipeline } from "node:stream"
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { proxyFor } from "../../src/destinations/webhook/proxy.ts"
import { refusal } from "../config/harness.ts"
import { listening } from "../network/harness.ts"
import { receiver } from "../support/receiver.ts"
import { makeAuthority } from "../support/tls.ts"
import { configOf, start } from "./harness.ts"

const { ca, issue } = makeAuthority()
const identity = issue("hooks.test")
const hosts = { "hooks.test": ["127.0.0.1"] }

/** An https receiver, and a proxy outside `allowed_networks` that tunnels to it whatever it is asked for. */
const site = Effect.gen(function* () {
  const { port } = yield* receiver({ tls: identity })
  const asked: Array<string | undefined> = []
  const server = createServer().on("connect", (request, socket: Socket) => {
    asked.push(request.url?.replace(`:${port}`, ""))
    socket.write("HTTP/1.1 200 OK\r\n\r\n")
    pipeline(socket, connect(port, "127.0.0.1"), socket, () => {})
  })
  const proxy = `http://me:MARKER@127.0.0.2:${(yield* listening(server, "127.0.0.2")).port}`
  return { asked, proxy, target: { url: `https://hooks.test:${port}`, tls: { ca } } }
})

it.scopedLive("notifications.proxy serves the file's targets and the API's, unless one says none", () =>
  Effect.gen(function* () {
    const { asked, proxy, target } = yield* site
    const { attempt, stored } = yield* start([target, { ...target, name: "direct", proxy: "none" }], {
      section: { proxy },
      hosts
    })
    yield* stored.put("api", { ...target, keys: ["*"] })
    for (const name of ["t", "api", "direct"]) expect(yield* attempt(name)).toMatchObject({ status: 204 })
    expect(asked).toEqual(["127.0.0.1", "127.0.0.1"])
    expect(yield* refusal(stored.put("own", { ...target, keys: ["*"], proxy }))).toEqual({
      url: expect.stringContaining("inside allowed_networks")
    })
  })
)

it.scopedLive("notifications.proxy is masked, its mask keeps it, and a change reaches stored targets", () =>
  Effect.gen(function* () {
    const [first, second] = [yield* site, yield* site]
    const { attempt, logs, notifier, stored } = yield* start([], { section: { proxy: first.proxy }, hosts })
    yield* stored.put("t", { ...first.target, keys: ["*"] })
    const masked = yield* stored.maskedConfig
    expect(masked).toMatchObject({ notifications: { proxy: "<redacted>" } })
    yield* notifier.reload(masked)
    yield* attempt()
    yield* notifier.reload(configOf([], { proxy: second.proxy }))
    yield* attempt()
    expect([first.asked.length, second.asked.length]).toEqual([1, 1])
    expect(logs.join()).toContain("notifications.proxy: <redacted> -> <redacted>")
    expect(JSON.stringify([logs, masked])).not.toContain("MARKER")
  })
)

it.scopedLive.each([
  { section: { proxy: "env" }, tunnels: 1 },
  { own: { proxy: "ENV" }, tunnels: 1 },
  { env: { NODE_USE_ENV_PROXY: "1" }, tunnels: 1 },
  { env: { NODE_USE_ENV_PROXY: "1", no_proxy: "other.test, .hooks.test" }, tunnels: 0 },
  { env: { NODE_USE_ENV_PROXY: "1" }, section: { proxy: "none" }, tunnels: 0 },
  { tunnels: 0 }
])("HTTPS_PROXY is followed only when asked: %j", ({ env, own, section, tunnels }) =>
  Effect.gen(function* () {
    const { asked, proxy, target } = yield* site
    const { attempt } = yield* start([{ ...target, ...own }], { section, hosts, env: { HTTPS_PROXY: proxy, ...env } })
    expect([(yield* attempt())?.status, asked.length]).toEqual([204, tunnels])
  })
)

it.each([
  ["*", "https://a.test", true],
  ["a.test", "https://x.a.test.", true],
  ["*.A.test", "https://x.a.test", true],
  ["a.test", "https://ba.test", false],
  ["a.test:443", "https://a.test", true],
  ["a.test:8443", "https://a.test", false],
  ["10.0.0.0/8", "https://10.1.2.3", true],
  ["2.3", "https://10.1.2.3", false],
  ["::1", "https://[::1]", true],
  ["[::1]:8443", "https://[::1]:8443", true],
  [" , ", "https://a.test", false]
])("NO_PROXY=%s covers %s: %s", (except, url, covered) => {
  const proxies = { proxy: "env", resolves: false, environment: { https: "proxy.test:3128", except } }
  expect(proxyFor(new URL(url), "env", proxies, undefined as never)?.href).toBe(
    covered ? undefined : "http://proxy.test:3128/"
  )
})

it.scopedLive("proxy_resolves sends the name, which need not resolve here", () =>
  Effect.gen(function* () {
    const { asked, proxy, target } = yield* site
    const { attempt, stored } = yield* start([target], { section: { proxy, proxy_resolves: true } })
    yield* stored.put("api", { ...target, keys: ["*"] })
    for (const name of ["t", "api"]) expect(yield* attempt(name)).toMatchObject({ status: 204 })
    expect(asked).toEqual(["hooks.test", "hooks.test"])
  })
)

it.scopedLive("under proxy_resolves the API still cannot name a forbidden address, or set it", () =>
  Effect.gen(function* () {
    const { asked, proxy, target } = yield* site
    const section = { proxy, proxy_resolves: true }
    const { stored } = yield* start([], { section, hosts: { "inside.test": ["127.0.0.3"] } })
    const put = (body: object) => refusal(stored.put("t", { ...target, keys: ["*"], ...body }))
    for (const url of ["https://inside.test", "https://127.0.0.3"]) {
      expect(yield* put({ url })).toEqual({ url: expect.stringContaining("non-public") })
    }
    expect(yield* put({ url: "http://hooks.test", allow_http: true })).toEqual({
      url: expect.stringContaining("not exist")
    })
    expect(yield* put({ proxy_resolves: true })).toEqual({ proxy_resolves: expect.stringContaining("in the file") })
    expect(asked).toEqual([])
  })
)
