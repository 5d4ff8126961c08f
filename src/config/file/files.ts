/** Reads the configuration's files, and tells when they have changed. */
import { readFile, stat } from "node:fs/promises"
import * as Effect from "effect/Effect"
import { errorCode } from "../../runtime/errorCode.ts"
import { MAX_BYTES, tooLarge } from "./limits.ts"

/** The state of each file, by absolute path, from just before it was read. */
export type Stamps = Map<string, string>

const utf8 = new TextDecoder("utf-8", { fatal: true })

const causes = new Map([
  ["ENOENT", "does not exist"],
  ["EACCES", "may not be read by this user"],
  ["ERR_ENCODING_INVALID_ENCODED_DATA", "is not UTF-8 text: save it as UTF-8"]
])

const explain = (error: unknown): string => causes.get(errorCode(error)) ?? `cannot be read (${errorCode(error)})`

/** Follows symbolic links, so it changes when Kubernetes swaps the directory behind a mounted file. */
export const stamp = (path: string): Effect.Effect<string> =>
  Effect.promise(() =>
    stat(path).then(({ ctimeMs, ino, mtimeMs, size }) => `${ino} ${size} ${mtimeMs} ${ctimeMs}`, explain)
  )

/** Fails with the end of a sentence that begins "the file". */
export const readText = (path: string, stamps: Stamps): Effect.Effect<string, string> =>
  Effect.gen(function* () {
    stamps.set(path, yield* stamp(path))
    const status = yield* Effect.tryPromise({ try: () => stat(path), catch: explain })
    if (!status.isFile()) return yield* Effect.fail("is not a regular file")
    if (status.size > MAX_BYTES) return yield* Effect.fail(tooLarge)
    return yield* Effect.tryPromise({ try: async () => utf8.decode(await readFile(path)), catch: explain })
  })
