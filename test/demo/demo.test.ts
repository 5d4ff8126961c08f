import { expect, it } from "vitest"
import { workspace } from "../cli/harness.ts"
import { caller } from "../server/harness.ts"

it("tells its story, and ends by itself", async () => {
  const { code, stderr, stdout } = await workspace().run("demo")
  expect({ code, stderr }).toEqual({ code: 0, stderr: "" })
  const [, topUp, outage, flood, ledger] = stdout.split(/^(?:\d\. |The ledger)/m)

  expect(topUp).toMatch(/\$8 of \$10.*acme reached 80%, \$2 left.*topped up acme to \$15.*\$11 of \$15/s)
  expect(outage).toMatch(/503 for (evt_\w+).*retrying.*503 for \1.*verified \1.*topped up acme to \$20/s)
  expect(flood).toContain("crawler: 5 served, 45 refused")
  // On a slow machine the flood outlasts a cooldown, but its webhooks still account for every refusal.
  const told = Array.from(
    flood.matchAll(/crawler is over 5 rpm(?:, and was refused (\d+) more times)?/g),
    ([, suppressed = 0]) => 1 + Number(suppressed)
  )
  expect(told.reduce((sum, refusals) => sum + refusals)).toBe(46)
  const sent = 2 + told.length
  expect(ledger).toContain(`${sent} offered = ${sent} delivered + 0 dead + 0 dropped + 0 abandoned + 0 pending`)
  expect(ledger).toContain("acme started with $10: 15 served, 0 refused")
  expect(ledger).toContain("`tollbell demo --stay`")
  expect(stdout).not.toContain("\u001b")
})

it("stops cleanly on Ctrl-C, also in the middle of a retry", async () => {
  const demo = workspace().start("demo")
  await demo.said(/503/)
  const { code, stderr, stdout } = await demo.stop("SIGINT")
  expect({ code, stderr }).toEqual({ code: 0, stderr: "" })
  expect(stdout).not.toContain("The ledger")
})

it("ends by offering the console and the portal, which show what happened", async () => {
  const demo = workspace().start("demo --stay")
  await demo.said(/Ctrl-C stops/)
  const [origin, token] = (await demo.said(/http\S+#token=\S+/)).split("/portal/#token=")
  const operator = caller(origin, await demo.said(/master key (\w+)/))
  expect((await operator("GET /admin/targets")).json.targets).toMatchObject([{ name: "billing" }])
  expect((await caller(origin, token)("GET /portal/budgets")).json.budgets).toMatchObject([{ id: "acme", spent: 15 }])
  expect(await demo.stop("SIGINT")).toMatchObject({ code: 0, stderr: "" })
})
