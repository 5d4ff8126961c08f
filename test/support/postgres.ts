/** Real PostgreSQL for tests, scripts and benchmarks. Nothing starts until it is asked for. */
import { execFile, execFileSync, spawn, spawnSync } from "node:child_process"
import { randomUUID } from "node:crypto"
import { once } from "node:events"
import { chownSync, existsSync, mkdtempSync, readdirSync, readFileSync, writeFileSync } from "node:fs"
import { type AddressInfo, createServer } from "node:net"
import { tmpdir } from "node:os"
import { delimiter, join } from "node:path"
import { promisify } from "node:util"
import Pg from "pg"

const DEBIAN = "/usr/lib/postgresql"
const givenUrl = process.env.TOLLBELL_TEST_POSTGRES_URL || undefined

const binaries = [
  ...(existsSync(DEBIAN) ? readdirSync(DEBIAN) : []).sort((a, b) => +b - +a).map((name) => join(DEBIAN, name, "bin")),
  ...(process.env.PATH ?? "").split(delimiter)
].find((directory) => existsSync(join(directory, "initdb")) && existsSync(join(directory, "postgres")))

const skip = (what: string, mend: string): false => {
  if (process.env.TOLLBELL_TEST_REQUIRE_POSTGRES === "1") throw new Error(`To run ${what}, ${mend}.`)
  process.stderr.write(`SKIPPED: ${what}. To run them, ${mend}.\n`)
  return false
}

/**
 * Whether `freshDatabase` can work, or with `"server"`, `startPostgres`. If not, it says that `what` is skipped, or
 * throws under TOLLBELL_TEST_REQUIRE_POSTGRES=1.
 *
 * @example
 * describe.runIf(hasPostgres("replica tests"))("replicas", () => {})
 */
export const hasPostgres = (what: string, need: "database" | "server" = "database"): boolean => {
  if (binaries !== undefined || (need === "database" && givenUrl !== undefined)) return true
  const mend = need === "database" ? "install PostgreSQL or set TOLLBELL_TEST_POSTGRES_URL" : "install PostgreSQL"
  return skip(what, mend)
}

/** Runs one statement on a connection of its own. */
export const query = async (url: string, text: string): Promise<Array<Record<string, unknown>>> => {
  const client = new Pg.Client(url)
  await client.connect()
  try {
    return (await client.query(text)).rows
  } finally {
    await client.end()
  }
}

export interface TestDatabase {
  readonly url: string
  readonly drop: () => Promise<void>
}

const createDatabase = async (serverUrl: string): Promise<TestDatabase> => {
  const name = `tollbell_${randomUUID().replaceAll("-", "")}`
  await query(serverUrl, `CREATE DATABASE ${name}`)
  const url = new URL(serverUrl)
  url.pathname = name
  return { url: url.href, drop: async () => void (await query(serverUrl, `DROP DATABASE ${name} WITH (FORCE)`)) }
}

export interface PostgresServer {
  /** Of its first database. The port stays the same across restarts. */
  readonly url: string
  readonly freshDatabase: () => Promise<TestDatabase>
  /** `immediate` is a crash: the next start recovers from the log. */
  readonly stop: (mode?: "fast" | "immediate") => Promise<void>
  readonly start: () => Promise<void>
  /** Suspends all its processes, so that connections stay open and nothing answers. */
  readonly freeze: () => void
  readonly thaw: () => void
  /** Changes settings of the running server, as `ALTER SYSTEM` and a reload do. */
  readonly configure: (settings: Record<string, string>) => Promise<void>
  /** Writes a file that the server may read, and returns its path. */
  readonly keep: (name: string, content: string) => string
  /** Starts an asynchronous standby. */
  readonly standby: () => Promise<Standby>
  /** Stops it and deletes its files. That also happens when this process ends, however it ends. */
  readonly destroy: () => Promise<void>
}

export interface Standby {
  /** Lets it catch up, and then stops it, so that it misses all later commits. */
  readonly fallBehind: () => Promise<void>
  /** Crashes the primary, and promotes the standby on the primary's port. */
  readonly takeOver: () => Promise<void>
}

const freePort = async () => {
  const server = createServer().listen(0, "127.0.0.1")
  await once(server, "listening")
  const { port } = server.address() as AddressInfo
  await once(server.close(), "close")
  return port
}

/** PostgreSQL refuses to run as root. */
const serverUser = () => {
  const id = (flag: string) => Number(execFileSync("id", [flag, "postgres"]))
  return process.getuid?.() === 0 ? { uid: id("-u"), gid: id("-g") } : undefined
}

/** A directory for a server, and the means to run PostgreSQL's programs in it. */
const makeHome = () => {
  if (binaries === undefined) throw new Error("PostgreSQL is not installed.")
  const user = serverUser()
  const home = mkdtempSync(join(tmpdir(), "tollbell-postgres-"))
  if (user) chownSync(home, user.uid, user.gid)
  const asUser = { ...user, cwd: home }
  const runIn =
    (directory: string) =>
    async (program: string, ...args: Array<string>) =>
      void (await promisify(execFile)(join(binaries, program), ["-D", directory, ...args], asUser))

  // Test runners end their workers with no exit event, so a shell that waits for our end of a pipe does the clearing up.
  const script = `trap "" INT TERM; read _; for d in data standby; do "$0" -D "$1/$d" -m immediate -t 5 stop; done; rm -rf "$1"`
  const janitor = spawn("sh", ["-c", script, join(binaries, "pg_ctl"), home], {
    ...asUser,
    detached: true,
    stdio: ["pipe", "ignore", "ignore"]
  })
  janitor.unref()

  const keep: PostgresServer["keep"] = (name, content) => {
    writeFileSync(join(home, name), content, { mode: 0o600 })
    if (user) chownSync(join(home, name), user.uid, user.gid)
    return join(home, name)
  }
  return { home, data: join(home, "data"), asUser, janitor, keep, runIn }
}

const password = randomUUID()

const initialise = async () => {
  const { data, keep, runIn } = makeHome()
  const options = "-U tollbell -A scram-sha-256 -E UTF8 --no-locale -N".split(" ")
  await runIn(data)("initdb", ...options, "--pwfile", keep("pw", password))
  return data
}

/** `initdb` is slow, so it runs once, and each server starts from a copy. */
let pristine: Promise<string> | undefined

/** A private server on loopback. It syncs to disk as a real one does unless `fsync` is false. */
export const startPostgres = async ({ fsync = true } = {}): Promise<PostgresServer> => {
  const { asUser, data, home, janitor, keep, runIn } = makeHome()
  await promisify(execFile)("cp", ["-Rp", await (pristine ??= initialise()), data], asUser)
  const [run, port] = [runIn(data), await freePort()]

  const options = `-p ${port} -h 127.0.0.1 -k ${home} -c fsync=${fsync}`
  const start = () => run("pg_ctl", "-l", join(home, "log"), "-o", options, "start")
  const signal = (name: NodeJS.Signals) => {
    const [postmaster = ""] = readFileSync(join(data, "postmaster.pid"), "utf8").split("\n")
    process.kill(Number(postmaster), name)
    const children = spawnSync("pgrep", ["-P", postmaster], { encoding: "utf8" }).stdout.match(/\d+/g) ?? []
    spawnSync("sh", ["-c", `kill -s ${name.slice(3)} ${children.join(" ")}`])
  }
  await start()

  const url = `postgres://tollbell:${password}@127.0.0.1:${port}/postgres`
  const standby = async (): Promise<Standby> => {
    const onStandby = runIn(join(home, "standby"))
    const startOn = (port: number) =>
      onStandby("pg_ctl", "-l", join(home, "standby.log"), "-o", `${options} -p ${port}`, "start")
    await onStandby("pg_basebackup", "-d", url, "--write-recovery-conf", "--checkpoint=fast", "--no-sync")
    await startOn(await freePort())
    return {
      fallBehind: async () => {
        const [{ lsn } = {}] = await query(url, "SELECT pg_current_wal_lsn() AS lsn")
        while ((await query(url, `SELECT FROM pg_stat_replication WHERE flush_lsn >= '${lsn}'`)).length === 0);
        await onStandby("pg_ctl", "stop")
      },
      takeOver: async () => {
        await run("pg_ctl", "-m", "immediate", "stop")
        await startOn(port)
        await onStandby("pg_ctl", "promote")
      }
    }
  }

  return {
    url,
    standby,
    keep,
    configure: async (settings) => {
      for (const [name, value] of Object.entries(settings)) await query(url, `ALTER SYSTEM SET ${name} = '${value}'`)
      await query(url, "SELECT pg_reload_conf()")
      const isSet = async ([name, value]: [string, string]) => (await query(url, `SHOW ${name}`))[0]?.[name] === value
      for (const setting of Object.entries(settings)) while (!(await isSet(setting)));
    },
    freshDatabase: () => createDatabase(url),
    start,
    stop: (mode = "fast") => run("pg_ctl", "-m", mode, "stop"),
    freeze: () => signal("SIGSTOP"),
    thaw: () => signal("SIGCONT"),
    destroy: async () => {
      if (janitor.exitCode !== null) return
      janitor.ref()
      janitor.stdin.end()
      await once(janitor, "exit")
    }
  }
}

const pgbouncer = [...(process.env.PATH ?? "").split(delimiter), "/usr/sbin"]
  .map((directory) => join(directory, "pgbouncer"))
  .find(existsSync)

/** As `hasPostgres`, for `startPooler`. */
export const hasPooler = (what: string): boolean => pgbouncer !== undefined || skip(what, "install pgbouncer")

/** PgBouncer in transaction mode, in front of `server`. Its clients share two sessions. */
export const startPooler = async (server: PostgresServer): Promise<TestDatabase> => {
  if (pgbouncer === undefined) throw new Error("PgBouncer is not installed.")
  const url = new URL(server.url)
  const port = await freePort()
  const settings = `[databases]
* = host=127.0.0.1 port=${url.port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = ${port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = ${server.keep("users.txt", `"${url.username}" "${url.password}"\n`)}
pool_mode = transaction
default_pool_size = 2
`
  // As with the server, the shell stops it when our end of the pipe closes.
  const script = ["-c", `"$0" "$1" & read _; kill $!; wait`, pgbouncer, server.keep("pgbouncer.ini", settings)]
  const shell = spawn("sh", script, { ...serverUser(), stdio: ["pipe", "ignore", "pipe"] })
  await new Promise((resolve, reject) => {
    shell.stderr.on("data", (text) =>
      /process up/.test(text) ? resolve(text) : /FATAL/.test(text) && reject(`${text}`)
    )
  })
  url.port = `${port}`
  return { url: url.href, drop: async () => void (await once((shell.stdin.end(), shell), "exit")) }
}

let sharedUrl: Promise<string> | undefined

/** An empty database at TOLLBELL_TEST_POSTGRES_URL, or else on a throwaway server that ends with this process. */
export const freshDatabase = async (): Promise<TestDatabase> =>
  createDatabase(givenUrl ?? (await (sharedUrl ??= startPostgres({ fsync: false }).then(({ url }) => url))))
