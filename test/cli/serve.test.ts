import { chmodSync, existsSync, readFileSync, statSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import { caller, MASTER_KEY, patiently, refused, testReceiver } from "../server/harness.ts"
import { withTarget, workspace } from "./harness.ts"

const keyed = { TOLLBELL_MASTER_KEY: MASTER_KEY }

describe("serve", () => {
  it("names both stores as mends where it can make no file", async () => {
    const { run, write } = workspace()
    write(".tollbell", {})
    const { stderr } = await run("serve --port 0")
    expect(stderr).toMatch(/`sqlite:PATH` on a writable disk, or set TOLLBELL_MASTER_KEY and use `memory`/)
  })

  it("starts with nothing configured, closed to strangers, and keeps its state from the wrong key", async () => {
    const { directory, run, start, write } = workspace()
    const keyFile = join(directory, ".tollbell/master.key")
    const first = start("serve --port 0")
    const origin = await first.origin()
    const key = readFileSync(keyFile, "utf8").trim()
    expect([origin, statSync(keyFile).mode & 0o777]).toEqual([expect.stringContaining("127.0.0.1"), 0o600])
    expect((await caller(origin)("GET /admin/config")).status).toBe(401)
    expect((await caller(origin, key)("GET /admin/config")).json).toMatchObject({
      store: "sqlite",
      capabilities: { signals: false }
    })
    const body = { url: (await testReceiver()).url, allow_http: true }
    expect((await caller(origin, key)("PUT /admin/webhooks", { body })).json.error).toBe("invalid_settings")
    expect((await caller(origin, key)("PUT /admin/webhooks/signing-key", { body: { secret: "s" } })).status).toBe(204)
    const { code, stderr } = await first.stop()
    expect([code, stderr.includes(keyFile), stderr.includes(key)]).toEqual([0, true, false])

    expect(await run("serve --port 0", keyed)).toMatchObject({ code: 1, stderr: expect.stringMatching(/master.key/) })
    chmodSync(keyFile, 0o644)
    expect(await run("serve --port 0")).toMatchObject({ code: 1, stderr: expect.stringContaining("chmod 600") })
    chmodSync(keyFile, 0o600)
    write("t.json", { notifications: { allowed_networks: ["127.0.0.0/8"] } })
    const call = caller(await start("serve --port 0 --config t.json").origin(), key)
    expect((await call("PUT /admin/webhooks", { body })).json.signed).toBe(true)
  })

  it("two that start at once in a new folder agree on one master key", async () => {
    const { directory, start } = workspace()
    const origins = await Promise.all([1, 2].map(() => start("serve --port 0").origin()))
    const key = readFileSync(join(directory, ".tollbell/master.key"), "utf8").trim()
    for (const origin of origins) expect((await caller(origin, key)("GET /admin/config")).status).toBe(200)
  })

  it("says in plain words why it cannot start", async () => {
    const { directory, run } = workspace()
    const { port } = await testReceiver()
    const postgres = await run(`serve --store postgres://user:MARKER@127.0.0.1:${port}/db`)
    expect(postgres).toMatchObject({ code: 1, stderr: expect.stringContaining("TOLLBELL_MASTER_KEY") })
    expect([postgres.stderr.includes("MARKER"), existsSync(join(directory, ".tollbell"))]).toEqual([false, false])
    expect(await run(`serve --store memory --port ${port}`, keyed)).toMatchObject({
      code: 1,
      stderr: `Cannot listen on http://127.0.0.1:${port}: the port is in use; choose another with --port.\n`
    })
  })

  it("reads the file again on SIGHUP, survives a bad one, and drains on SIGTERM", async () => {
    const { directory, start, write } = workspace()
    const receiver = await testReceiver({ replies: [500, 204] })
    write("t.json", {})
    const server = start("serve --config t.json --port 0 --store memory --json", keyed)
    const call = caller(await server.origin())

    write("t.json", withTarget(receiver.url))
    await expect.poll(async () => (await call("GET /admin/targets/app")).status, patiently).toBe(200)
    writeFileSync(join(directory, "t.json"), "{")
    await server.said(/reload changed nothing/)
    // The watcher has had its say, so a second complaint is the signal's.
    server.child.kill("SIGHUP")
    await server.said(/reload changed nothing.*reload changed nothing/s)

    expect((await call("POST /v1/signals", { body: refused("a") })).status).toBe(202)
    const { code, stderr } = await server.stop()
    expect([code, receiver.requests.length]).toEqual([0, 2])
    expect(
      stderr
        .trim()
        .split("\n")
        .map((line) => JSON.parse(line))
        .at(-1)
    ).toMatchObject({ level: "info", message: "Stopped" })
  })
})

describe("OTLP", () => {
  const [traceId, spanId] = ["4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"]

  const exportOf = async (
    configure: (collector: string) => { otlp?: object; env?: Record<string, string> },
    status = 200
  ) => {
    const { start, write } = workspace()
    const [receiver, collector] = [await testReceiver(), await testReceiver({ replies: [status] })]
    const { env, otlp } = configure(collector.url)
    write("t.json", { ...withTarget(`${receiver.url}/MARKER`, { signing_secret: "MARKER" }), tollbell: { otlp } })
    const server = start("serve --config t.json --port 0 --log-level debug", { ...keyed, ...env })
    const call = caller(await server.origin())
    const { capabilities } = (await call("GET /admin/config?token=MARKER", { headers: { "x-secret": "MARKER" } })).json
    await call("POST /v1/signals", { body: refused("a"), headers: { traceparent: `00-${traceId}-${spanId}-01` } })
    await receiver.received(1)
    const { code, stderr } = await server.stop()
    expect(code).toBe(0)
    expect([stderr, ...collector.requests.map(({ body }) => body)].join()).not.toMatch(
      new RegExp(`MARKER|${MASTER_KEY}`)
    )
    return {
      capabilities,
      stderr,
      sent: Object.fromEntries(collector.requests.map((request) => [request.path, request]))
    }
  }

  it("by the variables: flushes spans under the request's traceparent, and metrics", async () => {
    const { capabilities, sent } = await exportOf((collector) => ({
      env: {
        OTEL_EXPORTER_OTLP_ENDPOINT: `${collector}/base/`,
        OTEL_EXPORTER_OTLP_METRICS_ENDPOINT: `${collector}/own`,
        OTEL_EXPORTER_OTLP_HEADERS: "authorization=Basic%20MARKER==,x-b=2",
        OTEL_EXPORTER_OTLP_PROTOCOL: "http/json",
        OTEL_SERVICE_NAME: "bell"
      }
    }))
    expect(capabilities.otlp).toBe(true)
    expect(sent["/base/v1/traces"].headers).toMatchObject({ authorization: "Basic MARKER==", "x-b": "2" })
    const [{ resource, scopeSpans }] = JSON.parse(String(sent["/base/v1/traces"].body)).resourceSpans
    expect(resource.attributes).toContainEqual({ key: "service.name", value: { stringValue: "bell" } })
    expect(scopeSpans[0].spans).toMatchObject([
      { name: "POST", traceId },
      { name: "tollbell.deliver", traceId, parentSpanId: spanId }
    ])
    expect(String(sent["/own"].body)).toContain("notification_sent_total")
  })

  it("by the file: protobuf, with the file's headers, and a collector's refusal is a warning", async () => {
    const { sent, stderr } = await exportOf(
      (collector) => ({ otlp: { endpoint: `${collector}/MARKER`, headers: { "x-key": "MARKER" } } }),
      401
    )
    expect(Object.keys(sent).toSorted()).toEqual(["/MARKER/v1/metrics", "/MARKER/v1/traces"])
    expect(sent["/MARKER/v1/traces"].headers).toMatchObject({
      "content-type": "application/x-protobuf",
      "x-key": "MARKER"
    })
    expect(stderr).toContain("The OTLP collector for traces answered 401")
  })

  it("sends nothing when disabled", async () => {
    const { capabilities, sent } = await exportOf((collector) => ({
      env: { OTEL_EXPORTER_OTLP_ENDPOINT: collector, OTEL_SDK_DISABLED: "true" }
    }))
    expect([capabilities.otlp, sent]).toEqual([false, {}])
  })
})
