import * as Effect from "effect/Effect"
import type { AdminService, TargetStatus as AdminStatus } from "../Admin.ts"
import { signalTypes } from "../events/readSignal.ts"
import type { StoredTargetsService } from "../provisioning/StoredTargets.ts"
import { checkBudgetQuery, checkFilter } from "./filter.ts"
import type { Management, TargetStatus } from "./Management.ts"

export type Run = <A, E>(effect: Effect.Effect<A, E>) => Promise<A>

const DEFAULT_PAGE_SIZE = 100

/** A `Target` holds its secrets, so it stays inside. */
const statusOf = ({ health, ledger, target }: AdminStatus): TargetStatus => ({
  name: target.name,
  format: target.format.name,
  source: target.source,
  tenant: target.tenant,
  origin: target.destination.origin(target) || undefined,
  signed: target.secrets.length > 0,
  health,
  ledger
})

export const manage = (admin: AdminService, stored: StoredTargetsService, run: Run): Management => ({
  ingest: async (signals) => {
    if (!Array.isArray(signals) || !signals.every((each) => signalTypes.includes(each?.type))) {
      throw new TypeError(`ingest takes a list of { type, signal }, where type is one of ${signalTypes.join(", ")}.`)
    }
    return run(admin.ingest(signals))
  },
  ready: () => run(admin.ready),
  totalLedger: () => run(admin.totalLedger),
  targets: async () => (await run(admin.targets)).map(statusOf),
  target: (name) => run(admin.target(name)).then(statusOf),
  test: async (name, options = {}) => {
    checkFilter({ event: options.event })
    return run(
      admin.test(name, { ...options, onAttempt: (attempt) => Effect.sync(() => options.onAttempt?.(attempt)) })
    )
  },
  pause: (name) => run(admin.pause(name)),
  resume: (name) => run(admin.resume(name)),
  deliveries: async (filter = {}, page = {}) => {
    checkFilter(filter)
    checkFilter({ id: page.before })
    checkBudgetQuery({ limit: page.limit })
    return run(admin.deliveries(filter, { before: page.before, limit: page.limit ?? DEFAULT_PAGE_SIZE }))
  },
  dismiss: async (filter) => {
    checkFilter(filter)
    return run(admin.dismiss(filter))
  },
  giveUp: async (id) => {
    checkFilter({ id: id ?? Number.NaN })
    return run(admin.giveUp(id))
  },
  alerts: () => run(admin.alerts),

  put: (name, settings) => run(stored.put(name, settings)),
  remove: (name) => run(stored.remove(name)),
  rotateSecret: (name) => run(stored.rotateSecret(name)),
  masked: (name) => run(stored.masked(name)),
  maskedConfig: async () => ({ ...(await run(stored.maskedConfig)) }),

  getWebhooks: () => run(stored.getWebhooks),
  putWebhooks: (settings) => run(stored.putWebhooks(settings)),
  deleteWebhooks: () => run(stored.deleteWebhooks),
  putSigningKey: (secret) => run(stored.putSigningKey(secret)),
  deleteSigningKey: () => run(stored.deleteSigningKey)
})
