/** Certificates made with openssl while the tests run, so that no key is ever committed. */
import { execFileSync } from "node:child_process"
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { isIP } from "node:net"
import { tmpdir } from "node:os"
import { join } from "node:path"

/** PEM text. */
export interface Identity {
  readonly cert: string
  readonly key: string
}

export interface Authority {
  readonly ca: string
  /** A certificate for a server or a client with these names and addresses. */
  readonly issue: (...hosts: ReadonlyArray<string>) => Identity
  readonly issueExpired: (host: string) => Identity
}

const certify = (name: string, extensions: ReadonlyArray<string>, issuer?: Identity, isExpired = false): Identity => {
  const cwd = mkdtempSync(join(tmpdir(), "tollbell-tls-"))
  try {
    writeFileSync(join(cwd, "openssl.cnf"), "[req]\ndistinguished_name = dn\n[dn]\n")
    if (issuer) writeFileSync(join(cwd, "issuer.pem"), issuer.cert + issuer.key)
    const args = [
      "req -x509 -config openssl.cnf -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2",
      `-subj /CN=${name} -keyout key.pem -out cert.pem`,
      ...extensions.map((extension) => `-addext ${extension}`),
      ...(issuer ? ["-CA issuer.pem -CAkey issuer.pem"] : [])
    ]
    execFileSync("openssl", args.join(" ").split(" "), { cwd, stdio: "pipe" })
    // `req` refuses a negative number of days, so the certificate is issued again from a request.
    const expire = [
      "x509 -x509toreq -copy_extensions copy -in cert.pem -key key.pem -out request.pem",
      "x509 -req -copy_extensions copy -in request.pem -out cert.pem -days -1 -CA issuer.pem -CAkey issuer.pem"
    ]
    for (const command of isExpired ? expire : []) execFileSync("openssl", command.split(" "), { cwd, stdio: "pipe" })
    return { cert: readFileSync(join(cwd, "cert.pem"), "utf8"), key: readFileSync(join(cwd, "key.pem"), "utf8") }
  } finally {
    rmSync(cwd, { recursive: true })
  }
}

export const makeAuthority = (): Authority => {
  const root = certify("test-authority", ["basicConstraints=critical,CA:TRUE"])
  const altName = (host: string) => `${isIP(host) ? "IP" : "DNS"}:${host}`
  return {
    ca: root.cert,
    issueExpired: (host) => certify("test-leaf", [`subjectAltName=${altName(host)}`], root, true),
    issue: (...hosts) => certify("test-leaf", [`subjectAltName=${hosts.map(altName).join(",")}`], root)
  }
}
