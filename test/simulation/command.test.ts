import { spawnSync } from "node:child_process"
import { readdirSync, readFileSync } from "node:fs"
import { expect, test } from "vitest"
import { simulate } from "../../src/testing.ts"
import { shellBlocksOf } from "../cli/harness.ts"

const command = (...args: ReadonlyArray<string>) =>
  spawnSync("npm", ["run", "--silent", "simulate", "--", ...args], { encoding: "utf8", maxBuffer: 2 ** 28 })

const traceOf = (seed: number) => {
  const lines: Array<string> = []
  simulate(seed, { trace: (line) => lines.push(line) })
  return lines.join("\n")
}

test("a seed gives the same trace in another process, whatever ran before it", () => {
  const { status, stdout } = command("--seed", "1", "--runs", "8", "--trace")
  const traces = [8, 7, 6, 5, 4, 3, 2, 1].map(traceOf).toReversed()
  expect(status).toBe(0)
  expect(stdout.slice(0, stdout.indexOf("\n8 of 8 passed"))).toBe(traces.join("\n"))
  expect(new Set(traces).size).toBe(8)
  expect(stdout).toContain("store commit")
})

test("the manual's commands run", () => {
  const commands = shellBlocksOf("docs/testing.md").replace(/--runs \d+/, "--runs 2")
  const { status, stdout } = spawnSync("sh", ["-ec", commands], { encoding: "utf8", maxBuffer: 2 ** 28 })
  expect([status, stdout.match(/^\d+ of \d+ passed/gm)]).toEqual([0, ["2 of 2 passed", "1 of 1 passed"]])
})

test("tracing does not change a run", () => {
  for (const seed of [1, 2, 3, 4]) expect(simulate(seed, { trace: () => {} })).toEqual(simulate(seed))
})

test("a bad argument is named", () => {
  const { status, stderr } = command("--seed", "1", "--runs", "many")
  expect(status).toBe(2)
  expect(stderr).toContain("--runs needs a whole number, 1 or more.")
  expect(() => simulate(1.5)).toThrow("The seed must be a whole number")
})

test("the checker imports nothing but itself and node:crypto", () => {
  const directory = new URL("../../src/testing/checker/", import.meta.url)
  const sources = readdirSync(directory).map((name) => readFileSync(new URL(name, directory), "utf8"))
  const imported = sources.flatMap((source) =>
    Array.from(source.matchAll(/\b(?:from|import) ?\(?"(.+?)"/g), ([, path]) => path)
  )
  expect(new Set(imported.filter((path) => !path?.startsWith("./")))).toEqual(new Set(["node:crypto"]))
})
