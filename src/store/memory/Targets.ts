/** The memory store's target rows and leases. */
import type { DeliveryState, Ledger } from "../../events/History.ts"
import { REPLICA_KEPT_MS } from "../limits.ts"
import { blankRow } from "../rows.ts"
import { LEASE_MS, type Manifest, type Snapshot, type TargetRow } from "../Store.ts"
import { Ascending } from "./Ascending.ts"

interface Replica {
  readonly seenAt: number
  readonly leaseEndsAt: number
  readonly changeset: number
  readonly manifest?: Manifest
}

const stranger: Replica = { seenAt: 0, leaseEndsAt: -Infinity, changeset: -1 }

export class Targets {
  private revision = 0
  private readonly revisions = new Map<string, number>()
  private readonly byRevision = new Ascending<TargetRow>()
  private readonly replicas = new Map<string, Replica>()

  get(name: string): TargetRow {
    return this.byRevision.get(this.revisions.get(name) ?? 0) ?? blankRow(name)
  }

  update(name: string, change: (row: TargetRow) => Partial<TargetRow>): void {
    const row = this.get(name)
    this.byRevision.delete(this.revisions.get(name) ?? 0)
    this.revisions.set(name, ++this.revision)
    this.byRevision.add(this.revision, { ...row, ...change(row) })
  }

  /** Enters `count` deliveries as new offers in `state`, or moves them there from pending. */
  tally(name: string, from: "new" | "pending", state: DeliveryState, count: number): void {
    this.update(name, ({ ledger }) => {
      const source: Partial<Ledger> =
        from === "new" ? { offered: ledger.offered + count } : { pending: ledger.pending - count }
      return { ledger: { ...ledger, ...source, [state]: ledger[state] + count } }
    })
  }

  /** The new epoch makes each target's holder start over. */
  leapTo(revision: number): void {
    this.revision = revision
    for (const name of this.revisions.keys()) this.update(name, () => ({ epoch: revision }))
  }

  lastChangeset(replica: string): number {
    return this.replica(replica).changeset
  }

  recordChangeset(replica: string, changeset: number, now: number): void {
    this.replicas.set(replica, { ...this.replica(replica), changeset, seenAt: now })
  }

  sync(replica: string, since: number, now: number): Omit<Snapshot, "settingsVersion"> {
    this.renew(replica, now)
    const alive = [...this.replicas.keys()].filter((name) => this.isAlive(name, now))
    const manifests = alive.flatMap((name) => {
      const digest = this.replica(name).manifest?.digest
      return digest === undefined ? [] : { replica: name, digest }
    })
    return { now, revision: this.revision, targets: this.byRevision.after(since, Infinity), alive, manifests }
  }

  publish(replica: string, manifest: Manifest | undefined): void {
    this.replicas.set(replica, { ...this.replica(replica), manifest })
  }

  manifest(digest: string): string | undefined {
    return [...this.replicas.values()].find(({ manifest }) => manifest?.digest === digest)?.manifest?.text
  }

  acquire(replica: string, names: ReadonlyArray<string>, now: number): ReadonlyArray<TargetRow> {
    this.renew(replica, now)
    for (const name of names) {
      const { holder, epoch } = this.get(name)
      if (holder !== undefined && this.isAlive(holder, now)) continue
      this.update(name, () => ({ holder: replica, epoch: epoch + 1 }))
    }
    return [...new Set(names)].map((name) => this.get(name)).filter((row) => row.holder === replica)
  }

  release(replica: string, names: ReadonlyArray<string>): void {
    for (const name of names) if (this.get(name).holder === replica) this.update(name, () => ({ holder: undefined }))
  }

  forgetReplicas(now: number): void {
    for (const [name, { seenAt }] of this.replicas) if (seenAt < now - REPLICA_KEPT_MS) this.replicas.delete(name)
  }

  private replica(name: string): Replica {
    return this.replicas.get(name) ?? stranger
  }

  private isAlive(replica: string, now: number): boolean {
    return this.replica(replica).leaseEndsAt > now
  }

  private renew(replica: string, now: number): void {
    this.replicas.set(replica, { ...this.replica(replica), seenAt: now, leaseEndsAt: now + LEASE_MS })
  }
}
