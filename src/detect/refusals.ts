/** The repeating events: one per subject and cooldown. */
import { capNumber, capText, optional, wholeId } from "../events/bounds.ts"
import type { Event, RateLimitEvent } from "../events/Event.ts"
import type { About } from "../events/Envelope.ts"
import type { BudgetRefused, RateLimited, SubjectScope, Unit } from "../events/Signal.ts"
import * as Metrics from "../telemetry/metrics.ts"
import { budgetEvent, reportOf } from "./budgets/report.ts"
import type { CoalescerService, Cooldown, RepeatingEvent } from "./Coalescer.ts"
import { aboutOf, type Environment, subjectOf } from "./Detector.ts"
import { counting, opening, takeCount } from "./sharedCooldown.ts"

export interface Refusals {
  readonly rateLimited: (signal: RateLimited) => void
  readonly budgetRefused: (signal: BudgetRefused) => void
  readonly coalesced: () => number
}

/** A draft is taken from the signal at once, since its caller may change or reuse it afterwards. */
type Draft = Event & { suppressed?: number }

export const makeRefusals = (environment: Environment, coalescer: CoalescerService): Refusals => {
  const { nextId, outbox, routes, settings, time, trace } = environment
  const { memory } = outbox
  let coalesced = 0

  const forEvent = (name: RepeatingEvent) => {
    const series = Metrics.coalesced(name)
    const keyOf = (scope: SubjectScope, id: string) => `${name}:${scope}:${id}`

    const count = () => {
      coalesced++
      series(1)
    }

    const share = (cooldown: Cooldown, scope: SubjectScope, id: string) =>
      memory?.defer(cooldown, () => counting(keyOf(scope, id), cooldown, settings().cooldownMs))

    const isSuppressed = (scope: SubjectScope, id: string): boolean => {
      const cooldown = coalescer.unsafeSuppress(name, scope, id)
      if (cooldown === undefined) return false
      count()
      if (cooldown.suppressed === 1) share(cooldown, scope, id)
      return true
    }

    const send = (about: About | undefined, unit: Unit | undefined, draft: () => Draft) => {
      const targets = routes().match(name, about, unit)
      if (targets.length === 0) return
      const envelope = { event: draft(), about, trace: trace() }
      const { cooldownMs } = settings()
      if (cooldownMs === 0) return outbox.offer({ envelope, targets })

      const [scope, id] = [about?.scope ?? "key", about?.id ?? ""]
      const cooldown = coalescer.unsafeOpen(name, scope, id)
      const carrying = (suppressed: number) => {
        envelope.event.suppressed = suppressed
        return envelope
      }
      if (!memory) return outbox.offer({ envelope: carrying(takeCount(cooldown)), targets })
      memory.claim(
        opening({ key: keyOf(scope, id), cooldown, cooldownMs, targets, envelope: carrying, onCoalesced: count })
      )
    }

    return { isSuppressed, send }
  }

  const limited = forEvent("rate_limit_exceeded")
  const exhausted = forEvent("quota_exhausted")

  const sendLimited = (signal: RateLimited, scope: SubjectScope, id: string) =>
    limited.send(id === "" ? undefined : aboutOf(scope, id, signal), undefined, (): RateLimitEvent => ({
      id: nextId(),
      name: "rate_limit_exceeded",
      occurredAt: time.wall(),
      routerId: settings().routerId,
      subject: id === "" ? undefined : subjectOf(scope, id, { team: signal.team }),
      limitType: capText(signal.limitType),
      limit: optional(signal.limit, capNumber),
      remaining: optional(signal.remaining, capNumber),
      retryAfterSeconds: optional(signal.retryAfterSeconds, capNumber),
      window: optional(signal.window, capText),
      dimension: optional(signal.dimension, capText),
      suppressed: 0
    }))

  const sendExhausted = (signal: BudgetRefused) => {
    const report = reportOf(environment, signal, signal)
    exhausted.send(report.about, report.unit, () => budgetEvent("quota_exhausted", nextId(), report))
  }

  return {
    rateLimited: (signal) => {
      const scope = signal.keyId || !signal.team ? "key" : "team"
      const id = signal.keyId || signal.team || ""
      if (!limited.isSuppressed(scope, wholeId(id))) sendLimited(signal, scope, id)
    },
    budgetRefused: (signal) => {
      if (!exhausted.isSuppressed(signal.scope, wholeId(signal.id))) sendExhausted(signal)
    },
    coalesced: () => coalesced
  }
}
