/** The targets of all the sections of a configuration. */
import * as Iterable from "effect/Iterable"
import { alertsBlock, type Block, ordinary, webhooksBlock } from "./blocks.ts"
import { type Entry, fingerprint, readEntry, type Surroundings } from "./Entry.ts"
import type { Place } from "../schema/Place.ts"
import { type Document, referencesOf, type WrittenTarget } from "../schema/schema.ts"

export type Section = "notifications" | "webhooks" | "alerts"

export interface FileEntry extends Entry {
  readonly section: Section
  readonly on: boolean
  /** A hash of all that it was read from, apart from the commons. */
  readonly digest: string
}

interface Targets {
  readonly found: ReadonlyArray<{ readonly entry: FileEntry; readonly place: Place }>
  readonly byName: ReadonlyMap<string, FileEntry>
}

/** A target that is written just as one of `known` was is taken from there, which spares a reload most of its work. */
export const readTargets = (
  { alerts, notifications, webhooks }: Document,
  sectionsOn: Readonly<Record<Section, boolean>>,
  surroundings: Surroundings,
  known: Iterable<FileEntry>,
  root: Place
): Targets => {
  const byDigest = new Map(Iterable.map(known, (entry) => [entry.digest, entry]))
  const found: Array<Targets["found"][number]> = []
  const byName = new Map<string, FileEntry>()

  const entryOf = (section: Section, written: WrittenTarget, block: Block, place: Place): FileEntry | undefined => {
    // An alert webhook has every key that can hold a secret.
    const expansions = referencesOf({ alerts: { webhooks: [written] } }).map(surroundings.expand)
    const digest = fingerprint(block, written, surroundings.origin, expansions)
    const same = byDigest.get(digest)
    const on = sectionsOn[section]
    if (same !== undefined) return { ...same, on, path: place.path }
    const entry = readEntry(written, block, surroundings, place)
    return entry && Object.assign(entry, { section, on, digest })
  }

  const read = (section: Section, written: WrittenTarget, block: Block, place: Place): void => {
    const entry = entryOf(section, written, block, place)
    if (entry === undefined) return
    const twin = byName.get(entry.target.name)
    if (twin === undefined) byName.set(entry.target.name, entry)
    else place.at("name").problem(`is also the name of ${twin.path}: give each its own (the default is the URL's host)`)
    found.push({ entry, place })
  }

  for (const [index, written] of (notifications?.targets ?? []).entries()) {
    read("notifications", written, ordinary, root.at("notifications").at("targets").at(index))
  }
  if (webhooks !== undefined) read("webhooks", webhooks, webhooksBlock, root.at("webhooks"))
  const block = alertsBlock(alerts)
  for (const [index, written] of (alerts?.webhooks ?? []).entries()) {
    read("alerts", written, block, root.at("alerts").at("webhooks").at(index))
  }
  return { found, byName }
}
