import { once } from "node:events"
import { createServer, type IncomingMessage, type Server } from "node:http"
import type { AddressInfo } from "node:net"
import { text } from "node:stream/consumers"

type Handler = (body: string, request: IncomingMessage) => Promise<object> | object

/** Answers with the handler's result as JSON, or with a 500 if it throws. */
export const serve = async (handle: Handler): Promise<{ readonly url: string; readonly server: Server }> => {
  const server = createServer(async (request, response) => {
    try {
      response.end(JSON.stringify(await handle(await text(request), request)))
    } catch (error) {
      response.writeHead(500).end(String(error))
    }
  })
  await once(server.listen(0, "127.0.0.1"), "listening")
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, server }
}

export const post = async <Reply>(url: string, body: object): Promise<Reply> => {
  const response = await fetch(url, { method: "POST", body: JSON.stringify(body) })
  if (!response.ok) throw new Error(await response.text())
  return (await response.json()) as Reply
}
