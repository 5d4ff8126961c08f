import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import * as Schema from "effect/Schema"
import * as TestClock from "effect/TestClock"
import { TargetBody } from "../../src/provisioning/StoredTargets.ts"
import { makeMemoryStore } from "../../src/store/memory.ts"
import { StoreError, type StoreService } from "../../src/store/Store.ts"
import { refusal, secretsOf, start, url, withTargets } from "./harness.ts"

const env = { TOLLBELL_MASTER_KEY: "master" }
const durable = makeMemoryStore({ durable: true })
const body = { url, keys: ["k"] }

describe("stored targets", () => {
  it.scoped("turn on a process that had nothing on, confined", () =>
    Effect.gen(function* () {
      const { api, seen, target } = yield* start({ config: {} }, { env: { A: "b" } })
      yield* api.put("a", { url, keys: ["*"], signing_secret: "s", proxy: null })
      expect(seen.map(({ enabled }) => enabled)).toEqual([false, true])
      expect(target("a")).toMatchObject({ source: "database", addresses: { confined: true } })
      expect([target().filter, secretsOf(target())]).toEqual([undefined, ["s"]])
      expect([yield* api.remove("a"), yield* api.remove("a"), seen.at(-1)?.enabled]).toEqual([true, false, false])
    })
  )

  it.scoped.each([
    [{ url }, "keys"],
    [{ ...body, signing_secret: { env: "A" } }, "signing_secret"],
    [{ ...body, tls: { ca: { file: "package.json" } } }, "tls.ca"],
    [{ ...body, signing_secret: "${A}" }, "signing_secret"],
    [{ ...body, signing_key_env: "A" }, "signing_key_env"],
    [{ ...body, allow_private_network: true }, "allow_private_network"],
    [{ ...body, url: "http://internal.test", allow_http: true }, "url"],
    [{ ...body, proxy: "http://proxy.test" }, "url"],
    [{ ...body, url: "https://missing.test" }, "url"],
    [{ ...body, name: "b" }, "name"],
    [[body], "body"]
  ] as const)("refuse %j", ([input, path]) =>
    Effect.gen(function* () {
      const { api, seen } = yield* start({ config: {} }, { env: { A: "b" } })
      expect(Object.keys(yield* refusal(api.put("a", input)))).toEqual([path])
      expect(seen).toHaveLength(1)
    })
  )

  it.scoped("win over the file, keep its secrets through GET and PUT, and stay deleted", () =>
    Effect.gen(function* () {
      const store = yield* durable
      const config = withTargets({ name: "a", url, signing_secret: "s", headers: { a: "h" } })
      const first = yield* start({ config }, { env, store })
      const masked = yield* Schema.decodeUnknown(TargetBody)(yield* first.api.masked("a"))
      yield* first.api.put("a", { ...masked, timeout: "1s" })
      yield* first.config.reload(withTargets({ name: "a", url, signing_secret: "other" }))
      expect(first.target()).toMatchObject({ source: "database", timeoutMs: 1000 })
      expect(secretsOf(first.target())).toEqual(["s"])
      expect(Object.values(first.target().headers).map(Redacted.value)).toEqual(["h"])
      yield* first.api.remove("a")
      yield* first.api.remove("a")
      yield* first.config.reload(config)
      expect(first.names()).toEqual([])
      expect((yield* start({ config }, { store })).names()).toEqual([])
    })
  )

  it.scoped.each([
    ["the grant", [{ name: "a", url }]],
    ["the URL", [{ name: "a", url: `${url}/other`, allow_private_network: true }]],
    ["the target", []]
  ] as const)("lose allow_private_network while the file is without %s", ([, targets]) =>
    Effect.gen(function* () {
      const store = yield* durable
      const granting = withTargets({ name: "a", url, allow_private_network: true })
      const isPrivate = ({ target }) => target("a").addresses.allowPrivateNetwork
      const first = yield* start({ config: granting }, { env, store })
      yield* first.api.put("a", { ...(yield* first.api.masked("a")), timeout: "1s" })
      expect([isPrivate(first), isPrivate(yield* start({ config: granting }, { env, store }))]).toEqual([true, true])

      const config = withTargets(...targets)
      yield* first.config.reload(config)
      const second = yield* start({ config }, { env, store })
      expect([isPrivate(first), isPrivate(second)]).toEqual([false, false])
      const again = first.api.put("a", { ...(yield* first.api.masked("a")), allow_private_network: true })
      expect(Object.keys(yield* refusal(again))).toEqual(["allow_private_network"])

      yield* second.config.reload(granting)
      expect(isPrivate(second)).toBe(true)
    })
  )

  it.scoped("are sealed, and a wrong or missing master key destroys nothing", () =>
    Effect.gen(function* () {
      const store = yield* durable
      const keyless = yield* start({ config: {} }, { store })
      expect(Object.keys(yield* refusal(keyless.api.put("a", body)))).toEqual(["tollbell.master_key"])
      const first = yield* start({ config: {}, masterKey: () => Effect.succeed(Redacted.make("master")) }, { store })
      yield* first.api.put("a", { ...body, url: `${url}/m4rk3r`, signing_secret: "m4rk3r", headers: { a: "m4rk3r" } })
      yield* first.api.putSigningKey("m4rk3r")
      const rows = [...(yield* store.settings).values.values()]
      expect(rows.map((row) => row + Buffer.from(JSON.parse(row).sealed, "base64url").toString()).join()).not.toMatch(
        /m4rk3r|hooks/
      )
      const wrong = { store, env: { TOLLBELL_MASTER_KEY: "wrong" } }
      expect(Object.keys(yield* refusal(start({ config: {} }, wrong)))).toEqual(["tollbell.master_key"])
      expect((yield* start({ config: {} }, { store })).target().routeOnly).toBe(true)
      const again = yield* start({ config: {} }, { env, store })
      expect([again.target().fingerprint, again.lookups]).toEqual([first.target().fingerprint, []])
    })
  )

  it.scoped("reach another replica within a second, and no concurrent write is lost", () =>
    Effect.gen(function* () {
      const store = yield* durable
      const slow = {
        ...store,
        writeSettings: ((...args) =>
          Effect.zipRight(Effect.yieldNow(), store.writeSettings(...args))) as StoreService["writeSettings"]
      }
      const one = yield* start({ config: {} }, { env, store: slow })
      const other = yield* start({ config: {} }, { env, store: slow })
      const puts = [one.api.put("a", body), other.api.put("b", body), one.api.put("c", body)]
      yield* Effect.all(puts, { concurrency: "unbounded" })
      yield* TestClock.adjust("1 second")
      expect([one.names()?.toSorted().join(""), other.names()?.toSorted().join("")]).toEqual(["abc", "abc"])
    })
  )

  it.scoped.each([Effect.never, new StoreError({ reason: "unreachable", message: "down" })])(
    "outlast an outage of the store, which holds up no reload",
    (outage) =>
      Effect.gen(function* () {
        const real = yield* durable
        let down = false
        const store = { ...real, settingsVersion: Effect.suspend(() => (down ? outage : real.settingsVersion)) }
        const { api, config, names } = yield* start({ config: {} }, { env, store })
        yield* api.put("a", body)
        down = true
        yield* TestClock.adjust("3 seconds")
        yield* config.reload(withTargets({ name: "b", url }))
        expect(names()).toEqual(["b", "a"])
      })
  )

  it.scoped("are not held up by another's slow name server, and each host is looked up once", () =>
    Effect.gen(function* () {
      const { api, lookups, names } = yield* start({ config: {} })
      const slow = yield* Effect.fork(api.put("slow", { ...body, url: "https://slow.test" }))
      yield* TestClock.adjust("1 second")
      yield* api.put("a", body)
      expect(names()).toEqual(["a"])
      yield* Effect.zipRight(TestClock.adjust("2 seconds"), slow)
      expect([names(), lookups]).toEqual([
        ["a", "slow"],
        ["slow.test", "hooks.test"]
      ])
    })
  )

  it.scoped("follow the file's shared settings and networks", () =>
    Effect.gen(function* () {
      const { api, config, target } = yield* start({ config: { notifications: { allowed_networks: ["10.0.0.0/8"] } } })
      yield* api.put("a", { ...body, url: "http://internal.test", allow_http: true })
      yield* config.reload({ notifications: { max_queue: 5 } })
      expect(target()).toMatchObject({ maxQueue: 5, addresses: { allowedNetworks: [] } })
    })
  )
})

describe("LUMEN's routes", () => {
  it.scoped("name the source, and take back what they report", () =>
    Effect.gen(function* () {
      const { api, config, target } = yield* start({ config: {} })
      expect(yield* api.getWebhooks).toEqual({
        enabled: false,
        source: "none",
        signed: false,
        signing_key_stored: false
      })
      yield* config.reload({ webhooks: { url, channel_capacity: 9 } })
      const view = yield* api.getWebhooks
      expect(view).toMatchObject({ source: "config", url: "<redacted>", channel_capacity: 9, timeout_ms: 5000 })
      yield* api.putWebhooks({ ...view, max_attempts: 8 })
      expect(yield* api.getWebhooks).toEqual({
        ...view,
        source: "database",
        max_attempts: 8,
        updated_at: 0,
        settings: { ...view.settings, max_attempts: 8 }
      })
      yield* api.putWebhooks({ ...view.settings, max_attempts: 9 })
      expect(target().retry.maxAttempts).toBe(9)
      expect(Redacted.value(target().url).href).toBe(url)
      yield* api.deleteWebhooks
      yield* config.reload()
      expect(yield* api.getWebhooks).toEqual({
        enabled: false,
        source: "database",
        signed: false,
        signing_key_stored: false
      })
    })
  )

  it.scoped("sign with the variable, then the stored key, then refuse or warn", () =>
    Effect.gen(function* () {
      const store = yield* durable
      const { api, logs, target } = yield* start({ config: {} }, { env: { ...env, SET: "variable" }, store })
      expect(Object.keys(yield* refusal(api.putWebhooks({ url, signing_key_env: "UNSET" })))).toEqual([
        "signing_key_env"
      ])
      yield* api.putWebhooks({ url })
      expect([secretsOf(target()), logs.at(-1)]).toEqual([[], expect.stringContaining("UNSIGNED")])
      yield* api.putSigningKey("stored")
      expect(secretsOf(target())).toEqual(["stored"])
      yield* api.putWebhooks({ url, signing_key_env: "SET" })
      expect(secretsOf(target())).toEqual(["variable"])
      yield* api.putWebhooks({ url, signing_key_env: "UNSET" })
      expect(Object.keys(yield* refusal(api.deleteSigningKey))).toEqual(["signing_key_env"])
      expect(secretsOf((yield* start({ config: {} }, { env, store })).target())).toEqual(["stored"])
    })
  )

  it.scoped("the stored key also serves the file's block at start", () =>
    Effect.gen(function* () {
      const store = yield* durable
      const config = { webhooks: { url, signing_key_env: "UNSET" } }
      expect(Object.keys(yield* refusal(start({ config }, { env, store })))).toEqual(["webhooks.signing_key_env"])
      yield* (yield* start({ config: {} }, { env, store })).api.putSigningKey("stored")
      expect(secretsOf((yield* start({ config }, { env, store })).target())).toEqual(["stored"])
    })
  )
})
