/** Changes targets over the admin API: one `PUT` or `DELETE` at a time, each until some process says that it is done. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type { Change as Answer } from "../../provisioning/StoredTargets.ts"
import type { Change } from "../checker/History.ts"
import type { Process } from "./Process.ts"
import { bodyOf } from "./setup.ts"
import type { World } from "./World.ts"

const RETRY_MS = 2000

/** Gives a function that asks for a version of the configuration. Each differs from the last in one target. */
export const makeOperator = (
  { history, loop, note }: World,
  reach: (slot: number) => Process | undefined
): ((slot: number, version: number) => void) => {
  const { changes, setup } = history
  let wanted = 0

  const attempt = (slot: number, change: Change) => {
    const retry = () => void loop.schedule(loop.now + RETRY_MS, () => attempt(slot, change))
    const process = reach(slot)
    if (!process) return retry()
    const { life, storedTargets } = process
    const target = setup.versions[change.version]?.find(({ name }) => name === change.target)
    note?.(life.name, `${target ? "PUT" : "DELETE"} ${change.target}, for version ${change.version}`)
    const request: Answer<unknown> = target
      ? storedTargets.put(target.name, bodyOf(target))
      : storedTargets.remove(change.target)
    process.call(
      Effect.onExit(Effect.catchTag(request, "ConfigError", Effect.die), (exit) =>
        Effect.sync(() => {
          if (Exit.isFailure(exit) || life.crashedAt !== undefined) return retry()
          change.done = { by: life.name, at: loop.now }
          loop.schedule(loop.now, () => next(slot))
        })
      )
    )
  }

  const next = (slot: number) => {
    const version = changes.length + 1
    if (version > wanted || changes.some(({ done }) => !done)) return
    const [before = [], after = []] = setup.versions.slice(version - 1)
    const changed = after.find((each) => !before.includes(each)) ?? before.find((each) => !after.includes(each))
    const change: Change = { version, target: changed?.name ?? "", at: loop.now }
    changes.push(change)
    attempt(slot, change)
  }

  return (slot, version) => {
    wanted = Math.max(wanted, version)
    next(slot)
  }
}
