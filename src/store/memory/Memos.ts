/** The memory store's detector state. */
import type { Memo } from "../Store.ts"

export class Memos {
  private version = 0
  private readonly all = new Map<string, Memo>()
  private readonly watchedOnly = new Map<string, Memo>()

  recall(keys: ReadonlyArray<string>): ReadonlyArray<Memo> {
    return [...new Set(keys)].flatMap((key) => this.all.get(key) ?? [])
  }

  watched(): ReadonlyArray<Memo> {
    return [...this.watchedOnly.values()]
  }

  /** Writes all of them, or none if one has changed since it was read. */
  write(memos: ReadonlyArray<Memo>): boolean {
    if (memos.some(({ key, version }) => (this.all.get(key)?.version ?? 0) !== version)) return false
    const version = ++this.version
    for (const { key, value, expiresAt, watched = false } of memos) {
      const memo = { key, value, version, expiresAt, watched }
      this.all.set(key, memo)
      if (watched) this.watchedOnly.set(key, memo)
      else this.watchedOnly.delete(key)
    }
    return true
  }

  prune(now: number): void {
    for (const { key, expiresAt = Infinity } of this.all.values()) {
      if (expiresAt > now) continue
      this.all.delete(key)
      this.watchedOnly.delete(key)
    }
  }
}
