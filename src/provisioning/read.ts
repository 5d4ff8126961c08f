/** From what is stored about a target to the target that runs. */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import * as Record from "effect/Record"
import * as Redacted from "effect/Redacted"
import * as Schema from "effect/Schema"
import * as Struct from "effect/Struct"
import type { Problem } from "../config/ConfigError.ts"
import { type Expand, MASK, refuseReference, refuseVariable } from "../config/file/references.ts"
import type { Change, Override, Resolved } from "../config/Plan.ts"
import { decoder } from "../config/schema/decode.ts"
import { Field } from "../config/schema/Field.ts"
import { ApiTarget, ApiWebhooks } from "../config/schema/schema.ts"
import { ordinary, WEBHOOKS, webhooksBlock } from "../config/target/blocks.ts"
import {
  cannotSend,
  fingerprint,
  type Globals,
  type TargetDefinition,
  readTarget,
  tenantOf
} from "../config/target/definition.ts"
import { type CheckPems, pemChecker } from "../config/target/credentials.ts"
import { filterOf } from "../config/target/subscription.ts"
import { NONE, type Outlined, targetPath } from "../config/warnings.ts"
import { allKeys } from "../destinations/all.ts"
import type { Destination } from "../destinations/Destination.ts"
import type { Format } from "../destinations/Format.ts"
import { subjectLists } from "../events/Signal.ts"
import {
  decodeRow,
  DELETED,
  hasKeyOf,
  openSubmission,
  type Routing,
  SIGNING_KEY_ROW,
  type Submission,
  targetOfRow,
  unseal
} from "./codec.ts"
import type { Keyring } from "./seal.ts"

const isSubjects = Schema.is(
  Schema.Record({ key: Schema.Literal(...subjectLists), value: Schema.Array(Schema.String) })
)

/** A body's other keys say whom it is for, and where and how it is sent. */
const policyKeys = Arr.difference(Object.keys(ApiTarget.fields), ["name", ...subjectLists, ...allKeys])

const decoders = { target: decoder(ApiTarget), webhooks: decoder(ApiWebhooks) }

interface ReadOptions extends Globals {
  /** The target that masks stand for. */
  readonly present?: TargetDefinition | undefined
  /** The file's target of that name, if it may reach private networks. */
  readonly grantor?: TargetDefinition | undefined
  readonly checkPems: CheckPems
  /** It comes from a caller, not from the store. */
  readonly isNew?: boolean
  readonly destination?: Destination
}

/** Only the file can open private networks to a target. A stored copy has that while the file grants it to that URL. */
const mayBePrivate = (url: unknown, { grantor, isNew, present }: ReadOptions): boolean =>
  isNew
    ? present?.masked.allow_private_network === true && (url ?? MASK) === MASK
    : grantor !== undefined && url === Redacted.value(grantor.credentials).url

export const readSubmission = (
  name: string,
  { body, route }: Submission,
  options: ReadOptions,
  field: Field
): TargetDefinition | undefined => {
  const written = decoders[route](body, field, options.isNew ? refuseVariable : undefined)
  if ((written.name ?? name) !== name) field.at("name").problem("differs from the name in the path: leave it out")
  if (options.isNew && !options.present)
    Either.mapLeft(refuseVariable(name), (cause) => field.at("name").problem(cause))
  if (name !== WEBHOOKS && "signing_key_env" in written) {
    field.at("signing_key_env").problem(`is only for the target named ${WEBHOOKS}: give signing_secret`)
  }
  const isOverreach = written.allow_private_network && !mayBePrivate(written.url, options)
  // A stored target loses the grant without a fault, which would keep it on its last good settings, grant and all.
  if (isOverreach && options.isNew) {
    field.at("allow_private_network").problem("cannot be set through the API: use allowed_networks, in the file")
  }
  const allowedNetworks = tenantOf(name) === undefined ? options.allowedNetworks : options.tenantNetworks
  const expand: Expand = options.isNew ? refuseReference : (secret) => Either.right(String(secret))
  const all = { ...options, allowedNetworks, origin: "api", expand, present: () => options.present } as const
  return readTarget(
    { ...written, name, ...(isOverreach && { allow_private_network: false }) },
    route === "webhooks" ? webhooksBlock : ordinary,
    { ...all, isStored: !options.isNew },
    field,
    route === "target"
  )
}

export const routingOf = (
  { masked, target: { events, format, ownEvents } }: TargetDefinition,
  { body }: Submission
): Routing => ({
  settings: {
    events: [...events, ...ownEvents],
    ...Struct.pick(masked, ...subjectLists.filter((key) => masked[key]?.length), "on_jump"),
    ...(body.thresholds != null && { thresholds: masked.thresholds })
  },
  policy: Struct.pick(body, ...policyKeys),
  format: { name: format.name, dollarsOnly: format.dollarsOnly, thresholds: format.defaults?.thresholds }
})

/** The part of the routing that an outline is made of. */
const outlined = ({ policy, settings }: Routing): string =>
  JSON.stringify([policy, subjectLists.map((key) => settings[key])])

/** The destination of a target whose own cannot be read here. */
const elsewhere: Destination = {
  formats: [],
  readShared: () => Effect.succeed({ value: null, masked: {} }),
  read: () => ({ settings: { routeOnly: true }, credentials: {}, shown: {}, inherited: null, defaultName: "" }),
  receiver: () => "",
  origin: () => "",
  open: cannotSend
}

const routeOnly = (name: string, routing: Routing, options: ReadOptions): TargetDefinition | undefined => {
  const facts = routing.format
  const format: Format = { ...facts, body: () => "", defaults: { thresholds: facts.thresholds } }
  const submission = { route: "target", body: { ...routing.settings, format: format.name } } as const
  const formats = new Map([[format.name, format]])
  // A later version may have written events or thresholds that this one does not know. They are passed over.
  return readSubmission(name, submission, { ...options, formats, destination: elsewhere }, Field.root("routing"))
}

/** The fingerprint changes too, for a process that takes up a `DELETE` and a `PUT` of the same settings in one step. */
const withIncarnation = (
  definition: TargetDefinition | undefined,
  incarnation: string | undefined
): TargetDefinition | undefined => {
  if (!definition || !incarnation) return definition
  const { target } = definition
  return {
    ...definition,
    target: { ...target, incarnation, fingerprint: fingerprint(target.fingerprint, incarnation) }
  }
}

const noKey = (keys: Keyring): Problem => ({
  path: "tollbell.master_key",
  message: keys.length > 0 ? "does not open a stored target" : "is needed to send to a stored target"
})

/** Targets with the same policy share one reading of it. */
const templates = new WeakMap<Globals, Map<string, TargetDefinition | undefined>>()
const MAX_TEMPLATES = 20_000

const templateOf = (
  policy: Submission["body"],
  globals: Globals,
  checkPems: CheckPems
): TargetDefinition | undefined => {
  const known = templates.get(globals) ?? new Map<string, TargetDefinition | undefined>()
  templates.set(globals, known)
  const key = JSON.stringify(policy)
  if (!known.has(key)) {
    if (known.size >= MAX_TEMPLATES) known.clear()
    const field = Field.root("body")
    const submission = { route: "target", body: { ...policy, keys: ["*"] } } as const
    const definition = readSubmission("template", submission, { ...globals, checkPems, destination: elsewhere }, field)
    known.set(key, field.problems.length === 0 ? definition : undefined)
  }
  return known.get(key)
}

/** A class, since a process keeps one for each stored target. */
class StoredTarget implements Override {
  readonly #name: string
  readonly #text: string
  readonly #keys: Keyring
  readonly #checkPems: CheckPems

  constructor(name: string, text: string, keys: Keyring, checkPems: CheckPems) {
    this.#name = name
    this.#text = text
    this.#keys = keys
    this.#checkPems = checkPems
  }

  read(globals: Globals, grantor?: TargetDefinition): Resolved {
    const [name, keys] = [this.#name, this.#keys]
    if (this.#text === DELETED) return { faults: [] }
    const options = { ...globals, grantor, checkPems: this.#checkPems }
    const path = `stored ${targetPath(name)}`
    const row = decodeRow(this.#text)
    const failed = (faults: ReadonlyArray<Problem>) => ({
      faults,
      definition: row?.routing && withIncarnation(routeOnly(name, row.routing, options), row.routing.incarnation)
    })

    const submission = row && openSubmission(keys, name, row)
    const message = "cannot be read, because its row is damaged or was written by a later version: store it again"
    if (submission === undefined) return failed([row && !hasKeyOf(keys, row) ? noKey(keys) : { path, message }])
    const root = Field.root("body")
    const definition = withIncarnation(readSubmission(name, submission, options, root), row?.routing?.incarnation)
    if (root.problems.length === 0) {
      // Events are routed by what is not sealed, so none is sent unless the body says the same.
      const isAltered =
        definition && row?.routing?.policy && outlined(row.routing) !== outlined(routingOf(definition, submission))
      return isAltered ? failed([{ path, message }]) : { definition, faults: [] }
    }
    return row?.routing && !globals.formats.has(row.routing.format.name)
      ? failed([{ path, message: "has a format that this process does not know" }])
      : failed(root.problems.map((problem) => ({ ...problem, path: `${path}: ${problem.path}` })))
  }

  outline(globals: Globals): Outlined | undefined {
    const [name, keys] = [this.#name, this.#keys]
    const row = decodeRow(this.#text)
    if (!row?.routing?.policy || (keys.length > 0 && !hasKeyOf(keys, row))) return undefined
    const { incarnation, policy, settings } = row.routing
    const subjects = Record.fromIterableWith(subjectLists, (key) => [key, settings[key] ?? NONE])
    const template = templateOf(policy, globals, this.#checkPems)
    if (!template || !isSubjects(subjects)) return undefined
    const { events, format, once, onJump, ownEvents, probeAfter, shutdown, source, thresholds } = template.target
    const [tenant, filter, routeOnly] = [tenantOf(name), filterOf(subjects), keys.length === 0 || undefined]
    return {
      choseEvents: template.choseEvents,
      // oxfmt-ignore
      target: {
        name, source, incarnation, tenant, routeOnly, format, events, ownEvents, filter, thresholds, onJump, once,
        probeAfter, shutdown
      }
    }
  }
}

/** By row name. `undefined` deletes a row. */
export type RowChanges = ReadonlyMap<string, string | undefined>

/** What some rows mean for the live configuration. */
export const changeOf = (rows: RowChanges, keys: Keyring): Change => {
  const checkPems = pemChecker()
  const overrides = new Map<string, Override | undefined>()
  for (const [row, text] of rows) {
    const name = targetOfRow(row)
    if (name === undefined) continue
    // V8 compares a slice of a string several times as slowly as a copy.
    const copy: string = JSON.parse(JSON.stringify(name))
    overrides.set(copy, text === undefined ? undefined : new StoredTarget(copy, text, keys, checkPems))
  }
  if (!rows.has(SIGNING_KEY_ROW)) return { overrides }
  const text = rows.get(SIGNING_KEY_ROW)
  if (text === undefined) return { overrides, signingKey: "none" }
  const row = decodeRow(text)
  const key = row && unseal(keys, SIGNING_KEY_ROW, row)
  return { overrides, signingKey: key === undefined ? "sealed" : Redacted.make(key) }
}

/**
 * Why a process must not start on these rows: it has a key that opens none of them, or it has no key and they do not
 * yet say how to route.
 */
export const keyProblem = (rows: ReadonlyMap<string, string>, keys: Keyring): Problem | undefined => {
  let isLockedOut = false
  for (const [name, text] of rows) {
    const row = decodeRow(text)
    if (row === undefined) continue
    if (hasKeyOf(keys, row) || unseal(keys, name, row) !== undefined) return undefined
    isLockedOut ||= keys.length > 0 || (row.routing === undefined && targetOfRow(name) !== undefined)
  }
  const message =
    keys.length > 0
      ? "does not open the sealed settings in the store: set it, or TOLLBELL_MASTER_KEY, to the key that they were stored under, or give that one as TOLLBELL_PREVIOUS_MASTER_KEY"
      : "is needed once, to upgrade the stored targets: set it, or TOLLBELL_MASTER_KEY, or first start a process that has it"
  return isLockedOut ? { path: "tollbell.master_key", message: `${message}. Nothing was changed` } : undefined
}
