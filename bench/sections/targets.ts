import type * as FanOut from "../probes/fanOut.ts"
import type * as Routing from "../probes/routing.ts"
import type * as Targets from "../probes/targets.ts"
import { medians, show } from "../support/numbers.ts"
import { probe } from "../support/processes.ts"
import { atMost, compared, figure, type Section } from "../support/Section.ts"
import { startNginx } from "../support/servers.ts"

export const targets: Section = async ({ runs, size }) => {
  await using nginx = await startNginx()
  const input = { targets: size(10_000), url: `${nginx.origin}/ok` }
  const routing = await medians(runs, () => probe<typeof Routing.measure>("routing", input))
  const cost = await medians(runs, () => probe<typeof Targets.measure>("targets", input))
  const crowd = { ...input, targets: size(1000) }
  const fanOut = await medians(runs, () => probe<typeof FanOut.measure>("fanOut", crowd))
  const many = `${show(input.targets)} targets`
  const routed = (name: string, keys: "hot" | "spread") =>
    compared(name, routing(`${keys}Many`), "ns", ["one target", routing(`${keys}One`)], atMost(1.5))
  return {
    rows: [
      routed(`An event among ${many}, one key`, "hot"),
      routed(`An event among ${many}, every key in turn`, "spread"),
      figure(`One event for ${show(crowd.targets)} unconnected targets`, fanOut("took"), "ms"),
      figure("The longest stall of the event loop meanwhile", fanOut("stall"), "ms"),
      figure("An idle target", cost("bytes") / 1000, "KB", atMost(20)),
      { ...figure(`CPU of ${many}, idle`, cost("idleMany"), "ms/s"), against: `one target: ${show(cost("idleOne"))}` },
      figure(`Reload that adds ${many}`, cost("add"), "ms"),
      figure("Reload that changes none of them", cost("same"), "ms"),
      figure("Reload that changes one", cost("one"), "ms"),
      figure("Reload that changes all", cost("all"), "ms"),
      figure("Closing them", cost("close"), "ms")
    ]
  }
}
