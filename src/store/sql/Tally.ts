/** What one transaction adds to the targets' rows, gathered so that one statement writes it all. */
import type { Statement } from "@effect/sql/Statement"
import * as Record from "effect/Record"
import type { Mutable } from "effect/Types"
import type { Kind } from "../../events/Event.ts"
import type { DeliveryState } from "../../events/History.ts"
import type { Settlement } from "../Store.ts"
import type { Database, Turn } from "./Database.ts"

/** In the order of the columns that `statements` writes. `once` and `repeating` are the queues' new tails. */
const noChange = { pending: 0, delivered: 0, dead: 0, dropped: 0, abandoned: 0, epoch: 0, once: 0, repeating: 0 }

type Change = typeof noChange & Pick<Mutable<Settlement>, "health" | "notBefore">

/** Targets are named by their column text. */
export class Tally {
  private readonly changes = new Map<string, Change>()

  offer(target: string, kind: Kind, id: number): void {
    const change = this.of(target)
    change.pending++
    change[kind] = id
  }

  shed(target: string, count: number): void {
    this.of(target).dropped += count
  }

  move(target: string, state: DeliveryState): void {
    const change = this.of(target)
    change.pending--
    change[state]++
  }

  /** Keeps what the target's holder has seen of its receiver. */
  observe({ health, notBefore, target }: Settlement): void {
    if (health || notBefore !== undefined) Object.assign(this.of(target), { health, notBefore })
  }

  /** Tells the target's holder to start over. */
  raiseEpoch(target: string): void {
    this.of(target).epoch = 1
  }

  /** How many more are pending than before. */
  pending(target: string): number {
    return this.changes.get(target)?.pending ?? 0
  }

  /** The statement, if there is anything to write. */
  statements({ sql, given }: Database, { revision }: Turn): ReadonlyArray<Statement<object>> {
    if (this.changes.size === 0) return []
    const rows = given(
      { name: "text", ...Record.map(noChange, () => "integer" as const), not_before: "real", health: "json" },
      Array.from(this.changes, ([name, { notBefore = 0, health = null, ...counts }]) => [
        name,
        ...Object.values(counts),
        notBefore,
        health
      ])
    )
    return [
      sql`
      INSERT INTO tollbell_targets AS t
        (name, pending, delivered, dead, dropped, abandoned, epoch, once_tail, repeating_tail, not_before, health, revision)
      SELECT given.*, ${revision} FROM ${rows} WHERE true
      ON CONFLICT (name) DO UPDATE SET
        revision = excluded.revision, epoch = t.epoch + excluded.epoch,
        pending = t.pending + excluded.pending, delivered = t.delivered + excluded.delivered,
        dead = t.dead + excluded.dead, dropped = t.dropped + excluded.dropped,
        abandoned = t.abandoned + excluded.abandoned,
        not_before = coalesce(nullif(excluded.not_before, 0), t.not_before), health = coalesce(excluded.health, t.health),
        once_tail = coalesce(nullif(excluded.once_tail, 0), t.once_tail),
        repeating_tail = coalesce(nullif(excluded.repeating_tail, 0), t.repeating_tail)`
    ]
  }

  private of(target: string): Change {
    let change = this.changes.get(target)
    if (change === undefined) {
      change = { ...noChange }
      this.changes.set(target, change)
    }
    return change
  }
}
