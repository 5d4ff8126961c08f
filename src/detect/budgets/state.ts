/** What is kept of a budget, and what a step is given to change it. */
import type * as Arr from "effect/Array"
import type { IgnoredReason } from "../../events/Budget.ts"
import type { Unit } from "../../events/Signal.ts"
import type { Pace } from "./forecast.ts"
import type { Level, Point, Standing, WantedLevel } from "./levels.ts"

/** A level that has fired in a period. */
export interface Mark extends Level {
  /** Where the level stood when it fired. */
  readonly point: Point
  /** The id of its event. Once it is re-armed, the id of its next event. */
  readonly id: string
  readonly at: number
  readonly spent: number
  /** The highest limit under which it has fired. */
  readonly limit: number
  /** Targets, as `hearerOf` names them; none once it is re-armed. */
  readonly told: ReadonlyArray<string> | "everyone"
}

/** A fall or a new limit. For one window, a report with the old `limit` and a total in this range is from before it. */
export interface Change {
  readonly at: number
  readonly limit: number
  readonly from: number
  readonly to: number
}

/** What is known of a budget under one label. Times are on the `DetectorState`'s clock. */
export interface Period extends Standing {
  readonly label?: string
  /** The times of its first report, of the latest that was believed, and of the latest that raised the total. */
  readonly since: number
  readonly at: number
  readonly raisedAt: number
  /** The total at its first report, or at its latest change. */
  readonly baseline?: number
  readonly resetsAt?: number
  readonly marks: ReadonlyArray<Mark>
  /** The newest first. */
  readonly changes: ReadonlyArray<Change>
  readonly paces: ReadonlyArray<Pace>
}

export interface Ignored extends Standing {
  readonly reason: IgnoredReason
  readonly at: number
  readonly label?: string
}

export interface State {
  /** The one with the latest report first. */
  readonly periods: Arr.NonEmptyReadonlyArray<Period>
  readonly ignored?: Ignored
}

export interface Reading extends Standing, Pick<Period, "label" | "at" | "resetsAt"> {
  readonly kind: "settled" | "adjusted" | "refused"
  readonly unit: Unit
}

export interface Rules {
  readonly levels: ReadonlyArray<WantedLevel>
  readonly windowMs: number
  readonly now: number
  /** The id of a level's first event under the report's period and limit. */
  readonly firstId: (level: Level) => string
}

export const NONE: ReadonlyArray<never> = []

export const isTold = (mark: Mark | undefined, hearer?: string): boolean =>
  mark !== undefined &&
  (mark.told === "everyone" || (hearer === undefined ? mark.told.length > 0 : mark.told.includes(hearer)))

export const markOf = ({ marks }: Period, { key }: Level): Mark | undefined => marks.find((mark) => mark.key === key)
