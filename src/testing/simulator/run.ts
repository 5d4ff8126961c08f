/** One run: the storms, and then the healing, after which everything must drain. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { type BudgetFact, EVALUATION_MS, type Fact, type History } from "../checker/History.ts"
import { Loop } from "../Loop.ts"
import { command, perform, report } from "./actions.ts"
import { startBilling } from "./Billing.ts"
import { Cluster, statementOf } from "./Cluster.ts"
import { makeDatabase } from "./database.ts"
import type { Dice } from "./Dice.ts"
import { Gateway } from "./Gateway.ts"
import type { Plan } from "./plan.ts"
import type { Process, Replacements } from "./Process.ts"
import { sources } from "./workload.ts"
import type { World } from "./World.ts"

/** Longer than any backoff, `Retry-After` or shutdown that a plan can bring about. */
const PATIENCE_MS = 3 * 3_600_000
const LOOK_EVERY_MS = 10_000

export const makeWorld = (plan: Plan, dice: Dice, scope: Scope.Scope, trace?: (line: string) => void): World => {
  const loop = new Loop()
  const { setup, storeFaults } = plan
  const troubles = [...storeFaults]
  // oxfmt-ignore
  const history: History = {
    setup, troubles, lives: [], bookings: [], signals: [], requests: [], commands: [], changes: [], lost: [], purged: [],
    payments: [], defects: []
  }
  const store = setup.stored ? makeDatabase(loop, history, scope) : undefined
  const note =
    trace && ((who: string, line: string) => trace(`${(loop.now / 1000).toFixed(3).padStart(9)} ${who} ${line}`))
  return { loop, dice, plan, history, store, storeMishaps: new Set(), storedVersions: new Map(), note }
}

/** The truth about each budget once more, so that a budget which has been silenced shows. */
const lastBookings = ({ bookings, signals }: History, at: number): ReadonlyArray<BudgetFact> => {
  const latest = new Map(bookings.filter(({ isWrong }) => !isWrong).map((fact) => [fact.subject.id, fact]))
  return [...latest].map(([id, last], index) => {
    const wasRefused = signals.some(({ fact }) => fact.type === "budgetRefused" && fact.subject.id === id)
    const booking = (bookings.at(-1)?.booking ?? 0) + index + 1
    // Only a budget with a limit has refusals, and the last one brings out the count of the others.
    const limit = wasRefused && last.limit === Infinity ? Math.max(Math.ceil(last.spent), 0) + 20 : last.limit
    return {
      ...last,
      type: wasRefused ? "budgetRefused" : "budgetSettled",
      limit,
      booking,
      bookedAt: at,
      spent: Math.round(last.spent * 1e4 + 5) / 1e4,
      version: last.version === undefined ? undefined : 1000,
      topUpFor: undefined,
      isUntold: false
    }
  })
}

/** One more refusal of each subject brings out its `suppressed`, and good news resolves each alert. */
const lastFacts = (history: History, at: number): ReadonlyArray<Fact> => {
  const limited = history.signals.filter(({ fact }) => fact.type === "rateLimited")
  const bookings = lastBookings(history, at)
  history.bookings.push(...bookings)
  return [
    ...new Map(limited.map(({ fact }) => [fact.subject?.id, fact])).values(),
    ...bookings,
    ...sources.map((source): Fact => ({ type: "statusReported", source, isBad: false }))
  ]
}

const heal = (world: World, process: Process) => {
  const { history, loop, note } = world
  const { admin, life, notifier } = process
  const wait = (ms: number) => loop.runUntil(loop.now + ms)
  const result = <A>(effect: Effect.Effect<A, unknown>): A | undefined => {
    let outcome: { readonly value: A } | undefined
    process.call(Effect.map(effect, (value) => void (outcome = { value })))
    loop.runUntil(loop.now + PATIENCE_MS, () => outcome !== undefined)
    return outcome?.value
  }
  // It only looks, since a call could wake a pipeline that had wrongly gone to sleep.
  const drain = () => {
    const isPending = () => Object.values(notifier.unsafe.stats().targets).some(({ pending }) => pending > 0)
    const deadline = loop.now + PATIENCE_MS
    do wait(LOOK_EVERY_MS)
    while (isPending() && loop.now < deadline)
    return !isPending() && result(notifier.flush(LOOK_EVERY_MS)) === true
  }

  note?.("all", "healed")
  for (const { health, target } of result(admin.targets) ?? []) {
    if (health.pause) command(world, process, "resume", target.name)
  }
  process.call(notifier.persisted())
  wait(LOOK_EVERY_MS)
  for (const fact of lastFacts(history, loop.now)) report(world, process, fact, "persisted")
  wait(EVALUATION_MS)
  const flushed = drain()

  if (world.plan.hasBilling) history.balances = result(admin.budgets())?.budgets
  const [drained, replayedAt] = [statementOf(process), loop.now]
  note?.(life.name, "replay")
  result(notifier.replay())
  if (flushed) drain()
  history.ending = { by: life.name, flushed, drained, replayedAt, replayed: statementOf(process) }
}

export const run = (world: World, replacements: Replacements): void => {
  const { loop, note, plan } = world
  note?.("all", JSON.stringify({ ...plan, steps: plan.steps.length }))
  const cluster = new Cluster(world, replacements)
  world.gateway = new Gateway(world, (step) => perform(world, cluster, step))
  for (const step of plan.steps) loop.schedule(step.at, () => perform(world, cluster, step))
  if (plan.hasBilling) startBilling(world, cluster, world.dice.stream(95))
  loop.schedule(plan.scaleDownAt, () => cluster.shrink(1))
  loop.runUntil(plan.healedAt)

  const process = cluster.reach(0)
  if (process) heal(world, process)
  cluster.shrink(0)
  loop.runUntil(loop.now + PATIENCE_MS, () => !cluster.isClosing)
  if (cluster.isClosing) world.history.defects.push("A process never finished closing")
  // Time for anything that outlived its process to show itself.
  loop.runUntil(loop.now + LOOK_EVERY_MS)
}
