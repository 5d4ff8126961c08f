/** How far a delivery has got, as the text of one column. It is NULL until there is something to tell. */
import type { DeliveryState } from "../../events/History.ts"
import type { Progress } from "../Store.ts"

type Stored = Omit<Progress, "id" | "state">

export const storedPart = ({ attemptCount, attempts, backoff }: Stored): Stored => ({ attemptCount, attempts, backoff })

export const untried: string = JSON.stringify({ attemptCount: 0, attempts: [] } satisfies Stored)

export const decodeProgress = (id: number, state: DeliveryState, text: string | null): Progress => {
  const { attemptCount, attempts, backoff }: Stored = JSON.parse(text ?? untried)
  return { id, state, attemptCount, attempts, backoff: state === "pending" ? backoff : undefined }
}
