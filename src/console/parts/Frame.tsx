/** What is around every page of either site. */
import type { ComponentChildren, VNode } from "preact"
import { useEffect } from "preact/hooks"
import { route } from "../data/route.ts"
import { Revealed } from "./Secret.tsx"

interface Props {
  /** For the browser's tab. */
  readonly title: ReadonlyArray<string | null | undefined>
  readonly bar: ComponentChildren
  readonly children: ComponentChildren
}

export const Frame = ({ bar, children, title }: Props): VNode => {
  const { page, params } = route.use()
  const text = title.filter(Boolean).join(" · ")
  useEffect(() => void (document.title = text), [text])
  useEffect(() => void scrollTo(0, 0), [page, params.name, params.id, params.cursor])
  return (
    <>
      <header class="bar">
        <div class="inner">{bar}</div>
      </header>
      <main class="inner">{children}</main>
      <Revealed />
    </>
  )
}
