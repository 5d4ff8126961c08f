/** The configuration as it may be shown, and what changed between two of them. */
import * as Redacted from "effect/Redacted"
import * as Schema from "effect/Schema"
import * as Struct from "effect/Struct"
import { WEBHOOKS } from "./target/blocks.ts"
import { isSection } from "./schema/decode.ts"
import type { Entry } from "./target/Entry.ts"
import type { Section } from "./target/fileTargets.ts"
import type { Loaded } from "./load.ts"
import type { Merged } from "./merge.ts"
import { maskProcess } from "./schema/process.ts"
import { MASK } from "./file/references.ts"
import { Shared } from "./schema/schema.ts"
import { spellAlerts, spellGeneral } from "./schema/sections.ts"
import type { MaskedConfig, WebhooksView } from "../provisioning/StoredTargets.ts"
import { targetPath } from "./warnings.ts"

const MAX_VALUE_LENGTH = 200

const spellShared = Schema.encodeSync(Shared)

const withoutTargets = ({ alerts, commons, general, on }: Loaded) => ({
  notifications: {
    enabled: on.notifications,
    ...spellGeneral(general),
    allowed_networks: commons.allowedNetworks,
    ...spellShared(commons.shared)
  },
  alerts: { enabled: on.alerts, ...spellAlerts(alerts) }
})

export const maskConfig = ({ file, live }: Merged): MaskedConfig => {
  const targetsOf = (section: Section) =>
    [...file.entries.values()].filter((entry) => entry.section === section).map(({ masked }) => masked)
  const { alerts, notifications } = withoutTargets(file)
  const [webhooks] = targetsOf("webhooks")
  const stored = [...live.values()].filter(({ target }) => target.source === "database").map(({ masked }) => masked)
  return {
    notifications: { ...notifications, targets: targetsOf("notifications") },
    ...(webhooks && { webhooks: { enabled: file.on.webhooks, ...webhooks } }),
    alerts: { ...alerts, webhooks: targetsOf("alerts") },
    tollbell: maskProcess(file.process),
    ...(stored.length > 0 && { stored_targets: stored })
  }
}

export const maskWebhooks = ({ live, stored }: Merged): WebhooksView => {
  const entry = live.get(WEBHOOKS)
  if (!entry) return { enabled: false, source: stored.targets.has(WEBHOOKS) ? "database" : "none", signed: false }
  const { masked, target } = entry
  return {
    enabled: true,
    source: target.source,
    signed: target.secrets.length > 0,
    ...Struct.omit(masked, "name", "max_queue", "timeout"),
    channel_capacity: target.maxQueue,
    timeout_ms: target.timeoutMs,
    max_attempts: target.retry.maxAttempts,
    retry_base_ms: target.retry.initialDelayMs,
    retry: { max_delay: masked.retry?.max_delay }
  }
}

const leaves = (value: unknown, path: ReadonlyArray<string> = []): ReadonlyArray<readonly [string, string]> =>
  isSection(value)
    ? Object.entries(value).flatMap(([key, child]) => leaves(child, [...path, key]))
    : [[path.join("."), JSON.stringify(value)]]

const shorten = (text = "unset"): string =>
  text.length > MAX_VALUE_LENGTH ? `${text.slice(0, MAX_VALUE_LENGTH)}…` : text

const differences = (before: object, after: object, show: (value: string | undefined) => string): Array<string> => {
  const [was, is] = [new Map(leaves(before)), new Map(leaves(after))]
  return [...new Set([...was.keys(), ...is.keys()])]
    .filter((path) => was.get(path) !== is.get(path))
    .map((path) => `${path}: ${show(was.get(path))} -> ${show(is.get(path))}`)
}

const secretsOf = ({ credentials, target }: Entry): object => ({
  ...Redacted.value(credentials),
  signing_secret: target.secrets.length > 0 ? target.secrets.map(Redacted.value) : undefined
})

const openPartOf = ({ masked, target }: Entry): object => {
  const { headers: _headers, proxy: _proxy, signing_secret: _secret, tls: _tls, ...open } = masked
  return { ...open, source: target.source }
}

function* targetChanges(name: string, before: Entry | undefined, after: Entry | undefined): Generator<string> {
  if (before?.target === after?.target) return
  if (before === undefined || after === undefined) return yield `${targetPath(name)}: ${after ? "added" : "removed"}`
  const changes = [
    ...differences(openPartOf(before), openPartOf(after), shorten),
    ...differences(secretsOf(before), secretsOf(after), (value) => (value === undefined ? "unset" : MASK))
  ]
  for (const change of changes) yield `${targetPath(name)} ${change}`
}

/** One line per change, worked out only as far as it is read. */
export function* maskedDiff(before: Merged, after: Merged): Generator<string> {
  yield* differences(withoutTargets(before.file), withoutTargets(after.file), shorten)
  for (const name of new Set([...before.live.keys(), ...after.live.keys()])) {
    yield* targetChanges(name, before.live.get(name), after.live.get(name))
  }
}
