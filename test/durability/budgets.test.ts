/** The budget rules on real stores, through the plain API. Each report says when it was read, so none has to wait. */
import { describe, expect, it, onTestFinished } from "vitest"
import { createNotifier } from "../../src/plain.ts"
import { rows, stepsOf } from "../pipeline/budgetCases.ts"
import { hasPostgres } from "../support/postgres.ts"
import { openSite, type StoreKind } from "./site.ts"

const kinds: Array<StoreKind> = hasPostgres("the budget rules on PostgreSQL") ? ["sqlite", "postgres"] : ["sqlite"]

describe.each(kinds)("on %s", (kind) => {
  it("every case holds on two replicas, with a period and without, and can be listed, reset and erased", async () => {
    const { receiver, store } = await openSite(onTestFinished, kind)
    const cases = rows.flatMap(([name, script, events, thresholds = [50, 80, 95]]) =>
      [undefined, "2027-01"].map((period) => ({ id: `${name} ${period}`, script, events, thresholds, period }))
    )
    const targets = cases.map(({ id, thresholds }) => {
      return { name: id, url: receiver.url, allow_http: true, keys: [id], events: ["budget.*"], thresholds }
    })
    const config = { tollbell: { store }, notifications: { enabled: true, allowed_networks: ["127.0.0.0/8"], targets } }
    const replicas = [await createNotifier({ config }), await createNotifier({ config })] as const
    for (const { close } of replicas) onTestFinished(close)

    await Promise.all(
      cases.map(async ({ id, period, script }) => {
        let [at, turn] = [Date.now() - 3_600_000, 0]
        for (const step of stepsOf(script)) {
          if (typeof step === "number") at += step
          else {
            const replica = replicas[turn++ % 2 === 0 ? 0 : 1]
            replica[step.method]({ ...step, scope: "key", id, team: "acme", period, at })
            await replica.persisted()
          }
        }
      })
    )
    const [a, b] = replicas
    expect(await a.flush(60_000)).toBe(true)
    // Delivery is at least once: a busy machine can miss an answer, and then the same bytes come again.
    const bodies = () =>
      Array.from(new Set(receiver.requests.map(({ body }) => String(body))), (text) => JSON.parse(text))
    const heard = (id: string) =>
      bodies().flatMap(({ detail, event, subject }) => (subject.key_id === id ? (detail.threshold ?? event) : []))
    expect(cases.map(({ id }) => [id, heard(id)])).toEqual(cases.map(({ events, id }) => [id, events]))
    expect(new Set(bodies().map(({ id }) => id)).size).toBe(bodies().length)

    const subject = { scope: "key", id: "hovering 2027-01" } as const
    expect((await b.budgets({ subject: subject.id })).budgets).toMatchObject([
      { spent: 82, fired: [{ threshold: 50 }, { threshold: 80 }] }
    ])
    expect(await b.resetBudget(subject)).toBe(1)
    a.budgetSettled({ ...subject, team: "acme", spent: 83, limit: 100, period: "2027-01" })
    expect(await a.flush(60_000)).toBe(true)
    expect(heard(subject.id)).toEqual([50, 80, 50, 80])

    expect(await a.erase({ scope: "team", id: "acme" })).toEqual({
      budgets: cases.length,
      deliveries: bodies().length
    })
    expect([(await b.budgets()).budgets, (await b.explain(subject)).deliveries]).toEqual([[], []])
    await expect(a.erase({ id: "acme" } as never)).rejects.toThrow("The subject's scope must be one of")
  })
})
