import { configOf, keyId } from "../support/inProbe.ts"
import { inTurn, median, range } from "../support/numbers.ts"
import { daemon, freePort, probeArguments } from "../support/processes.ts"
import { atLeast, atMost, compared, type Section } from "../support/Section.ts"
import { startNginx, wrk } from "../support/servers.ts"

const KEYS = 100
const requests = range(KEYS).map((index) => ({ token: keyId(index), body: "" }))

export const gateway: Section = async ({ runs, size }) => {
  await using nginx = await startNginx()
  const configs = {
    down: configOf([{ url: `https://127.0.0.1:${await freePort()}/` }]),
    "hanging up": configOf([{ url: `${nginx.origin}/dead` }]),
    off: {}
  }

  const results = await inTurn(2 * runs, ["down", "hanging up", "off"], async (name) => {
    const port = await freePort()
    const input = { port, keyCount: KEYS, config: configs[name] }
    await using _gateway = await daemon(process.execPath, probeArguments("gateway", input), port)
    const load = (seconds: number, requests: Parameters<typeof wrk>[0]["requests"]) =>
      wrk({ url: `http://127.0.0.1:${port}/v1/completions`, seconds, connections: 16, requests, expect: "refused" })
    // A key's first refusal makes an event. A sixth of the keys in 10 s is the pace that a minute's cooldown allows.
    await load(size(10), requests.slice(0, KEYS / 3))
    const steady = await load(size(10), requests.slice(0, KEYS / 2))
    return { steady, burst: await load(size(5), requests) }
  })

  const rows = (pace: "steady" | "burst", name: "down" | "hanging up") => {
    const of = (name: keyof typeof configs, field: "rate" | "p99Ms") =>
      median(results(name).map((result) => result[pace][field]))
    const off = (field: "rate" | "p99Ms"): [string, number] => ["notifications off", of("off", field)]
    return [
      compared(`Receiver ${name}, ${pace}: refusals`, of(name, "rate"), "a second", off("rate"), atLeast(0.97)),
      compared(`Receiver ${name}, ${pace}: their p99`, of(name, "p99Ms"), "ms", off("p99Ms"), atMost(1.05))
    ]
  }
  return {
    rows: (["down", "hanging up"] as const).flatMap((name) => [...rows("steady", name), ...rows("burst", name)])
  }
}
