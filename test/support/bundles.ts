/**
 * A copy of the package whose command and plain API start in a third of the time, for tests that start many processes.
 * The README's steps, `test/package` and `check:install` use the package as it is built.
 */
import { cpSync, rmSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { fileURLToPath } from "node:url"
import { build } from "esbuild"

export const PACKAGE = fileURLToPath(new URL("../..", import.meta.url))
export const QUICK_PACKAGE = join(PACKAGE, "node_modules/.cache/tests")

/** Scripts and benchmarks, which share the tests' harnesses, get the package itself. */
export const INSTALLED = process.env.VITEST ? QUICK_PACKAGE : PACKAGE

const programs = {
  tollbell: "dist/cli/main.js",
  testing: "dist/testing.bundle.cjs",
  gateway: "test/durability/gateway.mjs",
  prepaid: "examples/prepaid/main.ts"
}

export const program = (name: keyof typeof programs): string => join(INSTALLED, programs[name])

const loading = (name: string) => `load(new URL("${name}.bundle.cjs", import.meta.url))`

export const makeQuickPackage = async (): Promise<void> => {
  rmSync(QUICK_PACKAGE, { recursive: true, force: true })
  for (const path of ["package.json", "dist", "examples/prepaid", programs.gateway])
    cpSync(join(PACKAGE, path), join(QUICK_PACKAGE, path), { recursive: true })
  await build({
    entryPoints: ["dist/cli/main.js", "dist/plain.js", "dist/testing.js"],
    absWorkingDir: PACKAGE,
    outdir: join(QUICK_PACKAGE, "dist"),
    outExtension: { ".js": ".bundle.cjs" },
    bundle: true,
    platform: "node",
    external: ["better-sqlite3"],
    logLevel: "error"
  })
  const loader = `import { load } from "${new URL("load.mjs", import.meta.url)}"\n`
  writeFileSync(join(QUICK_PACKAGE, programs.tollbell), loader + loading("main"))
  writeFileSync(join(QUICK_PACKAGE, "dist/plain.js"), `${loader}export const { createNotifier } = ${loading("plain")}`)
}
