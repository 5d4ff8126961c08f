/** AES-256-GCM under the master key. A row's name is authenticated with it, so one row cannot pass for another. */
import { createCipheriv, createDecipheriv, hkdfSync, randomBytes } from "node:crypto"
import * as Either from "effect/Either"
import * as Redacted from "effect/Redacted"

const NONCE_BYTES = 12
const TAG_BYTES = 16

export interface Key {
  /** Tells keys apart, and gives none away. */
  readonly id: string
  readonly seal: (name: string, text: string) => string
  /** Undefined under another key, or if the text was altered. */
  readonly open: (name: string, sealed: string) => string | undefined
}

/** Each `purpose` has a key of its own, so that what is sealed for one opens for no other. */
export const deriveKey = (masterKey: Redacted.Redacted, purpose: string): Key => {
  const bytes = Buffer.from(hkdfSync("sha256", Redacted.value(masterKey), "", purpose, 40))
  const key = bytes.subarray(0, 32)
  return {
    id: bytes.subarray(32).toString("hex"),
    seal: (name, text) => {
      // Not from Effect's Random: a seed that repeated a nonce would give the key away.
      const nonce = randomBytes(NONCE_BYTES)
      const cipher = createCipheriv("aes-256-gcm", key, nonce).setAAD(Buffer.from(name))
      const body = Buffer.concat([cipher.update(text), cipher.final()])
      return Buffer.concat([nonce, body, cipher.getAuthTag()]).toString("base64url")
    },
    open: (name, sealed) => {
      const all = Buffer.from(sealed, "base64url")
      const opened = Either.try(() => {
        const nonce = all.subarray(0, NONCE_BYTES)
        const decipher = createDecipheriv("aes-256-gcm", key, nonce, { authTagLength: TAG_BYTES })
        decipher.setAAD(Buffer.from(name)).setAuthTag(all.subarray(-TAG_BYTES))
        return Buffer.concat([decipher.update(all.subarray(NONCE_BYTES, -TAG_BYTES)), decipher.final()]).toString()
      })
      return Either.getOrUndefined(opened)
    }
  }
}

/** The first key seals, and all of them open. It is empty in a process without the master key. */
export type Keyring = ReadonlyArray<Key>

export const makeKeyring = (...masterKeys: ReadonlyArray<Redacted.Redacted | undefined>): Keyring =>
  masterKeys.flatMap((masterKey) => (masterKey ? deriveKey(masterKey, "tollbell stored settings") : []))

/** For a store that ends with the process, where a master key would protect nothing. */
export const transientKey: Redacted.Redacted = Redacted.make(randomBytes(32).toString("hex"))
