/** How a target stands by its rows: what the last holder of its queue saw, less what a resume or new settings ended. */
import { hash } from "node:crypto"
import { type Route, type Target, targetOf } from "../../config/Settings.ts"
import { receiverOf } from "../../destinations/Destination.ts"
import type { ActorOptions } from "../../dispatch/Terms.ts"
import { queueName } from "../../store/rows.ts"
import type { QueueRow, SharedHealth } from "../../store/Store.ts"
import type { SharedClock } from "../Offer.ts"

export type Standing = Pick<ActorOptions, "observed" | "pauses" | "waits">

/** What the row that has a target's name says of all its queues. */
export type Controls = Pick<QueueRow, "pause" | "resumedAt">

const DIGEST_LENGTH = 8

export const settingsDigest = ({ fingerprint }: Target): string => fingerprint.slice(0, DIGEST_LENGTH)

/** Of where the target sends, and in which format. */
export const receiverDigest = (target: Target): string =>
  hash("sha256", `${target.format.name} ${receiverOf(target)}`, "base64url").slice(0, DIGEST_LENGTH)

const queuesOfFile = new WeakMap<Route, string>()

/** Only processes that share a store can disagree, and only about a target of the file. */
export const queueOf = (route: Route, isShared: boolean): string => {
  if (!isShared || route.source === "database") return route.name
  const queue = queuesOfFile.get(route) ?? queueName(route.name, receiverDigest(targetOf(route)))
  queuesOfFile.set(route, queue)
  return queue
}

const UNTRIED: SharedHealth = { settings: "", failuresInARow: 0, inFlight: [] }

/** It unseals a stored target only if that has a wait, or drew a 410. */
export const standingOf = (
  route: Route,
  health: SharedHealth = UNTRIED,
  { pause, resumedAt }: Controls,
  clock: SharedClock
): Standing => {
  const { failingSince, lastAttempt, receiver } = health
  const wasResumed = resumedAt > (health.resumedAt ?? 0)
  const isGone =
    health.isGone && !wasResumed && (route.routeOnly || health.settings === settingsDigest(targetOf(route)))
  const isOwed = () => receiver === undefined || route.routeOnly || receiver === receiverDigest(targetOf(route))
  const wait = (until: number | undefined) => (until && isOwed() ? clock.toMonotonic(until) : -Infinity)
  return {
    observed: { failingSince, lastAttempt, failuresInARow: wasResumed ? 0 : health.failuresInARow },
    pauses: { operator: pause !== undefined, gone: isGone ?? false },
    waits: {
      throttledUntil: wasResumed ? -Infinity : wait(health.throttledUntil),
      nextStartAt: wait(health.nextStartAt)
    }
  }
}
