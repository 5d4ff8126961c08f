/** A process with `deliver: false`, and `tollbell serve` as its sender. */
import { describe, expect, it, onTestFinished } from "vitest"
import { createNotifier } from "../../src/plain.ts"
import { workspace } from "../cli/harness.ts"
import { eventsAt } from "../client/harness.ts"
import { caller, MASTER_KEY, patiently, testReceiver } from "../server/harness.ts"
import { hasPostgres } from "../support/postgres.ts"
import { openSite } from "./site.ts"

const kinds = hasPostgres("a process that only reports") ? (["sqlite", "postgres"] as const) : (["sqlite"] as const)

describe.each(kinds)("on %s", (kind) => {
  it("sends nothing itself, and serve sends it all, also what came before it", async () => {
    const { config, receiver, store } = await openSite(onTestFinished, kind)
    const logs: Array<string> = []
    const open = () =>
      createNotifier({
        config: { ...config(), tollbell: { store, deliver: false } },
        log: ({ level, message }) => level === "info" || logs.push(message)
      })
    const budget = { scope: "key", limit: 100, spent: 60 } as const

    const shortLived = await open()
    shortLived.budgetSettled({ ...budget, id: "early" })
    await shortLived.persisted()
    expect(await shortLived.flush(0)).toBe(false)
    // A process that delivers would drain here.
    await shortLived.close()
    expect(receiver.accepted()).toBe(0)

    const gateway = await open()
    onTestFinished(gateway.close)
    const { start, write } = workspace()
    write("t.json", config())
    const server = start("serve --config t.json --port 0", { TOLLBELL_MASTER_KEY: MASTER_KEY })
    const call = caller(await server.origin())
    const customer = await testReceiver()
    const body = { url: customer.url, allow_http: true, format: "standard", keys: ["late"], thresholds: [50] }
    expect((await call("PUT /admin/targets/customer", { body })).status).toBe(200)
    await expect.poll(() => Object.keys(gateway.stats().targets), patiently).toContain("customer")
    gateway.budgetSettled({ ...budget, id: "late" })
    expect(await gateway.flush(60_000)).toBe(true)
    const subjects = [receiver, customer].map((each) =>
      eventsAt(each)
        .map(({ data }) => data.subject.id)
        .toSorted()
    )
    expect(subjects).toEqual([["early", "late"], ["late"]])
    expect((await call("GET /admin/targets/app")).json.health.disputed).toBeFalsy()

    await server.stop()
    gateway.budgetSettled({ ...budget, id: "alone" })
    await gateway.persisted()
    expect(await gateway.flush(0)).toBe(false)
    await gateway.close()
    expect([receiver.requests.length, logs]).toEqual([2, []])
  })
})

it("is refused on memory, where no other process could send", async () => {
  const config = { notifications: { enabled: true }, tollbell: { store: "memory", deliver: false } }
  await expect(createNotifier({ config })).rejects.toThrow("tollbell.deliver: is false, but no other process")
})
