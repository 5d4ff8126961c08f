/**
 * All that the holder of a portal link can do. Scope is enforced here and nowhere else: the portal's handlers are given
 * a `Tenant`, and nothing that reaches further. Target names go in and come out as the tenant's own.
 */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { Admin, type TargetStatus, type TestResult, type UnknownTarget } from "../Admin.ts"
import { Config } from "../config/Config.ts"
import type { ConfigError } from "../config/ConfigError.ts"
import type { PortalSettings } from "../config/Settings.ts"
import type { BudgetPage, BudgetQuery, BudgetStatus } from "../events/Budget.ts"
import type { EventName } from "../events/Event.ts"
import type { DeliveryFilter, DeliveryRecord, Page, Replayed } from "../events/History.ts"
import { type PutResult, type Rotation, StoredTargets } from "../provisioning/StoredTargets.ts"
import type { StoreError } from "../store/Store.ts"
import { type Action, makeAllowance, type RateLimited } from "./allowance.ts"
import { findBudgets } from "./budgets.ts"
import { type Grant, linkKey, readLink } from "./links.ts"
import { outsideOf, shownToTenant, withDefaults, wordedForTenant } from "./settings.ts"

export type TenantError = ConfigError | RateLimited | StoreError | UnknownTarget

type Result<A> = Effect.Effect<A, TenantError>

export interface TenantTarget extends TargetStatus {
  /** Masked. */
  readonly settings: object
}

export interface TenantService {
  readonly grant: Grant
  readonly portal: PortalSettings
  readonly formats: Effect.Effect<ReadonlyArray<string>>
  readonly targets: Effect.Effect<ReadonlyArray<TenantTarget>>
  readonly target: (name: string) => Result<TenantTarget>
  /** `body` is run only if the tenant is within its rate. */
  readonly put: <E>(name: string, body: Effect.Effect<unknown, E>) => Effect.Effect<PutResult, E | TenantError>
  readonly remove: (name: string) => Result<boolean>
  readonly test: (name: string, event?: EventName) => Result<TestResult>
  readonly pause: (name: string) => Result<void>
  readonly resume: (name: string) => Result<void>
  readonly rotateSecret: (name: string) => Result<Rotation | undefined>
  readonly deliveries: (filter: DeliveryFilter, page: Page) => Result<ReadonlyArray<DeliveryRecord>>
  readonly budgets: (query: BudgetQuery & { readonly limit: number }) => Result<BudgetPage>
  readonly replay: <E>(filter: Effect.Effect<DeliveryFilter, E>) => Effect.Effect<Replayed, E | TenantError>
}

export class Tenant extends Context.Tag("tollbell/Tenant")<Tenant, TenantService>() {}

/** Gives the function from a token to its tenant, which is undefined unless the token is a valid link's. */
export const makeSignIn: Effect.Effect<
  (token: string) => Effect.Effect<TenantService | undefined, StoreError>,
  never,
  Admin | Config | StoredTargets
> = Effect.gen(function* () {
  const [admin, stored] = yield* Effect.all([Admin, StoredTargets])
  const { masterKey, portal } = (yield* (yield* Config).current).process
  const allowance = makeAllowance()

  const tenantOf = (grant: Grant): TenantService => {
    const prefix = `${grant.tenant}/`
    const whole = (name: string): string => prefix + name
    const own = (name: string): string => name.slice(prefix.length)

    const counted = <A, E>(action: Action, effect: Effect.Effect<A, E>) =>
      Effect.zipRight(allowance(grant.tenant, action), effect)
    const worded = <A>(change: Effect.Effect<A, ConfigError | StoreError>) =>
      Effect.catchTag(change, "ConfigError", wordedForTenant)

    const statusOf = (name: string): Effect.Effect<TenantTarget, UnknownTarget> =>
      Effect.zipWith(admin.target(name), stored.masked(name), (status, masked = {}) => ({
        ...status,
        target: { ...status.target, name: own(name) },
        settings: shownToTenant(masked)
      }))

    /** Asks about each of the tenant's targets that the filter allows. */
    const perTarget = <A>(filter: DeliveryFilter, ask: (filter: DeliveryFilter) => Result<A>) =>
      Effect.flatMap(stored.tenants.targets(grant.tenant), (names) =>
        Effect.forEach(
          names.filter((name) => filter.target === undefined || own(name) === filter.target),
          (target) => ask({ ...filter, target })
        )
      )

    /** Who else was told of a level, and what the gateway misreported, are the operator's business. */
    const ownPart = (budget: BudgetStatus): BudgetStatus => ({
      ...budget,
      ignored: undefined,
      fired: budget.fired
        .map((level) => ({ ...level, targets: level.targets.filter((name) => name.startsWith(prefix)).map(own) }))
        .filter(({ targets }) => targets.length > 0)
    })

    return {
      grant,
      portal,
      formats: Effect.map(stored.tenants.formats, (all) =>
        all.filter((name) => name !== "email" || grant.emails.length > 0)
      ),
      targets: Effect.flatMap(stored.tenants.targets(grant.tenant), (names) =>
        Effect.allSuccesses(names.map(statusOf))
      ),
      target: (name) => statusOf(whole(name)),
      put: (name, body) =>
        Effect.flatMap(counted("changes", body), (given) =>
          Effect.flatMap(withDefaults(given, grant, portal), (settings) =>
            worded(stored.tenants.put(grant.tenant, name, settings, (decoded) => outsideOf(grant, decoded)))
          )
        ),
      remove: (name) => counted("changes", worded(stored.remove(whole(name)))),
      test: (name, event) => counted("tests", admin.test(whole(name), { event })),
      pause: (name) => counted("changes", admin.pause(whole(name))),
      resume: (name) => counted("changes", admin.resume(whole(name))),
      rotateSecret: (name) => counted("changes", worded(stored.rotateSecret(whole(name)))),
      deliveries: (filter, page) =>
        Effect.map(
          counted(
            "searches",
            perTarget(filter, (each) => admin.deliveries(each, page))
          ),
          (pages) =>
            pages
              .flat()
              .toSorted((a, b) => b.id - a.id)
              .slice(0, page.limit)
              .map((record) => ({ ...record, target: own(record.target) }))
        ),
      budgets: (query) =>
        Effect.map(counted("searches", findBudgets(admin.budgets, grant.subjects, query)), (page) => ({
          ...page,
          budgets: page.budgets.map(ownPart)
        })),
      replay: (filter) =>
        counted("replays", filter).pipe(
          Effect.flatMap((given) => perTarget(given, (each) => admin.replay(each))),
          Effect.map((totals) => ({
            replayed: totals.reduce((sum, { replayed }) => sum + replayed, 0),
            skipped: totals.reduce((sum, { skipped }) => sum + skipped, 0)
          }))
        )
    }
  }

  const key = masterKey && linkKey(masterKey)
  return (token) =>
    key
      ? Effect.map(readLink(key, stored.tenants, token), (grant) => grant && tenantOf(grant))
      : Effect.succeed(undefined)
})
