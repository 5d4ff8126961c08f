/** Tollbell as a real process, by either way in: a gateway on the plain API, or `tollbell serve`. */
import { type ChildProcess, spawn } from "node:child_process"
import { once } from "node:events"
import { setTimeout as sleep } from "node:timers/promises"
import * as Record from "effect/Record"
import { camelToSnake } from "effect/String"
import type { Ledger } from "../../src/events/History.ts"
import type { TypedSignal } from "../../src/events/Signal.ts"
import { INSTALLED, program } from "../support/bundles.ts"

export const ways = ["plain", "serve"] as const
export type Way = (typeof ways)[number]

const MASTER_KEY = "the master key of the durability tests"

export const until = async (what: string, holds: () => unknown, patienceMs = 60_000): Promise<void> => {
  const deadline = performance.now() + patienceMs
  while (!(await holds())) {
    if (performance.now() > deadline) throw new Error(`Waited ${patienceMs / 1000} s in vain until ${what}.`)
    await sleep(20)
  }
}

export interface Process {
  readonly child: ChildProcess
  readonly log: () => string
  /** The exit code, or the signal that ended it. */
  readonly ended: Promise<number | string>
  readonly stop: (signal: NodeJS.Signals) => Promise<number | string>
}

export interface Replica extends Process {
  /** Rejects if the process ends first. */
  readonly ready: () => Promise<void>
  /** `confirmed`, `no answer`, or the refusal in its own words. `onReported` tells that the plain calls have returned. */
  readonly tell: (signals: ReadonlyArray<TypedSignal>, onReported?: () => void) => Promise<string>
  /** Of `serve` only. */
  readonly request: (method: string, path: string, body?: unknown, headers?: object) => Promise<Response>
}

export const node = (args: ReadonlyArray<string>, channel: ReadonlyArray<"ipc"> = []): Process => {
  const child = spawn(process.execPath, args, {
    cwd: INSTALLED,
    env: { TOLLBELL_MASTER_KEY: MASTER_KEY },
    stdio: ["ignore", "pipe", "pipe", ...channel]
  })
  let log = ""
  for (const stream of [child.stdout, child.stderr]) stream?.setEncoding("utf8").on("data", (text) => (log += text))
  const ended = once(child, "close").then(([code, signal]) => code ?? signal)
  return { child, ended, log: () => log, stop: (signal) => (child.kill(signal), ended) }
}

const whenReady = ({ child, log }: Process, isReady: () => unknown) =>
  until("the process is ready", () => {
    if (child.exitCode !== null || child.signalCode !== null) throw new Error(`The process ended:\n${log()}`)
    return isReady()
  })

const plain = (file: string): Replica => {
  const started = node([program("gateway"), file], ["ipc"])
  const listeners = new Map<number, (answer: string) => void>()
  let isReady = false
  let lastNumber = 0
  started.child.on("message", (message: "ready" | { number: number; answer: string }) => {
    if (message === "ready") isReady = true
    else listeners.get(message.number)?.(message.answer)
  })
  void started.ended.then(() => listeners.forEach((listener) => listener("no answer")))

  return {
    ...started,
    ready: () => whenReady(started, () => isReady),
    request: () => Promise.reject(new Error("The plain gateway has no HTTP routes.")),
    tell: (signals, onReported) =>
      new Promise((resolve) => {
        const number = ++lastNumber
        listeners.set(number, (answer) => (answer === "reported" ? onReported?.() : resolve(answer)))
        started.child.send({ number, signals }, (error) => error && resolve("no answer"))
      })
  }
}

const toWire = ({ signal, type }: TypedSignal) => ({
  ...Record.mapKeys({ ...signal }, camelToSnake),
  type: camelToSnake(type)
})

const serve = (file: string): Replica => {
  const started = node([program("tollbell"), "serve", "--config", file, "--port", "0"])
  let origin: string | undefined
  const request: Replica["request"] = (method, path, body, headers) =>
    fetch(`${origin}${path}`, {
      method,
      headers: { authorization: `Bearer ${MASTER_KEY}`, ...headers },
      ...(body !== undefined && { body: JSON.stringify(body) })
    })

  return {
    ...started,
    request,
    ready: () => whenReady(started, () => (origin = /Listening on (http:\/\/[\d.:]+)\s/.exec(started.log())?.[1])),
    tell: async (signals) => {
      try {
        const response = await request("POST", "/v1/signals", signals.map(toWire))
        const { error } = (await response.json()) as { error?: string }
        return response.status === 202 ? "confirmed" : `${response.status} ${error}`
      } catch {
        return "no answer"
      }
    }
  }
}

export const launch: Readonly<Record<Way, (file: string) => Replica>> = { plain, serve }

export const get = async <A>(server: Replica, path: string): Promise<A> =>
  (await (await server.request("GET", path)).json()) as A

/** Once the store says that at least `count` events have ended and none is pending. */
export const finalLedger = async (server: Replica, count: number): Promise<Ledger> => {
  const read = async () => (await get<{ ledger: Ledger }>(server, "/admin/targets/app")).ledger
  await until(`${count} events have ended`, () => read().then(({ offered, pending }) => offered >= count && !pending))
  return read()
}
