/** `StoredTargets` over a store: validate, write, apply. */
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import * as Schema from "effect/Schema"
import * as Struct from "effect/Struct"
import type { Resolver } from "../network/Resolver.ts"
import type { StoreError, StoreService } from "../store/Store.ts"
import { checkDestinations } from "./addresses.ts"
import { WEBHOOKS } from "./blocks.ts"
import type { Cell } from "./Cell.ts"
import { ConfigError } from "./ConfigError.ts"
import { isSection } from "./decode.ts"
import { excess, MAX_TARGETS, tooManyTargets } from "./limits.ts"
import { maskConfig, maskWebhooks } from "./masked.ts"
import { merge, type Merged } from "./merge.ts"
import { pemChecker } from "./pem.ts"
import { configError, Place } from "./Place.ts"
import { MASK } from "./references.ts"
import { DELETED, openRows, readSubmission, rowName, type Rows, SIGNING_KEY, type Submission } from "./rows.ts"
import type { Sealer } from "./seal.ts"
import type { StoredTargetsService } from "./StoredTargets.ts"
import { describe, Name } from "./values.ts"

interface Provisioning {
  readonly service: StoredTargetsService
  /** Takes up what other replicas have stored. */
  readonly refresh: Effect.Effect<void, StoreError>
}

/** Whether another process may write to it. */
export const isShared = (store: StoreService): boolean => store.durable && store.kind !== "sqlite"

const isName = (name: string): boolean => Schema.is(Name)(name) && name === name.trim()

/** JSON's `null` leaves a setting out, and what `getWebhooks` only reports may be sent back. */
const settingsIn = (body: Readonly<Record<string, unknown>>, route: Submission["route"]): Submission["body"] =>
  Object.fromEntries(
    Object.entries(body).filter(([key, value]) => {
      const reported = key === "source" || key === "signed" || (key === "enabled" && value === true)
      return value !== null && !(reported && route === "webhooks")
    })
  )

export const makeProvisioning = (
  store: StoreService,
  sealer: Sealer | undefined,
  cell: Cell,
  inEnvironment: <A, E>(effect: Effect.Effect<A, E, Resolver>) => Effect.Effect<A, E>
): Effect.Effect<Provisioning> =>
  Effect.map(Effect.makeSemaphore(1), ({ withPermits }) => {
    const withRows = (present: Merged, rows: Rows): Effect.Effect<Merged> =>
      inEnvironment(merge(present.file, openRows(rows, present.file.commons, sealer, present.stored), present))

    // The store is never waited for inside the cell, so an outage cannot hold up a reload.
    const catchUp = Effect.gen(function* () {
      const { stored } = yield* cell.get
      if ((yield* store.settingsVersion) === stored.rows.version) return
      const rows = yield* store.settings
      yield* cell.update((present) => withRows(present, rows))
    })

    const seal = (row: string, text: string): Effect.Effect<string, ConfigError> =>
      sealer === undefined
        ? configError("tollbell.master_key", "is needed to seal what is stored: set it, or TOLLBELL_MASTER_KEY")
        : Effect.succeed(sealer.seal(row, text))

    /** Writes what `decide` makes of the latest state to `row`, and starts over if another replica wrote first. */
    const write = (
      target: string,
      row: string,
      decide: (present: Merged) => Effect.Effect<string | undefined, ConfigError>
    ): Effect.Effect<Merged, ConfigError | StoreError> =>
      Effect.gen(function* () {
        for (;;) {
          yield* catchUp
          const before = yield* cell.get
          const value = yield* decide(before)
          const { version } = before.stored.rows
          const values = new Map(before.stored.rows.values)
          if (value === values.get(row)) return before
          if (value === undefined) values.delete(row)
          else values.set(row, value)
          // Should the store's version rise by more, the next look at it reads the rows again.
          const rows = { version: version + 1, values }
          const after = yield* withRows(before, rows)
          const problems = after.faults.filter((fault) => fault.target === target).map(Struct.pick("path", "message"))
          if (problems.length > 0) return yield* new ConfigError({ problems })
          if (after.live.size > Math.max(MAX_TARGETS, before.live.size)) {
            return yield* configError("configuration", tooManyTargets)
          }
          const apply = cell.update((present) => (present === before ? Effect.succeed(after) : withRows(present, rows)))
          const commit = store.writeSettings(version, new Map([[row, value]]))
          // A write that lands unseen is picked up by the next poll, but only a shared store is polled.
          const written = yield* Effect.uninterruptibleMask((restore) =>
            Effect.tap(isShared(store) ? restore(commit) : commit, (won) => (won ? apply : Effect.void))
          )
          if (written) return before
        }
      }).pipe(withPermits(1))

    const validate = (name: string, submission: Submission, { file, live }: Merged) =>
      Effect.gen(function* () {
        const place = Place.root("body")
        const before = live.get(name)
        const context = { ...file.commons, present: before ?? file.entries.get(name), checkPems: pemChecker() }
        const entry = readSubmission(name, submission, context, place)
        const candidates = entry ? [{ destination: entry.target, before: before?.target, on: true, place }] : []
        yield* inEnvironment(Effect.suspend(() => checkDestinations(candidates)))
        if (!entry || place.problems.length > 0) return yield* new ConfigError({ problems: place.problems })
        return { ...submission, body: { ...submission.body, ...Redacted.value(entry.credentials) } }
      })

    const put = (name: string, route: Submission["route"], body: unknown) => {
      if (!isName(name))
        return Effect.fail(configError("name", `must be ${describe(Name.ast)}, and no space at either end`))
      if (!isSection(body)) return Effect.fail(configError("body", "must be a JSON object of the target's settings"))
      const problem = excess(body)
      if (problem !== undefined) return Effect.fail(configError("body", problem))
      return write(name, rowName(name), (present) =>
        Effect.flatMap(validate(name, { route, body: settingsIn(body, route) }, present), (submission) =>
          seal(rowName(name), JSON.stringify(submission))
        )
      ).pipe(Effect.asVoid)
    }

    const remove = (name: string) =>
      write(name, rowName(name), ({ file, live, stored }) => {
        const masksFile = file.entries.has(name) && (live.has(name) || stored.targets.has(name))
        return Effect.succeed(masksFile || (name === WEBHOOKS && stored.targets.has(name)) ? DELETED : undefined)
      })

    /** A pause ends with its target, so that a new one of that name does not start paused. Tells if the target was on. */
    const unpause =
      (name: string) =>
      ({ live }: Merged) =>
        Effect.as(live.has(name) && store.durable ? store.setPause(name, undefined) : Effect.void, live.has(name))

    const putSigningKey = (secret: string) =>
      write(WEBHOOKS, SIGNING_KEY, ({ stored }) => {
        const present = stored.rows.values.get(SIGNING_KEY)
        if (secret === MASK && present !== undefined) return Effect.succeed(present)
        return secret === MASK || secret.trim() === ""
          ? configError("secret", "is missing: give the key")
          : seal(SIGNING_KEY, secret)
      })

    const service: StoredTargetsService = {
      put: (name, body) => put(name, "target", body),
      remove: (name) => Effect.flatMap(remove(name), unpause(name)),
      masked: (name) => Effect.map(cell.get, ({ live }) => live.get(name)?.masked),
      maskedConfig: Effect.map(cell.get, maskConfig),
      getWebhooks: Effect.map(cell.get, maskWebhooks),
      putWebhooks: (body) => put(WEBHOOKS, "webhooks", body),
      deleteWebhooks: Effect.asVoid(
        Effect.flatMap(
          write(WEBHOOKS, rowName(WEBHOOKS), () => Effect.succeed(DELETED)),
          unpause(WEBHOOKS)
        )
      ),
      putSigningKey: (secret) => Effect.asVoid(putSigningKey(secret)),
      deleteSigningKey: Effect.asVoid(write(WEBHOOKS, SIGNING_KEY, () => Effect.succeed(undefined)))
    }
    return { service, refresh: withPermits(1)(catchUp) }
  })
