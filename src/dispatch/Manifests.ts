/**
 * Which settings each live replica has for the targets of its file, as digests, and where they differ from this one's.
 * Stored targets are left out, because for those the store is the one truth.
 */
import { hash } from "node:crypto"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type { Target } from "../config/Settings.ts"
import { receiverOf } from "../destinations/Destination.ts"
import {
  LEASE_MS,
  LEASE_SLACK_MS,
  type Manifest,
  type Snapshot,
  type StoreError,
  type StoreService
} from "../store/Store.ts"
import type { Warn } from "../telemetry/warn.ts"
import { type Claims, makeClaims } from "./Claims.ts"

/** Digests of one replica's settings for one target. */
export interface Stamp {
  /** Where it sends, and in which format. */
  readonly receiver: string
  readonly settings: string
}

export interface Listing extends Stamp {
  /** False for a replica that only routes to the target. */
  readonly sends: boolean
}

export interface Manifests {
  readonly claims: Pick<Claims, "of" | "isShared" | "revision">
  /** The targets of this replica's file. */
  readonly own: () => ReadonlyMap<string, Listing>
  readonly setTargets: (targets: ReadonlyArray<Target>) => void
  /** Tells the store of a change of this replica's manifest, if there is one. */
  readonly publish: Effect.Effect<void, StoreError>
  /** False if there was never anything to publish. */
  readonly withdraw: () => boolean
  /** Reads the manifests that differ, and says whether any has come or gone, or a claim has changed. */
  readonly follow: (snapshot: Snapshot, lastId: number) => Effect.Effect<boolean, StoreError>
  /** Whether the last snapshot was taken after the store had this replica's present manifest. */
  readonly isCurrent: () => boolean
  /** The highest delivery id at that time. A later delivery may have been routed under newer settings. */
  readonly adoptedAfter: () => number
  /** What other live replicas have for the target, where that is not what this one has. */
  readonly others: (name: string) => ReadonlyArray<Listing>
  /** Gives the targets that another replica has with different settings, and warns of those for which that lasts. */
  readonly watchDisputes: (now: number) => ReadonlyArray<string>
  /** Whether it has warned of the target, and the disagreement goes on. */
  readonly isDisputed: (name: string) => boolean
}

const Text = Schema.parseJson(
  Schema.ReadonlyMap({
    key: Schema.String,
    value: Schema.Struct({ receiver: Schema.String, settings: Schema.String, sends: Schema.Boolean })
  })
)

/** A rolling deploy makes replicas disagree for a moment, which is not worth a warning. */
const LASTING_MS = 30_000
const NONE: ReadonlyArray<Listing> = []

const isSame = (keys: ReadonlySet<string>, known: Pick<ReadonlySet<string>, "has" | "size">) =>
  keys.size === known.size && [...keys].every((key) => known.has(key))

const digest = (text: string) => hash("sha256", text, "base64url").slice(0, 8)

export const settingsDigest = ({ fingerprint }: Target): string => fingerprint.slice(0, 8)

/** A stamp as the store keeps it with each delivery. */
export const encodeStamp = ({ receiver, settings }: Stamp): string => `${receiver} ${settings}`

export const decodeStamp = (text: string): Stamp => {
  const [receiver = "", settings = ""] = text.split(" ")
  return { receiver, settings }
}

const listingOf = (target: Target): Listing => ({
  receiver: digest(`${target.format.name} ${receiverOf(target)}`),
  settings: settingsDigest(target),
  sends: !target.routeOnly
})

/** The settings of a replica that only routes lack its secrets, so they are never the same as a sender's. */
const differ = (a: Listing, b: Listing) =>
  a.receiver !== b.receiver || (a.sends && b.sends && a.settings !== b.settings)

export const makeManifests = (
  store: StoreService,
  replica: string,
  retentionMs: () => number,
  warn: Warn
): Manifests => {
  const claims = makeClaims(store, replica, retentionMs, warn)
  let listed: ReadonlyArray<Target> = []
  let own: ReadonlyMap<string, Listing> = new Map()
  let manifest: Manifest | undefined
  let published: string | undefined
  let seen: string | undefined
  let others: ReadonlyMap<string, ReadonlyMap<string, Listing>> = new Map()
  let disputed: ReadonlyArray<string> = []
  let disputes = new Map<string, { readonly since: number; isLasting: boolean }>()
  let together: ReadonlyMap<string, ReadonlySet<string>> = new Map()
  let followed = together
  /** The other replicas in its first snapshot may be dead, until a lease's time has passed. */
  let first: Pick<Snapshot, "alive" | "now"> | undefined
  /** The digests of the manifests whose replicas have surely run beside this one. */
  let proven: ReadonlySet<string> = new Set()
  const warned = new Set<string>()
  let isUntold = false
  let isWithdrawn = false
  let adoptedAfter = Infinity

  const othersOf: Manifests["others"] = (name) => {
    if (others.size === 0) return NONE
    const mine = own.get(name)
    return [...others.values()].flatMap((each) => each.get(name) ?? []).filter((each) => !mine || differ(each, mine))
  }

  const compare = () => {
    disputed = others.size === 0 ? [] : [...own.keys()].filter((name) => othersOf(name).length > 0)
    const beside = [own, ...[...proven].flatMap((key) => others.get(key) ?? [])]
    const receiversOf = (name: string) => new Set(beside.flatMap((each) => each.get(name)?.receiver ?? []))
    together = new Map(disputed.map((name) => [name, receiversOf(name)] as const).filter(([, { size }]) => size > 1))
  }

  const read = (key: string) =>
    Effect.map(store.manifest(key), (text) => {
      const listings = Option.getOrUndefined(Schema.decodeUnknownOption(Text)(text))
      if (text !== undefined && !listings) warn("Another process's list of targets cannot be read from the store", {})
      return listings
    })

  const readOthers = ({ alive, manifests, now }: Snapshot, lastId: number) =>
    Effect.gen(function* () {
      const wasCurrent = seen === manifest?.digest
      // A failover, or a write that failed and landed later, can leave the store with another manifest.
      published = seen = manifests.find((each) => each.replica === replica)?.digest
      if (!wasCurrent) adoptedAfter = lastId
      const keys = new Set(manifests.flatMap((each) => (each.replica === replica ? [] : each.digest)))
      keys.delete(manifest?.digest ?? "")
      first ??= { alive, now }
      const inDoubt = now > first.now + LEASE_MS + LEASE_SLACK_MS ? [] : first.alive
      const sure = new Set(
        manifests.flatMap((each) => (keys.has(each.digest) && !inDoubt.includes(each.replica) ? each.digest : []))
      )
      if (isSame(keys, others) && isSame(sure, proven)) return !wasCurrent
      const next = new Map<string, ReadonlyMap<string, Listing>>()
      for (const key of keys) {
        const listings = others.get(key) ?? (yield* read(key))
        if (listings) next.set(key, listings)
      }
      others = next
      proven = sure
      compare()
      return true
    })

  const standingOf: Claims["of"] = (target, receiver, ...rest) => {
    const standing = claims.of(target, receiver, ...rest)
    const isAway = standing === "for good" && !together.get(target)?.has(receiver)
    if (isAway && warned.size < warned.add(`${receiver} ${target}`).size) {
      const mend = "start that process, or start one with its URL and reload it with this one"
      warn(`Events wait for a process that has another URL for this target; ${mend}`, { target })
    }
    return standing
  }

  return {
    claims: { ...claims, of: standingOf },
    own: () => own,
    setTargets: (targets) => {
      const next = targets.filter(({ source }) => source === "config")
      if (isWithdrawn || (manifest && next.length === listed.length && next.every((each, at) => each === listed[at])))
        return
      listed = next
      const before = own
      own = new Map(next.toSorted((a, b) => (a.name < b.name ? -1 : 1)).map((each) => [each.name, listingOf(each)]))
      for (const [name, { receiver: former }] of before) {
        const receiver = own.get(name)?.receiver ?? ""
        if (former !== receiver) claims.noteReload(name, former, receiver)
      }
      const text = JSON.stringify([...own])
      manifest = { digest: hash("sha256", text, "base64url"), text }
      compare()
    },
    publish: Effect.suspend(() => {
      const sent = manifest
      if (sent?.digest === published) return Effect.void
      return Effect.map(store.publish(replica, sent), () => void (published = sent?.digest))
    }),
    withdraw: () => {
      const hadOne = manifest !== undefined
      ;[isWithdrawn, manifest] = [true, undefined]
      return hadOne
    },
    follow: (snapshot, lastId) =>
      Effect.gen(function* () {
        // A change must still be told if what comes after it fails.
        isUntold = (yield* readOthers(snapshot, lastId)) || isUntold
        const [revision, present] = [claims.revision(), together]
        const hasChanged = present !== followed && present.size + followed.size > 0
        yield* claims.follow({ now: snapshot.now, lastId, together: present, hasChanged })
        const isNews = isUntold || claims.revision() !== revision
        ;[followed, isUntold] = [present, false]
        return isNews
      }),
    isCurrent: () => seen === manifest?.digest,
    adoptedAfter: () => adoptedAfter,
    others: othersOf,
    watchDisputes: (now) => {
      disputes = new Map(disputed.map((name) => [name, disputes.get(name) ?? { since: now, isLasting: false }]))
      for (const [target, dispute] of disputes) {
        if (dispute.isLasting || now - dispute.since < LASTING_MS) continue
        dispute.isLasting = true
        const mend = "give them the same, or different names"
        warn(`Another process on this store has different settings for a target; ${mend}`, { target })
      }
      return disputed
    },
    isDisputed: (name) => disputes.get(name)?.isLasting ?? false
  }
}
