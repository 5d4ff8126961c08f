/** The memory store's detector state. */
import type { StateRow } from "../Store.ts"

export class States {
  private version = 0
  private readonly all = new Map<string, StateRow>()
  private readonly watchedOnly = new Map<string, StateRow>()

  read(keys: ReadonlyArray<string>): ReadonlyArray<StateRow> {
    return [...new Set(keys)].flatMap((key) => this.all.get(key) ?? [])
  }

  watched(): ReadonlyArray<StateRow> {
    return [...this.watchedOnly.values()]
  }

  /** Writes all of them, or none if one has changed since it was read. */
  write(states: ReadonlyArray<StateRow>): boolean {
    if (states.some(({ key, version }) => (this.all.get(key)?.version ?? 0) !== version)) return false
    const version = ++this.version
    for (const { key, value, expiresAt, watched = false } of states) {
      const state = { key, value, version, expiresAt, watched }
      this.all.set(key, state)
      if (watched) this.watchedOnly.set(key, state)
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
