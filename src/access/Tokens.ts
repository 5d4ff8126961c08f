import { hash } from "node:crypto"
import * as Context from "effect/Context"
import type * as Duration from "effect/Duration"
import type * as Effect from "effect/Effect"
import type { ConfigError } from "../config/ConfigError.ts"
import type { Stored, StoreError } from "../store/Store.ts"
import type { NewToken, TokenInfo, TokenOptions } from "./Role.ts"

/** Every stored token starts with it, so that a scanner can tell one. */
export const TOKEN_PREFIX = "tbk_"

/** All that is kept of a token. It is looked up by this, so the time that takes tells nothing of any known token. */
export const digestOf = (token: string): string => hash("sha256", token, "base64url")

/** For the server alone. */
export const checking: unique symbol = Symbol.for("tollbell/Tokens/checking")

export interface TokensService {
  readonly create: (
    options: TokenOptions<string | Duration.Duration>
  ) => Effect.Effect<NewToken, ConfigError | StoreError>
  /** By name, expired ones too. */
  readonly list: Stored<ReadonlyArray<TokenInfo>>
  /** Ends a token on every replica. False if there is none of that name. */
  readonly remove: (name: string) => Effect.Effect<boolean, ConfigError | StoreError>
  readonly [checking]: {
    /** Answers from memory, and notes the use of a token that has not expired. */
    readonly use: (digest: string) => TokenInfo | "expired" | undefined
    /** If not, a token that `use` knows may have been removed. */
    readonly isCurrent: () => boolean
    /** Takes up the tokens that other processes have just made. */
    readonly catchUp: Stored<void>
  }
}

/** The named tokens that open the HTTP routes, each with a role. */
export class Tokens extends Context.Tag("tollbell/Tokens")<Tokens, TokensService>() {}
