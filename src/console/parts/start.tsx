/** Starts either site. */
import { QueryClientProvider } from "@tanstack/preact-query"
import { render, type VNode } from "preact"
import { client } from "../data/queries.ts"
import { setSite, type Site } from "../data/site.ts"

/** When the focused control goes away, the keyboard goes on from where it was, and not from the top of the page. */
const keepFocus = (): void => {
  let path: ReadonlyArray<EventTarget> = []
  addEventListener("focusin", (event) => (path = event.composedPath()))
  new MutationObserver(() => {
    const nearest = path.find((each) => each instanceof HTMLElement && each.isConnected)
    if (nearest === path[0] || !(nearest instanceof HTMLElement) || document.activeElement !== document.body) return
    if (!nearest.matches("a, button")) nearest.tabIndex = -1
    nearest.focus({ preventScroll: true })
  }).observe(document.body, { childList: true, subtree: true })
}

export const start = (site: Site, page: VNode): void => {
  setSite(site)
  keepFocus()
  render(<QueryClientProvider client={client}>{page}</QueryClientProvider>, document.body)
}
