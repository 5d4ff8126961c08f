import { execFile, spawn } from "node:child_process"
import { once as event } from "node:events"
import { existsSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from "node:fs"
import { dirname, join } from "node:path"
import { setImmediate } from "node:timers/promises"
import { promisify } from "node:util"
import * as SqliteClient from "@effect/sql-sqlite-node/SqliteClient"
import { expect, it, onTestFinished } from "@effect/vitest"
import Database from "better-sqlite3"
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import { createNotifier } from "../../src/plain.ts"
import { openStore } from "../../src/store/open.ts"
import { MAX_PENDING } from "../../src/store/Store.ts"
import {
  acquire,
  directory,
  eventIds,
  offer,
  once,
  pending,
  repeating,
  row,
  script,
  sqlite,
  sqlitePath,
  until
} from "./fixtures.ts"

const execute = (filename: string, text: string) =>
  Effect.flatMap(SqliteClient.SqliteClient, (sql) => sql.unsafe(text)).pipe(
    Effect.provide(SqliteClient.layer({ filename }))
  )

const commitOne = `store.commit({ replica: "old", number: 1, states: [], shed: [], offers: [${JSON.stringify({ envelope: once("e"), queues: ["t"] })}] })`

it.scopedLive("creates its directory and files for this user alone", () =>
  Effect.gen(function* () {
    const path = join(yield* directory, "new", "store.db")
    yield* offer(yield* sqlite(path), [once("e")])
    const modes = [dirname(path), path, `${path}-wal`, `${path}-replicas`].map((each) => statSync(each).mode & 0o777)
    expect(modes).toEqual([0o700, 0o600, 0o600, 0o700])
  })
)

it.scopedLive.each(["x", "a note that is not a database\n".repeat(99)])(
  "leaves another sort of file alone (%#)",
  (text) =>
    Effect.gen(function* () {
      const path = yield* sqlitePath
      writeFileSync(path, text)
      const error = yield* Effect.flip(sqlite(path))
      expect([error.reason, error.message]).toEqual(["not_a_store", expect.stringContaining(path)])
      expect(readFileSync(path, "utf8")).toBe(text)
    })
)

it.scopedLive("says so when the path is a directory", () =>
  Effect.gen(function* () {
    expect((yield* Effect.flip(sqlite(yield* directory))).message).toContain("cannot be opened as a file")
  })
)

it.scopedLive.each([
  ["was never built", "MODULE_NOT_FOUND"],
  ["was built for another Node", "ERR_DLOPEN_FAILED"]
])("says how to mend a driver that %s", ([, code]) =>
  Effect.gen(function* () {
    const home = yield* directory
    const preload = join(home, "preload.cjs")
    const refuse = `() => { throw Object.assign(new Error("no addon"), { code: "${code}" }) }`
    writeFileSync(preload, `require.extensions[".node"] = ${refuse}`)
    const args = script({ kind: "sqlite", path: join(home, "store.db") }, "")
    const options = { env: { NODE_OPTIONS: `--require ${JSON.stringify(preload)}` }, timeout: 60_000 }
    const { stderr } = yield* Effect.promise(() => promisify(execFile)(process.execPath, args, options).catch((e) => e))
    expect(stderr).toContain("npm rebuild better-sqlite3")
  })
)

it.scopedLive("leaves a newer schema alone", () =>
  Effect.gen(function* () {
    const path = yield* sqlitePath
    yield* Effect.scoped(sqlite(path))
    yield* execute(path, "INSERT INTO tollbell_migrations VALUES (999)")
    const before = readFileSync(path)
    expect((yield* Effect.flip(sqlite(path))).reason).toBe("newer_schema")
    expect(readFileSync(path).equals(before)).toBe(true)
  })
)

it.scopedLive("shares its file with another process and a backup, and takes over soon after kill -9", () =>
  Effect.gen(function* () {
    const path = yield* sqlitePath
    const body = `yield* ${commitOne}; yield* store.acquire("old", ["t"]); console.log("ready"); process.stdin.resume()`
    const child = yield* Effect.acquireRelease(
      Effect.sync(() => spawn(process.execPath, script({ kind: "sqlite", path }, body))),
      (child) => Effect.sync(() => child.kill("SIGKILL"))
    )
    yield* Effect.promise(() => event(child.stdout, "data"))
    // So a takeover cannot come from a lease that has run out.
    yield* execute(path, "UPDATE tollbell_leases SET ends_at = 9e15")
    symlinkSync(path, `${path}.link`)
    const store = yield* sqlite(`${path}.link`)
    expect(yield* acquire(store, "new", ["t"])).toEqual([])
    yield* execute(path, `VACUUM INTO '${path}.backup'`)
    expect(yield* execute(`${path}.backup`, "SELECT event_id FROM tollbell_deliveries")).toEqual([{ event_id: "e" }])

    child.kill("SIGKILL")
    const held = yield* Effect.repeat(Effect.delay(acquire(store, "new", ["t"]), 50), {
      until: (rows) => rows.length > 0
    })
    expect(held).toMatchObject([{ holder: "new", epoch: 2 }])
    expect(eventIds(yield* pending(store))).toEqual(["e"])
  })
)

it.scopedLive("hears of another's commits, and is forgotten by it once closed", () =>
  Effect.gen(function* () {
    const path = yield* sqlitePath
    const [store] = yield* Effect.all([sqlite(path), sqlite(path), sqlite(path)], { concurrency: "unbounded" })
    let wakes = 0
    yield* store.onChange(() => wakes++)
    yield* Effect.scoped(
      Effect.gen(function* () {
        const other = yield* sqlite(path)
        yield* other.acquire("other", ["t"])
        yield* offer(other, [once("e")])
        yield* until(() => wakes > 0)
        expect((yield* store.sync("a", 0)).alive).toEqual(["a", "other"])
      })
    )
    expect((yield* store.sync("a", 0)).alive).toEqual(["a"])
    expect(readdirSync(`${path}-replicas`)).toEqual(["61", "61.new"])
  })
)

it.scopedLive("a replica's file is never seen unlocked, so nobody takes a starting replica for a dead one", () =>
  Effect.gen(function* () {
    const path = yield* sqlitePath
    const store = yield* sqlite(path)
    const lockAtFirstSight = (file: string) =>
      Effect.promise(async () => {
        while (!existsSync(file)) await setImmediate()
        const db = new Database(file, { timeout: 0 })
        onTestFinished(() => void db.close())
        expect(() => db.exec("BEGIN EXCLUSIVE; ROLLBACK")).toThrow("locked")
      })
    for (const replica of Arr.makeBy(20, (index) => `r${index}`)) {
      const file = join(`${path}-replicas`, Buffer.from(replica).toString("hex"))
      yield* Effect.all([store.sync(replica, 0), lockAtFirstSight(file)], { concurrency: 2 })
    }
  })
)

it.scopedLive("opened lazily, it makes no file until a write, and finds one that another makes", () =>
  Effect.gen(function* () {
    const path = join(yield* directory, "new", "store.db")
    const [reader, writer] = yield* Effect.replicateEffect(openStore({ kind: "sqlite", path }, { lazily: true }), 2)
    expect(yield* reader.settings).toEqual({ version: 0, values: new Map() })
    expect(yield* pending(writer)).toEqual([])
    expect(existsSync(dirname(path))).toBe(false)
    yield* Effect.all([offer(writer, [once("a")]), writer.writeSettings(0, new Map([["n", "v"]]))], { concurrency: 2 })
    expect(yield* reader.settingsVersion).toBe(1)
    expect(eventIds(yield* pending(reader))).toEqual(["a"])
  })
)

it.scopedLive("lets an idle process exit with the store open", () =>
  Effect.gen(function* () {
    const args = script({ kind: "sqlite", path: yield* sqlitePath }, `console.log((yield* ${commitOne}).runs[0].queue)`)
    const { stdout } = yield* Effect.promise(() => promisify(execFile)(process.execPath, args, { timeout: 60_000 }))
    expect(stdout).toBe("t\n")
  })
)

it.scopedLive("fails a call made after it has closed", () =>
  Effect.gen(function* () {
    const store = yield* Effect.scoped(sqlite(yield* sqlitePath))
    expect((yield* Effect.flip(store.settingsVersion)).message).toContain("is closed")
  })
)

it.scopedLive("drops repeating events, and only those, at a full target", () =>
  Effect.gen(function* () {
    const path = yield* sqlitePath
    const store = yield* sqlite(path)
    yield* execute(path, `INSERT INTO tollbell_queues (name, pending) VALUES ('t', ${MAX_PENDING - 1})`)
    yield* offer(store, [...Arr.replicate(repeating("r"), 3), once("o")], ["t", "u"])
    expect((yield* row(store))?.ledger).toMatchObject({ pending: MAX_PENDING + 1, dropped: 2 })
    expect((yield* row(store, "u"))?.ledger).toMatchObject({ pending: 4, dropped: 0 })
  })
)

it.scopedLive("a notifier's metric counts what a full target drops", () =>
  Effect.gen(function* () {
    const path = yield* sqlitePath
    const targets = [{ name: "full", url: "https://127.0.0.1:1/", allow_private_network: true }]
    const config = { notifications: { enabled: true, targets }, tollbell: { store: `sqlite:${path}` } }
    const notifier = yield* Effect.acquireRelease(
      Effect.promise(() => createNotifier({ config, log: () => {} })),
      ({ close }) => Effect.promise(close)
    )
    yield* Effect.promise(() => notifier.pause("full"))
    yield* execute(path, `UPDATE tollbell_queues SET pending = ${MAX_PENDING - 1} WHERE name LIKE 'full//%'`)
    for (const keys of [["a", "b"], ["c"]]) {
      for (const keyId of keys) notifier.rateLimited({ keyId, limitType: "rpm" })
      yield* Effect.promise(notifier.persisted)
    }
    expect(notifier.metrics()).toContain('notification_dropped_total{target="full"} 2\n')
  })
)

it.scopedLive.runIf(process.platform === "linux")("reports that it is full, and works again once there is room", () =>
  Effect.gen(function* () {
    const body = `
      const { execSync } = process.getBuiltinModule("node:child_process")
      const limit = (bytes) => execSync("prlimit --pid " + process.pid + " --fsize=" + bytes + ":")
      const offers = Array(200).fill(${JSON.stringify({ envelope: once("e"), queues: ["t"] })})
      const commit = (number) => store.commit({ replica: "a", number, states: [], shed: [], offers })
      const stored = Effect.map(store.sync("a", 0), ({ queues }) => queues[0].ledger.pending / 200)
      limit(1_000_000)
      let confirmed = 0
      const { reason } = yield* Effect.flip(Effect.forever(Effect.suspend(() => commit(confirmed + 1)).pipe(Effect.tap(() => confirmed++))))
      const whileFull = (yield* stored) - confirmed
      limit("unlimited")
      console.log(reason, whileFull, (yield* commit(confirmed + 1)).runs[0].count, (yield* stored) - confirmed)`
    const args = script({ kind: "sqlite", path: yield* sqlitePath }, body)
    const { stdout } = yield* Effect.promise(() => promisify(execFile)(process.execPath, args, { timeout: 60_000 }))
    expect(stdout).toBe("full 0 200 1\n")
  })
)
