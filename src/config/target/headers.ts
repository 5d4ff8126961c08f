import * as Record from "effect/Record"
import type { Field } from "../schema/Field.ts"
import { type Expand, MASK, reveal } from "../file/references.ts"
import type { Secret } from "../schema/secrets.ts"

const NAME = /^[\w!#$%&'*+.^`|~-]{1,256}$/
const VALUE = /^[\t\x20-\x7e]{1,8192}$/

/** What frames a request, and what the formats and tracing set. */
const RESERVED =
  /^(host|content-(length|encoding)|transfer-encoding|connection|keep-alive|upgrade|expect|te|trailer|proxy-(authorization|connection)|traceparent|webhook-(id|timestamp|signature)|x-(continuum|lumen|ollama-gateway)-.*|__proto__)$/

/** Header values in the clear, by lower-case name. */
export type Headers = Readonly<Record<string, string>>

/** The URL that headers go to, in the clear, and those headers. */
interface Addressed {
  readonly url?: string | undefined
  readonly headers?: Headers | undefined
}

export const readHeaders = (
  written: Readonly<Record<string, Secret>> = {},
  { expand, present, url }: { readonly expand: Expand; readonly present: Addressed; readonly url: string | undefined },
  field: Field
): Headers => {
  const headers = new Map<string, string | undefined>()
  const moved = url !== undefined && present.url !== undefined && url !== present.url
  for (const [key, secret] of Object.entries(written)) {
    const name = key.toLowerCase()
    const here = field.at(key)
    if (!NAME.test(key)) here.reject("is not a header name: use letters, digits and hyphens")
    else if (RESERVED.test(name)) here.reject("is one that the sender sets itself: remove it")
    else if (headers.has(name)) here.reject("is given twice, in different letter case: keep one")
    else if (secret === MASK && moved) here.reject("must be given again, because the URL has changed")
    const kept =
      present.headers !== undefined && Object.hasOwn(present.headers, name) ? present.headers[name] : undefined
    const value = reveal(expand, secret, kept, here)?.trim()
    if (value !== undefined && !VALUE.test(value)) here.problem("must be one line of ASCII text, of 8 KiB at most")
    headers.set(name, value)
  }
  const valid = [...headers].filter((header): header is [string, string] => header[1] !== undefined)
  return Record.fromEntries(valid.toSorted(([a], [b]) => (a < b ? -1 : 1)))
}
