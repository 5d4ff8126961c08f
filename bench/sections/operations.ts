import type * as ForecastCost from "../probes/forecastCost.ts"
import type * as LiteLlm from "../probes/liteLlm.ts"
import type * as Migration from "../probes/migration.ts"
import type * as Operations from "../probes/operations.ts"
import { configOf, keyId, millisecondsOf } from "../support/inProbe.ts"
import { inTurn, median, medians, show } from "../support/numbers.ts"
import { freePort, output, probe, scratchFile } from "../support/processes.ts"
import { atMost, type Goal, type Options, type Row, type Section } from "../support/Section.ts"
import { masterKey, serve } from "../support/serve.ts"
import { startNginx, withStore } from "../support/servers.ts"

const why = async (store: string) => {
  const port = await freePort()
  await using _server = await serve(configOf([]), store, port)
  const file = scratchFile("why.json", JSON.stringify({ tollbell: { port, master_key: masterKey } }))
  const ask = () => output(process.execPath, ["dist/cli/main.js", "why", keyId(700), "--config", file])
  await ask()
  return await millisecondsOf(ask)
}

/** At the usual size, and at ten times it. */
const onStore = (kind: "sqlite" | "postgres", url: string, size: Options["size"]) =>
  withStore(kind, async (store) => {
    const atSize = async (from: number, budgets: number) => {
      const calls = await probe<typeof Operations.measure>("operations", { store, masterKey, url, from, budgets })
      const records = Math.ceil((512 * budgets) / 100_000)
      const liteLlm = await withStore(kind, (store) =>
        probe<typeof LiteLlm.measure>("liteLlm", { store, masterKey, url, records })
      )
      const migration = await withStore(kind, (store) =>
        probe<typeof Migration.measure>("migration", { store, rows: budgets / 10 })
      )
      return {
        ...calls,
        why: await why(store),
        liteLlm: liteLlm.took,
        liteLlmStall: liteLlm.stall,
        migration: migration.took
      }
    }
    return { usual: await atSize(0, size(100_000)), large: await atSize(size(100_000), size(1_000_000)) }
  })

type Figures = Awaited<ReturnType<typeof onStore>>

export const operations: Section = async ({ runs, size }) => {
  await using nginx = await startNginx()
  const url = `${nginx.origin}/ok`
  const stores = ["sqlite", "postgres"] as const
  const results = await inTurn(runs, stores, (kind) => onStore(kind, url, size))
  const row = (measure: string, field: keyof Figures["usual"], goal?: Goal): Row => {
    const at = (stage: keyof Figures) => stores.map((kind) => median(results(kind).map((run) => run[stage][field])))
    const [large, usual] = [at("large"), at("usual")]
    return {
      measure,
      result: `${large.map(show).join("; ")} ms`,
      against: `at a tenth: ${usual.map(show).join("; ")}`,
      ratio: large.map((value, index) => (value / (usual[index] ?? NaN)).toFixed(1)).join("; "),
      goal: goal && `${goal.text} ms`,
      met: goal && large.every(goal.holds)
    }
  }
  const settle = (subjects: number) =>
    medians(runs, () => probe<typeof ForecastCost.measure>("forecastCost", { subjects, url }))
  const [few, many] = [await settle(size(5000)), await settle(size(50_000))]
  const forecast: Row = {
    measure: `A settle among ${show(size(50_000))}, with a forecast; with none`,
    result: `${show(many("forecast"))}; ${show(many("percent"))} ns`,
    against: `at a tenth: ${show(few("forecast"))}; ${show(few("percent"))}`
  }
  return {
    rows: [
      row("Budgets: the first page", "first"),
      row("Budgets: `subject`", "subject"),
      row("Budgets: `team`", "team"),
      row("Budgets: `scope`", "scope"),
      row("Budgets: `min_percent`", "percent"),
      row("Budgets: `search`, no match", "search", atMost(50)),
      row("Explain", "explain"),
      row("A team's history", "history"),
      row("Erase a team of 95 keys", "erase"),
      row("All nine, from Effect", "effect"),
      row("All nine, from the plain API", "plain"),
      row("`tollbell why`, whole process", "why"),
      row("Erase a team with a twentieth of the keys", "eraseLarge"),
      row("Portal: budgets", "portalBudgets"),
      row("Portal: deliveries", "portalDeliveries"),
      row("Portal: deliveries, when the link opens hardly any", "portalSparse"),
      row("Portal: a PUT and the list", "portalPut"),
      row("The longest stall of the event loop in these", "stall"),
      row(`LiteLLM: ${show(size(5120))} records of 20 KB`, "liteLlm"),
      row("The longest stall meanwhile", "liteLlmStall", atMost(50)),
      row(`Upgrade of ${show(size(100_000))} budgets and deliveries`, "migration"),
      forecast
    ]
  }
}
