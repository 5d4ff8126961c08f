/** Times as the formats write them. */

export const unixSeconds = (unixMs: number): number => Math.floor(unixMs / 1000)

// `toISOString` costs as much as serialising a whole event, and events come in runs from one second.
let lastSecond = Number.NaN
let lastDateTime = ""

const dateTime = (unixMs: number): string => {
  const second = unixSeconds(unixMs)
  if (second !== lastSecond) {
    lastDateTime = new Date(second * 1000).toISOString().slice(0, -".000Z".length)
    lastSecond = second
  }
  return lastDateTime
}

/** Such as `2027-01-02T10:00:00Z`. */
export const isoSeconds = (unixMs: number): string => `${dateTime(unixMs)}Z`

/** Such as `2027-01-02T10:00:00.250Z`. */
export const isoMillis = (unixMs: number): string =>
  `${dateTime(unixMs)}.${String(Math.floor(unixMs) % 1000).padStart(3, "0")}Z`

export const maybeIsoMillis = (unixMs: number | undefined): string | undefined =>
  unixMs === undefined ? undefined : isoMillis(unixMs)
