import { unsafePrometheusText } from "../../src/telemetry/prometheus.ts"

/** A series' present value. Metrics belong to the process, so a counter may hold what earlier tests have counted. */
export const valueOf = (series: string): number =>
  Number(unsafePrometheusText().split(`\n${series} `)[1]?.split("\n")[0] ?? 0)
