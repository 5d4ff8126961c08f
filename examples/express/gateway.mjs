/** An Express gateway that tells Tollbell of its refusals and its spending, and serves Tollbell's console. */
import { getRequestListener } from "@hono/node-server"
import express from "express"
import { rateLimit } from "express-rate-limit"
import { createNotifier } from "tollbell/plain"

const accounts = new Map([
  ["sk-acme", { keyId: "key-42", team: "acme", rpm: 60, limit: 1000, spent: 0 }],
  ["sk-trial", { keyId: "key-7", team: "trial", rpm: 2, limit: 1000, spent: 0 }]
])
const CREDITS_PER_REQUEST = 100

const tollbell = await createNotifier({ file: "tollbell.yaml" })
const app = express()

// Ahead of any body parser, since Tollbell reads its own bodies.
app.all("/tollbell{/*rest}", getRequestListener(tollbell.handler, { overrideGlobalObjects: false }))

const authenticate = (request, response, next) => {
  request.account = accounts.get(request.get("authorization")?.replace(/^Bearer /, ""))
  if (request.account) next()
  else response.sendStatus(401)
}

const limiter = rateLimit({
  windowMs: 60_000,
  limit: ({ account }) => account.rpm,
  keyGenerator: ({ account }) => account.keyId,
  handler: ({ account: { keyId, team }, rateLimit: { limit, resetTime } }, response) => {
    const retryAfterSeconds = Math.ceil((resetTime - Date.now()) / 1000)
    tollbell.rateLimited({ keyId, team, limitType: "rpm", limit, retryAfterSeconds })
    response.sendStatus(429)
  }
})

app.post("/v1/completions", authenticate, limiter, ({ account }, response) => {
  const budget = { scope: "key", id: account.keyId, team: account.team, unit: "credits", limit: account.limit }
  if (account.spent >= account.limit) {
    tollbell.budgetRefused({ ...budget, spent: account.spent })
    return response.sendStatus(402)
  }
  account.spent += CREDITS_PER_REQUEST
  tollbell.budgetSettled({ ...budget, spent: account.spent })
  response.json({ text: "Hello." })
})

const server = app.listen(Number(process.env.PORT ?? 8080), "127.0.0.1", (error) => {
  if (error) throw error
  console.log(`Listening on http://127.0.0.1:${server.address().port}`)
})

for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => server.close(tollbell.close))
