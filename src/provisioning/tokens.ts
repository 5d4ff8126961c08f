/** `Tokens` over a store's rows. Every replica has them all in memory, so checking one seldom waits for the store. */
import { randomBytes } from "node:crypto"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { builtInActors, TENANT_ACTOR } from "../access/Caller.ts"
import { type NewToken, roles, type TokenInfo } from "../access/Role.ts"
import { checking, digestOf, TOKEN_PREFIX, type TokensService } from "../access/Tokens.ts"
import { ConfigError, configError } from "../config/ConfigError.ts"
import { spelled } from "../config/Input.ts"
import { decoder } from "../config/schema/decode.ts"
import { DAY_MS } from "../config/schema/durations.ts"
import { Field } from "../config/schema/Field.ts"
import { duration, Name, oneOf, optional } from "../config/schema/values.ts"
import { isoMillis } from "../events/time.ts"
import * as Tasks from "../runtime/Tasks.ts"
import type { StoreService } from "../store/Store.ts"
import type { Rows } from "./Rows.ts"

const MAX_TOKENS = 10_000
const MAX_LIFE_MS = 3650 * DAY_MS
/** Each replica stores a token's use at most this often. */
const USE_EVERY_MS = 60_000

const ROW = "token:"

/** A request for a token, as HTTP spells it. */
export const TokenRequest = Schema.Struct({
  name: Name,
  role: oneOf(...roles),
  expires_in: optional(duration(1000, MAX_LIFE_MS))
})

const decodeRequest = decoder(TokenRequest)

const Row = Schema.Struct({
  digest: Schema.String,
  role: Schema.Literal(...roles),
  createdAt: Schema.Number,
  expiresAt: Schema.optional(Schema.Number)
})

const decodeRow = Schema.decodeUnknownOption(Schema.parseJson(Row))

interface Known {
  readonly digest: string
  readonly info: TokenInfo
  usedAt: number
}

const isReserved = (name: string): boolean =>
  name.startsWith(TENANT_ACTOR) || Object.values<string>(builtInActors).includes(name)

/** While `read` runs, all that ask wait for one next run. So a flood of wrong tokens costs the store one query at a time. */
const shared = <E>(read: Effect.Effect<void, E>): Effect.Effect<void, E> => {
  const inTurn = Effect.unsafeMakeSemaphore(1).withPermits(1)
  let [begun, finished] = [0, 0]
  const next = Effect.suspend(() => {
    const run = ++begun
    return Effect.map(read, () => void (finished = run))
  })
  return Effect.suspend(() => {
    const before = begun
    return inTurn(Effect.suspend(() => (finished > before ? Effect.void : next)))
  })
}

export const makeTokens = (store: StoreService, rows: Rows): Effect.Effect<TokensService, never, Scope.Scope> =>
  Effect.map(Tasks.make, ({ fork, time }) => {
    const byName = new Map<string, Known>()
    const byDigest = new Map<string, Known>()

    rows.follow(ROW, (name, text) => {
      byDigest.delete(byName.get(name)?.digest ?? "")
      byName.delete(name)
      // A row that cannot be read opens nothing.
      const row = Option.getOrUndefined(decodeRow(text))
      if (row === undefined) return
      const { digest, ...facts } = row
      const known = { digest, info: { name, ...facts }, usedAt: -Infinity }
      byName.set(name, known)
      byDigest.set(digest, known)
    })

    const create: TokensService["create"] = ({ expiresIn, ...same }) =>
      rows.write(
        Effect.gen(function* () {
          const field = Field.root("body")
          const { expires_in: lifeMs, name, role } = decodeRequest({ expires_in: spelled(expiresIn), ...same }, field)
          if (field.problems.length > 0) return yield* new ConfigError({ problems: field.problems })
          if (isReserved(name)) return yield* configError("name", "means something else in the trail: choose another")
          if (byName.has(name)) return yield* configError("name", "is taken: remove that token, or choose another")
          if (byName.size >= MAX_TOKENS) return yield* configError("name", "would be past the limit of 10,000 tokens")

          const token = TOKEN_PREFIX + randomBytes(32).toString("base64url")
          const createdAt = time.wall()
          const facts = { role, createdAt, ...(lifeMs !== undefined && { expiresAt: createdAt + lifeMs }) }
          const changes = {
            role: { to: role },
            ...(facts.expiresAt !== undefined && { expires_at: { to: isoMillis(facts.expiresAt) } })
          }
          return {
            result: { token, name, ...facts } satisfies NewToken,
            rows: new Map([[ROW + name, JSON.stringify({ digest: digestOf(token), ...facts })]]),
            change: { action: "token.create", object: { token: name }, changes }
          }
        })
      )

    const remove: TokensService["remove"] = (name) =>
      rows.write(
        Effect.sync(() => ({
          result: rows.get(ROW + name) !== undefined,
          rows: new Map([[ROW + name, undefined]]),
          change: { action: "token.remove", object: { token: name } }
        }))
      )

    const list = Effect.gen(function* () {
      yield* rows.catchUp
      const uses = yield* store.lastUses(Array.from(byName.keys(), (name) => ROW + name))
      return Array.from(byName.values(), ({ info, usedAt }): TokenInfo => {
        const lastUsedAt = Math.max(usedAt, uses.get(ROW + info.name) ?? -Infinity)
        return lastUsedAt === -Infinity ? info : { ...info, lastUsedAt }
      }).sort((a, b) => (a.name < b.name ? -1 : 1))
    })

    const use = (digest: string) => {
      const known = byDigest.get(digest)
      if (known === undefined) return undefined
      const now = time.wall()
      if (now >= (known.info.expiresAt ?? Infinity)) return "expired"
      if (now - known.usedAt >= USE_EVERY_MS) {
        known.usedAt = now
        fork(Effect.ignore(store.markUsed(ROW + known.info.name)))
      }
      return known.info
    }

    return { create, list, remove, [checking]: { use, isCurrent: rows.isCurrent, catchUp: shared(rows.catchUp) } }
  })
