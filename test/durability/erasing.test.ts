/** An erased team is gone from the database, and on SQLite from its files. */
import { readFileSync } from "node:fs"
import { join } from "node:path"
import { it } from "vitest"
import { createNotifier } from "../../src/plain.ts"
import { hasPostgres } from "../support/postgres.ts"
import { openSite } from "./site.ts"

const kinds = ["memory", "sqlite", ...(hasPostgres("erasing") ? (["postgres"] as const) : [])] as const

it.for(kinds)("on %s, a team goes with its keys and its quota alerts", async (kind, { expect, onTestFinished }) => {
  const { config, directory } = await openSite(onTestFinished, kind === "postgres" ? kind : "sqlite")
  const settings = { alerts: { enabled: true }, target: { events: ["budget.*", "alert.*"] } }
  const notifier = await createNotifier({ config: config({ ...settings, ...(kind === "memory" && { store: kind }) }) })
  onTestFinished(notifier.close)
  const teams = ["erased-team", `erased-${"long".repeat(20)}`, "kept-team"]
  for (const team of teams) {
    notifier.budgetSettled({ scope: "key", id: `${team}-key`, team, spent: 60, limit: 100 })
    notifier.quotaObserved({ tenant: team, remainingPercent: 1 })
    notifier.quotaObserved({ tenant: team, actor: "agent", remainingPercent: 1 })
  }
  await notifier.flush()
  const everything = async () =>
    JSON.stringify([await notifier.alerts(), await notifier.deliveries(), await notifier.budgets()])

  for (const id of teams.slice(0, 2)) {
    notifier.quotaObserved({ tenant: id, remainingPercent: 1 })
    expect(await notifier.erase({ scope: "team", id })).toEqual({ budgets: 1, deliveries: 3 })
  }
  await notifier.flush()
  expect(await everything()).not.toContain("erased-")
  expect((await notifier.alerts()).active.map(({ tenant }) => tenant)).toEqual(["kept-team", "kept-team"])
  if (kind !== "sqlite") return
  const files = ["store.db", "store.db-wal"].map((name) => readFileSync(join(directory, name), "latin1")).join()
  expect([files.includes("kept-team"), files.includes("erased-")]).toEqual([true, false])
})
