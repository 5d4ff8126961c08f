/** The plain API from end to end, over real sockets. */
import { Webhook } from "standardwebhooks"
import { expect, it, onTestFinished } from "vitest"
import { createNotifier, type LogEntry, type NotifierOptions } from "../../src/plain.ts"
import { scratch } from "../config/harness.ts"
import { type ReceiverOptions, startReceiver } from "../support/receiver.ts"
import { makeAuthority } from "../support/tls.ts"

const listening = async (options?: ReceiverOptions) => {
  const receiver = await startReceiver(options)
  onTestFinished(receiver.close)
  return receiver
}

const started = async (options: NotifierOptions) => {
  const logs: Array<LogEntry> = []
  const notifier = await createNotifier({ store: "memory", log: (entry) => logs.push(entry), ...options })
  onTestFinished(notifier.close)
  return { notifier, logs }
}

const local = (url: string, settings: object = {}) => ({
  notifications: {
    enabled: true,
    targets: [{ name: "app", url, allow_http: true, allow_private_network: true, ...settings }]
  }
})

it("delivers over TLS what the Standard Webhooks library accepts, with either secret of a rotation", async () => {
  const authority = makeAuthority()
  const { port, requests } = await listening({ tls: authority.issue("hooks.test"), replies: [500, 204] })
  const secrets = ["a", "b"].map((letter) => `whsec_${Buffer.alloc(32, letter).toString("base64")}`)
  const config = local(`https://hooks.test:${port}/in`, {
    format: "standard",
    signing_secret: secrets,
    tls: { ca: authority.ca },
    retry: { initial_delay: "1ms" }
  })
  const { logs, notifier } = await started({ config, resolve: () => ["127.0.0.1"] })

  notifier.budgetSettled({ scope: "key", id: "key-42", spent: 60, limit: 100 })
  expect(await notifier.flush()).toBe(true)

  for (const secret of secrets) {
    const events = requests.map(({ body, headers }) =>
      new Webhook(secret).verify(body, headers as Record<string, string>)
    )
    expect(events).toMatchObject(Array(2).fill({ type: "budget.threshold", data: { threshold: 50 } }))
  }
  expect(notifier.recent()).toMatchObject([{ state: "delivered", attemptCount: 2 }])
  expect(notifier.metrics()).toContain('notification_sent_total{target="app"}')
  expect(logs).toContainEqual({
    level: "warn",
    message: expect.stringContaining("retrying"),
    fields: expect.objectContaining({ status: 500 })
  })
})

it("serialises nothing until the caller's turn of the event loop is over", async () => {
  const { url } = await listening()
  let bodies = 0
  const formats = [{ name: "counted", body: () => `${++bodies}` }]
  const { notifier } = await started({ config: local(url, { format: "counted" }), formats })
  notifier.rateLimited({ limitType: "rpm" })
  for (let microtasks = 0; microtasks < 1000; microtasks++) await Promise.resolve()
  expect(bodies).toBe(0)
  await notifier.flush()
  expect(bodies).toBe(1)
})

it("rejects with the error itself, and a bad reload keeps the file's configuration", async () => {
  await expect(createNotifier({ config: local("ftp://x", { timeout: "soon" }) })).rejects.toMatchObject({
    name: "ConfigError",
    problems: { length: 2 }
  })

  const { received, url } = await listening()
  const { write } = scratch()
  const { notifier } = await started({ file: write("t.json", JSON.stringify(local(url))) })
  write("t.json", "{")
  await expect(notifier.reload()).rejects.toThrow(/not valid/)
  notifier.rateLimited({ limitType: "rpm" })
  expect(await received(1)).toHaveLength(1)
})

it.each(["tollbell.yaml", {}, { file: undefined }, { config: {}, file: "t.yaml" }])(
  "says what is missing from the options %j",
  async (options) => {
    await expect(createNotifier(options as never)).rejects.toThrow(/either `config` or `file`/)
  }
)

it("a replay refuses a filter that it would misread, and sends nothing", async () => {
  const { requests, url } = await listening({ replies: [400, 204] })
  const { notifier } = await started({ config: local(url, { retry_on: "transient" }) })
  notifier.rateLimited({ limitType: "rpm" })
  await notifier.flush()
  for (const filter of [
    "app",
    null,
    { event_id: "x" },
    { since: "2027-01-01" },
    { event: "budget.*" },
    { state: "" }
  ]) {
    await expect(notifier.replay(filter as never)).rejects.toThrow(/^The filter/)
  }
  expect(await notifier.replay({ target: "app", since: 0, subject: undefined })).toEqual({ replayed: 1, skipped: 0 })
  expect([await notifier.flush(), requests.length]).toEqual([true, 2])
})

it("closes once, ends a flush that waits, and refuses later calls", async () => {
  const { received, url } = await listening({ replies: ["hang"] })
  const { notifier } = await started({ config: local(url, { shutdown: { drain: "0s", in_flight: "abort" } }) })
  notifier.rateLimited({ limitType: "rpm" })
  const flushed = notifier.flush()
  await received(1)
  await Promise.all([notifier.close(), notifier.close(), flushed])
  notifier.rateLimited({ keyId: "late", limitType: "rpm" })
  expect(notifier.stats().targets["app"]).toMatchObject({ offered: 1, abandoned: 1 })
  await expect(notifier.persisted()).rejects.toThrow("The notifier is closed.")
})

it("a host's logger or tracer that throws costs no event", async () => {
  const fail = () => {
    throw new Error("broken")
  }
  const { requests, url } = await listening({ replies: [500, 204] })
  const tracerProvider = { getTracer: () => ({ startSpan: fail, startActiveSpan: fail }) }
  const { notifier } = await started({
    config: local(url, { retry: { initial_delay: "1ms" } }),
    log: fail,
    tracerProvider
  })
  notifier.rateLimited({ limitType: "rpm" })
  expect([await notifier.flush(), requests.length]).toEqual([true, 2])
})

it("takes a number as a subject's id, as a signal does", async () => {
  const { notifier } = await started({ config: local((await listening()).url, { events: ["budget.*"] }) })
  notifier.budgetSettled({ scope: "user", id: 42, spent: 60, limit: 100 })
  expect(await notifier.explain({ scope: "user", id: 42 })).toMatchObject({ id: "42", budgets: [{ spent: 60 }] })
  expect(await notifier.deliveries({ subject: 42 as never })).toHaveLength(1)
  await expect(notifier.erase({ scope: "user", id: 2 ** 60 })).rejects.toThrow(TypeError)
  expect(await notifier.erase({ scope: "user", id: 42n })).toEqual({ budgets: 1, deliveries: 1 })
})
