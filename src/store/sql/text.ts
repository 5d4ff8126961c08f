/** Any string as column text. Databases refuse or mangle NUL and lone surrogates, and limit what they index. */
import { hash } from "node:crypto"

const MARK = "\u0001"
const MAX_LABEL_LENGTH = 200

const escape = (unit: string) => MARK + unit.charCodeAt(0).toString(16).padStart(4, "0")

/** Nearly all text is printable ASCII, which is far quicker to test for. */
export const toText = (value: string): string =>
  /[^ -~]/.test(value) ? value.replace(/[\p{Cc}\p{Cs}]/gu, escape) : value

export const fromText = (text: string): string =>
  text.replace(/\p{Cc}(.{4})/gu, (_, code: string) => String.fromCharCode(Number.parseInt(code, 16)))

/** Short enough to index and equal only for equal strings, but with no way back. */
export const toLabel = (value: string): string => {
  const text = toText(value)
  return text.length <= MAX_LABEL_LENGTH ? text : `${MARK}#${hash("sha256", text, "base64")}`
}
