import { context, propagation, trace } from "@opentelemetry/api"
import type { NodeTracerProvider } from "@opentelemetry/sdk-trace-node"
import { onTestFinished } from "vitest"

/** Makes it the global provider until the test ends. Only the first to register counts, and files share workers. */
export const registerForTest = (provider: NodeTracerProvider): void => {
  provider.register()
  onTestFinished(() => [trace, context, propagation].forEach((api) => api.disable()))
}
