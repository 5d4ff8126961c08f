/** Builds the package before any test runs: SQLite's worker thread and child processes load it from `dist`. */
import { spawnSync } from "node:child_process"
import { bundlePrograms } from "./bundles.ts"

const build = (): void => {
  const { status, stderr, stdout } = spawnSync("npm run --silent build", { shell: true, encoding: "utf8" })
  // The compiler emits in spite of type errors, so the tests can still run.
  if (status !== 0) console.warn(`The build failed, so dist may be out of date:\n${stdout}${stderr}`)
}

export const setup = (): Promise<void> => {
  if (!process.env.TOLLBELL_TEST_BUILT) build()
  return bundlePrograms()
}
