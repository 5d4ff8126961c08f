/**
 * Whether a backlog that was routed to another receiver waits for a process that has gone.
 *
 * Two receivers under one name are either a deploy that changes a URL, or two deployments that share a store. Only time
 * tells them apart: a deploy soon ends, and its old processes do not come back. So the store keeps, for each receiver
 * that has run beside another, for how long it did.
 */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type { StoreError, StoreService } from "../store/Store.ts"
import type { Warn } from "../telemetry/warn.ts"

/** A receiver that has run beside another for this long is a deployment of its own. */
const APART_AFTER_MS = 10 * 60_000
/** Until then, it has this long to come back. */
const RETURN_WITHIN_MS = 5 * 60_000
const RENEW_EVERY_MS = 60_000
/** No snapshot shows a change of claims. They are read while a backlog waits on one, or a reload is recent. */
const READ_EVERY_MS = 1000

const Claim = Schema.Struct({
  /** When it was first and last seen beside another. */
  since: Schema.Number,
  at: Schema.Number,
  /** The receivers that a reload has put in its place, and when that last was. */
  heirs: Schema.optional(Schema.Struct({ receivers: Schema.Array(Schema.String), at: Schema.Number }))
})
type Claim = typeof Claim.Type

/** By target, and then by receiver. */
const All = Schema.parseJson(
  Schema.Map({ key: Schema.String, value: Schema.Map({ key: Schema.String, value: Claim }) })
)
type All = typeof All.Type

const KEY = "claims"

/** `unknown` until the next `follow`. */
export type Standing = "none" | "unknown" | "for now" | "for good"

export interface Claims {
  /** How `receiver` stands to the delivery `id`, as seen by a replica whose own receiver is `own`. */
  readonly of: (target: string, receiver: string, own: string, id: number) => Standing
  /** Whether a receiver that no reload has replaced has a claim, so that some of the backlog may be its own. */
  readonly isShared: (target: string) => boolean
  /** A reload has changed a target's receiver, so the new one is meant to take over. After a removal `to` is empty. */
  readonly noteReload: (target: string, from: string, to: string) => void
  /** Brings the store and this copy up to date. `together` has the live receivers of each target that has several. */
  readonly follow: (look: Look) => Effect.Effect<void, StoreError>
  /** Rises whenever `of` may give another answer. */
  readonly revision: () => number
}

interface Look {
  readonly now: number
  readonly lastId: number
  readonly together: ReadonlyMap<string, ReadonlySet<string>>
  readonly hasChanged: boolean
}

interface Reload {
  readonly target: string
  readonly from: string
  readonly to: string
  /** When it first went to the store. */
  readonly at: number
}

const isForGood = ({ at, since }: Claim) => at - since >= APART_AFTER_MS

const endOf = (claim: Claim, keptMs: number) => claim.at + (isForGood(claim) ? keptMs : RETURN_WITHIN_MS)

const renewed = (claim: Claim | undefined, now: number): Claim => ({
  since: claim?.since ?? now,
  at: now,
  // A receiver that lives on long after a reload was not replaced by it.
  heirs: claim?.heirs && now - claim.heirs.at < APART_AFTER_MS ? claim.heirs : undefined
})

/** Equal for copies that give the same answers. */
const verdictsOf = (all: All) =>
  JSON.stringify(
    Array.from(all, ([target, claims]) => [
      target,
      Array.from(claims, ([receiver, claim]) => [receiver, isForGood(claim), claim.heirs?.receivers])
    ])
  )

export const makeClaims = (store: StoreService, replica: string, retentionMs: () => number, warn: Warn): Claims => {
  let all: All = new Map()
  let fresh: ReadonlyArray<Omit<Reload, "at">> = []
  /** Each update applies these again: their claim may be made only later, or a failover may lose what they did. */
  let recent: ReadonlyArray<Reload> = []
  /** The highest delivery id at the last read. A later delivery may come with a claim that this copy lacks. */
  let readAfter = -1
  let isAsked = false
  let isAwaited = false
  let readAt = -Infinity
  let [renewAt, nextEnd] = [Infinity, Infinity]
  let [revision, number] = [0, 0]

  const changed = (stored: All, { now, together }: Look, keptMs: number, reloads: ReadonlyArray<Reload>): All => {
    const next: All = new Map()
    const set = (target: string, receiver: string, claim: Claim) =>
      next.set(target, (next.get(target) ?? new Map()).set(receiver, claim))
    for (const [target, claims] of stored)
      for (const [receiver, claim] of claims) if (now < endOf(claim, keptMs)) set(target, receiver, claim)
    for (const [target, receivers] of together)
      for (const receiver of receivers) set(target, receiver, renewed(next.get(target)?.get(receiver), now))
    for (const { at, from, target, to } of reloads) {
      for (const [receiver, claim] of next.get(target) ?? []) {
        const earlier = claim.heirs?.receivers ?? []
        if (receiver !== from && !earlier.includes(from)) continue
        const heirs = { receivers: [...new Set([...earlier, to])], at: Math.max(at, claim.heirs?.at ?? 0) }
        set(target, receiver, { ...claim, heirs })
      }
    }
    return next
  }

  const update = (look: Look): Effect.Effect<void, StoreError> =>
    Effect.gen(function* () {
      // An event can be pending for one `retention`, and be replayed for another.
      const keptMs = 2 * retentionMs()
      const taken = fresh.map((reload) => ({ ...reload, at: look.now }))
      const reloads = [...recent.filter(({ at }) => look.now - at < RETURN_WITHIN_MS), ...taken]
      const [row] = (yield* store.readStates([KEY])).states
      const stored = Option.getOrUndefined(Schema.decodeUnknownOption(All)(row?.value ?? "[]"))
      if (!stored) warn("The stored claims cannot be read, so no backlog waits for a process that has gone", {})
      const next = changed(stored ?? new Map(), look, keptMs, reloads)
      const value = Schema.encodeSync(All)(next)
      if (value !== (row?.value ?? "[]")) {
        const states = [{ key: KEY, value, version: row?.version ?? 0 }]
        const changeset = { replica: `${replica} ${KEY}`, number: ++number, states, offers: [], shed: [] }
        if ((yield* store.commit(changeset)) === "Conflict") return yield* update(look)
      }
      const ends = [...next.values()].flatMap((claims) => Array.from(claims.values(), (each) => endOf(each, keptMs)))
      nextEnd = ends.reduce((least, end) => Math.min(least, end), Infinity)
      renewAt = look.together.size > 0 ? look.now + RENEW_EVERY_MS : Infinity
      if (isAsked || verdictsOf(next) !== verdictsOf(all)) [revision, isAwaited] = [revision + 1, false]
      readAt = look.now
      ;[all, recent, fresh, readAfter, isAsked] = [next, reloads, fresh.slice(taken.length), look.lastId, false]
    })

  /** Renews no claim. */
  const reread = (look: Look) => {
    const dueAt = renewAt
    return Effect.map(update({ ...look, together: new Map() }), () => void (renewAt = dueAt))
  }

  return {
    of: (target, receiver, own, id) => {
      const claim = all.get(target)?.get(receiver)
      const isHeir = claim?.heirs?.receivers.includes(own) ?? false
      if (claim && !isHeir) {
        isAwaited ||= !isForGood(claim)
        return isForGood(claim) ? "for good" : "for now"
      }
      if (isHeir || id <= readAfter) return "none"
      isAsked = true
      return "unknown"
    },
    isShared: (target) => [...(all.get(target)?.values() ?? [])].some(({ heirs }) => !heirs),
    noteReload: (target, from, to) => void (fresh = [...fresh, { target, from, to }]),
    follow: (look) => {
      if (look.hasChanged || isAsked || fresh.length > 0 || look.now >= Math.min(renewAt, nextEnd)) return update(look)
      return (isAwaited || recent.length > 0) && look.now >= readAt + READ_EVERY_MS ? reread(look) : Effect.void
    },
    revision: () => revision
  }
}
