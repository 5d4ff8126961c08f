/** What gateways really do to a total, and the events that are right for it. */

/**
 * `60/100`, or `60` under the last limit, and `60v2` with a version. `!` is a refusal and `=` an adjustment. `·` is
 * 0.4 s and `…` a minute.
 */
export const stepsOf = (script: string) => {
  let limit = 100
  return script.split(" ").map((word) => {
    const [, sign, spent, newLimit, version] = /^([!=]?)(-?[\d.]+)(?:\/(-?[\d.]+))?(?:v(\d+))?$/.exec(word) ?? []
    limit = Number(newLimit ?? limit)
    const method = sign === "!" ? "budgetRefused" : sign === "=" ? "budgetAdjusted" : "budgetSettled"
    return spent === undefined
      ? word === "·"
        ? 400
        : 60_000
      : ({ method, spent: Number(spent), limit, version: version && Number(version) } as const)
  })
}

const OUT = "budget.exhausted"
export const five = { remaining: 5 }

export const rows: ReadonlyArray<[name: string, script: string, events: Array<unknown>, thresholds?: Array<unknown>]> =
  [
    ["a refund, then a smaller plan", "60/100 … 20 … 20/50 … 41 … 48", [50, 50, 80, 95]],
    ["an admin zeroes it", "100 !100 … 0 … 85 … 100 !100", [50, 80, 95, OUT, 50, 80, 95, OUT]],
    ["a smaller prepaid pack", "96/100 … 0/54 … 53", [50, 80, 95, 50, 80, 95]],
    ["one wrong total", "10000000 … 11 … 55 … 85", [50, 80, 95, 50, 80]],
    ["reordered", "0.40/1 · 0.55 · 0.43 · 0.60", [50]],
    ["reordered, by far", "0.70/1 · 0.10 · 0.75", [50]],
    ["hovering", "81 … 79 … 81 … 78 … 82", [50, 80]],
    ["just far enough back", "81 … 75.1 … 81 … 75 … 81", [50, 80, 80]],
    ["two points back at 100%", "100 … 98.1 … 100 … 98 … 100", [100, 100], [100]],
    ["a low level after a reset", "12 … 1 … 12", [10, 10], [10]],
    ["a slow replica after an adjustment", "55 · =1 · 58 … 2 … 55", [50, 50]],
    ["a level that was passed just before an adjustment", "45 · =1 · 52 … 2", [50]],
    ["spending on after a small refund", "45 · =44 · 96", [50, 80, 95]],
    ["a slow replica's refusal after a reset", "!100 · =0 · !100 … 2", [50, 80, 95, OUT]],
    ["a refusal with a lower total", "96 · !94", [50, 80, 95, OUT]],
    ["requests that do not fit, among those that do", "90 !90 … 91 !91 … 99 !99", [50, 80, OUT, 95]],
    ["a refusal that spending went on after", "!10 … 11 … 60 … !100", [OUT, 50, 80, 95, OUT]],
    ["a small credit", "96/100 … 96.2/101", [five], [five]],
    ["a real top-up", "96/100 … 106/110", [five, five], [five]],
    ["a quick dip after a top-up", "96/100 · =96/110 · 97/100 · 106/110", [five, five], [five]],
    ["the limit from two top-ups ago", "96/100 · 96/150 · 96/200 · 97/100 … 98/200", [five], [five]],
    ["a limit that comes back", "85/100 … 85/200 … 86/100", [50, 80, 50, 80]],
    ["a second suspension", "10/100 … !10/0 … 20/100 … !20/0", [OUT, OUT]],
    ["an amount spent", "24 … 25 … 26/200 … 0 … 30", [{ spent: 25 }, { spent: 25 }], [{ spent: 25 }]],
    ["an amount spent, with no limit for a while", "30 … 31/-1 … 32/100", [{ spent: 25 }], [{ spent: 25 }]],
    ["a reset while there is no limit", "30 … 31/-1 … 0 … 30/100", [{ spent: 25 }, { spent: 25 }], [{ spent: 25 }]],
    ["a refund that was read before a top-up", "96/100 · =96/125 · =95.9/100 … 97/125", [five], [five]],
    ["a top-up that is reported late", "96/100 · 121/125 · =96/125 … 122/125", [five, five], [five]],
    ["a refund into credit", "96/100 … =-3 … 96", [five, five], [five]],
    ["a reset just after a small raise", "96/100 … 120/120 · =0 · 119", [50], [50]],
    ["a straggler with a limit that was never seen", "96/125 · 95.9/100 · 121/125", [five], [five]],
    ["a soft budget", "24/-1 … 25 … 26 … =0 … 30", [{ spent: 25 }, { spent: 25 }], [{ spent: 25 }, 80, five]],
    ["versions, with no wait", "96v1 · =71v2 · 96v3 · =71v4 · 96v5", [five, five, five], [five]],
    ["a late top-up, with no further report", "96v1 · 97v3 … … =71v2", [five, five], [five]],
    ["a late refusal, with versions", "!100v1 · =0v3 … !100v2 … 1v4", [OUT], [{ spent: 500 }]],
    ["a refusal that overtook a top-up", "!100v1 · !100v3 … =75v2", [OUT, OUT], [{ spent: 500 }]],
    ["a late refund, with versions", "96v3 … =10v1 … 97v4", [five], [five]],
    ["a raise that overtook the spending before it", "96/100v1 99.5/102v4 … 99/100v2 =99/102v3", [five], [five]],
    ["the same after a quiet spell", `96/100v1 ${"… ".repeat(16)}99.5/102v4 … 99/100v2 =99/102v3`, [five], [five]],
    ["a late raise after a quiet spell", `96/100v1 ${"… ".repeat(16)}121/125v3 … =96/125v2`, [five, five], [five]],
    ["a version that is wrong", `10v999 · 96v1 ${"… ".repeat(16)}97v2`, [five], [five]],
    ["past the limit", "149 … 150 … 1000", [150, 1000], [150, 1000]]
  ]
