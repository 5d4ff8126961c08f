/**
 * Which deliveries may be older than their target's filter. These, and moved ones, are checked against it. Any other
 * was accepted by a process whose settings may be the newer ones, so it is sent.
 */
import type { QueueRow } from "../../store/Store.ts"
import type { Leases } from "./Leases.ts"

export class Reloads {
  readonly #leases: Leases
  /** The targets that have changed since the last sync began, each with the number of its change. */
  readonly #unsynced = new Map<string, number>()
  /** By target, the highest delivery id when this process last changed it. It stays, since a failover can undo a sweep. */
  readonly #reloadedAt = new Map<string, number>()
  /** The highest delivery id when this process started. */
  #startedAt: number | undefined = undefined
  /** Whether it has been the only process at any time. Its settings then outdate all that came before its start. */
  #wasAlone = false
  #changes = 0

  constructor(leases: Leases) {
    this.#leases = leases
  }

  /** The first call has the targets that the process starts with. */
  add(targets: ReadonlyArray<string>): void {
    const change = this.#changes++
    for (const target of targets) this.#unsynced.set(target, change)
  }

  /** Whether the rows are as new as the target's settings. */
  isSynced(target: string): boolean {
    return !this.#unsynced.has(target)
  }

  /** Gives what to call once the sync has succeeded. That gives the targets which it has brought up to date. */
  beginSync(): () => ReadonlyArray<string> {
    const before = this.#changes
    return () => {
      const { isAlone, lastId } = this.#leases
      const synced = [...this.#unsynced].filter(([, change]) => change < before)
      this.#startedAt ??= lastId
      this.#wasAlone ||= isAlone
      for (const [target, change] of synced) {
        this.#unsynced.delete(target)
        // Stored targets can be many, and need no entry.
        const hasFileQueue = this.#leases.rowsOf(target).some(({ name }) => name !== target)
        if (change > 0 && hasFileQueue) this.#reloadedAt.set(target, lastId)
      }
      return synced.map(([target]) => target)
    }
  }

  outdatedUpTo(target: string, { name, tail }: QueueRow): number {
    if (!this.isSynced(target)) return Infinity
    // A stored target is the same in every process, and a sync brings its settings along with the row.
    if (name === target) return Math.max(tail.once, tail.repeating)
    const atStart = this.#wasAlone ? (this.#startedAt ?? 0) : 0
    return Math.max(this.#reloadedAt.get(target) ?? 0, atStart)
  }
}
