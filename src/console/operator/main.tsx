/** The operator's console. */
import type { VNode } from "preact"
import { session } from "../data/session.ts"
import { start } from "../parts/start.tsx"
import { subjectHref } from "./api.ts"
import { Shell } from "./Shell.tsx"
import { SignIn } from "./SignIn.tsx"

const hints: Partial<Record<string, string>> = {
  blocked_address: "See allowed_networks.",
  timeout: "The target's timeout says how long it may take.",
  internal: "Tollbell's log says more.",
  untrusted: "A private authority goes in tls.ca.",
  expired: "Or this machine's clock is wrong.",
  429: "A rate_limit on the target spaces its events out."
}

const Console = (): VNode => {
  const { expired, key } = session.use()
  return key === undefined ? <SignIn expired={expired} /> : <Shell />
}

start(
  {
    api: "admin/",
    noun: "target",
    outage: "Tollbell is not answering.",
    statuses: { probing: "Failing" },
    subjectHref,
    hint: ({ detail = "", failure = "", status = 0 }) => hints[failure] ?? hints[detail] ?? hints[status]
  },
  <Console />
)
