/**
 * The other processes on the same file. Each replica locks a small file beside the store. The lock ends with its
 * process, so the others can end a dead replica's lease at once instead of waiting for it to run out.
 */
import { linkSync, mkdirSync, readdirSync, realpathSync, rmSync } from "node:fs"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import * as Scope from "effect/Scope"
import { type Database, explained, write } from "../sql/Database.ts"
import { toText } from "../sql/text.ts"
import type { StoreError } from "../Store.ts"
import { lock } from "./database.ts"
import { explain } from "./errors.ts"

const POLL_MS = 100
const SWEEP_MS = 1000

/** An unlocked file looks like a dead replica's, so each is first locked under this name, which sweeps ignore. */
const draftOf = (file: string) => `${file}.new`

/** Calls `wake` when another process has written. Returns what a replica must run before it takes a lease. */
export const meetNeighbours = (
  db: Database,
  path: string,
  wake: () => void
): Effect.Effect<(replica: string) => Effect.Effect<void>, StoreError, Scope.Scope> =>
  Effect.gen(function* () {
    const { sql } = db
    const directory = `${realpathSync(path)}-replicas`
    mkdirSync(directory, { recursive: true, mode: 0o700 })
    const own = new Set<string>()

    const endIfDead = (name: string) =>
      Effect.gen(function* () {
        const file = join(directory, name)
        if (!(yield* Effect.scoped(lock(file, 0)))) return
        const replica = Buffer.from(name, "hex").toString()
        yield* db.run(write(db, {}, () => sql`DELETE FROM tollbell_leases WHERE replica = ${replica}`))
        for (const each of [draftOf(file), file]) rmSync(each, { force: true })
        wake()
      }).pipe(explained(explain(path)), Effect.ignore)

    // A sweep that fails costs only time, because a lease also runs out.
    const sweep = Effect.try(() =>
      readdirSync(directory).filter((name) => /^([\da-f]{2})+$/.test(name) && !own.has(name))
    ).pipe(Effect.flatMap(Effect.forEach(endIfDead)), Effect.ignore)

    // `data_version` moves with others' writes only, and `revision` stands still when they only renew a lease.
    let seen = { others: 0, revision: 0 }
    const poll = db
      .run(sql<typeof seen>`SELECT data_version AS others, revision FROM pragma_data_version, tollbell_state`)
      .pipe(
        Effect.map(([now = seen]) => {
          if (now.others !== seen.others && now.revision !== seen.revision) wake()
          seen = now
        }),
        Effect.ignore
      )

    yield* sweep
    yield* poll
    yield* Effect.addFinalizer(() =>
      Effect.zipRight(
        Effect.sync(() => own.clear()),
        sweep
      )
    )
    const locks = yield* Effect.acquireRelease(Scope.make(), Scope.close)
    yield* Effect.forkScoped(Effect.schedule(sweep, Schedule.spaced(SWEEP_MS)))
    yield* Effect.forkScoped(Effect.schedule(poll, Schedule.spaced(POLL_MS)))

    return (replica: string) =>
      Effect.suspend(() => {
        const name = Buffer.from(toText(replica)).toString("hex")
        if (own.has(name)) return Effect.void
        own.add(name)
        const file = join(directory, name)
        return Scope.extend(lock(draftOf(file), 0), locks).pipe(
          // Windows cannot rename an open file.
          Effect.map(() => linkSync(draftOf(file), file)),
          explained(explain(path)),
          Effect.ignore
        )
      })
  }).pipe(explained(explain(path)))
