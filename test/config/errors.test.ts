import { inspect } from "node:util"
import { describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { decoder } from "../../src/config/schema/decode.ts"
import { Field } from "../../src/config/schema/Field.ts"
import { neverBlank } from "../../src/config/schema/annotations.ts"
import { Id, Name } from "../../src/config/schema/values.ts"
import { fileOf, refusal, start, url, withTargets } from "./harness.ts"

it("a blank list is absent, unless its Schema says that it may not be blank", () => {
  const field = Field.root("configuration")
  const decode = decoder(Schema.Struct({ ids: Schema.Array(Id), names: neverBlank(Schema.Array(Name), "name some") }))
  expect(decode({ ids: null, names: null }, field)).toEqual({})
  expect(field.problems).toEqual([{ path: "names", message: "has no value: name some" }])
})

it.scoped("shape, reference, cross-field and address errors come together", () =>
  Effect.gen(function* () {
    const config = {
      notifications: {
        enabled: true,
        coolDown: "1m",
        targets: [
          "text",
          { url: "https://internal.test", timeout: 5, signing_secret: "${UNSET}" },
          { url: "https://missing.test", format: "lumen", events: ["quota_low", "nope"] },
          { url: "https://down.test" },
          { name: "down.test", url }
        ]
      },
      webhooks: { url, signing_key_env: "NO_KEY" },
      tollbell: { store: "mysql://x" }
    }
    expect(yield* refusal(start({ config, store: undefined }))).toEqual({
      "notifications.coolDown": "is not a known key: did you mean cooldown?",
      "notifications.targets[0]": expect.stringContaining("must be a section"),
      "notifications.targets[1].timeout": expect.stringContaining("has no unit"),
      "notifications.targets[1].signing_secret": expect.stringContaining("UNSET is unset"),
      "notifications.targets[1].url": expect.stringContaining("non-public"),
      "notifications.targets[2].events": expect.stringContaining("cannot carry quota_low"),
      "notifications.targets[2].events[1]": expect.stringContaining("must be one of"),
      "notifications.targets[2].url": expect.stringContaining("does not exist"),
      "notifications.targets[4].name": expect.stringContaining("also the name of notifications.targets[3]"),
      "webhooks.signing_key_env": expect.stringContaining("NO_KEY is unset"),
      "tollbell.store": expect.stringContaining("must be memory")
    })
  })
)

describe("one fault gives one problem, also while the section is off", () => {
  it.scoped.each([
    [{ url: undefined }, "url", "is missing"],
    [{ url: "hooks.test/in" }, "url", "whole URL"],
    [{ url: "http://hooks.test" }, "url", "plain http"],
    [{ url: "https://me:pw@hooks.test" }, "url", "credentials"],
    [{ url: "https://127.1" }, "url", "non-public"],
    [{ url: "<redacted>" }, "url", "no present value"],
    [{ secret: "s" }, "secret", "did you mean signing_secret?"],
    [{ format: "standart" }, "format", "did you mean standard?"],
    [{ format: "rabbitmq", url: undefined }, "format", "tollbell.plugins"],
    [{ signing_secret: "" }, "signing_secret", "is empty"],
    [{ signing_secret: null }, "signing_secret", "has no value"],
    [{ signing_secret: "$SECRET" }, "signing_secret", "malformed reference"],
    [{ signing_secret: "${A:-b}" }, "signing_secret", "malformed reference"],
    [{ signing_secret: { file: "no-such-file" } }, "signing_secret", "does not exist"],
    [{ signing_secret: { file: "." } }, "signing_secret", "not a regular file"],
    [{ signing_secret: { env: "A", file: "b" } }, "signing_secret", "{ env: VAR }"],
    [{ signing_secret: ["a", "b"] }, "signing_secret", "too many"],
    [{ format: "inferplane", signing_secret: "s" }, "signing_secret", "not signed"],
    [{ format: "standard", signing_secret: "whsec_" }, "signing_secret", 'must be "whsec_"'],
    [{ format: "standard", signing_secret: "whsec_!!!!" }, "signing_secret", 'must be "whsec_"'],
    [{ format: "standard", signing_secret: `v1,whsec_${"A".repeat(32)}` }, "signing_secret", 'must be "whsec_"'],
    [{ format: "lumen", thresholds: [{ remaining: 1 }] }, "thresholds", "cannot carry"],
    [{ thresholds: [0.8] }, "thresholds[0]", 'write "80%"'],
    [{ thresholds: [1] }, "thresholds[0]", "ambiguous"],
    [{ thresholds: [1001] }, "thresholds[0]", "up to 1000"],
    [{ keys: "a, b" }, "keys", "must be a list"],
    [{ keys: ["*", "a"] }, "keys", "alone"],
    [{ keys: [2 ** 60] }, "keys[0]", "in quotes"],
    [{ keys: ["“a”"] }, "keys[0]", "curly quotes"],
    [{ keys: ["\u200ba"] }, "keys[0]", "invisible character"],
    [{ signing_secret: "secret\u200e" }, "signing_secret", "invisible character"],
    [{ max_queue: 0 }, "max_queue", "from 1"],
    [{ max_queue: "1,000" }, "max_queue", "digits alone"],
    [{ timeout: "0s" }, "timeout", "from 1ms"],
    [{ timeout: "30d" }, "timeout", "to 24d"],
    [{ retry: { initial_delay: "2s", max_delay: "1s" } }, "retry.max_delay", "shorter"],
    [{ rate_limit: 5 }, "rate_limit", "1/s"],
    [{ headers: new Map() }, "headers", "must be a section"],
    [{ headers: { Host: "a" } }, "headers.Host", "sets itself"],
    [{ headers: { "Content-Length": "1" } }, "headers.Content-Length", "sets itself"],
    [{ keys: null }, "keys", "has no value"],
    [{ teams: null }, "teams", "has no value"],
    [{ groups: null }, "groups", "has no value"],
    [{ name: ".." }, "name", "not . or .."],
    [{ headers: { "a b": "c" } }, "headers.<key>", "not a header name"],
    [{ headers: { a: "b\r\nc: d" } }, "headers.a", "one line"],
    [{ headers: { a: "b", A: "c" } }, "headers.A", "twice"]
  ] as const)("%j", ([fields, path, words]) =>
    Effect.gen(function* () {
      const problems = yield* refusal(start({ config: { notifications: { targets: [{ url, ...fields }] } } }))
      expect(problems).toEqual({ [`notifications.targets[0].${path}`]: expect.stringContaining(words) })
    })
  )

  it.scoped.each([
    [{ notifications: { allowed_networks: ["10.0.0.0/33"] } }, "notifications.allowed_networks[0]"],
    [{ notifications: { quota_low_fraction: 90 } }, "notifications.quota_low_fraction"],
    [{ webhooks: { url, timeout: "1s", timeout_ms: 5 } }, "webhooks.timeout_ms"],
    [{ tollbell: { master_key: "a", ingest_token: "a" } }, "tollbell.ingest_token"],
    [{ tollbell: { host: "localhost:80" } }, "tollbell.host"],
    [{ tollbell: { otlp: { endpoint: "grpc://collector" } } }, "tollbell.otlp.endpoint"],
    [[], "configuration"]
  ] as const)("%j", ([config, path]) =>
    Effect.gen(function* () {
      expect(Object.keys(yield* refusal(start({ config })))).toEqual([path])
    })
  )
})

describe("a marker in a URL, secret or header is in no error or log", () => {
  const marker = "m4rk3r"
  const marked = `https://hooks.test/${marker}?t=${marker}`
  const shown = (value: unknown) => inspect(value, { depth: null, showHidden: true }) + JSON.stringify(value) + value

  it.scoped.each([
    ["a.yaml", `webhooks:\n  url: "${marked}\n  a: b`],
    ["a.yaml", `webhooks:\n  signing_secret: *${marker}`],
    ["a.yaml", `webhooks:\n  signing_secret: !${marker} a`],
    ["a.yaml", `webhooks: { url:${marked} }`],
    ["a.toml", `[webhooks]\nurl = ${marked}`],
    ["a.json", `{"webhooks": {"url": ${marker}}}`],
    ...[
      { url: `htt ps://${marker}` },
      { url: `https://missing.test/${marker}` },
      { url: `https://a:${marker}@hooks.test` },
      { url: [marked], name: marked, format: marked, events: [marked], timeout: marked, thresholds: [marked] },
      { url, format: "standard", signing_secret: marker, proxy: `ftp://${marker}@proxy.test` },
      { url, signing_secret: { env: marker }, tls: { ca: marker, key: { file: marker } } },
      { url, headers: { a: `${marker}\n!`, [`Bearer ${marker}`]: "a" }, signing_key_env: marker }
    ].map((webhooks) => ["a.json", JSON.stringify({ webhooks, tollbell: { store: `postgres://a:${marker}#@[` } })])
  ])("%s %s", ([name = "", text = ""]) =>
    Effect.gen(function* () {
      const error = yield* Effect.flip(start(fileOf(name, text)))
      expect(error._tag).toBe("ConfigError")
      expect(shown(error)).not.toContain(marker)
    })
  )

  it.scoped("nor in a diff, a warning, the settings or the masked configuration", () =>
    Effect.gen(function* () {
      const configOf = (n: number) => ({
        ...withTargets({
          name: "a",
          url: marked + n,
          signing_secret: marker + n,
          headers: { a: marker + n },
          proxy: marked + n
        }),
        budget_alerts: { webhook_url: marked },
        tollbell: { master_key: marker, otlp: { endpoint: marked, headers: { a: marker } } }
      })
      const { api, config, logs, seen } = yield* start({ config: configOf(1) })
      yield* config.reload(configOf(2))
      expect(logs.join()).toContain('target "a" url: <redacted> -> <redacted>')
      expect(shown([logs, seen, yield* api.maskedConfig])).not.toContain(marker)
    })
  )
})
