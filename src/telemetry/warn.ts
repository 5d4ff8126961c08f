import * as Effect from "effect/Effect"
import { boundedLog, type Tasks } from "../runtime/Tasks.ts"

export type Warn = (message: string, annotations: Record<string, unknown>) => void

/** Logs at most `lines` warnings in ten seconds, off the caller's turn. */
export const makeWarn = (tasks: Tasks, lines: number): Warn => {
  const log = boundedLog(tasks, lines)
  return (message, annotations) => log(() => Effect.annotateLogs(Effect.logWarning(message), annotations))
}
