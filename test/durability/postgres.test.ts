/** PostgreSQL as it is run: with a standby, read-only for a spell, and behind a pooler. */
import * as Arr from "effect/Array"
import { describe, it } from "vitest"
import { hasPooler, hasPostgres, query, startPooler, startPostgres } from "../support/postgres.ts"
import { audit, crossing, noFaults, type Report, rotation, together } from "./facts.ts"
import { arrival } from "./Load.ts"
import { finalLedger, get, type Replica, until } from "./processes.ts"
import { type Defer, openSite } from "./site.ts"

const privateServer = async (defer: Defer) => {
  const server = await startPostgres({ fsync: false })
  defer(server.destroy)
  return server
}

const siteAt = (defer: Defer, url: string) => openSite(defer, "postgres", async () => ({ url, drop: async () => {} }))

const confirm = async (replica: Replica, reports: ReadonlyArray<Report>) => {
  for (const { signals } of reports)
    await until("it is confirmed", async () => (await replica.tell(signals)) === "confirmed")
}

const rotations = (prefix: string, count: number) => Arr.makeBy(count, (n) => rotation(`${prefix}-${n}`, 1))

describe.runIf(hasPostgres("the tests of PostgreSQL as it is run", "server"))("PostgreSQL", () => {
  it.for([500, 204])(
    "a standby that missed five commits takes over while the receiver answers %i",
    async (status, { expect, onTestFinished }) => {
      const server = await privateServer(onTestFinished)
      const { receiver, start } = await siteAt(onTestFinished, server.url)
      const replica = await start("serve", { target: { retry: { initial_delay: "50ms", max_delay: "200ms" } } })
      const standby = await server.standby()
      await confirm(replica, rotations("kept", 1))
      await finalLedger(replica, 1)
      await standby.fallBehind()
      receiver.script(status)
      await confirm(replica, rotations("lost", 5))
      await receiver.received(6)

      await standby.takeOver()
      const { facts } = together(rotations("new", 8))
      await confirm(replica, rotations("new", 8))
      const from = status === 204 ? 0 : receiver.requests.length
      receiver.script(204)
      await replica.request("POST", "/admin/targets/app/resume")
      expect(await finalLedger(replica, 9)).toMatchObject({ offered: 9, delivered: 9 })
      expect(audit(receiver.requests.slice(from), facts).faults).toEqual(noFaults)
      const { deliveries } = await get<{ deliveries: Array<object> }>(replica, "/admin/deliveries?state=delivered")
      expect(deliveries).toHaveLength(9)
    }
  )

  it("a target whose every commit was lost has nothing pending", async ({ expect, onTestFinished }) => {
    const server = await privateServer(onTestFinished)
    const { receiver, start } = await siteAt(onTestFinished, server.url)
    const replica = await start("serve")
    const standby = await server.standby()
    await standby.fallBehind()
    receiver.script(500)
    await confirm(replica, rotations("lost", 5))
    const ledger = async () => (await get<{ ledger: { pending: number } }>(replica, "/admin/targets/app")).ledger
    await until("they show as pending", async () => (await ledger()).pending === 5)
    await standby.takeOver()
    expect(await finalLedger(replica, 0)).toMatchObject({ offered: 0 })
  })

  it("commits go on by themselves after a read-only spell", async ({ expect, onTestFinished }) => {
    const server = await privateServer(onTestFinished)
    const { url } = await server.freshDatabase()
    const { receiver, start } = await siteAt(onTestFinished, url)
    const replica = await start("plain")
    const name = new URL(url).pathname.slice(1)
    // The sessions that start now stay read-only for as long as they last.
    await query(server.url, `ALTER DATABASE ${name} SET default_transaction_read_only = on`)
    await query(server.url, `SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '${name}'`)
    const { facts, signals } = crossing("k")
    expect(await replica.tell(signals)).toBe("StoreError unreachable")
    await until("the log gives the cause", () => replica.log().includes("PostgreSQL is read-only"))

    await query(server.url, `ALTER DATABASE ${name} RESET default_transaction_read_only`)
    await arrival(receiver, facts)
    expect(audit(receiver.requests, facts)).toEqual({ faults: noFaults, repeats: 0 })
  })

  it.runIf(hasPooler("the test behind PgBouncer"))(
    "behind PgBouncer in transaction mode, events arrive and no session is changed",
    async ({ expect, onTestFinished }) => {
      const pooler = await startPooler(await privateServer(onTestFinished))
      onTestFinished(pooler.drop)
      const { receiver, start } = await siteAt(onTestFinished, pooler.url)
      // The sleep makes two of these at once take both of the pooler's sessions.
      const session = `SELECT current_setting('enable_seqscan') AS seqscan, current_setting('statement_timeout') AS timeout,
        (SELECT count(*) FROM pg_prepared_statements) AS prepared, (SELECT count(*) FROM pg_listening_channels()) AS listens
        FROM pg_sleep(0.2)`
      const sessions = () => Promise.all([query(pooler.url, session), query(pooler.url, session)])
      const before = await sessions()

      const [server, gateway] = await Promise.all([start("serve"), start("plain")])
      const crossings = Arr.makeBy(20, (n) => crossing(`k-${n}`))
      await Promise.all([confirm(server, crossings), confirm(gateway, crossings)])
      expect(await finalLedger(server, 40)).toMatchObject({ offered: 40, delivered: 40 })
      expect(audit(receiver.requests, together(crossings).facts)).toEqual({ faults: noFaults, repeats: 0 })
      expect(await sessions()).toEqual(before)
    }
  )
})
