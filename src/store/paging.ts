/** The cursors of `findStates`. Each holds the position of a page's last row, in a form that is safe in a URL. */

export const positionOf = (cursor: string): string => Buffer.from(cursor, "base64url").toString("utf16le")

/** `found` has a row past the limit if there is another page. */
export const pageOf = <Row>(
  found: ReadonlyArray<Row>,
  limit: number,
  position: (row: Row) => string
): { readonly rows: ReadonlyArray<Row>; readonly next?: string } => {
  const last = found.length > limit ? found[limit - 1] : undefined
  return { rows: found.slice(0, limit), next: last && Buffer.from(position(last), "utf16le").toString("base64url") }
}
