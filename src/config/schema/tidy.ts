/** Steps that turn the spellings which people type into the one that a Schema takes. */

export type Tidy = (input: unknown) => unknown

export const toWord: Tidy = (input) => (typeof input === "string" ? input.trim().toLowerCase() : input)

export const toText: Tidy = (input) =>
  Number.isSafeInteger(input) || typeof input === "bigint" ? String(input) : input

export const toTrimmed: Tidy = (input) => (typeof input === "string" ? input.trim() : toText(input))

const NUMERAL = /^[+-]?(\d{1,24}(_\d{3}){0,8}(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i

export const toNumber: Tidy = (input) =>
  typeof input === "string" && NUMERAL.test(input.trim()) ? Number(input.replaceAll("_", "")) : input

export const percentOf = (input: unknown): number | undefined => {
  const amount = typeof input === "string" && input.trim().endsWith("%") ? toNumber(input.trim().slice(0, -1)) : null
  return typeof amount === "number" ? amount : undefined
}

export const toUnitText: Tidy = (input) => (typeof input === "number" ? String(input) : input)
