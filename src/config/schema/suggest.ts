import { distance } from "fastest-levenshtein"

const MAX_LENGTH = 40

const bare = (word: string): string => word.toLowerCase().replaceAll(/[^a-z*]/g, "")

/** The known word that `typed` is most likely a slip for, within `maxEdits`. */
export const nearest = (typed: string, known: ReadonlyArray<string>, maxEdits: number): string | undefined => {
  if (typed.length > MAX_LENGTH) return undefined
  const edits = known.map((word) => distance(bare(typed), bare(word)))
  const fewest = Math.min(...edits)
  return fewest <= maxEdits ? known[edits.indexOf(fewest)] : undefined
}

/** The mend for a word that is not among `known`. */
export const suggest = (typed: string, known: ReadonlyArray<string>): string => {
  const likely =
    nearest(typed, known, typed.length > 4 ? 2 : 1) ??
    known.find((word) => word.split("_").includes(typed) || typed.startsWith(`${word}_`))
  return likely === undefined ? `use one of ${known.join(", ")}` : `did you mean ${likely}?`
}
