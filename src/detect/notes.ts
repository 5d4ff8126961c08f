/** Remembers why a subject's signal came to nothing, where no other state would show it, so that `explain` can say. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { About } from "../events/Envelope.ts"
import type { StateKind } from "../outbox/Offer.ts"
import type { StoreError } from "../store/Store.ts"
import type { Environment } from "./Detector.ts"

const Note = Schema.Struct({
  reason: Schema.Literal(
    "malformed",
    "no_subscriber",
    "not_callers_doing",
    "unpriced_model",
    "no_budget",
    "no_room",
    "closed_period"
  ),
  /** What was wrong with a malformed signal; the event that nobody wanted; the refusal's `reason`; or the model. */
  detail: Schema.String,
  /** Unix milliseconds. */
  at: Schema.Number,
  hasTeam: Schema.Boolean
})
export type Note = typeof Note.Type

export interface Notes {
  readonly add: (about: About, reason: Note["reason"], detail: string) => void
  /** The latest of each reason. */
  readonly of: (about: About) => Effect.Effect<ReadonlyArray<Note>, StoreError>
}

const notes: StateKind<Note> = { name: "notes", decode: (json) => Schema.decodeUnknownSync(Note)(json) }

const MINUTE_MS = 60_000
/** A gateway that gets every signal wrong must not turn each of them into a write. */
const MAX_PER_MINUTE = 10_000

export const makeNotes = ({ settings, state, time }: Environment): Notes => {
  let recent = new Set<string>()
  let minuteEnd = -Infinity
  return {
    add: (about, reason, detail) => {
      if (time.monotonic() >= minuteEnd) [recent, minuteEnd] = [new Set(), time.monotonic() + MINUTE_MS]
      if (recent.size >= MAX_PER_MINUTE) return
      const key = `note:${reason}:${about.scope}:${about.id}`
      if (recent.size === recent.add(key + detail).size) return
      const note = { reason, detail, at: time.wall(), hasTeam: about.team !== undefined }
      const save = { state: note, keepMs: settings().process.retentionMs, about }
      state.update({ of: notes, key, kind: "repeating", decide: () => ({ save }) })
    },
    of: ({ id, scope }) =>
      Effect.map(state.find(notes, { prefix: "note:", scope, id, limit: 10 }), ({ states }) => states)
  }
}
