import Table from "cli-table3"
import * as Effect from "effect/Effect"
import type { Delivery, DeliveryPage } from "../server/wire/deliveries.ts"
import { type FilterInput, get, type ServerInput, wireFilter } from "./client.ts"
import { outcome } from "./outcome.ts"
import { harmless, printBlock, printJson, remark } from "./terminal.ts"

interface Input extends ServerInput {
  readonly filter: FilterInput
  readonly limit: number
  readonly before?: number
  readonly json: boolean
}

const toSeconds = (iso: string): string => iso.replace(/\.\d+Z$/, "Z")

const columns: Readonly<Record<string, (delivery: Delivery) => string>> = {
  ID: ({ id }) => String(id),
  OFFERED: ({ offered_at }) => toSeconds(offered_at),
  TARGET: ({ target }) => target,
  EVENT: ({ event }) => event,
  SUBJECT: ({ facts, subject }) => (subject ? `${subject.scope} ${subject.id}` : (facts.alert?.key ?? "-")),
  STATE: ({ state }) => state,
  ATTEMPTS: ({ attempt_count }) => String(attempt_count),
  LAST: ({ attempts }) => attempts.slice(-1).map(outcome)[0] ?? "-",
  NEXT: ({ next_attempt_at }) => toSeconds(next_attempt_at ?? "-")
}

const borders = ["top", "bottom"].flatMap((edge) => [edge, `${edge}-left`, `${edge}-mid`, `${edge}-right`])
const noBorders = Object.fromEntries(
  [...borders, "left", "left-mid", "mid", "mid-mid", "right", "right-mid"].map((part) => [part, ""])
)

const tableOf = (rows: ReadonlyArray<Delivery>): string => {
  const table = new Table({
    head: Object.keys(columns),
    chars: { ...noBorders, middle: "  " },
    style: { head: [], border: [], "padding-left": 0, "padding-right": 0 }
  })
  table.push(...rows.map((row) => Object.values(columns).map((cell) => harmless(cell(row)))))
  return table.toString().replace(/ +$/gm, "")
}

export const deliveries = ({ before, filter, json, limit, ...server }: Input): Effect.Effect<void, Error> =>
  Effect.gen(function* () {
    const query = new URLSearchParams()
    for (const [name, value] of Object.entries({ ...(yield* wireFilter(filter)), limit, before })) {
      if (value !== undefined) query.set(name, String(value))
    }
    const page = yield* get<DeliveryPage>(server, `admin/deliveries?${query}`, "deliveries")
    if (json) return yield* printJson(page)
    yield* page.deliveries.length === 0 ? remark("No delivery matches.") : printBlock(tableOf(page.deliveries))
    if (page.next !== null) yield* remark(`There are more: add --before ${page.next}`)
  })
