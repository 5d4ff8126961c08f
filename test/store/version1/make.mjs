/** Writes the stores beside this file. Its argument is a built checkout of the release that is to write them. */
import { execFileSync } from "node:child_process"
import { once } from "node:events"
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { createServer } from "node:http"
import { createRequire } from "node:module"
import { tmpdir } from "node:os"
import { join, resolve } from "node:path"
import { setTimeout as sleep } from "node:timers/promises"
import { gzipSync } from "node:zlib"
import { freshDatabase } from "../../support/postgres.ts"
import { config, MASTER_KEY, PORT, SECRET, SIGNING_KEY } from "./scene.ts"

const release = resolve(process.argv[2])
const load = (name) => import(createRequire(join(release, "package.json")).resolve(name).replace("/cjs/", "/esm/"))
const [{ Admin, Notifier, StoredTargets }, Effect] = await Promise.all([load("tollbell"), load("effect/Effect")])

const statuses = { "/dead": 400, "/down": 503 }
const receiver = createServer((request, response) => response.writeHead(statuses[request.url] ?? 204).end())
await once(receiver.listen(PORT, "127.0.0.1"), "listening")

const scene = Effect.gen(function* () {
  const [notifier, admin, stored] = yield* Effect.all([Notifier, Admin, StoredTargets])
  const at = (path) => ({ url: `http://127.0.0.1:${PORT}${path}`, allow_http: true })
  yield* stored.put("customer", { ...at("/customer"), format: "standard", signing_secret: SECRET, teams: ["acme"] })
  yield* stored.putSigningKey(SIGNING_KEY)
  yield* admin.pause("customer")
  yield* notifier.budgetSettled({ scope: "key", id: "monthly", team: "acme", spent: 85, limit: 100, period: "2027-01" })
  yield* notifier.budgetSettled({ scope: "key", id: "prepaid", spent: 60, limit: 100 })
  yield* notifier.budgetRefused({ scope: "team", id: "acme", spent: 10, limit: 10, unit: "tokens", window: "day" })
  yield* notifier.rateLimited({ keyId: "monthly", team: "acme", limitType: "rpm" })
  yield* notifier.keyChanged({ change: "rotated", id: "k".repeat(300), idempotencyKey: "1" })
  yield* notifier.statusReported({ queueDepth: 500 })
  yield* Effect.promise(() => sleep(2000))
})

const write = (store) => Effect.runPromise(Effect.provide(scene, Notifier.layer({ config: config(store, MASTER_KEY) })))
const keep = (name, content) => writeFileSync(new URL(name, import.meta.url), gzipSync(content))

const directory = mkdtempSync(join(tmpdir(), "tollbell-"))
await write(`sqlite:${directory}/store.db`)
keep("sqlite.db.gz", readFileSync(`${directory}/store.db`))
rmSync(directory, { recursive: true })

const { url, drop } = await freshDatabase()
await write(url)
const dump = execFileSync("pg_dump", ["--inserts", "--no-owner", "--no-privileges", url], { encoding: "utf8" })
keep("postgres.sql.gz", dump.replace(/^(\\|--).*\n/gm, ""))
await drop()
process.exit()
