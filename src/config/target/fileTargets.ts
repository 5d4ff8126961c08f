/** The targets of all the sections of a configuration. */
import * as Arr from "effect/Array"
import * as Iterable from "effect/Iterable"
import * as Struct from "effect/Struct"
import { receiverOf } from "../../destinations/Destination.ts"
import { alertsBlock, type Block, ordinary, webhooksBlock } from "./blocks.ts"
import { type Entry, fingerprint, readEntry, type Surroundings } from "./Entry.ts"
import { Place } from "../schema/Place.ts"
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

interface Written {
  readonly section: Section
  readonly written: WrittenTarget
  readonly block: Block
  readonly place: Place
}

const writtenTargets = ({ alerts, notifications, webhooks }: Document, root: Place): ReadonlyArray<Written> => {
  const listed = (section: Section, key: string, block: Block, list: ReadonlyArray<WrittenTarget> = []) =>
    list.map((written, index) => ({ section, written, block, place: root.at(section).at(key).at(index) }))
  // The Ollama gateway writes an empty secret for a webhook that is not signed.
  const alertWebhooks = alerts?.webhooks?.map((each) => (each.secret === "" ? Struct.omit(each, "secret") : each))
  return [
    ...listed("notifications", "targets", ordinary, notifications?.targets),
    ...(webhooks
      ? [{ section: "webhooks", written: webhooks, block: webhooksBlock, place: root.at("webhooks") } as const]
      : []),
    ...listed("alerts", "webhooks", alertsBlock(alerts), alertWebhooks)
  ]
}

/** A target that is written just as one of `known` was is taken from there, which spares a reload most of its work. */
export const readTargets = (
  document: Document,
  sectionsOn: Readonly<Record<Section, boolean>>,
  surroundings: Surroundings,
  known: Iterable<FileEntry>,
  root: Place
): Targets => {
  const byDigest = new Map(Iterable.map(known, (entry) => [entry.digest, entry]))

  const read = ({ block, place, section, written }: Written): FileEntry | undefined => {
    // An alert webhook has every key that can hold a secret.
    const expansions = referencesOf({ alerts: { webhooks: [written] } }).map(surroundings.expand)
    const digest = fingerprint(block, written, surroundings.origin, expansions)
    const entry = byDigest.get(digest) ?? readEntry(written, block, surroundings, place)
    const enabled = section !== "alerts" || written.enabled !== false
    const masked = entry && (enabled ? entry.masked : { ...entry.masked, enabled })
    return masked && { ...entry, masked, path: place.path, section, on: sectionsOn[section] && enabled, digest }
  }

  const all = writtenTargets(document, root).flatMap((each) => {
    const entry = read(each)
    return entry ? [{ ...each, entry }] : []
  })
  const unnamed = all.filter(({ block, written }) => (written.name ?? block.settings.name) === undefined)
  // Targets that share a default name each add a digest of their receiver, so that their order does not matter.
  for (const twins of Object.values(Arr.groupBy(unnamed, ({ entry }) => `:${entry.target.name}`))) {
    for (const twin of twins.length > 1 ? twins : []) {
      const { target } = twin.entry
      const name = `${target.name.slice(0, 244)}-${fingerprint(receiverOf(target), target.format.name).slice(0, 8)}`
      const named = read({ ...twin, written: { ...twin.written, name }, place: Place.root("reported already") })
      if (named) twin.entry = { ...named, path: twin.entry.path }
    }
  }

  const byName = new Map<string, FileEntry>()
  for (const { entry, place } of all) {
    const first = byName.get(entry.target.name)
    if (first === undefined) byName.set(entry.target.name, entry)
    else
      place.at("name").problem(`is also the name of ${first.path}: give each its own (the default is the URL's host)`)
  }
  return { found: all, byName }
}
