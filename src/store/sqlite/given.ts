/** Many rows as a few values, which cross to SQLite's thread quickly and which SQLite reads as a table. */
import type { SqlClient } from "@effect/sql/SqlClient"
import type { Fragment } from "@effect/sql/Statement"
import type { Cell, Columns, Rows } from "../sql/Database.ts"

export interface PackedRows {
  /** Where each column is in a row. Finding a cell costs as much as storing it, so one that all rows share is left out. */
  readonly paths: ReadonlyArray<string | null>
  /** A JSON array, by column, of the cells that all rows share. */
  readonly shared: string
  /** A JSON array of the rows. */
  readonly json: string
  /** The text of the `long` cells, kept out of the JSON to spare its escaping. There, each is a start and a length. */
  readonly bytes: Uint8Array
}

const withoutLong = (columns: Columns, rows: Rows): { readonly rows: Rows; readonly bytes: Uint8Array } => {
  const at = Object.values(columns).indexOf("long")
  const size = rows.reduce((sum, { [at]: cell }) => (typeof cell === "string" ? sum + Buffer.byteLength(cell) : sum), 0)
  const bytes = Buffer.allocUnsafeSlow(size)
  let end = 0
  const moveOut = (row: ReadonlyArray<Cell>) => {
    const cell = row[at]
    if (typeof cell !== "string") return row
    const [start, length] = [end + 1, bytes.write(cell, end)]
    end += length
    return row.with(at, [start, length])
  }
  return { rows: size === 0 ? rows : rows.map(moveOut), bytes }
}

export const packRows = (columns: Columns, given: Rows): PackedRows => {
  const { bytes, rows } = withoutLong(columns, given)
  const varying: Array<number> = []
  const isShared = (at: number) => rows.every((row) => row[at] === rows[0]?.[at])
  const paths = Object.keys(columns).map((_, at) => (isShared(at) ? null : `$[${varying.push(at) - 1}]`))
  const shared = JSON.stringify(paths.map((path, at) => (path === null ? rows[0]?.[at] : null)))
  return { paths, shared, json: JSON.stringify(rows.map((row) => varying.map((at) => row[at]))), bytes }
}

/** As `Database.given`. */
export const givenPacked = (sql: SqlClient, columns: Columns, { bytes, json, paths, shared }: PackedRows): Fragment => {
  const values: Array<unknown> = []
  const bind = (value: unknown) => {
    values.push(value)
    return "?"
  }
  const cells = Object.entries(columns).map(([name, type], at) => {
    const arrow = type === "json" ? "->" : "->>"
    const path = paths[at]
    const cell = () => `iif(${bind(path)} IS NULL, ${bind(shared)} ${arrow} ${at}, cells.value ${arrow} ${bind(path)})`
    if (type === "long") return `CAST(substr(${bind(bytes)}, ${cell()} ->> 0, ${cell()} ->> 1) AS TEXT) AS ${name}`
    return type === "json" ? `nullif(${cell()}, 'null') AS ${name}` : `${cell()} AS ${name}`
  })
  return sql.unsafe(`(SELECT ${cells.join()} FROM jsonb_each(${bind(json)}) AS cells) AS given`, values)
}
