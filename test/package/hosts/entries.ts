/** An Effect 3 host: every entry point imports, with real types, and runs on the host's own copy of Effect. */
import assert from "node:assert/strict"
import { realpathSync } from "node:fs"
import { createRequire } from "node:module"
import * as Effect from "effect/Effect"
import { Notifier } from "tollbell"
import * as Plain from "tollbell/plain"
import * as Server from "tollbell/server"
import * as Testing from "tollbell/testing"
import * as Verify from "tollbell/verify"

for (const entry of [Plain, Server, Testing, Verify]) assert.notDeepEqual(Object.keys(entry), [])

const effectOf = (file: string) => realpathSync(createRequire(file).resolve("effect/package.json"))
assert.equal(effectOf(import.meta.resolve("tollbell")), effectOf(import.meta.url))

const stats = await Effect.gen(function* () {
  const notifier = yield* Notifier
  // @ts-expect-error `limitType` is required.
  yield* notifier.rateLimited({ keyId: "key-42" })
  return yield* notifier.stats()
}).pipe(
  Effect.provide(Notifier.layer({ config: { notifications: { enabled: true } }, store: "memory" })),
  Effect.runPromise
)
assert.equal(stats.malformed, 1)
