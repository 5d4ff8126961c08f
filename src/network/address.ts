/** Tells public IP addresses from the rest. Pure: nothing here resolves or dials. */
import { isIP, isIPv6 } from "node:net"
import ipaddr from "ipaddr.js"

const GLOBAL_UNICAST = ipaddr.IPv6.parseCIDR("2000::/3")
const NAT64 = ipaddr.IPv6.parseCIDR("64:ff9b::/96")
/** Azure's host agent answers inside every virtual machine, at an address from public space. */
const AZURE_WIRE_SERVER = "168.63.129.16"

/** ipaddr.js would read `::1.2.3.4` as `::ffff:1.2.3.4`, which is not where a socket goes. */
const parse = (address: string): ipaddr.IPv4 | ipaddr.IPv6 => ipaddr.process(address.replace(/^::(?=\d+\.)/, "0::"))

const isPublicV4 = (address: ipaddr.IPv4): boolean =>
  address.range() === "unicast" && address.toString() !== AZURE_WIRE_SERVER

const embedsPublicV4 = (address: ipaddr.IPv6, atByte: number): boolean =>
  isPublicV4(new ipaddr.IPv4(address.toByteArray().slice(atByte, atByte + 4)))

const isPublicV6 = (address: ipaddr.IPv6): boolean => {
  if (address.match(NAT64)) return embedsPublicV4(address, 12)
  if (address.range() === "6to4") return embedsPublicV4(address, 2)
  return address.range() === "unicast" && address.match(GLOBAL_UNICAST)
}

/** Only the spellings that a socket takes for an address: it would look any other up as a name. */
export const isAddress = (text: string): boolean => isIP(text) !== 0 && ipaddr.isValid(text)

/** An IPv6 address that stands for an IPv4 one (mapped, NAT64, 6to4) is as public as that one. */
export const isPublic = (address: string): boolean => {
  const parsed = parse(address)
  return parsed instanceof ipaddr.IPv4 ? isPublicV4(parsed) : isPublicV6(parsed)
}

/** Refuses shorthands such as `10/8` and `010.0.0.0/8`, which do not mean what they seem to. */
export const isCidr = (text: string): boolean =>
  ipaddr.isValidCIDR(text) && isAddress(text.slice(0, text.lastIndexOf("/")))

export const isInside = (address: string, cidrs: ReadonlyArray<string>): boolean => {
  const parsed = parse(address)
  return cidrs.some((cidr) => {
    // `ipaddr.parseCIDR` would throw and catch an error for every IPv4 network.
    const [network, bits] = (cidr.includes(":") ? ipaddr.IPv6 : ipaddr.IPv4).parseCIDR(cidr)
    return network.kind() === parsed.kind() && parsed.match(network, bits)
  })
}

/** Takes an IPv6 address with or without its brackets. */
export const isLoopback = (host: string): boolean => {
  const bare = host.replace(/^\[(.*)\]$/, "$1").toLowerCase()
  return bare === "localhost" || (isAddress(bare) && isInside(bare, ["127.0.0.0/8", "::1/128"]))
}

export interface Address {
  readonly host: string
  readonly port: number
}

export const originOf = ({ host, port }: Address): string => `http://${isIPv6(host) ? `[${host}]` : host}:${port}`
