/** What the transport does to the process around it, seen from a process of its own. */
import { execFile } from "node:child_process"
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { createServer } from "node:https"
import { connect, type Socket } from "node:net"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { pipeline } from "node:stream"
import { promisify } from "node:util"
import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { receiver } from "../support/receiver.ts"
import { makeAuthority } from "../support/tls.ts"
import { answered, failed, listening } from "./harness.ts"

const { ca, issue } = makeAuthority()
const identity = issue("127.0.0.1")

const runHost = (args: Array<string>, env: Record<string, string> = {}) =>
  Effect.promise(async () => {
    const command = ["--import", "tsx", join(import.meta.dirname, "host.ts"), ...args]
    const { stdout } = await promisify(execFile)(process.execPath, command, {
      env: { ...process.env, ...env },
      timeout: 60_000
    })
    return JSON.parse(stdout)
  })

it.scopedLive("loads late, leaves the global dispatcher alone, and lets the process end with a connection idle", () =>
  Effect.gen(function* () {
    const { url } = yield* receiver({ replies: [{ status: 204, headers: { "keep-alive": "timeout=600" } }] })
    expect(yield* runHost([url])).toEqual({
      reply: answered(204),
      loadedEarly: [],
      loaded: ["undici"],
      globals: [],
      holding: []
    })
  })
)

it.scopedLive("verifies certificates even where the host has turned that off", () =>
  Effect.gen(function* () {
    const { url } = yield* receiver({ tls: identity })
    expect(yield* runHost([url], { NODE_TLS_REJECT_UNAUTHORIZED: "0" })).toMatchObject({ reply: failed("tls") })
  })
)

it.scopedLive("reaches an https receiver through an https proxy that the host trusts", () =>
  Effect.gen(function* () {
    const directory = mkdtempSync(join(tmpdir(), "tollbell-ca-"))
    yield* Effect.addFinalizer(() => Effect.sync(() => rmSync(directory, { recursive: true })))
    writeFileSync(join(directory, "ca.pem"), ca)
    const { port, url } = yield* receiver({ tls: identity })
    let tunnels = 0
    const proxy = yield* listening(
      createServer(identity).on("connect", (_, socket: Socket) => {
        tunnels++
        socket.write("HTTP/1.1 200 OK\r\n\r\n")
        pipeline(socket, connect(port, "127.0.0.1"), socket, () => {})
      })
    )
    const seen = yield* runHost([url, `https://127.0.0.1:${proxy.port}`], {
      NODE_EXTRA_CA_CERTS: join(directory, "ca.pem")
    })
    expect({ ...seen, tunnels }).toMatchObject({ reply: answered(204), holding: [], tunnels: 1 })
  })
)

it("undici is pinned, because only a deep import avoids its global dispatcher", async () => {
  const script = `require("undici"); console.log(Object.getOwnPropertySymbols(globalThis).map(String))`
  expect((await promisify(execFile)(process.execPath, ["-e", script])).stdout).toContain("undici.globalDispatcher")
  expect(JSON.parse(readFileSync("package.json", "utf8")).dependencies.undici).toMatch(/^\d+\.\d+\.\d+$/)
})
