import * as Predicate from "effect/Predicate"

/** All that may be shown of one of Node's errors, whose message can quote a path or an address. */
export const errorCode = (error: unknown): string =>
  Predicate.hasProperty(error, "code") ? String(error.code) : "unknown error"
