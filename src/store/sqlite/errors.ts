/** What the codes of SQLite and of the file system mean to an operator. */
import { StoreError } from "../Store.ts"

const OR_MEMORY = "set `tollbell.store` to `memory`, which forgets everything at exit."
const ELSEWHERE = `Set \`tollbell.store\` to \`sqlite:PATH\` on a writable disk, or ${OR_MEMORY}`
const REBUILD = `Allow the install script of better-sqlite3 and run \`npm rebuild better-sqlite3\`, or ${OR_MEMORY}`
const INSTALL = `It is native, so no bundle can hold it: run \`npm install better-sqlite3\` beside the bundle, or ${OR_MEMORY}`

const meanings: ReadonlyArray<readonly [codes: RegExp, reason: StoreError["reason"], meaning: string, mend?: string]> =
  [
    // A quota or a limit on file size shows as a failed write, and a full disk under the WAL index as a failed resize.
    [/^(SQLITE_FULL|SQLITE_IOERR_(WRITE|SHMSIZE)|ENOSPC|EDQUOT)$/, "full", "cannot grow, as its disk is full"],
    [/^SQLITE_(BUSY|LOCKED)/, "locked", "is locked by a process that has stalled while writing"],
    [/^SQLITE_NOTADB/, "not_a_store", "is not a SQLite database"],
    [/^SQLITE_CORRUPT/, "not_a_store", "is damaged"],
    [/^(SQLITE_READONLY|SQLITE_PERM|EACCES|EPERM|EROFS)/, "failed", "cannot be written by this user", ELSEWHERE],
    [/^(SQLITE_CANTOPEN|ENOTDIR|EEXIST|EISDIR|ENOENT)/, "failed", "cannot be opened as a file", ELSEWHERE],
    [
      /^(ERR_DLOPEN_FAILED|Could not locate the bindings)/,
      "failed",
      "needs SQLite's driver built for this Node",
      REBUILD
    ],
    [/^MODULE_NOT_FOUND$/, "failed", "cannot find SQLite's driver", INSTALL]
  ]

export const explain =
  (path: string) =>
  (code: string | undefined, error?: unknown): StoreError => {
    // With no password in an address, SQLite's own words are safe to pass on.
    const detail = code ?? (error instanceof Error ? error.message.split(/\n|\. /)[0] : undefined) ?? "no reason given"
    const [, reason = "failed", meaning = "failed", mend = ""] = meanings.find(([codes]) => codes.test(detail)) ?? []
    return new StoreError({ reason, message: `The store at ${path} ${meaning} (${detail}). ${mend}`.trimEnd() })
  }
