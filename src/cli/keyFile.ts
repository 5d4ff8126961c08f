/** The master key of a server that was given none. */
import { randomBytes, randomUUID } from "node:crypto"
import { existsSync, linkSync, mkdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs"
import { dirname, resolve } from "node:path"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import { type ConfigError, configError } from "../config/ConfigError.ts"
import { errorCode } from "../runtime/errorCode.ts"
import { DEFAULT_DIRECTORY } from "../config/schema/process.ts"
import type { StoreAddress } from "../config/Settings.ts"

/** Beside the database, so that one volume holds all that a restart needs. */
export const keyFileOf = (store: StoreAddress): string =>
  resolve(store.kind === "sqlite" ? dirname(store.path) : DEFAULT_DIRECTORY, "master.key")

const mends = {
  read: "set TOLLBELL_MASTER_KEY, or give the server's file with --config",
  made: "set `tollbell.store` to `sqlite:PATH` on a writable disk, or set TOLLBELL_MASTER_KEY and use `memory`"
}

const problem = (message: string): ConfigError => configError("tollbell.master_key", message)

const onFile = <A>(file: string, verb: keyof typeof mends, action: () => A): Effect.Effect<A, ConfigError> =>
  Effect.try({
    try: action,
    catch: (error) => problem(`is not set, and ${file} cannot be ${verb} (${errorCode(error)}): ${mends[verb]}`)
  })

export const readKeyFile = (file: string): Effect.Effect<Redacted.Redacted, ConfigError> =>
  Effect.gen(function* () {
    const [key, { mode }] = yield* onFile(
      file,
      "read",
      () => [readFileSync(file, "utf8").trim(), statSync(file)] as const
    )
    if (process.platform !== "win32" && (mode & 0o077) !== 0) {
      return yield* problem(`${file} is open to other users: run chmod 600 on it`)
    }
    return key === ""
      ? yield* problem(`${file} is empty: restore it, or delete it to get a new key`)
      : Redacted.make(key)
  })

const makeKeyFile = (file: string): Effect.Effect<void, ConfigError> =>
  onFile(file, "made", () => {
    mkdirSync(dirname(file), { recursive: true, mode: 0o700 })
    // Flushed, because what is sealed under a lost key is lost too. Linked, because two servers may start at once.
    const draft = `${file}.${randomUUID()}`
    writeFileSync(draft, `${randomBytes(32).toString("hex")}\n`, { flag: "wx", mode: 0o600, flush: true })
    try {
      linkSync(draft, file)
    } catch (error) {
      if (errorCode(error) !== "EEXIST") throw error
    } finally {
      rmSync(draft)
    }
  })

/** Reads the key file, after making it if there is none. */
export const ensureKeyFile = (store: StoreAddress): Effect.Effect<Redacted.Redacted, ConfigError> =>
  Effect.gen(function* () {
    if (store.kind === "postgres") {
      return yield* problem("replicas on PostgreSQL must share one: set it, or TOLLBELL_MASTER_KEY")
    }
    const file = keyFileOf(store)
    const isNew = !existsSync(file)
    if (isNew) yield* makeKeyFile(file)
    const key = yield* readKeyFile(file)
    yield* Effect.logInfo(isNew ? `Made a master key in ${file}` : `Using the master key in ${file}`)
    return key
  })
