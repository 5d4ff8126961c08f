/** The master key or a portal link's token, which lives as long as the tab. */
import { type Cell, makeCell } from "./Cell.ts"

export interface Session {
  readonly key?: string
  /** The server stopped taking the key that it had taken before. */
  readonly expired?: boolean
}

// By path, since one origin can mount several.
const ITEM = `session:${location.pathname}`

/** A browser that blocks storage throws, and then the key lasts until a reload. */
const withStorage = <A>(use: (storage: Storage) => A): A | undefined => {
  try {
    return use(sessionStorage)
  } catch {
    return undefined
  }
}

export const session: Cell<Session> = makeCell<Session>({
  key: withStorage((storage) => storage.getItem(ITEM)) ?? undefined
})

export const setSession = (next: Session): void => {
  withStorage((storage) => (next.key === undefined ? storage.removeItem(ITEM) : storage.setItem(ITEM, next.key)))
  session.set(next)
}
