/** For a gateway that reports to a Tollbell server. It has no dependency, and needs only `fetch`. */
export { type Client, type ClientOptions, type ClientStats, createClient, ServerError } from "./client/Client.ts"
export type * from "./events/Signal.ts"
