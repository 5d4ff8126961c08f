import * as Effect from "effect/Effect"
import type { Tasks } from "../runtime/Tasks.ts"

/** Takes how many events of a target nobody is there to send, and warns when that stops being none. */
export const makeStrandedWarning = (tasks: Tasks): ((target: string, events: number) => void) => {
  const warned = new Set<string>()
  return (target, events) => {
    if (events === 0) return void warned.delete(target)
    if (warned.has(target)) return
    warned.add(target)
    const warning = Effect.logWarning(
      "Events wait in the store for a target that is not configured here; to send them, configure one with that name"
    )
    tasks.fork(Effect.annotateLogs(warning, { target, events }))
  }
}
