import { Ajv } from "ajv"
import * as Either from "effect/Either"
import * as fc from "effect/FastCheck"
import * as JSONSchema from "effect/JSONSchema"
import { snakeToCamel } from "effect/String"
import { describe, expect, it } from "vitest"
import { misses } from "../../src/events/fields.ts"
import { readSignal, takeFaults } from "../../src/events/readSignal.ts"
import { jsonText } from "../../src/server/json.ts"
import { readSignals } from "../../src/server/signals.ts"
import { Signal } from "../../src/server/wire/signals.ts"

const seeded = { seed: 8470, numRuns: 3000 }

const budget = {
  scope: "key",
  id: "k",
  spent: 1,
  limit: 2,
  name: "n",
  team: "t",
  unit: "eur",
  period: "p",
  window: "w"
}
const timed = { ...budget, at: 1, version: 1, resets_at: "2027-02-01", lag_seconds: 1 }
const refusal = { limit_type: "rpm", retry_after_seconds: 1, dimension: "d", reason: "limit", count: 2 }
const worker = { name: "w", healthy: true, circuit_open: true, vram_percent: 1, last_error: "e" }
const whole = {
  rate_limited: { ...refusal, key_id: "k", name: "n", team: "t", limit: 1, remaining: -1, window: "w" },
  budget_settled: timed,
  budget_adjusted: { ...timed, top_up_for: "evt_1" },
  budget_refused: { ...timed, ...refusal },
  usage_recorded: {
    ...{ key_id: "k", team: "t", group: "g", user: "u", end_user: "e", organization: "o", id: "i", at: 1, cost: -1 },
    ...{ model: "m", provider: "p", input_tokens: 2, output_tokens: 1, cached_input_tokens: 1 }
  },
  key_changed: { change: "rotated", id: "k", name: "n", team: "t", spent: 1, limit: 2, idempotency_key: "i" },
  quota_observed: { tenant: "t", actor: "a", remaining_percent: 1 },
  status_reported: { source: "s", queue_depth: 1, oldest_wait_seconds: 1, storage_bytes: 1, workers: [worker] }
}

const camelCased = (value: unknown): unknown =>
  Array.isArray(value)
    ? value.map(camelCased)
    : typeof value === "object" && value !== null
      ? Object.fromEntries(Object.entries(value).map(([field, each]) => [snakeToCamel(field), camelCased(each)]))
      : value

const read = (signal: unknown) => Either.getOrThrow(readSignals(JSON.stringify(signal)))
const isDocumented = new Ajv({ strict: false }).compile(JSONSchema.make(Signal))

describe.each(Object.entries(whole))("the documented Schema and the checks of %s", (type, fields) => {
  it("carry every documented field over, in either spelling, and no other", () => {
    expect(isDocumented({ type, ...fields })).toBe(true)
    const signal = readSignal[snakeToCamel(type)](camelCased(fields))
    expect(
      Object.keys(signal)
        .filter((name) => signal[name] !== undefined)
        .sort()
    ).toEqual(Object.keys(camelCased(fields)).sort())
    for (const spelled of [fields, camelCased(fields) as object]) {
      expect(read({ type, ...spelled, messages: ["hello"], api_key: "sk-1" })).toEqual({
        signals: [{ type: snakeToCamel(type), signal }],
        totals: expect.any(Array),
        usages: expect.any(Array),
        accepted: 1,
        problems: [],
        ignoredFields: ["messages", "api_key"]
      })
    }
  })

  it("give the pipeline what it would have read from the request itself, faults included", () => {
    const reader = readSignal[snakeToCamel(type)]
    const value = fc.oneof(fc.jsonValue({ maxDepth: 1 }), fc.constantFrom(-1, "inf", " 7 ", "KEY", "", [{ name: "w" }]))
    const changes = fc.dictionary(fc.constantFrom(...Object.keys(fields)), value, { noNullPrototype: true })
    const outcomeOf = (raw: object) => {
      const [before, signal] = [misses.count, reader(raw)]
      return { hasMissed: misses.count > before, faults: takeFaults(signal), signal }
    }
    fc.assert(
      fc.property(changes, (changed) => {
        const item = JSON.parse(JSON.stringify({ type, ...fields, ...changed }))
        expect(outcomeOf(read(item).signals[0].signal)).toEqual(outcomeOf(item))
      }),
      { ...seeded, numRuns: 200 }
    )
  })

  it("agree on which fields may be left out or null", () => {
    for (const field of Object.keys(fields)) {
      for (const signal of [undefined, null].map((nothing) => ({ type, ...fields, [field]: nothing }))) {
        expect([field, read(signal).accepted === 1]).toEqual([field, isDocumented(JSON.parse(JSON.stringify(signal)))])
      }
    }
  })
})

describe("the scan ahead of the parser", () => {
  it("counts no bracket inside a string, whatever the string holds", () => {
    const tricky = fc
      .array(fc.constantFrom("[".repeat(70), "{", '"', "\\", "\n", "é", "😀"))
      .map((parts) => parts.join(""))
    fc.assert(
      fc.property(tricky, fc.integer({ min: 62, max: 66 }), (text, depth) => {
        const json = `[${JSON.stringify(text)},${"[".repeat(depth - 1)}${"]".repeat(depth)}`
        expect(Either.isRight(jsonText(Buffer.from(json)))).toBe(depth <= 64)
      }),
      { ...seeded, numRuns: 500 }
    )
  })
})
