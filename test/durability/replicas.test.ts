/** Replicas as real processes. How soon they take over and hear of a target is asserted on the test clock, elsewhere. */
import * as Arr from "effect/Array"
import { describe, it } from "vitest"
import { hasPostgres } from "../support/postgres.ts"
import { audit, crossing, factOf, noFaults, refusal, type Report, rotation, together } from "./facts.ts"
import { arrival } from "./Load.ts"
import { finalLedger, type Replica, until } from "./processes.ts"
import { after, openSite, type Settings, type Site } from "./site.ts"

const CONCURRENCY = 16

/** Each signs its requests with its place in the list. */
const startThree = ({ start }: Site, { target, ...settings }: Settings = {}) => {
  const own = (place: number) => ({ ...settings, target: { ...target, headers: { "x-sender": `${place}` } } })
  return Promise.all([start("serve", own(0)), start("serve", own(1)), start("plain", own(2))])
}

const tellAll = async (replica: Replica, reports: ReadonlyArray<Report>) => {
  for (const { signals } of Arr.chunksOf(reports, 50).map(together)) {
    let answer = "not asked"
    await until("a replica answers", async () => /^(confirmed|no answer)$/.test((answer = await replica.tell(signals))))
    if (answer === "no answer") return
  }
}

const thousand = Arr.makeBy(1000, (n) => together([crossing(`budget-${n}`), refusal(`busy-${n}`)]))

/** Twenty subjects with fifty events each, so that a takeover falls in the middle of every one. */
const ordered = Arr.makeBy(1000, (n) => together([rotation(`key-${n % 20}`, n), refusal(`busy-${n}`)]))

describe.runIf(hasPostgres("the replica tests")).concurrent("three replicas", () => {
  it.for(["SIGKILL", "SIGSTOP"] as const)(
    "take over in order after a %s to the one that delivers",
    async (signal, { expect, onTestFinished }) => {
      const site = await openSite(onTestFinished, "postgres")
      const { receiver } = site
      const replicas = await startThree(site, { target: { concurrency: CONCURRENCY } })
      const senders = () => receiver.requests.map(({ headers }) => Number(headers["x-sender"]))
      const { facts } = together(ordered)
      receiver.script(after(20))
      const told = Promise.all(replicas.map((replica) => tellAll(replica, ordered)))

      await receiver.received(200)
      const [holder] = senders()
      const [others, victims] = Arr.partition(replicas, (_, place) => place === holder)
      for (const { child } of victims) child.kill(signal)
      await until("another replica delivers", () => senders().some((sender) => sender !== holder))

      // It wakes with a queue of events that are no longer its own, while the new holder is sending them.
      const thawedAt = receiver.requests.length
      for (const { child } of victims) child.kill("SIGCONT")
      await told
      await arrival(receiver, facts)
      expect(audit(receiver.requests, facts).faults).toEqual(noFaults)
      const late = senders().filter((sender, index) => index >= thawedAt && sender === holder)
      expect(late.length).toBeLessThanOrEqual(CONCURRENCY)
      const server = replicas[holder === 0 ? 1 : 0]
      expect(await finalLedger(server, facts.length)).toMatchObject({ offered: facts.length, delivered: facts.length })
      if (signal === "SIGKILL") return

      expect(await Promise.all(others.map(({ stop }) => stop("SIGTERM")))).toEqual([0, 0])
      const last = rotation("key-0", 1000)
      for (const thawed of victims) await tellAll(thawed, [last])
      await arrival(receiver, last.facts)
      expect(receiver.requests.slice(-1).map(factOf)).toEqual(last.facts)
    }
  )

  it("that are told the same 1,000 crossings and refusals send each once", async ({ expect, onTestFinished }) => {
    const site = await openSite(onTestFinished, "postgres")
    const replicas = await startThree(site)
    const { facts } = together(thousand)
    await Promise.all(
      replicas.map((replica, place) => tellAll(replica, place === 1 ? thousand.toReversed() : thousand))
    )
    expect(await finalLedger(replicas[0], 3000)).toMatchObject({ offered: 3000, delivered: 3000 })
    expect(await Promise.all(replicas.map(({ stop }) => stop("SIGTERM")))).toEqual([0, 0, 0])
    expect(audit(site.receiver.requests, facts)).toEqual({ faults: noFaults, repeats: 0 })
    expect(site.receiver.requests).toHaveLength(3000)
  })
})

describe.runIf(hasPostgres("the stored target test"))("a stored target", () => {
  it("reaches every replica, also where nothing was on", async ({ expect, onTestFinished }) => {
    const site = await openSite(onTestFinished, "postgres")
    const replicas = await startThree(site, { notifications: { enabled: false, targets: [] } })
    expect(await replicas[1].tell(refusal("early").signals)).toBe("409 disabled")

    const target = { url: site.receiver.url, format: "standard", allow_http: true, keys: ["*"] }
    expect((await replicas[0].request("PUT", "/admin/targets/app", target)).ok).toBe(true)
    const hasSpoken = (place: number) => site.receiver.requests.some((got) => factOf(got).includes(`replica-${place}`))
    await Promise.all(
      replicas.map(async ({ tell }, place) => {
        const { signals } = refusal(`replica-${place}`)
        await until(`replica ${place} knows the target`, async () => {
          await tell(signals)
          return hasSpoken(place)
        })
      })
    )
    expect(site.receiver.requests).toHaveLength(3)
  })
})
