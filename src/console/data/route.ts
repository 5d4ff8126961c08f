/** Where the user is. It is all in the fragment, so any view can be linked to under any prefix. */
import type { Delivery } from "../../server/wire/deliveries.ts"
import { type Cell, makeCell } from "./Cell.ts"

export type Params = Readonly<Record<string, string | undefined>>

export interface Route {
  readonly page: string
  readonly params: Params
}

export const given = (params: Params): Record<string, string> =>
  Object.fromEntries(Object.entries(params).flatMap(([name, value]) => (value ? [[name, value]] : [])))

export const withQuery = (path: string, params: Params): string => {
  const query = new URLSearchParams(given(params)).toString()
  return query ? `${path}?${query}` : path
}

export const href = (page: string, params: Params = {}): string => withQuery(`#/${page}`, params)

const read = (): Route => {
  const [page = "", ...query] = location.hash.replace(/^#\/?/, "").split("?")
  return { page: page, params: Object.fromEntries(new URLSearchParams(query.join("?"))) }
}

export const route: Cell<Route> = makeCell(read())

addEventListener("hashchange", () => route.set(read()))

/** A link to the present page with some parameters changed. */
export const hrefWith = (changes: Params): string => href(route.get().page, { ...route.get().params, ...changes })

/** A link to the present page under another filter, from its start. */
export const hrefFiltered = (changes: Params): string => hrefWith({ ...changes, cursor: undefined, back: undefined })

/** A link to the present page with a delivery open over it. */
export const hrefOpening = ({ event_id, target }: Delivery): string => hrefWith({ open: event_id, to: target })

export const go = (to: string): void => {
  location.hash = to
  route.set(read())
}

/** Goes there without leaving the present address in the tab's history. */
export const replaceWith = (to: string): void => {
  history.replaceState(null, "", to)
  route.set(read())
}
