/** A supervisor and a load balancer for two replicas. */
import { type ChildProcess, fork } from "node:child_process"
import { randomInt } from "node:crypto"
import { once } from "node:events"
import { setTimeout as sleep } from "node:timers/promises"
import { post } from "./http.ts"
import type { Operation } from "./Ledger.ts"

const RETRIES = 100

export class Replicas {
  readonly #running: Array<{ readonly child: ChildProcess; readonly url: string }> = []

  async start(env: Readonly<Record<string, string>>): Promise<void> {
    const child = fork(new URL("replica.ts", import.meta.url), { env: { ...process.env, ...env } })
    const [url] = await Promise.race([once(child, "message"), once(child, "exit")])
    if (typeof url !== "string") throw new Error("A replica could not start.")
    this.#running.push({ child, url })
  }

  async stopOldest(signal: "SIGTERM" | "SIGKILL"): Promise<void> {
    const { child } = this.#running.shift() ?? {}
    if (child?.kill(signal)) await once(child, "exit")
  }

  /** Gives an operation to any replica, and to another if that one fails. */
  async send(operation: Operation, retries = RETRIES): Promise<void> {
    try {
      await post(this.#running[randomInt(this.#running.length)]?.url ?? "", operation)
    } catch (error) {
      if (retries === 0) throw error
      await sleep(100)
      await this.send(operation, retries - 1)
    }
  }
}
