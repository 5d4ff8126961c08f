/** The pieces that every page is built from. */
import type { UseQueryResult } from "@tanstack/preact-query"
import type { ComponentChildren, VNode } from "preact"
import { isOutage } from "../data/request.ts"

export type Tone = "good" | "busy" | "warn" | "bad" | "plain"

interface Titled {
  readonly title: ComponentChildren
  readonly children?: ComponentChildren
}

export const Heading = ({ children, lead, title }: Titled & { lead?: ComponentChildren }): VNode => (
  <div class="heading">
    <div>
      <h1>{title}</h1>
      {lead && <p class="muted">{lead}</p>}
    </div>
    {children && <div class="row">{children}</div>}
  </div>
)

export const Card = ({ children, title, tools }: Partial<Titled> & { tools?: ComponentChildren }): VNode => (
  <section class="card">
    {(title || tools) && (
      <header>
        {title && <h2>{title}</h2>}
        {tools}
      </header>
    )}
    {children}
  </section>
)

export const Empty = ({ children, title }: Titled): VNode => (
  <div class="empty">
    <strong>{title}</strong>
    {children && <p>{children}</p>}
  </div>
)

/** `live` has a screen reader announce it: for the outcome of something that the user did. */
export const Note = ({ children, live, title, tone }: Partial<Titled> & { tone: Tone; live?: boolean }): VNode => (
  <div class={`note ${tone}`} role={live ? "alert" : undefined}>
    {title && <strong>{title}</strong>} {children && <span>{children}</span>}
  </div>
)

export const Failure = ({ error }: { error?: Error | null }): VNode | null =>
  error ? <Note tone="bad" live title={error.message} /> : null

/** Leaves out what has no value. */
export const Facts = ({ of }: { of: Readonly<Record<string, ComponentChildren>> }): VNode => (
  <dl class="facts">
    {Object.entries(of).map(
      ([label, value]) =>
        value !== undefined &&
        value !== null && (
          <div key={label}>
            <dt>{label}</dt>
            <dd>{value}</dd>
          </div>
        )
    )}
  </dl>
)

/** Through an outage the last answer stays on screen, under the notice that says so. */
export const Loaded = <A,>(props: { query: UseQueryResult<A>; children: (data: A) => VNode }): VNode => {
  const { data, error } = props.query
  if (error && (data === undefined || !isOutage(error))) return <Empty title={error.message} />
  return data === undefined ? <div class="empty muted loading">Loading…</div> : props.children(data)
}
