/** What a change of the configuration has to say to the pipeline, the log and the audit trail. */
import * as Arr from "effect/Array"
import * as Iterable from "effect/Iterable"
import type { AuditChange } from "../events/Audit.ts"
import { asLines, forTrail } from "./changedFields.ts"
import type { TargetChanges } from "./Config.ts"
import type { FileConfig } from "./load.ts"
import { type sectionChanges, targetChanges, targetEntry } from "./masked.ts"
import type { Merged } from "./Plan.ts"
import type { TargetDefinition } from "./target/definition.ts"
import { faultLines, logLine, NONE } from "./warnings.ts"

/** It is worked out only as far as it is read. */
export interface Committed {
  readonly changes: Iterable<string>
  /** What has changed in the file, for the audit trail. */
  readonly trail: Iterable<AuditChange>
  /** The warnings that have just become true. */
  readonly warnings: Iterable<string>
  /** Left out after a change of the file. */
  readonly targets: TargetChanges | undefined
}

interface Pair {
  readonly name: string
  readonly before: Merged | undefined
  readonly after: Merged
}

interface Facts {
  readonly file: FileConfig
  readonly isOfFile: boolean
  readonly sections: ReturnType<typeof sectionChanges>
  /** The sections' new warnings. */
  readonly fresh: ReadonlyArray<string>
  /** The targets that it concerns, and those among them whose route changed. */
  readonly pairs: ReadonlyArray<Pair>
  readonly changed: ReadonlyArray<Pair>
  readonly definitionOf: (name: string, merged: Merged | undefined) => TargetDefinition | undefined
}

function* lazily<A, Line>(first: Iterable<Line>, items: Iterable<A>, linesOf: (item: A) => Iterable<Line>) {
  yield* first
  for (const item of items) yield* linesOf(item)
}

const logLinesOf = (merged: Merged | undefined): ReadonlyArray<string> =>
  merged ? [...faultLines(merged.faults, merged.running?.target), ...merged.warnings.map(logLine)] : NONE

export const reportOf = ({ changed, definitionOf, file, fresh, isOfFile, pairs, sections }: Facts): Committed => ({
  targets: isOfFile ? undefined : new Map(changed.map(({ after, name }) => [name, after.route])),
  trail: Iterable.filter(
    lazily(
      [{ action: "configuration.reload", object: {}, changes: forTrail(sections) }],
      changed,
      ({ after, before, name }): Array<AuditChange> =>
        after.override ? [] : [targetEntry(name, before?.running, after.running)]
    ),
    (entry) => entry.changes === undefined || Object.keys(entry.changes).length > 0
  ),
  changes: lazily(asLines(sections), pairs, ({ after, before, name }) =>
    // Telling what new shared settings mean for each sealed target would take unsealing them all.
    isOfFile && after.sealed ? NONE : targetChanges(name, definitionOf(name, before), definitionOf(name, after))
  ),
  warnings: lazily(fresh, pairs, ({ after, before }) =>
    // A process that sends nothing has no use for the secrets that it cannot read.
    !file.process.deliver && after.running?.target.routeOnly
      ? NONE
      : Arr.difference(logLinesOf(after), logLinesOf(before))
  )
})
