/** What a rule finds in one case: the promise was kept, or it was broken, or a known limit excuses that. */

/** Each is tied to one fault, in time and in place, and is listed in docs/testing.md. */
export const excuses = [
  "unsaved outcome",
  "unconfirmed",
  "lost commit",
  "unheard news",
  "changed meanwhile",
  "reload under way",
  "outlived lease",
  "store trouble",
  "looks like a top-up",
  "old total",
  "forgotten event",
  "past the window",
  "joined late",
  "same instant",
  "two URLs",
  "takeover",
  "set aside",
  "absent owner",
  "held-back refusal"
] as const
export type Excuse = (typeof excuses)[number]

export interface Finding {
  readonly complaint?: string
  readonly excuse?: Excuse
}

/** The excuses are asked only if the promise was broken, so that a count of their uses means something. */
export const judge = (
  isKept: boolean,
  complaint: string,
  allowed: Partial<Record<Excuse, () => boolean>> = {}
): Finding => {
  if (isKept) return {}
  const excuse = (Object.keys(allowed) as ReadonlyArray<Excuse>).find((name) => allowed[name]?.())
  return excuse ? { excuse } : { complaint }
}
