/**
 * A host with no top-level await, so that it can be compiled and bundled as CommonJS too. On the default store it
 * reports through the client to its own mounted routes, and gets a webhook that verifies.
 */
import assert from "node:assert/strict"
import { once } from "node:events"
import { createServer } from "node:http"
import type { AddressInfo } from "node:net"
import { buffer } from "node:stream/consumers"
import { createClient } from "tollbell/client"
import { createNotifier } from "tollbell/plain"
import { verify } from "tollbell/verify"

const main = async () => {
  const [secret, token, id] = [
    `whsec_${Buffer.alloc(32, "s").toString("base64")}`,
    "a-master-key-for-this-check",
    `key-${Date.now()}`
  ]
  const received: Array<string> = []
  const receiver = createServer(async (request, response) => {
    received.push(verify({ format: "standard", secret, headers: request.headers, body: await buffer(request) }).type)
    response.end()
  }).listen(0, "127.0.0.1")
  await once(receiver.unref(), "listening")

  const notifier = await createNotifier({
    config: { tollbell: { master_key: token }, notifications: { allowed_networks: ["127.0.0.0/8"] } }
  })
  const url = `http://127.0.0.1:${(receiver.address() as AddressInfo).port}`
  await notifier.put("app", {
    url,
    allow_http: true,
    format: "standard",
    signing_secret: secret,
    keys: [id],
    thresholds: [80]
  })

  const fetch = (...request: ConstructorParameters<typeof Request>) => notifier.handler(new Request(...request))
  for (const path of ["", "console/console.js", "openapi.json"]) {
    assert.equal((await fetch(`http://127.0.0.1/tollbell/${path}`)).status, 200)
  }
  const client = createClient({ url: "http://127.0.0.1/tollbell", token, fetch })
  client.budgetSettled({ scope: "key", id, spent: 83, limit: 100 })
  await client.close()
  // @ts-expect-error `limitType` is required.
  client.rateLimited({ keyId: id })

  await notifier.flush(30_000)
  await notifier.close()
  assert.deepEqual(received, ["budget.threshold"])
  console.log(`A webhook verified on Node ${process.versions.node}.`)
}

void main()
