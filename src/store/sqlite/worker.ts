/** The thread on which SQLite runs, so that neither a query nor a sync to disk holds up the host. */
import { parentPort, workerData } from "node:worker_threads"
import * as Effect from "effect/Effect"
import * as Queue from "effect/Queue"
import { loadJson } from "../sql/pending.ts"
import { makeSqlStore } from "../sql/store.ts"
import type { Cursor, StoreError } from "../Store.ts"
import { openFile } from "./database.ts"
import { type Method, pack, type Parcel, type Reply, type Request, unpack } from "./protocol.ts"

const reply = (message: Reply) => Effect.sync(() => parentPort?.postMessage(message))
const refuse = ({ reason, message }: StoreError) => reply({ error: { reason, message } })

const serve = Effect.gen(function* () {
  const db = yield* openFile(workerData)
  const store = makeSqlStore(db)

  const answer = (method: Method, args: Parcel): Effect.Effect<Parcel, StoreError> => {
    if (method === "load")
      return Effect.map(db.run(loadJson(db, ...unpack<[Array<Cursor>]>(args))), (json) => ({ json }))
    const member = store[method]
    const result: Effect.Effect<unknown, StoreError> =
      typeof member === "function" ? Reflect.apply(member, store, unpack<Array<unknown>>(args)) : member
    return Effect.map(result, (value) => pack(method, value))
  }

  const requests = yield* Queue.unbounded<Request>()
  parentPort?.on("message", (request: Request) => Queue.unsafeOffer(requests, request))
  yield* reply({ clone: undefined })
  for (let request = yield* requests.take; request !== "close"; request = yield* requests.take) {
    yield* Effect.matchEffect(answer(request.method, request.args), { onSuccess: reply, onFailure: refuse })
  }
})

await Effect.runPromise(serve.pipe(Effect.scoped, Effect.catchAll(refuse), Effect.withTracerEnabled(false)))
parentPort?.close()
