export type TlsFault = "expired" | "untrusted" | "wrong_name" | "protocol"

/** Why a handshake failed, from the code of Node's error. OpenSSL's verdicts on a certificate have no `ERR_` prefix. */
export const tlsFault = (code: string | undefined): TlsFault => {
  if (code === "CERT_HAS_EXPIRED" || code === "CERT_NOT_YET_VALID") return "expired"
  if (code === "ERR_TLS_CERT_ALTNAME_INVALID") return "wrong_name"
  return code === undefined || /^(ERR_|E[A-Z]+$)/.test(code) ? "protocol" : "untrusted"
}
