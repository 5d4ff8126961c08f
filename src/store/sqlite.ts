/** The SQLite store as the host sees it: a proxy for the one in a worker thread. */
import { createRequire } from "node:module"
import { resolve } from "node:path"
import { Worker } from "node:worker_threads"
import * as Effect from "effect/Effect"
import * as MutableQueue from "effect/MutableQueue"
import type * as Scope from "effect/Scope"
import { explained } from "./sql/Database.ts"
import { explain } from "./sqlite/errors.ts"
import { type Method, pack, type Reply, type Request, unpack } from "./sqlite/protocol.ts"
import { StoreError, type StoreService } from "./Store.ts"

const spawn = (path: string) => {
  // The host's own flags, such as `--input-type`, would keep the worker from starting.
  const worker = new Worker(createRequire(import.meta.url).resolve("#sqlite-worker"), {
    workerData: path,
    execArgv: []
  })
  const waiting = MutableQueue.unbounded<(reply: Reply) => void>()
  const exited = new Promise((done) => worker.once("exit", done))
  let ended: Reply | undefined

  worker.on("message", (reply: Reply) => {
    const answer = MutableQueue.poll(waiting, undefined)
    if (MutableQueue.isEmpty(waiting) && ended === undefined) worker.unref()
    answer?.(reply)
  })
  worker.on("error", (error) => (ended = { error: explain(path)(undefined, error) }))
  const end = () => (ended ??= { error: { reason: "failed", message: `The store at ${path} is closed.` } })
  worker.on("exit", () => {
    const reply = end()
    for (const answer of MutableQueue.pollUpTo(waiting, Infinity)) answer(reply)
  })

  /** With no request, it waits for the file to open. */
  const ask = <A>(request?: () => Request) =>
    Effect.async<Reply>((resume) => {
      if (ended !== undefined) return resume(Effect.succeed(ended))
      if (request !== undefined) worker.postMessage(request())
      MutableQueue.offer(waiting, (reply) => resume(Effect.succeed(reply)))
      worker.ref()
    }).pipe(
      Effect.flatMap((reply) =>
        "error" in reply
          ? Effect.fail(new StoreError({ reason: reply.error.reason, message: reply.error.message }))
          : Effect.succeed(unpack<A>(reply))
      )
    )

  const close = Effect.promise(() => {
    end()
    worker.ref()
    worker.postMessage("close" satisfies Request)
    return exited
  })
  return { ask, close }
}

export const openSqlite = (path: string): Effect.Effect<StoreService, StoreError, Scope.Scope> =>
  Effect.gen(function* () {
    const { ask } = yield* Effect.acquireRelease(
      Effect.sync(() => spawn(resolve(path))).pipe(
        Effect.tap(({ ask }) => ask()),
        explained(explain(path))
      ),
      ({ close }) => close
    )
    const method =
      (name: Method) =>
      <A>(...args: ReadonlyArray<unknown>) =>
        ask<A>(() => ({ method: name, args: pack(name, args) }))
    return {
      kind: "sqlite",
      durable: true,
      // No other replica can have the file open.
      onChange: () => Effect.void,
      readStates: method("readStates"),
      watchedStates: method("watchedStates")(),
      findStates: method("findStates"),
      commit: method("commit"),
      sync: method("sync"),
      acquire: method("acquire"),
      release: method("release"),
      load: method("load"),
      settle: method("settle"),
      setPause: method("setPause"),
      history: method("history"),
      replayable: method("replayable"),
      reoffer: method("reoffer"),
      giveUp: method("giveUp"),
      pendingAlerts: method("pendingAlerts"),
      alertHistory: method("alertHistory"),
      prune: method("prune"),
      erase: method("erase"),
      settingsVersion: method("settingsVersion")(),
      settings: method("settings")(),
      writeSettings: method("writeSettings")
    } satisfies StoreService
  })
