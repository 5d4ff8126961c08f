/** AES-256-GCM under the master key. A row's name is authenticated with it, so one row cannot pass for another. */
import { createCipheriv, createDecipheriv, hkdfSync, randomBytes } from "node:crypto"
import * as Either from "effect/Either"
import * as Redacted from "effect/Redacted"

const PREFIX = "v1:"
const NONCE_BYTES = 12
const TAG_BYTES = 16

export interface Sealer {
  readonly seal: (name: string, text: string) => string
  /** Undefined under another key, or if the row was altered. */
  readonly open: (name: string, sealed: string) => string | undefined
}

export const makeSealer = (masterKey: Redacted.Redacted): Sealer => {
  const key = Buffer.from(hkdfSync("sha256", Redacted.value(masterKey), "", "tollbell stored settings", 32))
  return {
    seal: (name, text) => {
      // Not from Effect's Random: a seed that repeated a nonce would give the key away.
      const nonce = randomBytes(NONCE_BYTES)
      const cipher = createCipheriv("aes-256-gcm", key, nonce).setAAD(Buffer.from(name))
      const body = Buffer.concat([cipher.update(text), cipher.final()])
      return PREFIX + Buffer.concat([nonce, body, cipher.getAuthTag()]).toString("base64")
    },
    open: (name, sealed) => {
      const bytes = Buffer.from(sealed.slice(PREFIX.length), "base64")
      const opened = Either.try(() => {
        const nonce = bytes.subarray(0, NONCE_BYTES)
        const decipher = createDecipheriv("aes-256-gcm", key, nonce, { authTagLength: TAG_BYTES })
        decipher.setAAD(Buffer.from(name)).setAuthTag(bytes.subarray(-TAG_BYTES))
        return Buffer.concat([decipher.update(bytes.subarray(NONCE_BYTES, -TAG_BYTES)), decipher.final()]).toString()
      })
      return Either.getOrUndefined(opened)
    }
  }
}

/** For a store that ends with the process, where a master key would protect nothing. */
export const transientKey: Redacted.Redacted = Redacted.make(randomBytes(32).toString("hex"))
