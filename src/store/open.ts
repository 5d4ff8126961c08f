/** From an address to a store. A driver is loaded only when its address is used. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { StoreAddress } from "../config/Settings.ts"
import { makeMemoryStore } from "./memory.ts"
import type { StoreError, StoreService } from "./Store.ts"

/** Connects, and brings the schema up to date. With `lazily`, SQLite makes no file until there is something to write. */
export const openStore = (
  address: StoreAddress,
  { lazily = false } = {}
): Effect.Effect<StoreService, StoreError, Scope.Scope> => {
  switch (address.kind) {
    case "memory":
      return makeMemoryStore({ durable: false })
    case "sqlite":
      return Effect.flatMap(
        Effect.promise(() => import("./sqlite.ts")),
        ({ openSqlite }) => openSqlite(address.path, lazily)
      )
    case "postgres":
      return Effect.flatMap(
        Effect.promise(() => import("./postgres.ts")),
        ({ openPostgres }) => openPostgres(address.url)
      )
  }
}
