const { createHmac } = require("node:crypto")
const { createClient } = require("tollbell/client")
const { VerificationError, verify } = require("tollbell/verify")

test("verify", () => {
  const [id, timestamp, body] = ["evt_1", String(Math.floor(Date.now() / 1000)), '{"type":"key.deleted","data":{}}']
  const key = Buffer.alloc(32, "k")
  const signature = `v1,${createHmac("sha256", key).update(`${id}.${timestamp}.${body}`).digest("base64")}`
  const headers = { "webhook-id": id, "webhook-timestamp": timestamp, "webhook-signature": signature }
  const options = { format: "standard", secret: `whsec_${key.toString("base64")}`, headers }
  expect(verify({ ...options, body }).type).toBe("key.deleted")
  expect(() => verify({ ...options, body: `${body} ` })).toThrow(VerificationError)
})

test("client", async () => {
  const fetch = jest.fn(async () => Response.json({ accepted: 1 }, { status: 202 }))
  const client = createClient({ url: "http://127.0.0.1:8470", token: "token", fetch })
  client.keyChanged({ change: "deleted", id: "key-42" })
  await client.persisted()
  expect(JSON.parse(fetch.mock.calls[0][1].body)).toMatchObject([{ type: "keyChanged", id: "key-42" }])
})
