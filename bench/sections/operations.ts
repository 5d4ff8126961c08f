import type * as ForecastCost from "../probes/forecastCost.ts"
import type * as LiteLlm from "../probes/liteLlm.ts"
import type * as Migration from "../probes/migration.ts"
import type * as Operations from "../probes/operations.ts"
import { configOf, keyId, millisecondsOf } from "../support/inProbe.ts"
import { inTurn, median, medians, show } from "../support/numbers.ts"
import { freePort, output, probe, scratchFile } from "../support/processes.ts"
import { compared, type Options, type Row, type Section } from "../support/Section.ts"
import { masterKey, serve } from "../support/serve.ts"
import { withStore } from "../support/servers.ts"

/** Nothing is sent to it. */
const url = "https://127.0.0.1/unused"

const why = async (store: string) => {
  const port = await freePort()
  await using _server = await serve(configOf([]), store, port)
  const file = scratchFile("why.json", JSON.stringify({ tollbell: { port, master_key: masterKey } }))
  const ask = () => output(process.execPath, ["dist/cli/main.js", "why", keyId(700), "--config", file])
  await ask()
  return await millisecondsOf(ask)
}

/** At the usual size, and at ten times it. */
const onStore = (kind: "sqlite" | "postgres", size: Options["size"]) =>
  withStore(kind, async (store) => {
    const atSize = async (from: number, budgets: number) => {
      const calls = await probe<typeof Operations.measure>("operations", { store, masterKey, url, from, budgets })
      const records = Math.ceil((512 * budgets) / 100_000)
      const liteLlm = await probe<typeof LiteLlm.measure>("liteLlm", { store, masterKey, url, records })
      const migration = await withStore(kind, (store) =>
        probe<typeof Migration.measure>("migration", { store, rows: budgets / 10 })
      )
      const stall = Math.max(calls.stall, liteLlm.stall)
      return { ...calls, why: await why(store), liteLlm: liteLlm.took, stall, migration: migration.took }
    }
    return { usual: await atSize(0, size(100_000)), large: await atSize(size(100_000), size(1_000_000)) }
  })

type Figures = Awaited<ReturnType<typeof onStore>>

export const operations: Section = async ({ runs, size }) => {
  const stores = ["sqlite", "postgres"] as const
  const results = await inTurn(runs, stores, (kind) => onStore(kind, size))
  const row = (measure: string, field: keyof Figures["usual"]): Row => {
    const at = (stage: keyof Figures) => stores.map((kind) => median(results(kind).map((run) => run[stage][field])))
    const [large, usual] = [at("large"), at("usual")]
    return {
      measure,
      result: `${large.map(show).join("; ")} ms`,
      against: `at a tenth: ${usual.map(show).join("; ")}`,
      ratio: large.map((value, index) => (value / (usual[index] ?? NaN)).toFixed(1)).join("; ")
    }
  }
  const forecast = async (subjects: number) => {
    const cost = await medians(runs, () => probe<typeof ForecastCost.measure>("forecastCost", { subjects, url }))
    return compared(`A settle with a forecast, ${show(subjects)} budgets`, cost("forecast"), "ns", [
      "with none",
      cost("percent")
    ])
  }
  return {
    rows: [
      row("Budgets: the first page", "first"),
      row("Budgets: `subject`", "subject"),
      row("Budgets: `team`", "team"),
      row("Budgets: `scope`", "scope"),
      row("Budgets: `min_percent`", "percent"),
      row("Budgets: `search`, no match", "search"),
      row("Explain", "explain"),
      row("A team's history", "history"),
      row("Erase a team of 95 keys", "erase"),
      row("All nine, from Effect", "effect"),
      row("All nine, from the plain API", "plain"),
      row("`tollbell why`, whole process", "why"),
      row("Erase a team with a twentieth of the keys", "eraseLarge"),
      row("Portal: budgets", "portalBudgets"),
      row("Portal: deliveries", "portalDeliveries"),
      row("Portal: a PUT and the list", "portalPut"),
      row(`LiteLLM: ${show(size(5120))} records of 20 KB`, "liteLlm"),
      row("The longest stall of the event loop in these", "stall"),
      row(`Upgrade of ${show(size(100_000))} budgets and deliveries`, "migration"),
      await forecast(size(10_000)),
      await forecast(size(100_000))
    ]
  }
}
