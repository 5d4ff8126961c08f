/** This process's copy of the store's settings rows. It keeps the live configuration in step, whoever writes them. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { entryOf } from "../access/Caller.ts"
import { type ConfigError, configError } from "../config/ConfigError.ts"
import { type LiveConfig, refuse } from "../config/live.ts"
import type { FileConfig } from "../config/load.ts"
import { tenantOf } from "../config/target/definition.ts"
import type { AuditChange, NewEntry } from "../events/Audit.ts"
import * as Time from "../runtime/Time.ts"
import type { StoreError, StoreService } from "../store/Store.ts"
import { decodeRow, hasKeyOf, linksRow, targetOfRow } from "./codec.ts"
import { NAMES_ROW, namesRow } from "./names.ts"
import { changeOf, type RowChanges } from "./read.ts"
import type { Keyring } from "./seal.ts"
import { makeUpkeep } from "./upkeep.ts"

/** Stored targets and the file's together. */
const MAX_TARGETS = 100_000
const POLL_MS = 1000
/** A removed token must stop working within this time. */
const CURRENT_FOR_MS = 2000
const UPKEEP_MS = 60_000

/** What a write comes to. */
export interface Decision<A> {
  readonly result: A
  readonly rows?: RowChanges
  readonly removedTarget?: string
  /** It enters the audit trail with the rows, if any of them changes. */
  readonly change?: AuditChange
}

export interface Rows {
  readonly get: (row: string) => string | undefined
  /** The whole names of a tenant's targets. */
  readonly targetsOf: (tenant: string) => ReadonlySet<string>
  /** Those that have a target, or a row for their links. */
  readonly tenants: () => ReadonlySet<string>
  /** Tells `listener` of each row whose name starts with `prefix`, now and whenever it changes. */
  readonly follow: (prefix: string, listener: (rest: string, text: string | undefined) => void) => void
  /** Takes up what other processes have written. */
  readonly catchUp: Effect.Effect<void, StoreError>
  /** Whether it has all that other processes wrote, but for the last two seconds. */
  readonly isCurrent: () => boolean
  /**
   * Runs `decide` on the latest state and writes its rows, unless they would break a target. If another process wrote
   * first, it starts over.
   */
  readonly write: <A, E>(decide: Effect.Effect<Decision<A>, E>) => Effect.Effect<A, E | ConfigError | StoreError>
}

interface Options {
  readonly store: StoreService
  readonly keys: Keyring
  readonly live: LiveConfig
  /** The rows that `live` started with. */
  readonly snapshot: Effect.Effect.Success<StoreService["settings"]>
}

/** As a generator's own argument, `snapshot` is let go once the rows are made. */
export const makeRows: (options: Options) => Effect.Effect<Rows, never, Scope.Scope> = Effect.fnUntraced(function* ({
  keys,
  live,
  snapshot,
  store
}) {
  const time = yield* Time.current
  const inTurn = (yield* Effect.makeSemaphore(1)).withPermits(1)
  const upkeep = makeUpkeep(keys, live)
  const needsUpkeep = yield* Effect.makeLatch(false)
  const texts = new Map<string, string>()
  const byTenant = new Map<string, Set<string>>()
  const followers: Array<(row: string, text: string | undefined) => void> = []
  let version = snapshot.version
  /** As `version`, once the routes have it too. */
  let applied = version

  const remember = (row: string, text: string | undefined): void => {
    if (text === undefined) texts.delete(row)
    else texts.set(row, text)
    for (const tell of followers) tell(row, text)
    if (upkeep.note(row, text)) needsUpkeep.unsafeOpen()
    const name = targetOfRow(row) ?? ""
    const tenant = tenantOf(name)
    if (tenant === undefined) return
    const names = byTenant.get(tenant) ?? new Set()
    if (text !== undefined) byTenant.set(tenant, names.add(name))
    else if (names.delete(name) && names.size === 0) byTenant.delete(tenant)
  }
  for (const [row, text] of snapshot.values) remember(row, text)

  const follow: Rows["follow"] = (prefix, listener) => {
    const tell = (row: string, text: string | undefined) => {
      if (row.startsWith(prefix)) listener(row.slice(prefix.length), text)
    }
    followers.push(tell)
    for (const [row, text] of texts) tell(row, text)
  }

  const linked = new Set<string>()
  follow(linksRow(""), (tenant, text) => void (text === undefined ? linked.delete(tenant) : linked.add(tenant)))

  const changed = (rows: Iterable<readonly [string, string | undefined]>): RowChanges =>
    new Map([...rows].filter(([row, text]) => texts.get(row) !== text))

  /** A process that still has the old master key goes on with what it has read, while the content stays the same. */
  const isOnlyResealed = ([row, text]: readonly [string, string | undefined]): boolean => {
    const [before, after] = [texts.get(row), text].map((each) => (each === undefined ? undefined : decodeRow(each)))
    return before !== undefined && hasKeyOf(keys, before) && before.revision === after?.revision
  }

  const apply = (storeVersion: number, rows: RowChanges): Effect.Effect<void> =>
    Effect.suspend(() => {
      const change = changeOf(new Map([...rows].filter((row) => !isOnlyResealed(row))), keys)
      version = storeVersion
      for (const [row, text] of rows) remember(row, text)
      return Effect.map(live.apply({ ...change, storeVersion }), () => void (applied = storeVersion))
    }).pipe(Effect.uninterruptible)

  const readChanges = Effect.gen(function* () {
    if ((yield* store.settingsVersion) === version) return
    const news = store.settingsSince && (yield* store.settingsSince(version))
    if (news) return yield* apply(news.version, changed(news.values))
    const latest = yield* store.settings
    const names = new Set([...texts.keys(), ...latest.values.keys()])
    yield* apply(latest.version, changed(Array.from(names, (row) => [row, latest.values.get(row)])))
  })

  /** False if another process wrote first. */
  const commit = (
    rows: RowChanges,
    removed?: string,
    trail?: ReadonlyArray<NewEntry>
  ): Effect.Effect<boolean, StoreError> =>
    Effect.uninterruptibleMask((restore) => {
      const written = store.writeSettings(version, rows, removed, trail)
      // A write that lands unseen is picked up by the next poll, but only a durable store is polled.
      return Effect.tap(store.durable ? restore(written) : written, (won) => won && apply(version + 1, rows))
    })

  const write: Rows["write"] = (decide) =>
    Effect.gen(function* () {
      for (;;) {
        yield* readChanges
        const { change, removedTarget, result, rows: wanted = [] } = yield* decide
        const rows = changed(wanted)
        if (rows.size === 0) return result
        const { count, targets } = yield* live.plan(changeOf(rows, keys))
        yield* refuse([...targets.values()].flatMap(({ faults }) => faults))
        if (count > Math.max(MAX_TARGETS, live.merged.settings.targets.length)) {
          return yield* configError("configuration", "has more targets than the limit of 100,000: remove some")
        }
        if (yield* commit(rows, removedTarget, change && [yield* entryOf(change)])) return result
      }
    }).pipe(inTurn)

  const upkeepStep = Effect.gen(function* () {
    yield* readChanges
    const { done, rows } = upkeep.due(time.wall())
    if (rows.size > 0 && (yield* commit(rows))) yield* done
    if (upkeep.isIdle()) yield* needsUpkeep.close
    return rows.size > 0
  })
  const keepUp = Effect.repeat(inTurn(upkeepStep), { while: (more) => more })
  const keepUpOrWarn = Effect.catchAll(keepUp, (error) =>
    Effect.logWarning(`Stored targets could not be brought up to date: ${error.message}`)
  )

  const every = <E>(periodMs: number, task: Effect.Effect<unknown, E>, when: Effect.Effect<void> = Effect.void) =>
    when.pipe(
      Effect.zipRight(time.idle(periodMs)),
      Effect.zipRight(Effect.ignore(task)),
      Effect.forever,
      Effect.interruptible,
      Effect.forkScoped
    )

  let caughtUpTo = -Infinity
  const catchUp = Effect.gen(function* () {
    const askedAt = time.monotonic()
    // The version is read out of turn, so that a request which finds nothing new waits for no write.
    if ((yield* store.settingsVersion) !== applied) yield* inTurn(readChanges)
    caughtUpTo = Math.max(caughtUpTo, askedAt)
  })

  let named: FileConfig | undefined
  /** Once for each file, so that processes with different files do not take turns for ever. */
  const saveNames = Effect.suspend(() => {
    const { file } = live.merged
    if (file === named || file.names.length === 0) return Effect.void
    const changes = () => {
      const text = namesRow(file, texts.get(NAMES_ROW))
      return new Map(text === undefined ? [] : [[NAMES_ROW, text]])
    }
    return Effect.map(write(Effect.sync(() => ({ result: undefined, rows: changes() }))), () => void (named = file))
  })

  if (store.durable) yield* Effect.ignore(saveNames)
  if (!upkeep.isIdle()) yield* keepUpOrWarn
  yield* every(UPKEEP_MS, keepUpOrWarn, needsUpkeep.await)
  const poll = Effect.flatMap(catchUp, () => (upkeep.hasOldKeys() ? Effect.zipRight(keepUp, saveNames) : saveNames))
  if (store.durable) yield* every(POLL_MS, poll)
  return {
    get: (row) => texts.get(row),
    targetsOf: (tenant) => byTenant.get(tenant) ?? new Set(),
    tenants: () => new Set([...linked, ...byTenant.keys()]),
    follow,
    catchUp,
    isCurrent: () => !store.durable || time.monotonic() - caughtUpTo < CURRENT_FOR_MS,
    write
  }
})
