import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { makeClaims } from "../../src/dispatch/Claims.ts"
import { makeMemoryStore } from "../../src/index.ts"

it.effect("a reload ends a claim that another replica makes later, from a manifest that a failover brought back", () =>
  Effect.gen(function* () {
    const store = yield* makeMemoryStore({ durable: true })
    const [router, holder] = ["router", "holder"].map((name) => makeClaims(store, name, () => 86_400_000, expect.fail))
    const quiet = (now: number) => ({ now, lastId: 1, together: new Map(), hasChanged: false })

    router.noteReload("app", "old", "new")
    yield* router.follow(quiet(0))
    yield* holder.follow({ ...quiet(1000), together: new Map([["app", new Set(["old", "new"])]]), hasChanged: true })
    expect(holder.of("app", "old", "new", 1)).toBe("for now")

    yield* router.follow(quiet(2000))
    yield* holder.follow(quiet(3000))
    expect(holder.of("app", "old", "new", 1)).toBe("none")
  })
)
