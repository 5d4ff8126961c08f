/** The bare limit and the peers, each as a `Sender`. Each loads only its own library. */
import assert from "node:assert/strict"
import { answer } from "../support/inProbe.ts"
import { range } from "../support/numbers.ts"
import { BATCH, drive, IN_FLIGHT, type Sender, type Storm, type Trickle } from "../support/Sender.ts"
import * as Webhook from "./webhook.ts"
import { makeTally, type Post, type Refusal, refusalOf, viaDispatch } from "./webhook.ts"

type Peer = (url: string, store: string) => Promise<Sender>

const QUEUE = "webhooks"
const ATTEMPTS = 3
const MAX_WAIT_MS = 20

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

/** graphile-worker hands over one job at a time, so its tasks wait for each other: until a batch is full, or for a moment. */
const gathering = (url: string): Post => {
  const post = Webhook.dispatching(url, Webhook.signedBatch)
  let batch: Array<Refusal> = []
  let send = () => {}
  let sent = Promise.resolve()
  return (refusal) => {
    if (batch.length === 0) {
      const own = batch
      const timer = setTimeout(() => send(), MAX_WAIT_MS)
      sent = new Promise((resolve) => {
        send = () => {
          clearTimeout(timer)
          batch = []
          resolve(post(own))
        }
      })
    }
    if (batch.push(refusal) === BATCH) send()
    return sent
  }
}

/** The local queue and the batched completion of its page about performance. */
const graphileWorker =
  (
    load: () => Promise<typeof import("graphile-worker")>,
    via: (url: string) => Post,
    concurrentJobs: number,
    size: number
  ): Peer =>
  async (url, connectionString) => {
    const { Logger, makeWorkerUtils, run } = await load()
    const [post, { count, delivered }] = [via(url), makeTally()]
    const logger = new Logger(() => () => {})
    const batching = { localQueue: { size }, completeJobBatchDelay: 50, failJobBatchDelay: 0 }
    await run({
      logger,
      taskList: { [QUEUE]: (payload) => post(payload as Refusal).then(count) },
      preset: { worker: { connectionString, concurrentJobs, maxPoolSize: 25, ...batching } }
    })
    const { addJobs } = await makeWorkerUtils({ connectionString, logger })
    const jobOf = (keyId: string) => ({ identifier: QUEUE, payload: refusalOf(keyId), maxAttempts: ATTEMPTS })
    return { delivered, send: (keyIds) => addJobs(keyIds.map(jobOf)) }
  }

interface Boss {
  readonly work: (
    queue: string,
    options: object,
    handle: (jobs: Array<{ data: Refusal }>) => Promise<void>
  ) => Promise<string>
  readonly notifyWorker: (id: string) => void
  readonly getDb: () => { readonly executeSql: (text: string, values: []) => Promise<unknown> }
}

type StartBoss = (
  connectionString: string
) => Promise<{ boss: Boss; insert: (all: ReadonlyArray<Refusal>) => Promise<unknown> }>

/** pg-boss 10 and 12, as far as they differ. */
const bosses: Readonly<Record<10 | 12, StartBoss>> = {
  10: async (connectionString: string) => {
    const boss = await new (await import("pg-boss")).default({ connectionString }).start()
    await boss.createQueue(QUEUE, { name: QUEUE, retryLimit: ATTEMPTS - 1 })
    return { boss, insert: (all: ReadonlyArray<Refusal>) => boss.insert(all.map((data) => ({ name: QUEUE, data }))) }
  },
  12: async (connectionString: string) => {
    const boss = await new (await import("pg-boss-newest")).PgBoss({ connectionString }).start()
    await boss.createQueue(QUEUE, { retryLimit: ATTEMPTS - 1 })
    return {
      boss,
      insert: (all: ReadonlyArray<Refusal>) =>
        boss.insert(
          QUEUE,
          all.map((data) => ({ data }))
        )
    }
  }
}

/** Bulk inserts and large batches. It polls twice a second at most, so its workers are told when there is work. */
const pgBoss =
  <Message>(
    version: keyof typeof bosses,
    { messagesOf, sign, sizeOf }: Wire<Message>,
    workerCount: number,
    batchSize: number
  ): Peer =>
  async (url, connectionString) => {
    const { boss, insert } = await bosses[version](connectionString)
    const [post, { add, delivered }] = [Webhook.dispatching(url, sign), makeTally()]
    const send = (message: Message) => post(message).then(() => add(sizeOf(message)))
    const options = { batchSize, priority: false, pollingIntervalSeconds: 0.5 }
    const wake = (): void => workers.forEach((worker) => boss.notifyWorker(worker))
    const handle = (jobs: ReadonlyArray<{ data: Refusal }>) =>
      Promise.all(messagesOf(jobs.map(({ data }) => data)).map(send)).then(wake)
    const workers = await Promise.all(range(workerCount).map(() => boss.work(QUEUE, options, handle)))
    return {
      // Its plans need the statistics that autovacuum gives a database in use.
      prepare: () => boss.getDb().executeSql("ANALYZE", []),
      delivered,
      send: (keyIds) => insert(keyIds.map(refusalOf)).then(wake)
    }
  }

const newestGraphile = () => import("graphile-worker-newest") as Promise<never>

/** The numbers are the fastest of those that were tried. */
const peers = {
  bare: bare(singly),
  bareBatched: bare(batched),
  bullmq,
  graphileWorker: graphileWorker(() => import("graphile-worker"), viaDispatch, 24, 500),
  graphileWorkerNewest: graphileWorker(newestGraphile, viaDispatch, 24, 500),
  graphileWorkerNewestBatched: graphileWorker(newestGraphile, gathering, 1000, 5000),
  pgBoss: pgBoss(10, singly, 3, 1000),
  pgBossBatched: pgBoss(10, batched, 1, 5000),
  pgBossNewest: pgBoss(12, singly, 3, 1000),
  pgBossNewestBatched: pgBoss(12, batched, 1, 5000),
  pQueueDispatch: pQueue(viaDispatch),
  pQueueRequest: pQueue(Webhook.viaRequest),
  pQueueFetch: pQueue(Webhook.viaFetch)
}

await answer(({ peer, store, work }: { peer: keyof typeof peers; store: string; work: Storm | Trickle }) =>
  drive((url) => peers[peer](url, store), work)
)
