/** Hides requests from OpenTelemetry's automatic instrumentation, whose spans would hold the whole URL. */
import { context } from "@opentelemetry/api"
import { suppressTracing } from "@opentelemetry/core"
import { Exchange } from "./Exchange.ts"

export class UntracedExchange extends Exchange {
  // A socket's callbacks inherit the context that it was dialled in, which would silence the caller's own spans too.
  constructor(...[connections, options, timeoutMs, codes, done]: ConstructorParameters<typeof Exchange>) {
    super(connections, options, timeoutMs, codes, context.bind(context.active(), done))
  }

  override send(): void {
    context.with(suppressTracing(context.active()), () => super.send())
  }
}
