/** The thread on which SQLite runs, so that neither a query nor a sync to disk holds up the host. */
import { parentPort, workerData } from "node:worker_threads"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import * as Logger from "effect/Logger"
import { forkWith } from "../../runtime/fork.ts"
import { explained } from "../sql/Database.ts"
import { commit, deliveryColumns } from "../sql/offers.ts"
import { makeSqlStore } from "../sql/store.ts"
import type { StoreError } from "../Store.ts"
import { openFile } from "./database.ts"
import { explain } from "./errors.ts"
import { givenPacked, type PackedRows } from "./given.ts"
import { meetNeighbours } from "./neighbours.ts"
import { type Message, type Method, OPENING, pack, type Packed, type Request, unpack } from "./protocol.ts"

const post = (message: Message) => parentPort?.postMessage(message)

const refuse = (id: number, { reason, message }: StoreError) =>
  Effect.sync(() => post({ id, error: { reason, message } }))

const serve = Effect.gen(function* () {
  const db = yield* openFile(workerData.path)
  const announce = yield* meetNeighbours(db, workerData.path, () => post("changed"))
  const sqlStore = makeSqlStore(db)
  const store = {
    ...sqlStore,
    commit: (plan: string, rows: PackedRows) =>
      db.run(commit(db, JSON.parse(plan), givenPacked(db.sql, deliveryColumns, rows))),
    sync: (replica: string, since: number) => Effect.zipRight(announce(replica), sqlStore.sync(replica, since)),
    acquire: (replica: string, queues: ReadonlyArray<string>) =>
      Effect.zipRight(announce(replica), sqlStore.acquire(replica, queues))
  }

  const answer = (method: Method, args: Packed): Effect.Effect<Packed, StoreError> => {
    const member = store[method]
    const result: Effect.Effect<unknown, StoreError> =
      typeof member === "function" ? Reflect.apply(member, store, unpack<Array<unknown>>(args)) : member
    return Effect.map(result, (value) => pack(method, value))
  }

  const calls = yield* FiberSet.make()
  const fork = forkWith(yield* Effect.runtime())
  yield* Effect.async<void>((resume) => {
    parentPort?.on("message", (request: Request) => {
      if (request === "close") return resume(Effect.void)
      const { id, method, args } = request
      const reply = Effect.map(answer(method, args), (packed) => post({ id, ...packed }))
      const call = Effect.catchAll(explained(explain(workerData.path))(reply), (error) => refuse(id, error))
      FiberSet.unsafeAdd(calls, fork(call))
    })
    post({ id: OPENING, clone: undefined })
  })
  yield* FiberSet.awaitEmpty(calls)
})

const hostLogger = Logger.make(({ annotations, logLevel, message }) =>
  post({ log: String(message), level: logLevel._tag, annotations: Object.fromEntries(annotations) })
)

void serve.pipe(
  Effect.scoped,
  Effect.catchAll((error) => refuse(OPENING, error)),
  Effect.withTracerEnabled(false),
  Effect.provide(Logger.replace(Logger.defaultLogger, hostLogger)),
  Effect.ensuring(Effect.sync(() => parentPort?.close())),
  Effect.runPromise
)
