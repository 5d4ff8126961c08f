/**
 * What an operator's and a tenant's calls take, in milliseconds, among many budgets. A team has 100 keys, one budget in
 * ten has a delivery, and each filter matches few budgets, which is the hard case.
 */
import assert from "node:assert/strict"
import { monitorEventLoopDelay } from "node:perf_hooks"
import * as Effect from "effect/Effect"
import * as Record from "effect/Record"
import { type BudgetQuery, Store } from "tollbell"
import { createNotifier } from "tollbell/plain"
import { execute, withNumbers } from "../support/execute.ts"
import { startNotifier } from "../support/inEffect.ts"
import { answer, configOf, keyId, millisecondsOf } from "../support/inProbe.ts"
import { inTurn, median, range } from "../support/numbers.ts"

const REPEATS = 3
const TARGET = "acme/hook"
/** One key in twenty is of this team, whatever the size. */
const LARGE_TEAM = "large"

interface Input {
  readonly store: string
  readonly masterKey: string
  readonly url: string
  /** How many budgets an earlier run has left in the store. */
  readonly from: number
  readonly budgets: number
}

type Running = Awaited<ReturnType<typeof startNotifier>>

const teamOf = (index: number) => (index % 20 === 1 ? LARGE_TEAM : `team-${Math.floor(index / 100)}`)

/** A budget and its event are made by a signal, and the others are copies of their rows. */
const fill = async ({ admin, notifier, run }: Running, { budgets, from, store }: Input) => {
  const model = { scope: "key", id: "KEY#", team: "TEAM#", limit: 100, period: "2027-01" } as const
  notifier.unsafe.budgetSettled({ ...model, spent: 10 })
  // Reading writes the reports that could wait.
  await run(admin.budgets())
  const team = `CASE WHEN n % 20 = 1 THEN '${LARGE_TEAM}' ELSE 'team-' || (n / 100) END`
  await execute(
    store,
    `${withNumbers(from, budgets - 1)} INSERT INTO tollbell_detector_states
    SELECT replace(label, 'KEY#', 'key-' || n), version, expires_at, watched, long_key, scope, 'key-' || n, ${team},
      percent, replace(replace(value, 'KEY#', 'key-' || n), 'TEAM#', ${team}), 'key-' || n
    FROM tollbell_detector_states CROSS JOIN numbers WHERE subject = 'KEY#'`
  )

  await run(admin.ingest([{ type: "budgetSettled", signal: { ...model, spent: 60 } }]))
  const [delivery] = await run(admin.deliveries({ subject: model.id }, { limit: 1 }))
  assert(delivery && "unit" in delivery.event)
  const { event } = delivery
  for (let first = from; first < budgets; first += 50_000) {
    const offers = range(Math.min(50_000, budgets - first) / 10).map((step) => {
      const index = first + 10 * step
      const about = { scope: "key", id: keyId(index), team: teamOf(index) } as const
      return { envelope: { event: { ...event, id: `evt_${index}`, subject: about }, about }, queues: [TARGET] }
    })
    const batch = { replica: "fill", number: first + 1, states: [], offers, shed: [] }
    await run(Effect.flatMap(Store, ({ commit }) => commit(batch)))
  }
  await run(admin.erase(model))
  notifier.unsafe.budgetSettled({ scope: "user", id: "user-1", spent: 1, limit: 100 })
  notifier.unsafe.budgetSettled({ scope: "key", id: "nearly-spent", team: "team-7", spent: 99, limit: 100 })
  await run(admin.budgets())
}

export const measure = async (input: Input) => {
  const { budgets, from, masterKey, store, url } = input
  const portal = { allowed_networks: ["127.0.0.0/8"] }
  const config = { ...configOf([]), tollbell: { store, master_key: masterKey, portal } }
  const plain = await createNotifier({ config, log: () => {} })
  const call = async (token: string, route: string, body?: object) => {
    const [method, path] = route.split(" ")
    const request = { method, headers: { authorization: `Bearer ${token}` }, body: JSON.stringify(body) }
    const response = await plain.handler(new Request(`http://localhost${path}`, request))
    assert(response.ok, `${route} answers ${response.status}`)
    return JSON.parse(await response.text())
  }
  const linkTo = (more: ReadonlyArray<string>) =>
    plain.portalLink({ tenant: "acme", teams: ["team-7", "TEAM#", ...more] })
  // The target's history is nearly all of other teams. The wide link has those of its latest deliveries, as is usual.
  const { token } = await linkTo([])
  const wide = await linkTo(range(20).map((back) => teamOf(budgets - 100 * (back + 1))))
  await call(token, "PUT /portal/targets/hook", { url })
  await plain.pause(TARGET)
  const running = await startNotifier(config)
  const { admin, run } = running
  await fill(running, input)

  const stalls = monitorEventLoopDelay({ resolution: 1 })
  stalls.enable()
  const timed = async (work: (turn: number) => Promise<boolean>) => {
    let turn = 0
    const checked = async () => assert(await work(turn++), String(work))
    return median((await inTurn(REPEATS, ["call"], () => millisecondsOf(checked)))("call"))
  }
  const list = (query: BudgetQuery, length: number) => {
    const words = Object.entries(query).map(([key, value]) => `${key.replace("P", "_p")}=${value}`)
    return {
      effect: async () => (await run(admin.budgets(query))).budgets.length === length,
      plain: async () => (await plain.budgets(query)).budgets.length === length,
      http: async () => (await call(masterKey, `GET /admin/budgets?${words.join("&")}`)).budgets.length === length
    }
  }
  const subject = { scope: "key", id: keyId(700) } as const
  /** Each call erases a team of its own, among those that this run has added. */
  const teamFor = (turn: number) => ({ scope: "team", id: `team-${from / 100 + 10 + turn}` }) as const
  const calls = {
    first: list({}, 100),
    subject: list({ subject: subject.id }, 1),
    team: list({ team: "team-8" }, 95),
    scope: list({ scope: "user" }, 1),
    percent: list({ minPercent: 90 }, 1),
    search: list({ search: "nobody" }, 0),
    explain: {
      effect: async () => (await run(admin.explain(subject))).deliveries.length === 1,
      plain: async () => (await plain.explain(subject)).deliveries.length === 1,
      http: async () => (await call(masterKey, `GET /admin/subjects/key/${subject.id}`)).deliveries.length === 1
    },
    history: {
      effect: async () => (await run(admin.deliveries({ team: "team-8" }, { limit: 100 }))).length === 10,
      plain: async () => (await plain.deliveries({ team: "team-8" })).length === 10,
      http: async () => (await call(masterKey, "GET /admin/deliveries?team=team-8")).deliveries.length === 10
    },
    erase: {
      effect: async (turn: number) => (await run(admin.erase(teamFor(turn)))).budgets === 95,
      plain: async (turn: number) => (await plain.erase(teamFor(REPEATS + turn))).budgets === 95,
      http: async (turn: number) =>
        (await call(masterKey, `DELETE /admin/subjects/team/${teamFor(2 * REPEATS + turn).id}`)).budgets === 95
    }
  }
  const through = async (way: "effect" | "plain" | "http") => {
    const times = Record.map(calls, () => 0)
    for (const name of Record.keys(calls)) times[name] = await timed(calls[name][way])
    return times
  }
  const deliveriesOf = async (link: string) => (await call(link, "GET /portal/deliveries")).deliveries
  const sum = (times: Record<string, number>) => Object.values(times).reduce((all, each) => all + each)

  return {
    effect: sum(await through("effect")),
    plain: sum(await through("plain")),
    ...(await through("http")),
    portalBudgets: await timed(async () => (await call(token, "GET /portal/budgets")).budgets.length === 96),
    portalDeliveries: await timed(async () => (await deliveriesOf(wide.token)).length > 10),
    portalSparse: await timed(async () => (await deliveriesOf(token)).length > 0),
    portalPut: await timed(async (turn) => {
      await call(token, "PUT /portal/targets/hook", { url, thresholds: [50, 60 + turn] })
      return (await call(token, "GET /portal/targets")).targets.length === 1
    }),
    eraseLarge: await millisecondsOf(async () =>
      assert.equal((await plain.erase({ scope: "team", id: LARGE_TEAM })).budgets, (budgets - from) / 20)
    ),
    stall: stalls.max / 1e6
  }
}

await answer(measure)
