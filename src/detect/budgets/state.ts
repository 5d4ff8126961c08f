/** What is kept of a budget, and what a step is given to change it. Times are on the `DetectorState`'s clock. */
import type * as Arr from "effect/Array"
import type { Mutable } from "effect/Types"
import type { IgnoredReason } from "../../events/Budget.ts"
import type { About } from "../../events/Envelope.ts"
import type { Subject } from "../../events/Event.ts"
import type { Stamp } from "../../events/order.ts"
import type { Unit } from "../../events/Signal.ts"
import type { Pace } from "./forecast.ts"
import { EVERYONE, type Level, type Point, type Standing, type WantedLevel } from "./levels.ts"

/** A level that has fired in a period. */
export interface Mark extends Level {
  /** Where the level stood when it fired, in the budget's unit. */
  readonly point: Point
  /** The id of its event. */
  readonly id: string
  /** The id of a deeper level's event, which the `covered` targets had got before they asked for this one. */
  readonly coveredBy?: string
  readonly covered?: ReadonlyArray<string>
  /** Targets, as `hearerOf` names them. */
  readonly told: ReadonlyArray<string>
  /** The highest limit under which it has fired. */
  readonly highestLimit: number
  readonly fired: Stamp & Standing
  readonly rearmed?: Stamp & {
    /** Settled here, so that replicas agree on it even if the commit that fires it is lost. */
    readonly nextId: string
    /** Given if that report had a raised limit. */
    readonly raisedLimit?: number
  }
}

/** What is known of a budget under one name of a period. Its total and stamp are those of its latest report. */
export interface Period extends Standing, Stamp, Pace {
  readonly period?: string
  /** The time of its first report. */
  readonly since: number
  readonly isRefused: boolean
  readonly resetsAt?: number
  /** When its limit last changed, and the highest that it had just before or since. */
  readonly limitChange?: { readonly at: number; readonly highest: number }
  /** The highest total since its latest report, if some were ignored because the period seemed to have ended. */
  readonly ignoredSpent?: number
  readonly marks: ReadonlyArray<Mark>
}

/** A period as one report has it. */
export type Total = Period & Pick<Reading, "topUpFor">

export interface Ignored extends Standing {
  readonly reason: IgnoredReason
  readonly at: number
  readonly period?: string
}

export interface Identity {
  readonly about: About
  readonly subject: Subject
  readonly unit: Unit
  /** Whole, as `wholeId` gives it; empty if there is none. */
  readonly window: string
}

/** One period of a `Book`, in whole billionths of a dollar, tokens or requests. JSON has no number that holds them all. */
export interface Sum {
  readonly name: string
  readonly from: number
  to: number
  spent: string
  credit: string
}

/** The ledger's sums of a budget. Only the ledger changes them. */
export interface Book {
  calendar: string
  /** When they began. If they begin again within a period, their events are new ones. */
  readonly openedAt: number
  /** Rises with each total that the detector is given. */
  version: number
  sums: ReadonlyArray<Sum>
  /** How long they last after a change. Left out, for good. */
  keepMs?: number
}

export interface Budget extends Identity {
  /** The present one first. */
  readonly periods: Arr.NonEmptyReadonlyArray<Period>
  /** The names of forgotten periods that may come round again, such as `Jan`. */
  readonly retired: ReadonlyArray<string>
  /** The latest reports that were not believed, newest first. */
  readonly ignored?: ReadonlyArray<Ignored>
  /** The total before the last marked fall that no adjustment or version accounts for. */
  readonly fellFrom?: number
  /** Given if the ledger keeps it, or once did. */
  readonly book?: Book
}

/** What a report says. */
export interface Reading extends Identity, Standing, Stamp, Pick<Period, "period" | "resetsAt"> {
  readonly kind: "settled" | "adjusted" | "refused"
  readonly topUpFor?: string
  /** Given if it is the ledger's. Those are exact, and come in order. */
  readonly book?: Book
}

export interface Rules {
  readonly levelsOf: (budget: Identity) => ReadonlyArray<WantedLevel>
  readonly windowMs: number
  readonly now: number
  readonly uniqueId: () => string
}

export const NONE: ReadonlyArray<never> = []

export const IGNORED_KEPT = 5

export const withIgnored = (budget: Budget | undefined, report: Ignored): ReadonlyArray<Ignored> =>
  [report, ...(budget?.ignored ?? NONE)].slice(0, IGNORED_KEPT)

export const LONG_AGO: Stamp = { at: -1e12, version: undefined }

/** Every field of a period, given or not, and no other. Copies made by spreading are many times slower to add to. */
export const periodOf = (from: Period): Mutable<Period> => {
  const { at, intervals, isRefused, limit, limitChange, marks, period, resetsAt, since, spent, version } = from
  const { ignoredSpent, sampledSpent, sampleDueAt } = from
  // oxfmt-ignore
  return {
    period, since, at, version, spent, limit, isRefused, resetsAt, limitChange, ignoredSpent, marks,
    sampledSpent, sampleDueAt, intervals
  }
}

export const markOf = ({ marks }: Period, { key }: Level): Mark | undefined => marks.find((mark) => mark.key === key)

export const isTold = (mark: Mark | undefined, hearer: string): boolean =>
  mark !== undefined && !mark.rearmed && (mark.told.includes(hearer) || mark.told.includes(EVERYONE))
