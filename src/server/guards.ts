/** Who may call what. `access.ts` decides. */
import * as HttpApiMiddleware from "@effect/platform/HttpApiMiddleware"
import * as HttpApiSecurity from "@effect/platform/HttpApiSecurity"
import * as Schema from "effect/Schema"
import { Tenant } from "../portal/Tenant.ts"
import { Unauthorized, Unavailable } from "./wire/refusal.ts"

const { bearer } = HttpApiSecurity

/** The master key. */
export class AdminGuard extends HttpApiMiddleware.Tag<AdminGuard>()("tollbell/AdminGuard", {
  failure: Unauthorized,
  security: { masterKey: bearer }
}) {}

/** The ingest token or the master key. */
export class IngestGuard extends HttpApiMiddleware.Tag<IngestGuard>()("tollbell/IngestGuard", {
  failure: Unauthorized,
  security: { ingestToken: bearer }
}) {}

/** As `IngestGuard`, but a server that is bound to loopback asks for no token. */
export class MetricsGuard extends HttpApiMiddleware.Tag<MetricsGuard>()("tollbell/MetricsGuard", {
  failure: Unauthorized,
  security: { ingestToken: bearer }
}) {}

/** A portal link's token. */
export class PortalGuard extends HttpApiMiddleware.Tag<PortalGuard>()("tollbell/PortalGuard", {
  failure: Schema.Union(Unauthorized, Unavailable),
  provides: Tenant,
  security: { portalToken: bearer }
}) {}
