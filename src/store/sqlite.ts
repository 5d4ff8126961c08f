/** The SQLite store as the host sees it: a proxy for the one in a worker thread. */
import { existsSync } from "node:fs"
import { createRequire } from "node:module"
import { resolve } from "node:path"
import { Worker } from "node:worker_threads"
import workerSource from "#embedded/sqliteWorker"
import * as Effect from "effect/Effect"
import * as ExecutionStrategy from "effect/ExecutionStrategy"
import * as LogLevel from "effect/LogLevel"
import * as Runtime from "effect/Runtime"
import * as Scope from "effect/Scope"
import { makeMemoryStore } from "./memory.ts"
import { explained } from "./sql/Database.ts"
import { makeLoad } from "./sql/load.ts"
import { deliveryColumns, planCommit } from "./sql/offers.ts"
import { explain } from "./sqlite/errors.ts"
import { packRows } from "./sqlite/given.ts"
import { type Message, type Method, OPENING, pack, type Reply, type Request, unpack } from "./sqlite/protocol.ts"
import { type CommitResult, StoreError, type StoreService } from "./Store.ts"

const spawn = (path: string, onNews: (news: Exclude<Message, Reply>) => void) => {
  // In a CommonJS bundle, `import.meta` is empty.
  const driver = createRequire(import.meta.url ?? __filename).resolve("better-sqlite3")
  const worker = new Worker(workerSource, {
    eval: true,
    workerData: { path, driver },
    // The host's own flags, such as `--input-type`, would keep the worker from starting.
    execArgv: [],
    // V8 would reserve 512 MB of address space for compiled code, and abort the process under `ulimit -v`.
    resourceLimits: { codeRangeSizeMb: 32 }
  })
  const waiting = new Map<number, (reply: Reply) => void>()
  const exited = new Promise((done) => worker.once("exit", done))
  let lastId = OPENING
  let ended: Pick<StoreError, "reason" | "message"> | undefined

  worker.on("message", (message: Message) => {
    if (message === "changed" || "log" in message) return onNews(message)
    const answer = waiting.get(message.id)
    waiting.delete(message.id)
    if (waiting.size === 0 && ended === undefined) worker.unref()
    answer?.(message)
  })
  worker.on("error", (error) => (ended = explain(path)(undefined, error)))
  const end = () => (ended ??= { reason: "failed", message: `The store at ${path} is closed.` })
  worker.on("exit", () => {
    const error = end()
    for (const [id, answer] of waiting) answer({ id, error })
  })

  /** With no method, it waits for the file to open. */
  const ask = <A>(method?: Method, args?: ReadonlyArray<unknown>) =>
    Effect.async<Reply>((resume) => {
      const id = method === undefined ? OPENING : ++lastId
      if (ended !== undefined) return resume(Effect.succeed({ id, error: ended }))
      if (method !== undefined) worker.postMessage({ id, method, args: pack(method, args) } satisfies Request)
      waiting.set(id, (reply) => resume(Effect.succeed(reply)))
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

/** With `lazily`, a file that does not exist is made only by the first write. Until then the store reads as empty. */
export const openSqlite = (given: string, lazily: boolean): Effect.Effect<StoreService, StoreError, Scope.Scope> =>
  Effect.gen(function* () {
    const path = resolve(given)
    const scope = yield* Scope.fork(yield* Effect.scope, ExecutionStrategy.sequential)
    const runFork = Runtime.runFork(yield* Effect.runtime())
    const empty = yield* makeMemoryStore({ durable: true })
    const listeners = new Set<() => void>()
    let thread: ReturnType<typeof spawn> | undefined

    const start = Effect.sync(() =>
      spawn(path, (news) => {
        if (news === "changed") listeners.forEach((wake) => wake())
        else
          runFork(
            Effect.annotateLogs(Effect.logWithLevel(LogLevel.fromLiteral(news.level), news.log), news.annotations)
          )
      })
    ).pipe(
      Effect.tap(({ ask }) => ask()),
      explained(explain(path))
    )
    const open = Effect.suspend(() =>
      thread ? Effect.succeed(thread) : Effect.acquireRelease(start, ({ close }) => close)
    ).pipe(
      Effect.map((started) => (thread = started)),
      Scope.extend(scope),
      Effect.uninterruptible,
      (yield* Effect.makeSemaphore(1)).withPermits(1)
    )
    if (!lazily || existsSync(path)) yield* open

    const writing =
      (name: Method) =>
      <A>(...args: ReadonlyArray<unknown>) =>
        thread ? thread.ask<A>(name, args) : Effect.flatMap(open, ({ ask }) => ask<A>(name, args))
    const isMade = () => thread !== undefined || existsSync(path)
    const load = makeLoad({
      readPending: writing("readPending"),
      readData: writing("readData"),
      skipUnreadable: writing("skipUnreadable")
    })
    const reading =
      (name: Method & keyof StoreService) =>
      <A>(...args: ReadonlyArray<unknown>) =>
        Effect.suspend((): Effect.Effect<A, StoreError> => {
          if (isMade()) return writing(name)(...args)
          const member = empty[name]
          return typeof member === "function" ? Reflect.apply(member, empty, args) : (member as Effect.Effect<A>)
        })

    return {
      kind: "sqlite",
      durable: true,
      onChange: (wake) =>
        Effect.zipRight(
          Effect.sync(() => listeners.add(wake)),
          Effect.addFinalizer(() => Effect.sync(() => listeners.delete(wake)))
        ),
      readStates: reading("readStates"),
      watchedStates: reading("watchedStates")(),
      findStates: reading("findStates"),
      knownIds: reading("knownIds"),
      commit: (changeset) =>
        Effect.suspend(() => {
          const { plan, rows } = planCommit(changeset)
          return writing("commit")<CommitResult>(JSON.stringify(plan), packRows(deliveryColumns, rows))
        }),
      sync: reading("sync"),
      acquire: writing("acquire"),
      release: writing("release"),
      leave: reading("leave"),
      announce: writing("announce"),
      move: writing("move"),
      load: (cursors) => Effect.suspend(() => (isMade() ? load : empty.load)(cursors)),
      saveProgress: writing("saveProgress"),
      saveTest: writing("saveTest"),
      setPaused: writing("setPaused"),
      history: reading("history"),
      replayable: reading("replayable"),
      reoffer: writing("reoffer"),
      giveUp: writing("giveUp"),
      dismiss: reading("dismiss"),
      abandon: reading("abandon"),
      purge: reading("purge"),
      pendingAlerts: reading("pendingAlerts"),
      alertHistory: reading("alertHistory"),
      prune: writing("prune"),
      erase: writing("erase"),
      record: writing("record"),
      trail: reading("trail"),
      markUsed: reading("markUsed"),
      lastUses: reading("lastUses"),
      settingsVersion: reading("settingsVersion")(),
      settings: reading("settings")(),
      settingsSince: reading("settingsSince"),
      writeSettings: writing("writeSettings")
    } satisfies StoreService
  })
