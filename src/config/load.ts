/** Reads and checks a configuration. It changes nothing and knows nothing of what is in the store. */
import { isDeepStrictEqual } from "node:util"
import * as Effect from "effect/Effect"
import { builtinFormats } from "../destinations/all.ts"
import type { Resolver } from "../network/Resolver.ts"
import { checkDestinations } from "./target/addresses.ts"
import type { ConfigOptions } from "./Config.ts"
import { ConfigError, type Problem } from "./ConfigError.ts"
import { type Commons, readDestinationCommons, type Surroundings } from "./target/Entry.ts"
import { type FileEntry, readTargets, type Section } from "./target/fileTargets.ts"
import type { Stamps } from "./file/files.ts"
import { pemChecker } from "./target/pem.ts"
import { Place } from "./schema/Place.ts"
import { checkRetry } from "./target/policy.ts"
import { keyFallbacks, type Overrides, readProcess } from "./schema/process.ts"
import { fetchReferences } from "./file/references.ts"
import { referencesOf } from "./schema/schema.ts"
import { alertsOf, type General, generalOf, readNetworks, sharedOf } from "./schema/sections.ts"
import type { AlertSettings, ProcessSettings } from "./Settings.ts"
import { takesSigningKey, withSigningKey } from "./target/signingKey.ts"
import { directoryOf, readDocument, type Source } from "./file/source.ts"

export interface Loaded {
  readonly on: Readonly<Record<Section, boolean>>
  readonly general: General
  readonly alerts: AlertSettings
  readonly process: ProcessSettings
  readonly commons: Commons
  /** By name, on or off. */
  readonly entries: ReadonlyMap<string, FileEntry>
  readonly warnings: ReadonlyArray<Problem>
}

/** What is known of the running process. At start that is little. */
interface Circumstances {
  /** Gains every file that is read, also when loading fails. */
  readonly stamps: Stamps
  /** Whether the store is durable, if there is one yet. */
  readonly durable?: boolean | undefined
  /** A signing key is, or may be, in a store that is not durable. */
  readonly holdsKey?: boolean
  readonly present?: Loaded
}

export const load = (
  source: Source,
  options: ConfigOptions & Overrides,
  { durable, holdsKey, present, stamps }: Circumstances
): Effect.Effect<Loaded, ConfigError, Resolver> =>
  Effect.gen(function* () {
    const root = Place.root("configuration")
    const { document, warnings } = yield* readDocument(source, stamps, root)
    const { alerts, notifications, tollbell, webhooks } = document
    const expand = yield* fetchReferences(referencesOf(document), directoryOf(options), stamps)

    const fallbacks = yield* keyFallbacks(present?.process)
    const process = readProcess(tollbell, { ...options, expand, fallbacks }, present?.process, root)

    const credentialSource = { origin: "file" in source ? "file" : "object", expand, checkPems: pemChecker() } as const
    const latest: Commons = {
      formats: new Map([...builtinFormats, ...(options.formats ?? [])].map((format) => [format.name, format])),
      durable: durable ?? process.store.kind !== "memory",
      allowedNetworks: readNetworks(notifications?.allowed_networks, root.at("notifications").at("allowed_networks")),
      tenantNetworks: (present?.process ?? process).portal.allowedNetworks,
      shared: sharedOf(notifications),
      byDestination: yield* readDestinationCommons(
        notifications ?? {},
        credentialSource,
        present?.commons,
        root.at("notifications")
      )
    }
    // Targets that were read under the very same commons need not be read again.
    const isSame = present !== undefined && isDeepStrictEqual(present.commons, latest)
    const commons = isSame ? present.commons : latest
    checkRetry(commons.shared, root.at("notifications"))
    const surroundings: Surroundings = {
      ...commons,
      ...credentialSource,
      present: (name) => present?.entries.get(name)
    }
    const on = {
      notifications: notifications?.enabled ?? false,
      webhooks: webhooks !== undefined && webhooks.enabled !== false,
      alerts: alerts?.enabled ?? false
    }
    const { byName, found } = readTargets(document, on, surroundings, isSame ? present.entries.values() : [], root)

    yield* checkDestinations(
      found.map(({ entry, place }) => {
        const before = present?.entries.get(entry.target.name)
        return { target: entry.target, before: before?.on ? before.target : undefined, on: entry.on, place }
      })
    )
    // Where a key may be stored, only the store can tell whether a missing variable matters.
    const keyed = commons.durable || holdsKey ? [] : [...byName.values()].filter(takesSigningKey)
    const [keyProblems] = yield* Effect.partition(keyed, (entry) => withSigningKey(entry, "none"))

    const problems = [...root.problems, ...keyProblems]
    if (problems.length > 0) return yield* new ConfigError({ problems })
    return {
      on,
      general: generalOf(notifications),
      alerts: alertsOf(alerts),
      process,
      commons,
      entries: byName,
      warnings
    }
  })
