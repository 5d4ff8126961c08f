import { readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { inspect } from "node:util"
import * as SqliteClient from "@effect/sql-sqlite-node/SqliteClient"
import * as Effect from "effect/Effect"
import { describe, expect, it } from "vitest"
import { createNotifier } from "../../src/plain.ts"
import { hasPostgres, query } from "../support/postgres.ts"
import { audit, crossing, noFaults } from "./facts.ts"
import { node } from "./processes.ts"
import { openSite, type Site } from "./site.ts"

const withPostgres = hasPostgres("the tests of starting on PostgreSQL")

/** Starts on `store` by both ways in, and returns all that either said. */
const expectRefusal = async ({ config, launch, store: own }: Site, reason: string, words: string, store = own) => {
  const server = launch("serve", { store })
  const error = await createNotifier({ config: config({ store }) }).catch((thrown) => thrown)
  expect(error).toMatchObject({ _tag: "StoreError", reason, message: expect.stringContaining(words) })
  expect(await server.ended).toBe(1)
  expect(server.log()).toContain(error.message)
  expect(server.log()).not.toMatch(/^\s+at /m)
  return inspect(error, { depth: null, showHidden: true }) + server.log()
}

const createStore = async ({ config }: Site) => (await createNotifier({ config: config() })).close()

describe.concurrent("on SQLite", () => {
  it("a file that is not a database is named, and left alone", async ({ onTestFinished }) => {
    const site = await openSite(onTestFinished, "sqlite")
    const [path, text] = [join(site.directory, "store.db"), "The minutes of the last meeting.\n".repeat(200)]
    writeFileSync(path, text)
    await expectRefusal(site, "not_a_store", `${path} is not a SQLite database`)
    expect(readFileSync(path, "utf8")).toBe(text)
  })

  it("a newer schema is left alone", async ({ onTestFinished }) => {
    const site = await openSite(onTestFinished, "sqlite")
    const filename = join(site.directory, "store.db")
    await createStore(site)
    await Effect.flatMap(SqliteClient.SqliteClient, (sql) => sql`INSERT INTO tollbell_migrations VALUES (999)`).pipe(
      Effect.provide(SqliteClient.layer({ filename })),
      Effect.runPromise
    )
    const before = readFileSync(filename)
    await expectRefusal(site, "newer_schema", "upgrade Tollbell")
    expect(readFileSync(filename).equals(before)).toBe(true)
  })

  it("a file that cannot be made is explained, with both mends", async ({ onTestFinished }) => {
    const site = await openSite(onTestFinished, "sqlite")
    writeFileSync(join(site.directory, "file"), "")
    const store = `sqlite:${join(site.directory, "file", "store.db")}`
    expect(await expectRefusal(site, "failed", "`sqlite:PATH` on a writable disk", store)).toContain("to `memory`")
  })
})

describe.runIf(withPostgres).concurrent("on PostgreSQL", () => {
  it("a newer schema is left alone", async ({ onTestFinished }) => {
    const site = await openSite(onTestFinished, "postgres")
    await createStore(site)
    await query(site.store, "INSERT INTO tollbell_migrations VALUES (999)")
    const everything = "SELECT schema_to_xml('public', true, false, '')"
    const before = await query(site.store, everything)
    await expectRefusal(site, "newer_schema", "upgrade Tollbell")
    expect(await query(site.store, everything)).toEqual(before)
  })

  it.for([
    ["user", "failed", "refused the user or the password"],
    ["database", "failed", "no database of that name"],
    ["port", "unreachable", "Nothing is listening"]
  ] as const)(
    "a URL with the wrong %s is explained without its password",
    async ([part, reason, words], { onTestFinished }) => {
      const site = await openSite(onTestFinished, "postgres")
      const url = new URL(site.store)
      url.password ||= "not-for-the-log"
      if (part === "user") url.username = "nobody"
      if (part === "database") url.pathname = "missing"
      if (part === "port") {
        url.host = new URL(site.receiver.url).host
        await site.receiver.close()
      }
      expect(await expectRefusal(site, reason, words, url.href)).not.toContain(url.password)
    }
  )
})

describe.concurrent("a plain notifier that is never closed", () => {
  it.for(["memory", "sqlite", ...(withPostgres ? ["postgres"] : [])])(
    "delivers, and then lets the process end, on %s",
    async (kind, { onTestFinished }) => {
      const site = await openSite(onTestFinished, kind === "postgres" ? kind : "sqlite")
      const config = site.config({ store: kind === "memory" ? kind : site.store, alerts: { enabled: true } })
      const { facts, signals } = crossing("k")
      const program = `
        import { createNotifier } from "tollbell/plain"
        const notifier = await createNotifier({ config: ${JSON.stringify(config)} })
        for (const { type, signal } of ${JSON.stringify(signals)}) notifier[type](signal)`
      const host = node(["--input-type=module", "-e", program])
      onTestFinished(async () => void (await host.stop("SIGKILL")))
      expect(await host.ended).toBe(0)
      expect(audit(site.receiver.requests, facts)).toEqual({ faults: noFaults, repeats: 0 })
    }
  )
})
