import * as Effect from "effect/Effect"
import { Admin, type AdminService, type TargetStatus, UnknownTarget } from "../Admin.ts"
import { Delivery } from "../destinations/Delivery.ts"
import type { Signals, SignalType } from "../events/Signal.ts"
import type { Actor } from "../dispatch/Actor.ts"
import { TargetRegistry } from "../dispatch/TargetRegistry.ts"
import type { Pipeline } from "./Pipeline.ts"
import { sendSample } from "./sample.ts"

export const makeAdmin = ({
  alerts,
  environment,
  signals
}: Pipeline): Effect.Effect<AdminService, never, Delivery | TargetRegistry> =>
  Effect.zipWith(Delivery, TargetRegistry, (delivery, registry) => {
    const { outbox } = environment

    const report = <Type extends SignalType>({ signal, type }: { type: Type; signal: Signals[Type] }) =>
      signals[type](signal)

    const actorOf = (name: string) =>
      Effect.suspend(() => {
        const actor = registry.unsafeActors().get(name)
        return actor ? Effect.succeed(actor) : Effect.fail(new UnknownTarget({ target: name }))
      })

    const statusOf = ({ health, target }: Actor): TargetStatus => ({
      target,
      health: health(),
      ledger: outbox.ledger(target.name)
    })

    return Admin.of({
      ingest: (batch) => outbox.ingest(() => batch.forEach(report)),
      ready: Effect.sync(outbox.isReachable),
      targets: Effect.sync(() => [...registry.unsafeActors().values()].map(statusOf)),
      target: (name) => Effect.map(actorOf(name), statusOf),
      test: (name, options = {}) =>
        Effect.flatMap(actorOf(name), ({ target }) => sendSample(environment, delivery, target, options)),
      pause: (name) => Effect.zipRight(actorOf(name), outbox.setPaused(name, true)),
      resume: (name) => Effect.zipRight(actorOf(name), outbox.setPaused(name, false)),
      deliveries: outbox.deliveries,
      replay: (filter, onProgress = () => Effect.void) => outbox.replay(filter, onProgress),
      giveUp: outbox.giveUp,
      alerts: Effect.all({ active: alerts.active, history: outbox.alertHistory })
    })
  })
