/** When the last signal came, and the alert `gateway_silent`, which follows from that. */
import * as Effect from "effect/Effect"
import type { Tasks } from "../../runtime/Tasks.ts"
import * as Metrics from "../../telemetry/metrics.ts"
import { type Finding, NEVER, type State } from "./step.ts"

export const SILENCE_TOPIC = "alert:gateway_silent:"

const facts = { type: "gateway_silent" } as const

const STAMP_EVERY_MS = 1000

/** Reads the clock once a second while signals come, since a reading would double the cost of each. */
export class LastSignal {
  /** On the monotonic clock. It is up to a second late, and the start counts as a signal. */
  #at: number
  #isUnstamped = false
  #isStamping = false
  readonly #start: () => void

  constructor(tasks: Tasks, onStamp: () => void) {
    const { time } = tasks
    const stamping = Effect.gen(this, function* () {
      while (this.#isUnstamped) {
        this.#isUnstamped = false
        this.#at = time.monotonic()
        Metrics.lastSignalAt(time.wall() / 1000)
        onStamp()
        yield* time.idle(STAMP_EVERY_MS)
      }
      this.#isStamping = false
    })
    this.#at = time.monotonic()
    this.#start = () => tasks.nextTurn(() => tasks.fork(stamping))
  }

  hear(): void {
    this.#isUnstamped = true
    if (this.#isStamping) return
    this.#isStamping = true
    this.#start()
  }

  at(now: number): number {
    return this.#isUnstamped ? now : this.#at
  }
}

/** The alert's state once it knows of a signal at `at`. */
export const withSignalAt = (before: State | undefined, at: number): State & { readonly heardAt: number } => ({
  ...(before ?? { phase: "clear", facts, since: NEVER, seenAt: NEVER }),
  heardAt: Math.max(at, before?.heardAt ?? NEVER)
})

export const silenceFinding = (heardAt: number, now: number, silentForMs: number): Finding => ({
  facts,
  evidence: now - heardAt >= silentForMs,
  at: now,
  since: heardAt,
  clearAt: heardAt
})
