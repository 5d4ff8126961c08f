import { execFileSync } from "node:child_process"
import { mkdirSync, renameSync, symlinkSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import { fileOf, poll, pollUntil, refusal, scratch, secretsOf, start, url, withTargets } from "./harness.ts"

const whsec = (letter: string) => `whsec_${letter.repeat(32)}`

describe("reload", () => {
  it.scoped("an identical one tells no one, looks nothing up and warns of nothing again", () =>
    Effect.gen(function* () {
      const { config, logs, lookups, seen } = yield* start({ config: { webhooks: { url } } })
      for (let n = 0; n < 10; n++) yield* config.reload({ webhooks: { url } })
      yield* config.reload()
      expect([seen.length, lookups.length, logs.length]).toEqual([1, 1, 1])
    })
  )

  it.scoped("says once that there is no target", () =>
    Effect.gen(function* () {
      const { config, logs } = yield* start({ config: withTargets() })
      yield* config.reload({ notifications: { enabled: true, cooldown: "2m" } })
      expect(logs).toEqual([
        expect.stringContaining("has no target"),
        'The configuration changed: notifications.cooldown: "1m" -> "2m"'
      ])
    })
  )

  it.scoped("keeps unchanged targets, and a bad one changes nothing", () =>
    Effect.gen(function* () {
      const [a, b] = [
        { name: "a", url },
        { name: "b", url, signing_secret: "one" }
      ]
      const { config, logs, seen, target } = yield* start({ config: withTargets(a, b) })
      const before = [target("a"), target("b")]
      yield* config.reload(withTargets(a, { ...b, signing_secret: "two" }, { url }))
      expect(target("a")).toBe(before[0])
      expect(target("b").fingerprint).not.toBe(before[1]?.fingerprint)
      expect(logs.join()).toContain('target "b" signing_secret: <redacted> -> <redacted>; target "hooks.test": added')
      yield* refusal(config.reload(withTargets({ ...a, url: "https://missing.test" })))
      expect(yield* config.current).toBe(seen[1])
      expect(seen).toHaveLength(2)
    })
  )

  it.scoped("reads again only the targets that changed, stored ones included", () =>
    Effect.gen(function* () {
      const read: Array<string> = []
      const formats = [{ name: "own", body: () => "", checkSecret: (secret: string) => void read.push(secret) }]
      const signed = (name: string, secret = name) => ({ name, url, format: "own", signing_secret: secret })
      const { api, config, names } = yield* start({ config: withTargets(signed("a"), signed("b")), formats })
      yield* api.put("c", { ...signed("c"), keys: ["k"] })
      read.length = 0
      yield* config.reload(withTargets(signed("b", "new"), signed("a")))
      expect([read, names()]).toEqual([["new"], ["b", "a", "c"]])
      expect(yield* refusal(config.reload(withTargets(signed("a"), signed("a"))))).toEqual({
        "notifications.targets[1].name": expect.stringContaining("notifications.targets[0]")
      })
    })
  )

  it.scoped("a target that is written the same still follows its section and the shared settings", () =>
    Effect.gen(function* () {
      const configOf = (notifications: object, alerts: object) => ({
        notifications,
        alerts: { enabled: true, webhooks: [{ url: "https://internal.test" }], ...alerts }
      })
      const allowed = { allowed_networks: ["10.0.0.0/8"] }
      const { config, target } = yield* start({ config: configOf(allowed, {}) })
      yield* config.reload(configOf(allowed, { webhook_timeout: "1s" }))
      expect(target().timeoutMs).toBe(1000)
      yield* config.reload(configOf({ ...allowed, max_queue: 5 }, { webhook_timeout: "1s" }))
      expect(target().maxQueue).toBe(5)
      expect(Object.keys(yield* refusal(config.reload(configOf({}, {}))))).toEqual(["alerts.webhooks[0].url"])
    })
  )

  it.scoped("leaves the tollbell section as it was at start", () =>
    Effect.gen(function* () {
      const { config, logs } = yield* start({ config: { tollbell: { port: 1 } } })
      yield* config.reload({ tollbell: { port: 2 } })
      expect((yield* config.current).process.port).toBe(1)
      expect(logs).toEqual([expect.stringContaining("restart")])
    })
  )
})

describe("the mask", () => {
  it.scoped("the masked configuration, sent back, changes nothing", () =>
    Effect.gen(function* () {
      const secrets = {
        signing_secret: [whsec("A"), whsec("B")],
        headers: { "X-Key": "h" },
        proxy: "http://proxy.test"
      }
      const original = {
        notifications: {
          enabled: true,
          thresholds: ["0.5%", { remaining: 3 }],
          retry: { initial_delay: "1m" },
          targets: [{ url, format: "standard", rate_limit: "3/s", teams: ["t".repeat(300)], ...secrets }]
        },
        webhooks: { url, signing_key_env: "KEY", timeout_ms: 1234 },
        alerts: { webhook_queue: 7, webhooks: [{ name: "ops", url, secret: "s" }] },
        tollbell: { master_key: "m", ingest_token: "i", otlp: { endpoint: url, headers: { a: "b" } } }
      }
      const { api, config, logs, seen } = yield* start({ config: original }, { env: { KEY: "k" } })
      const masked = yield* api.maskedConfig
      yield* config.reload(JSON.parse(JSON.stringify(masked)))
      expect(yield* api.maskedConfig).toEqual(masked)
      expect([seen.length, logs]).toEqual([1, []])
    })
  )

  it.scoped("keeps the old secret through a rotation, but no header for a new URL", () =>
    Effect.gen(function* () {
      const base = { name: "a", url, format: "standard", headers: { a: "h" } }
      const { config, target } = yield* start({ config: withTargets({ ...base, signing_secret: whsec("A") }) })
      yield* config.reload(withTargets({ ...base, signing_secret: [whsec("B"), "<redacted>"] }))
      expect(secretsOf(target())).toEqual([whsec("B"), whsec("A")])
      const moved = { ...base, url: `${url}/2`, signing_secret: "<redacted>" }
      expect(yield* refusal(config.reload(withTargets({ ...moved, headers: { A: "<redacted>" } })))).toEqual({
        "notifications.targets[0].headers.A": expect.stringContaining("given again")
      })
      yield* config.reload(withTargets(moved))
      expect([Redacted.value(target().url).pathname, target().secrets.length]).toEqual(["/in/2", 2])
    })
  )
})

describe("watching", () => {
  const yaml = (name: string) => `webhooks:\n  name: ${name}\n  url: ${url}\n  signing_secret: { file: secret }\n`

  it.scoped("a mounted directory whose link is swapped twice", () =>
    Effect.gen(function* () {
      const { directory, write } = scratch()
      const publish = (version: string, name: string) => {
        mkdirSync(join(directory, version))
        write(`${version}/a.yaml`, yaml(name))
        write(`${version}/secret`, version)
        symlinkSync(version, join(directory, "..next"))
        renameSync(join(directory, "..next"), join(directory, "..data"))
      }
      publish("v1", "a")
      for (const name of ["a.yaml", "secret"]) symlinkSync(`..data/${name}`, join(directory, name))
      const { seen, target } = yield* start({ file: join(directory, "a.yaml") })
      publish("v2", "b")
      yield* pollUntil(() => seen.length === 2)
      publish("v3", "c")
      yield* pollUntil(() => seen.length === 3)
      expect(secretsOf(target("c"))).toEqual(["v3"])
    })
  )

  it.scoped("a half-written file leaves the old configuration, until the secret that it names is there too", () =>
    Effect.gen(function* () {
      const { write } = scratch()
      const { logs, names, seen } = yield* start({ file: write("a.yaml", `webhooks: { name: a, url: "${url}" }`) })
      for (const [index, part] of ["", yaml("b").slice(0, -8), yaml("b")].entries()) {
        write("a.yaml", part)
        yield* pollUntil(() => logs.length > index)
        expect(logs[index]).toContain("The reload changed nothing")
      }
      for (let n = 0; n < 4; n++) yield* poll
      expect([names(), logs.length]).toEqual([["a"], 3])
      write("secret", "s")
      yield* pollUntil(() => seen.length === 2)
      expect(names()).toEqual(["b"])
    })
  )

  it.scoped("a valid first half is not taken while the file is still growing", () =>
    Effect.gen(function* () {
      const { write } = scratch()
      const head = `webhooks:\n  url: ${url}\n`
      const { seen } = yield* start({ file: write("a.yaml", `${head}  keys: [a]`) })
      write("a.yaml", head)
      yield* poll
      write("a.yaml", `${head}  keys: [b]`)
      yield* pollUntil(() => seen.length > 1)
      expect(seen.map(({ targets }) => targets[0]?.filter?.keys)).toEqual([new Set("a"), new Set("b")])
    })
  )

  it.scoped("the secret file of an object", () =>
    Effect.gen(function* () {
      const { write } = scratch()
      const { seen, target } = yield* start({ config: withTargets({ url, signing_secret: { file: write("s", "1") } }) })
      write("s", "22")
      yield* pollUntil(() => seen.length === 2)
      expect(secretsOf(target())).toEqual(["22"])
    })
  )

  it("does not keep the process alive", () => {
    const script = `
      import * as Effect from "effect/Effect"
      import * as Layer from "effect/Layer"
      import * as ManagedRuntime from "effect/ManagedRuntime"
      import { Config, layerConfig, Resolver } from "tollbell"
      const layer = Layer.provide(layerConfig(${JSON.stringify(fileOf("a.json", "{}"))}), Resolver.layerStatic({}))
      const settings = await ManagedRuntime.make(layer).runPromise(Effect.flatMap(Config, ({ current }) => current))
      console.log(settings.routerId)`
    const args = ["--input-type=module", "--eval", script]
    expect(execFileSync(process.execPath, args, { encoding: "utf8", timeout: 60_000 })).toBe("tollbell\n")
  })
})
