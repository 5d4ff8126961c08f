import * as Data from "effect/Data"
import type * as Effect from "effect/Effect"

/** Why a command did not succeed, in one plain sentence. */
export class Failure extends Data.TaggedError("Failure")<{ readonly message: string }> {}

export const fail = (message: string): Effect.Effect<never, Failure> => new Failure({ message })
