/** The events of a key's life. */
import { capNumber, optional } from "../events/bounds.ts"
import type { KeyEvent } from "../events/Event.ts"
import { derivedId } from "../events/ids.ts"
import type { KeyChanged } from "../events/Signal.ts"
import { aboutOf, type Environment, subjectOf, topicOf } from "./Detector.ts"

export const makeKeys =
  ({ nextId, outbox, routes, settings, time, trace }: Environment) =>
  (signal: KeyChanged): void => {
    const name = `key.${signal.change}` as const
    const about = aboutOf("key", signal.id, signal)
    const targets = routes().match(name, about)
    if (targets.length === 0) return

    const { idempotencyKey } = signal
    const event: KeyEvent = {
      id: idempotencyKey ? derivedId(name, about.id, idempotencyKey) : nextId(),
      name,
      occurredAt: time.wall(),
      routerId: settings().routerId,
      subject: subjectOf("key", signal.id, signal),
      spent: optional(signal.spent, capNumber),
      limit: optional(signal.limit, capNumber)
    }
    const offer = { envelope: { event, about, topic: topicOf(about), trace: trace() }, targets }
    if (!idempotencyKey || !outbox.memory) return outbox.offer(offer)

    outbox.memory.claim<true>({
      key: `said:${event.id}`,
      kind: "once",
      decide: (said) =>
        said ? {} : { memo: { state: true, keepMs: settings().process.retentionMs }, offers: [offer] },
      shed: () => targets
    })
  }
