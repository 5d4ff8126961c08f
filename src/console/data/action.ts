/** Something that the user does, and how long its outcome is worth showing. */
import { useEffect, useRef, useState } from "preact/hooks"
import { makeCell } from "./Cell.ts"
import { client } from "./queries.ts"
import { isOutage } from "./request.ts"
import { route } from "./route.ts"

/** The second click of a double click comes within this time, when the button may already do something else. */
const DOUBLE_CLICK_MS = 600
const OUTCOME_SHOWN_MS = 20_000
const IN_DOUBT = "That may not have gone through. Check, and try again."

interface Outcome<A> {
  readonly data?: A
  readonly error?: Error
}

export interface Action<Input, A> extends Outcome<A> {
  readonly run: (input: Input) => void
  readonly isBusy: boolean
}

/** Counts the actions begun. Only the latest shows its outcome. */
const turn = makeCell<number>(0)

const whenServerAnswers = (then: () => void): (() => void) =>
  client.getQueryCache().subscribe((event) => event.type === "updated" && event.action.type === "success" && then())

/**
 * An outcome ends with the next action, with a move to another view, and after a while. It speaks of an outage only
 * until the server answers. `lasting` keeps it from ending with time, for errors that stand beside a form's fields.
 */
export const useAction = <A, Input = void>(
  perform: (input: Input) => Promise<A>,
  { lasting = false }: { lasting?: boolean } = {}
): Action<Input, A> => {
  const [isBusy, setBusy] = useState(false)
  const isRunning = useRef(false)
  const [outcome, setOutcome] = useState<Outcome<A> & { turn: number; view: string }>()

  useEffect(() => {
    if (outcome === undefined) return
    if (isOutage(outcome.error)) return whenServerAnswers(() => setOutcome({ ...outcome, error: new Error(IN_DOUBT) }))
    const timer = lasting ? undefined : setTimeout(() => setOutcome(undefined), OUTCOME_SHOWN_MS)
    return () => clearTimeout(timer)
  }, [outcome])

  const run = async (input: Input) => {
    if (isRunning.current) return
    isRunning.current = true
    setBusy(true)
    turn.set(turn.get() + 1)
    const begun = { turn: turn.get(), view: location.hash }
    const held = new Promise((resolve) => setTimeout(resolve, DOUBLE_CLICK_MS))
    const result = await perform(input).then(
      (data) => ({ data }),
      (error: Error) => ({ error })
    )
    setOutcome({ ...result, ...begun })
    // The button is held until the page shows what it did.
    await Promise.all([held, "data" in result && client.invalidateQueries({ predicate: ({ meta }) => !meta?.costly })])
    isRunning.current = false
    setBusy(false)
  }

  route.use()
  const isCurrent = turn.use() === outcome?.turn && location.hash === outcome.view
  return { ...(isCurrent && { data: outcome.data, error: outcome.error }), isBusy, run: (input) => void run(input) }
}
