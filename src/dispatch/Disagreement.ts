/** What a target's holder does with deliveries that were routed under other settings, and when it lets another send. */
import type { PendingDelivery } from "../store/Store.ts"
import { decodeStamp } from "./Manifests.ts"
import type { StoredOptions } from "./SharedState.ts"
import { isStillWanted } from "./TargetRegistry.ts"

/** Replicas that send one target to different receivers hold it in turns of about this length. */
const TURN_MS = 2000
/** After a turn with nothing to send, a replica asks for the target again this soon. */
const SHORT_BREAK_MS = 500

export class Disagreement {
  /** Whether it is letting go of the target for a replica with another receiver. */
  isGivingWay = false
  /** After that: when it may ask for the target again. */
  givesWayUntil = -Infinity

  readonly #name: string
  readonly #options: StoredOptions
  /** The topics of the deliveries that it left to another replica. Later ones with those topics wait too. */
  readonly #leftTopics = new Set<string | undefined>()
  /** The other replicas' settings, the revision of their claims, and its own receiver, at the last `follow`. */
  #others = ""
  #claims = 0
  #receiver: string | undefined = undefined
  #heldSince = -Infinity
  #breakMs = 0

  constructor(name: string, options: StoredOptions) {
    this.#name = name
    this.#options = options
  }

  /** Whether it has left deliveries to another replica. */
  get hasLeftSome(): boolean {
    return this.#leftTopics.size > 0
  }

  /** Takes up what is known of the other replicas, and says whether the deliveries must be judged anew. */
  follow(isNewlyHeld: boolean): boolean {
    const { manifests, time } = this.#options
    const others = manifests.others(this.#name)
    const [before, claimsBefore, receiverBefore] = [this.#others, this.#claims, this.#receiver]
    this.#others = others.length === 0 ? "" : JSON.stringify(others)
    this.#claims = manifests.claims.revision()
    this.#receiver = manifests.own().get(this.#name)?.receiver
    if (isNewlyHeld) [this.#heldSince, this.isGivingWay] = [time.monotonic(), false]
    const hasChanged = this.#others !== before || this.#claims !== claimsBefore || this.#receiver !== receiverBefore
    return hasChanged && (this.hasLeftSome || (before !== "" && this.#others === ""))
  }

  /** The deliveries will be judged again from the start. */
  rewind(): void {
    this.#leftTopics.clear()
  }

  /**
   * A delivery for another receiver is left to a replica that has it, or may return. One that this replica's settings
   * do not take is still sent if those may be the older ones, and otherwise abandoned. Either needs a snapshot that
   * covers it, so past `knownId` it must wait.
   */
  judge({ envelope, id, receiver }: PendingDelivery, knownId: number): "send" | "leave" | "abandon" | "wait" {
    const { manifests, registry } = this.#options
    const own = manifests.own().get(this.#name)
    const stamp = own && receiver !== undefined ? decodeStamp(receiver) : undefined
    const isElsewhere = stamp !== undefined && stamp.receiver !== own?.receiver
    if (envelope.topic !== undefined && this.#leftTopics.has(envelope.topic)) return "leave"
    if (!isElsewhere && isStillWanted(registry, this.#name, envelope)) return "send"
    if (id > knownId) return "wait"

    const others = manifests.others(this.#name)
    if (own && isElsewhere) {
      const standing = manifests.claims.of(this.#name, stamp.receiver, own.receiver, id)
      if (standing !== "none" || others.some((each) => each.receiver === stamp.receiver)) {
        // Nothing need wait for a delivery that will never come to this receiver.
        this.#leftTopics.add(standing === "for good" ? undefined : envelope.topic)
        return "leave"
      }
    }
    if (isStillWanted(registry, this.#name, envelope)) return "send"
    if (!stamp || isElsewhere || stamp.settings === own?.settings) return "abandon"
    return id > manifests.adoptedAfter() || others.some((each) => each.settings === stamp.settings) ? "send" : "abandon"
  }

  /** Whether another live replica sends this target to another receiver. */
  get hasRival(): boolean {
    const { manifests } = this.#options
    const own = manifests.own().get(this.#name)
    return !!own && manifests.others(this.#name).some((each) => each.sends && each.receiver !== own.receiver)
  }

  /** The holder gives way if it has seen a rival's deliveries, or has no room to look for any. True as it begins to. */
  beginsToGiveWay(queue: Readonly<Record<"hasMore" | "hasWork" | "wantsRead", boolean>>): boolean {
    const { hasMore, hasWork, wantsRead } = queue
    if (this.isGivingWay || !(this.hasLeftSome || (hasMore && !wantsRead))) return false
    if (hasWork ? this.#options.time.monotonic() - this.#heldSince < TURN_MS : wantsRead) return false
    this.#breakMs = hasWork ? TURN_MS + SHORT_BREAK_MS : SHORT_BREAK_MS
    return (this.isGivingWay = true)
  }

  /** The store has taken the target back. Gives how long it now waits before it asks again. */
  released(): number {
    const breakMs = this.isGivingWay ? this.#breakMs : 0
    this.isGivingWay = false
    this.givesWayUntil = this.#options.time.monotonic() + breakMs
    return breakMs
  }
}
