/** From a target as written to the `Target` that the pipeline runs. */
import { hash } from "node:crypto"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import { destinationOf, destinations, isForeignKey } from "../../destinations/all.ts"
import type { Destination } from "../../destinations/Destination.ts"
import type { Format } from "../../destinations/Format.ts"
import { type Declarations, visibleTo } from "../../events/own.ts"
import { checkDeclared } from "../eventTypes.ts"
import { type Block, given, withoutShorthands } from "./blocks.ts"
import { type Credentials, type CredentialSource, maskCredentials } from "./credentials.ts"
import { type Formats, isBuiltin } from "../formats.ts"
import type { Field } from "../schema/Field.ts"
import { checkBatch, checkRetry, overlay, policyOf, spellPolicy } from "./policy.ts"
import type { TargetBody, WrittenTarget } from "../schema/schema.ts"
import type { Target } from "../Settings.ts"
import { filterOf, readEvents, readSubjects, readThresholds } from "./subscription.ts"
import { suggest } from "../schema/suggest.ts"
import { spellThreshold } from "../schema/thresholds.ts"

/** A target, with what it takes to show it, compare it and restore its masks. */
export interface TargetDefinition {
  readonly target: Target
  /** Where it is written. */
  readonly path: string
  readonly masked: TargetBody
  readonly credentials: Redacted.Redacted<Credentials>
  /** It names its events, where others take their format's. */
  readonly choseEvents: boolean
  /** The keys of `masked` that follow the file or the format, such as `timeout` or `retry.max_delay`. */
  readonly inherited: () => ReadonlyArray<string>
}

export interface ReadTarget extends TargetDefinition {
  /** What it would be called if it gave no name. */
  readonly defaultName: string
}

/** The settings that all targets share. */
export interface Globals {
  readonly formats: Formats
  readonly durable: boolean
  readonly allowedNetworks: ReadonlyArray<string>
  /** In place of `allowedNetworks`, for a tenant's target. */
  readonly tenantNetworks: ReadonlyArray<string>
  /** A tenant's target may have one of the program's own formats only if it is among these. */
  readonly tenantFormats: ReadonlyArray<string>
  readonly eventTypes: Declarations
  /** The keys of `notifications` that a target can also set. */
  readonly shared: WrittenTarget
  readonly byDestination: ReadonlyMap<Destination, DestinationGlobals>
}

/** What `notifications` says for all the targets of one destination. */
interface DestinationGlobals {
  readonly value: Redacted.Redacted<unknown>
  readonly masked: object
  /** Makes a change of the hidden `value` show when globals are compared. */
  readonly fingerprint: string
}

export interface ReadOptions extends Globals, CredentialSource {
  /** The target of that name as it is now, for masks to stand for. */
  readonly present: (name: string) => TargetDefinition | undefined
  /** In place of the format's own. */
  readonly destination?: Destination
  /** It comes from the store, and may name own types that only other processes declare. */
  readonly isStored?: boolean
}

const DEFAULT_THRESHOLDS = [50, 80, 95]

/** Stands in for a format that is not known, so that the rest of the target is still checked. */
const anyFormat: Format = { name: "unknown", body: () => "" }

export const fingerprint = (...parts: ReadonlyArray<unknown>): string => hash("sha256", JSON.stringify(parts))

export const readDestinationGlobals = (
  written: object,
  source: CredentialSource,
  present: Globals | undefined,
  field: Field
): Effect.Effect<Globals["byDestination"]> =>
  Effect.gen(function* () {
    const all = new Map<Destination, DestinationGlobals>()
    for (const destination of destinations) {
      const { masked, value } = yield* destination.readShared(written, source, sharedWith(destination, present), field)
      all.set(destination, { value: Redacted.make(value), masked, fingerprint: fingerprint(value) })
    }
    return all
  })

const sharedWith = (destination: Destination, globals: Globals | undefined): unknown => {
  const found = globals?.byDestination.get(destination)
  return found && Redacted.value(found.value)
}

/** No other name has a slash. */
export const tenantOf = (name: string): string | undefined =>
  name.includes("/") ? name.slice(0, name.indexOf("/")) : undefined

/** Neither an actor nor a test opens a target that only routes. */
export const cannotSend: Destination["open"] = () => Effect.dieMessage("A target that only routes was opened")

export const asRouteOnly = (definition: TargetDefinition): TargetDefinition => {
  const { target } = definition
  if (target.routeOnly) return definition
  return {
    ...definition,
    target: {
      ...target,
      routeOnly: true,
      destination: { ...target.destination, open: cannotSend },
      fingerprint: fingerprint(target.fingerprint, "route only")
    }
  }
}

const readFormat = (name: string, { formats }: Globals, field: Field): Format | undefined =>
  formats.get(name) ??
  formats.get(name.toLowerCase()) ??
  field.problem(`is not a known format, built in or from tollbell.plugins: ${suggest(name, [...formats.keys()])}`)

const inheritedIn = (masked: TargetBody, block: Block, own: WrittenTarget): ReadonlyArray<string> => {
  const pathsOf = (settings: object) =>
    Object.entries(settings).flatMap(([key, value]) =>
      key === "retry" || key === "shutdown" ? Object.keys(value ?? {}).map((inner) => `${key}.${inner}`) : key
    )
  const { secret, ...written } = overlay(block.defaults, given({ max_queue: block.maxQueue }), block.settings, own)
  const chosen = new Set(["name", ...pathsOf(written), ...(secret === undefined ? [] : ["signing_secret"])])
  return pathsOf(masked).filter((path) => !chosen.has(path))
}

/** Whatever is wrong goes to `field`. A faulty target that has an address still gets a definition, to check that too. */
export const readTarget = (
  asWritten: WrittenTarget,
  block: Block,
  readOptions: ReadOptions,
  field: Field,
  needsFilter: boolean = false
): ReadTarget | undefined => {
  const { allowedNetworks, durable, origin, shared } = readOptions
  const own = withoutShorthands(asWritten, field)
  const written = overlay(block.defaults, shared, block.settings, own)
  checkRetry(own, field)

  const known = readFormat(written.format ?? "continuum", readOptions, field.at("format"))
  const format = known ?? anyFormat
  const { events, ownEvents } = readEvents(
    { events: written.events, thresholds: own.thresholds },
    format,
    field.at("events")
  )
  const subjects = readSubjects(written, needsFilter, field)
  const usual = shared.thresholds ?? format.defaults?.thresholds ?? DEFAULT_THRESHOLDS
  const thresholds = readThresholds(own.thresholds, usual, format, field.at("thresholds"))
  const policy = policyOf(written, format, durable, block.maxQueue)
  if (known) checkBatch(written, known, field.at("batch"))
  const { time_zone: timeZone } = written
  if (timeZone !== undefined && known && !known.isForPeople) {
    field.at("time_zone").problem(`is not used by the ${format.name} format, whose times are for programs: remove it`)
  }

  const present = written.name === undefined ? undefined : readOptions.present(written.name)
  const kept = present === undefined ? {} : Redacted.value(present.credentials)
  const destination = readOptions.destination ?? destinationOf(format)
  for (const key of known ? Object.keys(own) : []) {
    if (isForeignKey(destination, key === "secret" ? "signing_secret" : key))
      field.at(key).problem(`is not used by the ${format.name} format: remove it`)
  }
  const { checkPems, expand } = readOptions
  const context = { origin, expand, checkPems, allowedNetworks, kept, format: known }
  const reading = destination.read(written, { ...context, shared: sharedWith(destination, readOptions) }, field)
  if (reading === undefined) return undefined

  const { credentials, defaultName } = reading
  const name = written.name ?? defaultName
  const source = origin === "api" ? "database" : "config"
  const tenant = tenantOf(name)
  const eventTypes = visibleTo(tenant, readOptions.eventTypes)
  if (!readOptions.isStored) {
    checkDeclared(
      written.events ?? [],
      (origin === "api" && present?.target.ownEvents) || [],
      eventTypes,
      field.at("events")
    )
  }
  const masked: TargetBody = {
    name,
    format: format.name,
    ...maskCredentials(credentials),
    ...(written.signing_key_env !== undefined && { signing_key_env: written.signing_key_env }),
    events: [...events, ...ownEvents],
    ...subjects,
    thresholds: thresholds.map(spellThreshold),
    ...(timeZone !== undefined && { time_zone: timeZone }),
    ...reading.shown,
    ...spellPolicy(policy)
  }
  const filter = filterOf(subjects)
  // Such a format may add a credential of the operator's to every request.
  if (tenant !== undefined && known && !isBuiltin(known) && !readOptions.tenantFormats.includes(known.name)) {
    field.at("format").problem(`is not offered to tenants: add ${known.name} to tollbell.portal.formats`)
  }
  // A 410's pause is stored with the fingerprint, so a key that is newer than the store counts only if it is set.
  const endUsers = masked.end_users?.length ? masked.end_users : undefined
  // Only routing reads the own events, and each message looks up the zone, so neither ends a pause or restarts the actor.
  const identity = { ...masked, events, end_users: endUsers, time_zone: undefined }
  const target: Target = {
    name,
    source,
    ...(tenant !== undefined && { tenant }),
    fingerprint: fingerprint(identity, credentials, reading.inherited, source),
    destination,
    format,
    events: new Set(events),
    ownEvents,
    ...(filter && { filter }),
    thresholds,
    ...(timeZone !== undefined && { timeZone }),
    secrets: [],
    ...reading.settings,
    ...policy
  }
  const inherited = inheritedIn.bind(undefined, masked, block, own)
  const choseEvents = (written.events ?? []).length > 0
  return {
    target,
    path: field.path,
    masked,
    credentials: Redacted.make(credentials),
    choseEvents,
    inherited,
    defaultName
  }
}
