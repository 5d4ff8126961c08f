/** The bare limit and the peers, each as a `Sender`. Each loads only its own library. */
import assert from "node:assert/strict"
import { answer } from "../support/inProbe.ts"
import { range } from "../support/numbers.ts"
import { drive, IN_FLIGHT, type Sender, type Storm, type Trickle } from "../support/Sender.ts"
import * as Webhook from "./webhook.ts"
import { makeTally, type Post, type Refusal, refusalOf, viaDispatch } from "./webhook.ts"

type Peer = (url: string, store: string) => Promise<Sender>

const QUEUE = "webhooks"
const ATTEMPTS = 3

/** How events become requests. */
interface Wire<Message> {
  readonly messagesOf: (refusals: ReadonlyArray<Refusal>) => ReadonlyArray<Message>
  readonly sizeOf: (message: Message) => number
  readonly sign: Webhook.Sign<Message>
}

const singly: Wire<Refusal> = { messagesOf: (refusals) => refusals, sizeOf: () => 1, sign: Webhook.signed }

const batched: Wire<ReadonlyArray<Refusal>> = {
  messagesOf: Webhook.inBatches,
  sizeOf: ({ length }) => length,
  sign: Webhook.signedBatch
}

/** No retry, promise or ledger: each reply starts the next request. */
const bare =
  <Message>({ messagesOf, sign, sizeOf }: Wire<Message>): Peer =>
  async (url) => {
    const { path, pool } = Webhook.poolOf(url)
    const { add, delivered } = makeTally()
    const waiting: Array<Message> = []
    let [next, inFlight] = [0, 0]
    const fill = () => {
      for (let message = waiting[next]; message && inFlight < IN_FLIGHT; message = waiting[++next]) {
        const size = sizeOf(message)
        const onAccepted = () => {
          inFlight--
          add(size)
          fill()
        }
        inFlight++
        pool.dispatch(sign(message, path), Webhook.handlerOf(onAccepted, assert.ifError))
      }
    }
    return {
      delivered,
      send: (keyIds) => {
        waiting.push(...messagesOf(keyIds.map(refusalOf)))
        fill()
      }
    }
  }

const pQueue =
  (via: (url: string) => Post): Peer =>
  async (url) => {
    const [{ default: PQueue }, { default: pRetry }] = await Promise.all([import("p-queue"), import("p-retry")])
    const [queue, post, { count, delivered }] = [new PQueue({ concurrency: IN_FLIGHT }), via(url), makeTally()]
    const add = (refusal: Refusal) => queue.add(() => pRetry(() => post(refusal), { retries: ATTEMPTS - 1 }))
    return { delivered, send: (keyIds) => keyIds.forEach((keyId) => void add(refusalOf(keyId)).then(count)) }
  }

/** Bulk inserts, finished jobs removed, and the concurrency that its guide gives for jobs that wait on I/O. */
const bullmq: Peer = async (url, store) => {
  const [{ Queue, Worker }, { Redis }] = await Promise.all([import("bullmq"), import("ioredis")])
  const [post, { count, delivered }] = [viaDispatch(url), makeTally()]
  const connect = () => new Redis(store, { maxRetriesPerRequest: null })
  const defaultJobOptions = { attempts: ATTEMPTS, removeOnComplete: true }
  const queue = new Queue<Refusal>(QUEUE, { connection: connect(), defaultJobOptions })
  const worker = new Worker<Refusal>(QUEUE, ({ data }) => post(data).then(count), {
    connection: connect(),
    concurrency: 200
  })
  await worker.waitUntilReady()
  return { delivered, send: (keyIds) => queue.addBulk(keyIds.map((id) => ({ name: QUEUE, data: refusalOf(id) }))) }
}

/** The settings on its page about performance. */
const graphileWorker: Peer = async (url, connectionString) => {
  const { Logger, makeWorkerUtils, run } = await import("graphile-worker")
  const [post, { count, delivered }] = [viaDispatch(url), makeTally()]
  const logger = new Logger(() => () => {})
  const batching = { localQueue: { size: 500 }, completeJobBatchDelay: 0, failJobBatchDelay: 0 }
  await run({
    logger,
    taskList: { [QUEUE]: (payload) => post(payload as Refusal).then(count) },
    preset: { worker: { connectionString, concurrentJobs: 24, maxPoolSize: 25, ...batching } }
  })
  const { addJobs } = await makeWorkerUtils({ connectionString, logger })
  const jobOf = (keyId: string) => ({ identifier: QUEUE, payload: refusalOf(keyId), maxAttempts: ATTEMPTS })
  return { delivered, send: (keyIds) => addJobs(keyIds.map(jobOf)) }
}

/** Bulk inserts and large batches. It polls twice a second at most, so its workers are told when there is work. */
const pgBoss =
  <Message>({ messagesOf, sign, sizeOf }: Wire<Message>): Peer =>
  async (url, connectionString) => {
    const { default: PgBoss } = await import("pg-boss")
    const [post, { add, delivered }] = [Webhook.dispatching(url, sign), makeTally()]
    const send = (message: Message) => post(message).then(() => add(sizeOf(message)))
    const boss = await new PgBoss({ connectionString }).start()
    await boss.createQueue(QUEUE, { name: QUEUE, retryLimit: ATTEMPTS - 1 })
    const options = { batchSize: 1000, priority: false, pollingIntervalSeconds: 0.5 }
    const wake = (): void => workers.forEach((worker) => boss.notifyWorker(worker))
    const handle = (jobs: ReadonlyArray<{ data: Refusal }>) =>
      Promise.all(messagesOf(jobs.map(({ data }) => data)).map(send)).then(wake)
    const workers = await Promise.all(range(3).map(() => boss.work(QUEUE, options, handle)))
    return {
      // Its plans need the statistics that autovacuum gives a database in use.
      prepare: () => boss.getDb().executeSql("ANALYZE", []),
      delivered,
      send: (keyIds) => boss.insert(keyIds.map((id) => ({ name: QUEUE, data: refusalOf(id) }))).then(wake)
    }
  }

const peers = {
  bare: bare(singly),
  bareBatched: bare(batched),
  bullmq,
  graphileWorker,
  pgBoss: pgBoss(singly),
  pgBossBatched: pgBoss(batched),
  pQueueDispatch: pQueue(viaDispatch),
  pQueueRequest: pQueue(Webhook.viaRequest),
  pQueueFetch: pQueue(Webhook.viaFetch)
}

await answer(({ peer, store, work }: { peer: keyof typeof peers; store: string; work: Storm | Trickle }) =>
  drive((url) => peers[peer](url, store), work)
)
