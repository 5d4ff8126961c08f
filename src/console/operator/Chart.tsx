/** Lines over the last minutes. A canvas cannot read the style sheet, so each colour is looked up when it is drawn. */
import type { VNode } from "preact"
import { useLayoutEffect, useRef, useState } from "preact/hooks"
import uPlot from "uplot"
import { clockTime, compact } from "../words/format.ts"
import type { Tone } from "../parts/layout.tsx"

export interface Line {
  readonly label: string
  readonly tone: Tone
  readonly values: ReadonlyArray<number | null>
}

interface Props {
  readonly title: string
  /** Unix milliseconds. */
  readonly times: ReadonlyArray<number>
  readonly lines: ReadonlyArray<Line>
}

const LEAST_SPAN_MS = 60_000

const spanOf = (times: ArrayLike<number>): uPlot.Range.MinMax => {
  const last = times[times.length - 1] ?? Date.now()
  return [Math.min(times[0] ?? last, last - LEAST_SPAN_MS), last]
}

const makePlot = (host: HTMLElement, lines: ReadonlyArray<Line>, onPoint: (index: number | null) => void): uPlot => {
  const style = getComputedStyle(host)
  const colour = (name: string) => () => style.getPropertyValue(`--${name}`)
  const axis = { stroke: colour("muted"), font: `11px ${style.fontFamily}`, ticks: { show: false } }
  const options: uPlot.Options = {
    width: host.clientWidth,
    height: host.clientHeight,
    ms: 1,
    padding: [8, 24, 0, 0],
    cursor: { y: false, drag: { x: false } },
    legend: { show: false },
    hooks: { setCursor: [({ cursor }) => onPoint(cursor.idx ?? null)] },
    scales: {
      x: { range: ({ data: [times] }) => spanOf(times) },
      y: { range: (_, __, most) => [0, Math.max(4, most * 1.1)] }
    },
    axes: [
      { ...axis, size: 24, space: 90, grid: { show: false }, values: (_, ticks) => ticks.map(clockTime) },
      {
        ...axis,
        size: 40,
        space: 28,
        grid: { stroke: colour("line"), width: 1 },
        values: (_, ticks) => ticks.map(compact)
      }
    ],
    series: [
      {},
      ...lines.map(({ tone }) => ({
        stroke: colour(`${tone}-mark`),
        fill: () => `${colour(`${tone}-mark`)()}1a`,
        width: 1.75,
        points: { show: false }
      }))
    ]
  }
  return new uPlot(options, [[], ...lines.map(() => [])], host)
}

export const Chart = ({ lines, times, title }: Props): VNode => {
  const host = useRef<HTMLDivElement>(null)
  const plot = useRef<uPlot>(null)
  const [pointed, setPointed] = useState<number | null>(null)

  useLayoutEffect(() => {
    const element = host.current
    if (!element) return
    const made = (plot.current = makePlot(element, lines, setPointed))
    const resizing = new ResizeObserver(() =>
      made.setSize({ width: element.clientWidth, height: element.clientHeight })
    )
    resizing.observe(element)
    const scheme = matchMedia("(prefers-color-scheme: dark)")
    const redraw = () => made.redraw()
    scheme.addEventListener("change", redraw)
    return () => {
      scheme.removeEventListener("change", redraw)
      resizing.disconnect()
      made.destroy()
    }
  }, [])
  useLayoutEffect(() => plot.current?.setData([[...times], ...lines.map(({ values }) => [...values])]), [times, lines])

  return (
    <figure class="chart">
      <figcaption>
        <strong>{title}</strong>
        {lines.map(({ label, tone, values }) => {
          const value = values.at(pointed ?? -1) ?? undefined
          return (
            <span key={label} class={`key ${tone}`}>
              {label} <b>{value === undefined ? "–" : compact(value)}</b>
            </span>
          )
        })}
      </figcaption>
      <div ref={host} class="plot" aria-hidden="true" />
    </figure>
  )
}
