/** The milliseconds that it takes to open a store of version 1, with as many budgets as delivered events. */
import assert from "node:assert/strict"
import { readFileSync, writeFileSync } from "node:fs"
import { gunzipSync } from "node:zlib"
import { MASTER_KEY } from "../../test/store/version1/scene.ts"
import { execute, withNumbers } from "../support/execute.ts"
import { startNotifier } from "../support/inEffect.ts"
import { answer, keyId } from "../support/inProbe.ts"

const fixture = (name: string) => gunzipSync(readFileSync(`test/store/version1/${name}.gz`))

export const measure = async ({ rows, store }: { rows: number; store: string }) => {
  if (store.startsWith("sqlite:")) writeFileSync(store.slice("sqlite:".length), fixture("sqlite.db"))
  else await execute(store, fixture("postgres.sql").toString())

  // Copies of the rows that version 1 wrote for the key "monthly".
  const copied = (column: string) => `replace(replace(${column}, 'monthly', 'key-' || n), 'acme', 'team-' || (n / 100))`
  for (const statement of [
    `INSERT INTO tollbell_memos SELECT ${copied("label")}, version, 9e15, watched_key, value
      FROM tollbell_memos CROSS JOIN numbers WHERE label = 'budget:["key","monthly","usd",""]'`,
    `INSERT INTO tollbell_deliveries
      SELECT n, n, offered_at, target, event, event_id || n, ${copied("subject")}, alert_topic, ${copied("notice")}
      FROM tollbell_deliveries CROSS JOIN numbers WHERE id = 1`,
    `INSERT INTO tollbell_progress SELECT n, finished_at, state, addressee, lane, topic, progress
      FROM tollbell_progress CROSS JOIN numbers WHERE delivery = 1`
  ]) {
    await execute(store, `${withNumbers(100, rows + 99)} ${statement}`)
  }
  await execute(store, `UPDATE tollbell_state SET last_id = ${rows + 99}`)

  const startedAt = performance.now()
  // It only reports, so that the events which the fixture has pending stay where they are.
  const { admin, run } = await startNotifier({ tollbell: { store, master_key: MASTER_KEY, deliver: false } })
  const took = performance.now() - startedAt
  assert.equal((await run(admin.budgets({ subject: keyId(rows) }))).budgets[0]?.team, `team-${Math.floor(rows / 100)}`)
  return { took }
}

await answer(measure)
