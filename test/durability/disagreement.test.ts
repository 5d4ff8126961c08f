import * as Arr from "effect/Array"
import { it } from "vitest"
import { hasPostgres } from "../support/postgres.ts"
import { factOf, rotation } from "./facts.ts"
import { arrival } from "./Load.ts"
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
