/**
 * Names for the targets that have none. A backlog, a ledger and what a target has been told all hang on its name, so a
 * receiver keeps the name that it first got, whatever comes and goes beside it.
 */
import * as Arr from "effect/Array"
import * as Schema from "effect/Schema"

export const Names = Schema.Array(
  Schema.Struct({
    /** The name that the target would have alone: its URL's host. */
    host: Schema.String,
    /** A digest of where it sends, and in which format. */
    receiver: Schema.String,
    name: Schema.String,
    /** Whether the latest configuration has it. */
    isPresent: Schema.Boolean
  })
)
export type Names = typeof Names.Type

export interface Applicant extends Pick<Names[number], "host" | "receiver"> {
  /** The name that it is written with. */
  readonly name: string | undefined
}

const ABSENT_KEPT = 1000

const keyOf = ({ host, receiver }: Applicant) => `${host} ${receiver}`

const withDigest = (host: string, digest: string) => `${host.slice(0, 244)}-${digest}`

/** `own`, and as absent those of `others` that it lacks. */
export const mergeNames = (own: Names, others: Names): Names => {
  const keys = new Set(own.map(keyOf))
  const rest = others.flatMap((each) => (keys.has(keyOf(each)) ? [] : { ...each, isPresent: false }))
  const [absent, present] = Arr.partition([...own, ...rest], ({ isPresent }) => isPresent)
  return [...present, ...absent.slice(0, ABSENT_KEPT)]
}

/** The names of one host's unnamed receivers. */
const nameOnHost = (host: string, applicants: ReadonlyArray<Applicant>, before: Names) => {
  const taken = new Set(applicants.flatMap(({ name }) => name ?? []))
  const receivers = new Set(applicants.map(({ receiver }) => receiver))
  const unnamed = new Set(applicants.flatMap(({ name, receiver }) => (name === undefined ? receiver : [])))
  const names = new Map<string, string>()
  const give = (receiver: string, name: string | undefined) => {
    if (name === undefined || names.has(receiver) || taken.has(name)) return
    names.set(receiver, name)
    taken.add(name)
  }

  for (const { isPresent, name, receiver } of before) {
    // Writing a running target's name on another is refused as a clash, and takes nothing from it.
    if (isPresent && unnamed.has(receiver)) taken.delete(name)
    if (unnamed.has(receiver)) give(receiver, name)
  }
  const come = [...unnamed].filter((receiver) => !names.has(receiver))
  const gone = before.filter(({ isPresent, receiver }) => isPresent && !receivers.has(receiver))
  for (const receiver of come) {
    // One that comes as one goes is the same target, with a new URL.
    if (come.length === 1 && gone.length === 1) give(receiver, gone[0]?.name)
    if (unnamed.size === 1 && gone.length === 0) give(receiver, host)
    // Its own digest can be the name of a target that began with this URL and has another now.
    for (let from = 0; from < receiver.length; from += 8)
      give(receiver, withDigest(host, receiver.slice(from, from + 8)))
  }
  return names
}

/** Gives each applicant's name, and what to remember for the next configuration. */
export const assignNames = (
  applicants: ReadonlyArray<Applicant>,
  before: Names
): { readonly nameOf: (applicant: Applicant) => string; readonly names: Names } => {
  const earlier = Arr.groupBy(before, ({ host }) => `:${host}`)
  const given = new Map<string, ReadonlyMap<string, string>>()
  for (const group of Object.values(Arr.groupBy(applicants, ({ host }) => `:${host}`))) {
    const [{ host }] = group
    given.set(host, nameOnHost(host, group, earlier[`:${host}`] ?? []))
  }
  const nameOf = ({ host, name, receiver }: Applicant) => name ?? given.get(host)?.get(receiver) ?? host
  // A default name that has been written out is remembered too, so that it can be left out again.
  const present = applicants
    .filter(({ host, name = host }) => name === host || name.startsWith(withDigest(host, "")))
    .map((each) => ({ host: each.host, receiver: each.receiver, name: nameOf(each), isPresent: true }))
  return { nameOf, names: mergeNames(present, before) }
}
