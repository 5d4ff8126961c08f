/** Tries TLS material at load, so that opening a connection cannot fail on it later. */
import { createPrivateKey, X509Certificate } from "node:crypto"
import { createSecureContext } from "node:tls"
import * as Either from "effect/Either"

export type Pems = Readonly<Partial<Record<"ca" | "cert" | "key", string>>>

type Faults = ReadonlyArray<readonly [field: keyof Pems, message: string]>

const works = (attempt: () => unknown): boolean => Either.isRight(Either.try(attempt))

// Node skips a `ca` that it cannot read, and X509Certificate reads only the first of a bundle.
const areCertificates = (pem: string): boolean => {
  const blocks = pem.split(/(?=-----BEGIN CERTIFICATE-----)/).filter((block) => block.startsWith("-----BEGIN CERT"))
  return blocks.length > 0 && blocks.every((block) => works(() => new X509Certificate(block)))
}

const notCertificates = "must be certificates in PEM; for a path, write { file: PATH }"

const faultsOf = ({ ca, cert, key }: Pems): Faults => {
  const faults: Array<Faults[number]> = []
  if (ca !== undefined && !areCertificates(ca)) faults.push(["ca", notCertificates])
  if (cert !== undefined && !areCertificates(cert)) faults.push(["cert", notCertificates])
  if (key !== undefined && !works(() => createPrivateKey({ key, passphrase: "" }))) {
    faults.push(["key", "must be a private key in PEM with no passphrase; for a path, write { file: PATH }"])
  }
  if (faults.length > 0 || (cert === undefined && key === undefined)) return faults
  if (cert === undefined) return [["cert", "is missing: a key needs its certificate"]]
  if (key === undefined) return [["key", "is missing: a certificate needs its key"]]
  const paired = new X509Certificate(cert).checkPrivateKey(createPrivateKey(key))
  if (!paired) return [["key", "does not belong to the certificate: give the matching pair"]]
  return works(() => createSecureContext({ cert, key })) ? [] : [["cert", "is too weak for TLS: issue a stronger one"]]
}

export type CheckPems = (pems: Pems) => Faults

/** Remembers its verdicts, because thousands of targets may share one authority. */
export const pemChecker = (): CheckPems => {
  const verdicts = new Map<string, Faults>()
  return (pems) => {
    const id = JSON.stringify(pems)
    const faults = verdicts.get(id) ?? faultsOf(pems)
    verdicts.set(id, faults)
    return faults
  }
}
