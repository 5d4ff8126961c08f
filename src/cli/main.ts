#!/usr/bin/env node
import * as Effect from "effect/Effect"
import { errorCode } from "../runtime/errorCode.ts"
import { run } from "./commands.ts"

// The pipeline's own timers let Node exit, which must not happen in the middle of a command.
setInterval(() => {}, 2 ** 31 - 1)

process.stdout.on("error", (error) => {
  // A reader that has seen enough, as `head` has, is no failure.
  if (errorCode(error) === "EPIPE") process.exit()
  console.error(`The output cannot be written (${errorCode(error)}).`)
  process.exit(1)
})

void Effect.runPromise(run(process.argv)).then((exitCode) => {
  // Exits outright, because a store that is down may still hold a socket. A write that failed is heard of first.
  process.stdout.write("", () => setImmediate(() => process.exit(exitCode)))
})
