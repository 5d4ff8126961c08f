/** Each short guide, followed from an empty folder to a verified webhook. Only the ports differ from a user's. */
import { hash } from "node:crypto"
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs"
import { dirname, join, resolve } from "node:path"
import { load } from "js-yaml"
import { expect, it } from "vitest"
import { freePorts, MAIN, workspace } from "./harness.ts"

const blocksOf = (page: string, language: string) =>
  Array.from(
    readFileSync(page, "utf8").matchAll(new RegExp(`\`\`\`${language}\\n(.*?)\`\`\``, "gs")),
    ([, code]) => code
  )

const follow = async (files: Record<string, string>, commands: ReadonlyArray<string>) => {
  const { directory, launch } = workspace()
  const [server, listener] = await freePorts()
  const onFreePorts = (text: string) => text.replace(/8470|8080/g, server).replaceAll("8471", listener)
  const tollbell = `#!/bin/sh
case $1 in serve) set -- "$@" --port ${server};; listen) set -- "$@" --port ${listener};; esac
exec "${process.execPath}" "${MAIN}" "$@"\n`
  // The packages are linked, in place of an install.
  const programs = { "bin/tollbell": tollbell, "bin/npx": '#!/bin/sh\nexec "$@"\n', "bin/npm": "#!/bin/sh\n" }
  for (const [name, text] of Object.entries({ ...programs, ...files })) {
    mkdirSync(dirname(join(directory, name)), { recursive: true })
    writeFileSync(join(directory, name), onFreePorts(text), { mode: 0o755 })
  }
  mkdirSync(join(directory, "node_modules"))
  symlinkSync(resolve("."), join(directory, "node_modules/tollbell"))
  for (const name of ["express", "@hono"])
    symlinkSync(resolve("node_modules", name), join(directory, "node_modules", name))
  const script = onFreePorts([...commands, "wait"].join("\n"))
  const shell = launch("bash", ["-ec", script], { PATH: `${directory}/bin:${process.env.PATH}` })
  shell.child.on("exit", (code) => code && process.kill(-Number(shell.child.pid)))
  return JSON.parse(await shell.said(/Z verified continuum (.*)\n/))
}

const slow = { timeout: 120_000 }
const [serverStarted, targetStored] = blocksOf("docs/server.md", "sh")

it("the client", slow, async () => {
  const files = { "report.mjs": blocksOf("docs/client.md", "ts")[0] }
  const event = await follow(files, [serverStarted, targetStored, ...blocksOf("docs/client.md", "sh")])
  expect(event).toMatchObject({ event: "budget.threshold", subject: { key_id: "key-42" } })
})

it("a process that only reports", slow, async () => {
  const page = "docs/reporting.md"
  const files = { "tollbell.yaml": blocksOf(page, "yaml")[0], "gateway.mjs": blocksOf(page, "ts")[0] }
  expect(await follow(files, blocksOf(page, "sh"))).toMatchObject({ event: "budget.threshold" })
})

it("mounting", slow, async () => {
  const page = "docs/mounting.md"
  const event = await follow({ "gateway.mjs": blocksOf(page, "ts")[0] }, blocksOf(page, "sh"))
  expect(event).toMatchObject({ event: "rate_limit_exceeded" })
})

it("LiteLLM, played by curl", slow, async () => {
  const { environment_variables: variables } = load(blocksOf("docs/litellm.md", "yaml")[0])
  const key = hash("sha256", "sk-test")
  const metadata = { user_api_key_hash: key, user_api_key_spend: 79, user_api_key_max_budget: 100 }
  const event = await follow({ "batch.json": JSON.stringify([{ status: "success", response_cost: 2, metadata }]) }, [
    serverStarted.replace(
      "> tollbell.yaml",
      "$& && echo 'tollbell: { ingest_token: your-ingest-token }' >> tollbell.yaml"
    ),
    targetStored.replace("key-42", key),
    `curl -s -H '${variables.GENERIC_LOGGER_HEADERS.replace("=", ": ")}' ${variables.GENERIC_LOGGER_ENDPOINT} -d @batch.json`
  ])
  expect(event).toMatchObject({ event: "budget.threshold", subject: { key_id: key } })
})
