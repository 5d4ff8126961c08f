import type { measure } from "../probes/alerts.ts"
import { medians, show } from "../support/numbers.ts"
import { probe } from "../support/processes.ts"
import { figure, type Row, type Section, sideBySide } from "../support/Section.ts"
import { storeNames, withStore } from "../support/servers.ts"

export const alerts: Section = async ({ runs, size }) => {
  const rows: Array<Row> = []
  for (const kind of ["memory", "sqlite"] as const) {
    for (const workers of [10, size(10_000)]) {
      const took = await medians(runs, () =>
        withStore(kind, (store) => probe<typeof measure>("alerts", { store, workers }))
      )
      const name = `${storeNames[kind]}, ${show(workers)} workers`
      rows.push(
        figure(`${name}: one report`, took("report"), "ms"),
        figure(`${name}: evaluation, all well`, took("healthy"), "ms"),
        figure(`${name}: evaluation, all begin to fire`, took("firing"), "ms")
      )
    }
  }
  return { rows: sideBySide(rows) }
}
