/** Why an attempt failed, and what to do about it. */
import type { FailureClass } from "../../events/History.ts"
import type { Attempt } from "../../server/wire/deliveries.ts"

/** A few words for a table, and then the likely cause. */
type Explanation = readonly [headline: string, advice: string]

const failures: Record<Exclude<FailureClass, "status">, Explanation> = {
  timeout: [
    "No answer in time",
    "The attempt took longer than the target's timeout. The receiver may still have got the event."
  ],
  dns: ["Host name not found", "The URL's host name did not resolve. Check its spelling and its DNS records."],
  connect: [
    "Could not connect",
    "Nothing took the connection. The receiver is down, the port is wrong, or a firewall is in the way."
  ],
  tls: [
    "TLS handshake failed",
    "The certificate may be expired, self-signed or for another name, or the port may not speak TLS."
  ],
  blocked_address: [
    "Address not allowed",
    "The host has an address that this target may not reach, so nothing was sent. See allowed_networks."
  ],
  proxy: ["Proxy failed", "The target's proxy could not be reached, or refused to open a tunnel."],
  reset: [
    "Connection dropped",
    "The connection closed before a whole answer came. The receiver may still have got the event."
  ],
  protocol: [
    "Answer not understood",
    "What came back is not valid HTTP, or for mail SMTP. Check the URL's scheme and port."
  ],
  redirect: ["Redirected", "Redirects are never followed. Give the target the final URL."],
  deferred: ["Deferred", "The receiver cannot take the message now, and asked for it to be sent later."],
  rejected: ["Rejected", "The receiver refused the message for good."],
  gone: ["Gone", "The webhook was deleted or turned off, or the mail relay refused the login. Mend that, then resume."],
  format: ["Could not be formatted", "The target's format failed on this event, so nothing was sent."],
  internal: ["Fault in Tollbell", "The attempt failed inside Tollbell. Its log says more."]
}

const tlsFaults: Partial<Record<string, Explanation>> = {
  expired: ["Certificate expired", "The receiver's certificate is out of date, or this machine's clock is wrong."],
  untrusted: [
    "Certificate not trusted",
    "It is self-signed, lacks an intermediate, or is from a private authority, which goes in tls.ca."
  ],
  wrong_name: ["Certificate is for another name", "The receiver's certificate does not cover the URL's host name."],
  protocol: ["TLS handshake failed", "The port may not speak TLS, or the receiver wants a client certificate."]
}

const unauthorized: Explanation = [
  "Not authorised",
  "The receiver refused the credentials. Check that both sides have the same signing secret and headers."
]

const statuses: Partial<Record<number, Explanation>> = {
  401: unauthorized,
  403: unauthorized,
  404: ["No such path", "The receiver is up, but has nothing at the URL's path."],
  405: ["POST not allowed", "The receiver is up, but does not take a POST at the URL's path."],
  410: ["Endpoint is gone", "The receiver says that this URL is retired for good."],
  429: [
    "Asked to slow down",
    "The receiver is getting more than it wants. A rate_limit on the target spaces its events out."
  ],
  503: ["Receiver unavailable", "The receiver is overloaded or down for maintenance."]
}

const rejected: Explanation = [
  "Rejected",
  "The receiver read the event and refused it. Check that it expects the target's format."
]
const broken: Explanation = [
  "Receiver error",
  "The request arrived, and the receiver or its proxy failed on it. Their log says why."
]

const explain = ({ detail = "", failure, status = 0 }: Attempt): Explanation => {
  if (failure === undefined) return ["Accepted", "The receiver took the event."]
  if (failure === "tls") return tlsFaults[detail] ?? failures.tls
  return failure === "status" ? (statuses[status] ?? (status >= 500 ? broken : rejected)) : failures[failure]
}

export const headline = (attempt: Attempt): string => {
  const codes = [attempt.status, attempt.failure !== "tls" && attempt.detail].filter(Boolean)
  return explain(attempt)[0] + (codes.length === 0 ? "" : ` (${codes.join(" ")})`)
}

export const advice = (attempt: Attempt): string => explain(attempt)[1]
