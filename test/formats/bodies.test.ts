import * as fc from "effect/FastCheck"
import { describe, expect, it } from "vitest"
import type { Event } from "../../src/events/Event.ts"
import { builtinFormats } from "../../src/destinations/all.ts"
import { isoMillis, isoSeconds } from "../../src/events/time.ts"
import { codeBlocks, crossing, firing, payload, rateLimit, samplesFor, stamp } from "./wire.ts"

const MAX = Number.MAX_SAFE_INTEGER

it("writes the bodies that the manual shows", () => {
  expect([
    payload("continuum", rateLimit),
    payload("standard", crossing),
    payload("cloudevents", { ...stamp, name: "key.deleted", subject: { scope: "key", id: "key-42" } }),
    payload("lumen", crossing),
    payload("ollama-gateway", firing),
    payload("inferplane", crossing)
  ]).toEqual(codeBlocks("events.md", "json").map((block) => JSON.parse(block)))
  const resetsAt = Date.parse("2027-02-01T00:00:00Z")
  expect([payload("slack", { ...crossing, resetsAt }).text]).toEqual(codeBlocks("people.md", "text"))
})

it("writes times as Date does, in whatever order they come", () => {
  const instants = fc.tuple(fc.integer({ min: 0, max: 4e12 }), fc.array(fc.integer({ min: 0, max: 3000 })))
  const property = fc.property(instants, ([start, offsets]) => {
    for (const offset of offsets) {
      const iso = new Date(start + offset).toISOString()
      expect(isoMillis(start + offset + 0.5)).toBe(iso)
      expect(isoSeconds(start + offset)).toBe(iso.replace(/\.\d+/, ""))
    }
  })
  fc.assert(property, { seed: 1 })
})

it.each(builtinFormats)("$name sends no field that it does not know", ({ body, name }) => {
  for (const event of samplesFor(name)) {
    const extras = { messages: ["a prompt"], apiKey: "sk-live", headers: { authorization: "Bearer x" } }
    expect(body({ ...event, ...extras })).toBe(body(event))
  }
})

it.each<[string, Event]>([
  ["lumen", rateLimit],
  ["lumen", { ...crossing, unit: "tokens" }],
  ["lumen", { ...crossing, threshold: { remaining: 5 } }],
  ["inferplane", { ...crossing, name: "budget.exhausted" }],
  ["inferplane", { ...crossing, unit: "requests" }],
  ["inferplane", { ...crossing, threshold: { remaining: 5 } }],
  ["ollama-gateway", crossing]
])("%s refuses an event that it would misstate (%#)", (format, event) => {
  expect(() => payload(format, event)).toThrow(`The ${format} format cannot carry this ${event.name} event`)
})

describe("continuum", () => {
  it.each([
    [undefined, {}],
    [{ scope: "key", id: "x", team: "acme" }, { key_id: "x" }],
    [{ scope: "group", id: "x" }, { group_id: "x" }],
    [{ scope: "team", id: "x" }, { team_id: "x" }]
  ] as const)("names the subject %j", (subject, expected) => {
    expect(payload("continuum", { ...rateLimit, subject }).subject).toEqual(expected)
  })

  it("gives quota events a limit type and a window, the signal's if it has them", () => {
    expect(payload("continuum", { ...crossing, name: "quota_low" })).toMatchObject({
      detail: { limit_type: "budget", limit: 100, remaining: 17, window: "unknown", name: "Checkout", team: "acme" },
      suppressed: 0
    })
    const refusal = { limitType: "monthly_tokens", window: "monthly", dimension: "api_key", suppressed: 999 }
    expect(payload("continuum", { ...crossing, ...refusal, name: "quota_exhausted" })).toMatchObject({
      detail: { limit_type: "monthly_tokens", window: "monthly", dimension: "api_key" },
      suppressed: 999
    })
  })
})

describe("standard", () => {
  it("carries suppressed, a threshold of what is left, and a key's change", () => {
    expect(payload("standard", { ...rateLimit, suppressed: 9 }).data.suppressed).toBe(9)
    expect(payload("standard", { ...crossing, name: "quota_exhausted", suppressed: 3 }).data.suppressed).toBe(3)
    expect(payload("standard", { ...crossing, threshold: { remaining: 20 } }).data.threshold).toEqual({ remaining: 20 })
    const { subject } = crossing
    expect(payload("standard", { ...stamp, name: "key.rotated", subject }).data).toEqual({ subject, change: "rotated" })
  })

  it("shares its alert with continuum and ollama-gateway", () => {
    const alert = { ...firing.alert, state: "resolved", resolvedAt: stamp.occurredAt + 1500 } as const
    const resolved = { ...firing, name: "alert.resolved", alert } as const
    const { data } = payload("standard", resolved)
    expect(data).toMatchObject({ id: "evt_1", state: "resolved", resolved_at: "2027-01-15T10:00:01.500Z" })
    expect(payload("continuum", resolved).detail).toEqual(data)
    expect(payload("ollama-gateway", resolved).event).toEqual(data)
  })
})

describe("money", () => {
  it.each([
    ["usd", 0.1 + 0.7, 0.8, 800_000],
    ["usd", 1.005, 1.005, 1_005_000],
    ["usd", MAX, MAX, MAX],
    ["usd_micros", 830_000, 0.83, 830_000],
    ["usd_micros", 1, 0.000001, 1]
  ] as const)("%s %d is %d dollars and %d micro-dollars", (unit, spent, dollars, micros) => {
    expect(payload("lumen", { ...crossing, unit, spent }).budget_spent).toBe(dollars)
    expect(payload("inferplane", { ...crossing, unit, spent }).spent_usd_micros).toBe(micros)
  })

  it("keeps inferplane's fractions exact and finite", () => {
    const small = { ...crossing, spent: 0.1 + 0.7, limit: 1, threshold: 33.3 }
    expect(payload("inferplane", small)).toMatchObject({ ratio: 0.8, threshold: 0.333 })
    expect(payload("inferplane", { ...crossing, spent: MAX, limit: 1e-9 }).ratio).toBe(MAX)
    expect(payload("inferplane", { ...crossing, spent: 8e14, limit: 1e15 }).ratio).toBe(0.8)
  })
})

it("lumen fills in what a key change left out", () => {
  expect(payload("lumen", { ...stamp, name: "key.deleted", subject: { scope: "key", id: "k" } })).toEqual({
    id: "evt_1",
    event: "key.deleted",
    scope: "key",
    subject_id: "k",
    subject_name: "k",
    budget_spent: 0,
    ts: 1_800_007_200
  })
})

it.each([
  [{ scope: "team", id: "acme" }, { team: "acme" }],
  [
    { scope: "key", id: "k" },
    { team: "", key_id: "k" }
  ],
  [
    { scope: "group", id: "g", team: "acme" },
    { team: "acme", group_id: "g" }
  ]
] as const)("inferplane tells %j from a team's own budget", (subject, expected) => {
  const { team, key_id, group_id } = payload("inferplane", { ...crossing, subject })
  expect({ team, key_id, group_id }).toEqual(expected)
})
