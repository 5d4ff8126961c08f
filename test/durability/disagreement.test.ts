import * as Arr from "effect/Array"
import { it } from "vitest"
import { hasPostgres } from "../support/postgres.ts"
import { factOf, rotation } from "./facts.ts"
import { arrival } from "./Load.ts"
import { until } from "./processes.ts"
import { openSite, type StoreKind } from "./site.ts"

const kinds: ReadonlyArray<StoreKind> = hasPostgres("two deployments on one database")
  ? ["sqlite", "postgres"]
  : ["sqlite"]

it.concurrent.for(kinds)(
  "staging and production share %s and a target's name, and each event goes to its own path",
  async (kind, { expect, onTestFinished }) => {
    const { receiver, start } = await openSite(onTestFinished, kind)
    const places = ["staging", "prod"]
    const reportsOf = (place: string) => Arr.makeBy(5, (n) => rotation(`${place}-${n}`, n))
    const factsOf = (place: string) => reportsOf(place).flatMap(({ facts }) => facts)
    const deployments = await Promise.all(
      places.map(async (place) => ({
        place,
        replica: await start("plain", { target: { url: new URL(`/${place}`, receiver.url).href } })
      }))
    )
    await Promise.all(
      deployments.map(async ({ place, replica }) => {
        for (const { signals } of reportsOf(place)) expect(await replica.tell(signals)).toBe("confirmed")
      })
    )
    await arrival(receiver, places.flatMap(factsOf))
    for (const place of places) {
      const arrived = receiver.requests.filter(({ path }) => path === `/${place}`).map(factOf)
      expect(new Set(arrived)).toEqual(new Set(factsOf(place)))
    }
  }
)

it.concurrent.for(kinds)(
  "on %s, production sends none of staging's backlog while staging restarts",
  async (kind, { expect, onTestFinished }) => {
    const { receiver, start } = await openSite(onTestFinished, kind)
    const at = (place: string) => start("plain", { target: { url: new URL(`/${place}`, receiver.url).href } })
    const pathsOf = (facts: ReadonlyArray<string>) =>
      receiver.requests.filter((each) => facts.includes(factOf(each))).map(({ path }) => path)
    const [left, own] = [rotation("staging", 0), rotation("prod", 0)]
    const [staging, production] = await Promise.all([at("staging"), at("prod")])

    receiver.script(503)
    expect(await staging.tell(left.signals)).toBe("confirmed")
    await arrival(receiver, left.facts)
    await staging.stop("SIGTERM")
    receiver.script(204)
    const refused = pathsOf(left.facts).length
    // Production has judged the earlier event by the time that it sends this one.
    expect(await production.tell(own.signals)).toBe("confirmed")
    await arrival(receiver, own.facts)
    await at("staging")
    await until("staging's event is sent again", () => pathsOf(left.facts).length > refused, 30_000)
    expect([new Set(pathsOf(left.facts)), pathsOf(own.facts)]).toEqual([new Set(["/staging"]), ["/prod"]])
  }
)
