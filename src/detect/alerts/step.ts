/** What one evaluation does to one alert. Pure, and the same whether the state is in memory or in the store. */
import type { AlertSettings, AlertThresholds } from "../../config/Settings.ts"
import type { AlertRecord } from "../../events/History.ts"
import { conditions, type Evidence, type Facts, isBreached, keyOf, messageOf, withFigures } from "./conditions.ts"

/** Times are on the clock that the state lives by, apart from those inside `record`. */
export interface State {
  /** `pending` is breached, but not yet for long enough. */
  readonly phase: "pending" | "firing" | "clear"
  readonly facts: Facts
  readonly since: number
  /** When the latest evidence was reported. */
  readonly seenAt: number
  /** While it fires: its last event, and when that was made. */
  readonly sent?: { readonly record: AlertRecord; readonly at: number }
  /** Evidence that was stored for the next evaluation, by whichever process. */
  readonly unseen?: Finding
  /** On `gateway_silent`: when any replica last got a signal. */
  readonly heardAt?: number
}

/** Before any time. Unlike `-Infinity`, it survives JSON. */
export const NEVER: number = Number.MIN_SAFE_INTEGER

/** Whether an evaluation has to look at it. */
export const isOpen = ({ phase, unseen }: State): boolean => phase !== "clear" || unseen !== undefined

/** Fresh evidence. It holds no verdict, because the thresholds may change before it is evaluated. */
export interface Finding {
  readonly facts: Facts
  readonly evidence: Evidence
  readonly at: number
  /** When the present run of breaches began, and when the last report before it came, as far as this process saw. */
  readonly since: number
  readonly clearAt: number
}

export interface Circumstances {
  readonly settings: AlertSettings
  readonly now: number
  /** Unix milliseconds. */
  readonly wall: number
  readonly nextId: () => string
  /** False while every target still waits for the alert's last event. */
  readonly mayRemind: boolean
}

export interface Step {
  readonly state: State
  readonly record?: AlertRecord
}

const recordOf = (
  state: "firing" | "resolved",
  facts: Facts,
  last: State["sent"],
  { nextId, settings, wall }: Circumstances
): AlertRecord => ({
  ...facts,
  id: nextId(),
  key: keyOf(facts),
  severity: conditions[facts.type].severity,
  state,
  message: messageOf(state, facts, settings.thresholds),
  startedAt: last?.record.startedAt ?? wall,
  updatedAt: wall,
  resolvedAt: state === "resolved" ? wall : undefined
})

const fire = (state: State, circumstances: Circumstances): Step => {
  const record = recordOf("firing", state.facts, state.sent, circumstances)
  return { state: { ...state, phase: "firing", sent: { record, at: circumstances.now } }, record }
}

const breachedSince = (state: State | undefined, finding: Finding): number => {
  if (state === undefined) return finding.since
  if (state.phase === "clear") return state.seenAt > finding.since ? finding.at : finding.since
  return finding.clearAt >= state.since ? finding.since : state.since
}

const advance = (
  before: State | undefined,
  latest: Finding | undefined,
  circumstances: Circumstances
): Step | undefined => {
  const { mayRemind, now, settings } = circumstances
  const { thresholds } = settings
  // Another replica may have had later news.
  const finding =
    latest && latest.at >= (before?.seenAt ?? -Infinity)
      ? { ...latest, facts: withFigures(latest.facts, latest.evidence, thresholds) }
      : undefined

  if (finding && !isBreached(finding.facts.type, finding.evidence, thresholds)) {
    const { at, facts } = finding
    const record = before?.sent && recordOf("resolved", facts, before.sent, circumstances)
    return before && { state: { phase: "clear", facts, since: at, seenAt: at }, record }
  }

  const state: State | undefined = !finding
    ? before
    : {
        phase: before?.phase === "firing" ? "firing" : "pending",
        facts: finding.facts,
        since: breachedSince(before, finding),
        seenAt: finding.at,
        sent: before?.sent
      }

  if (state?.phase === "pending") {
    const waitMs = state.facts.type === "worker_down" ? thresholds.workerDownForMs || Infinity : -Infinity
    if (now - state.since >= waitMs) return fire(state, circumstances)
  }
  if (!finding || !state) return undefined
  const { sent } = state
  // A report from before the last event is not fresh: another replica has evaluated its stored copy.
  const isDue = sent !== undefined && finding.at >= sent.at && now - sent.at >= settings.cooldownMs
  return isDue && mayRemind ? fire(state, circumstances) : { state }
}

/** The later of two findings, with what the other knows about the run of breaches: it may be another process's. */
const combine = (stored: Finding, latest: Finding | undefined): Finding => {
  if (!latest) return stored
  const [earlier, later] = latest.at >= stored.at ? [stored, latest] : [latest, stored]
  const clearAt = Math.max(earlier.clearAt, later.clearAt)
  const since = later.since >= clearAt ? later.since : later.at
  return { ...later, clearAt, since: earlier.since > clearAt ? Math.min(earlier.since, since) : since }
}

/** With no finding, new or stored, time alone has passed. Returns nothing if nothing changes. */
export const step = (
  before: State | undefined,
  latest: Finding | undefined,
  circumstances: Circumstances
): Step | undefined => {
  if (!before?.unseen) return advance(before, latest, circumstances)
  const { unseen, ...state } = before
  return advance(state, combine(unseen, latest), circumstances) ?? { state }
}

/** Keeps a finding for the next evaluation, unless it is old news or has nothing to resolve. */
export const withUnseen = (
  before: State | undefined,
  finding: Finding,
  thresholds: AlertThresholds
): Step | undefined => {
  const state = before ?? { phase: "clear", facts: finding.facts, since: NEVER, seenAt: NEVER }
  const matters = isOpen(state) || isBreached(finding.facts.type, finding.evidence, thresholds)
  if (finding.at < state.seenAt || !matters) return undefined
  return { state: { ...state, unseen: state.unseen ? combine(state.unseen, finding) : finding } }
}
