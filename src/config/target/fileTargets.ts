/** The targets of all the sections of a configuration. */
import * as Arr from "effect/Array"
import * as Iterable from "effect/Iterable"
import * as Struct from "effect/Struct"
import { receiverOf } from "../../destinations/Destination.ts"
import { alertsBlock, type Block, ordinary, webhooksBlock } from "./blocks.ts"
import { fingerprint, type ReadOptions, type ReadTarget, readTarget } from "./definition.ts"
import { assignNames, type Names } from "./names.ts"
import { Field } from "../schema/Field.ts"
import { type Document, referencesOf, type WrittenTarget } from "../schema/schema.ts"

export type Section = "notifications" | "webhooks" | "alerts"

export interface FileTarget extends ReadTarget {
  readonly section: Section
  readonly on: boolean
  readonly isUnnamed: boolean
  /** A hash of all that it was read from, apart from the globals. */
  readonly digest: string
}

interface Targets {
  readonly found: ReadonlyArray<{ readonly definition: FileTarget; readonly field: Field }>
  readonly byName: ReadonlyMap<string, FileTarget>
  readonly names: Names
}

interface Written {
  readonly section: Section
  readonly written: WrittenTarget
  readonly block: Block
  readonly field: Field
}

const writtenTargets = ({ alerts, notifications, webhooks }: Document, root: Field): ReadonlyArray<Written> => {
  const listed = (section: Section, key: string, block: Block, list: ReadonlyArray<WrittenTarget> = []) =>
    list.map((written, index) => ({ section, written, block, field: root.at(section).at(key).at(index) }))
  // The Ollama gateway writes an empty secret for a webhook that is not signed.
  const alertWebhooks = alerts?.webhooks?.map((each) => (each.secret === "" ? Struct.omit(each, "secret") : each))
  return [
    ...listed("notifications", "targets", ordinary, notifications?.targets),
    ...(webhooks
      ? [{ section: "webhooks", written: webhooks, block: webhooksBlock, field: root.at("webhooks") } as const]
      : []),
    ...listed("alerts", "webhooks", alertsBlock(alerts), alertWebhooks)
  ]
}

/** A target that is written just as one of `known` was is taken from there, which spares a reload most of its work. */
export const readTargets = (
  document: Document,
  sectionsOn: Readonly<Record<Section, boolean>>,
  readOptions: ReadOptions,
  known: Iterable<FileTarget>,
  before: Names,
  root: Field
): Targets => {
  const byDigest = new Map(Iterable.map(known, (definition) => [definition.digest, definition]))

  const read = ({ block, field, section, written }: Written): FileTarget | undefined => {
    // An alert webhook has every key that can hold a secret.
    const expansions = referencesOf({ alerts: { webhooks: [written] } }).map(readOptions.expand)
    const digest = fingerprint(block, written, readOptions.origin, expansions)
    const definition = byDigest.get(digest) ?? readTarget(written, block, readOptions, field)
    const enabled = section !== "alerts" || written.enabled !== false
    const masked = definition && (enabled ? definition.masked : { ...definition.masked, enabled })
    const [on, isUnnamed] = [sectionsOn[section] && enabled, (written.name ?? block.settings.name) === undefined]
    return masked && { ...definition, masked, path: field.path, section, on, isUnnamed, digest }
  }

  const all = writtenTargets(document, root).flatMap((each) => {
    const definition = read(each)
    return definition ? [{ ...each, definition }] : []
  })
  const applicants = all.map(({ block, definition: { defaultName, target }, written }) => ({
    host: defaultName,
    receiver: fingerprint(receiverOf(target), target.format.name).slice(0, 32),
    name: written.name ?? block.settings.name
  }))
  const { nameOf, names } = assignNames(applicants, before)
  for (const [each, applicant] of Arr.zip(all, applicants)) {
    const name = nameOf(applicant)
    if (name === each.definition.target.name) continue
    const named = read({ ...each, written: { ...each.written, name }, field: Field.root("reported already") })
    if (named) each.definition = { ...named, path: each.definition.path, isUnnamed: true }
  }

  const byName = new Map<string, FileTarget>()
  for (const { definition, field } of all) {
    const first = byName.get(definition.target.name)
    if (first === undefined) byName.set(definition.target.name, definition)
    else
      field.at("name").problem(`is also the name of ${first.path}: give each its own (the default is the URL's host)`)
  }
  return { found: all, byName, names }
}
