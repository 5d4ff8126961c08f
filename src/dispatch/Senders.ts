/** Bounds the connections of a crowd of targets: only so many have a sender open, and the others wait their turn. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { constVoid } from "effect/Function"
import * as Scope from "effect/Scope"
import type { Target } from "../config/Settings.ts"
import type { DeliveryService } from "../destinations/Delivery.ts"
import type { PreparedMessage, Sender } from "../destinations/Destination.ts"
import type { Tasks } from "../runtime/Tasks.ts"

const MAX_OPEN_SENDERS = 500
/** While others wait, a target that is always busy gives up its sender after this long. */
const TURN_MS = 5000

interface Borrower {
  readonly target: Target
  /** Makes its actor ask again, if it has something to send. */
  retry: () => void
  loan?: Loan | undefined
}

interface Loan {
  readonly scope: Scope.CloseableScope
  /** Left out while it opens. */
  sender?: Sender
  firstUsedAt: number
  inFlight: number
  /** The sender has put off an attempt, and will call back. */
  isPacing: boolean
  /** Opening it died. Its attempts fail, and a later one opens it again. */
  isBroken: boolean
}

export interface Senders extends DeliveryService {
  /** How many more targets are worth setting up now. Further ones would only wait. */
  readonly room: () => number
}

/**
 * A `Delivery` whose senders open at their first attempt, and close when another target needs the room. It calls
 * `onRoom` when `room` has grown.
 */
export const lendSenders = (delivery: DeliveryService, tasks: Tasks, onRoom: () => void): Senders => {
  const { time } = tasks
  const waiting = new Set<Borrower>()
  /** Those with a sender that they do not use, the longest unused first. */
  const unused = new Set<Borrower>()
  let loans = 0

  const takeBack = (borrower: Borrower): Effect.Effect<void> => {
    const { loan } = borrower
    borrower.loan = undefined
    unused.delete(borrower)
    if (!loan) return Effect.void
    loans--
    return Scope.close(loan.scope, Exit.void)
  }

  const evict = (borrower: Borrower) => {
    tasks.fork(Effect.uninterruptible(takeBack(borrower)))
    tasks.nextTurn(borrower.retry)
  }

  /** Lets its actor start what it has. If that is nothing, the sender is free for another. */
  const offerTurn = (borrower: Borrower, loan: Loan) => {
    borrower.retry()
    if (borrower.loan !== loan || loan.inFlight > 0 || loan.isPacing) return
    if (loan.isBroken) evict(borrower)
    else unused.add(borrower)
    serve()
  }

  const lend = (borrower: Borrower) => {
    const scope = Effect.runSync(Scope.make())
    const loan: Loan = { scope, firstUsedAt: Infinity, inFlight: 0, isPacing: false, isBroken: false }
    const broken = (defect: unknown): Sender => {
      loan.isBroken = true
      return { prepare: () => ({ attempt: () => Effect.die(defect), close: constVoid }) }
    }
    loans++
    borrower.loan = loan
    const opening = Effect.suspend(() => delivery.open(borrower.target)).pipe(
      Scope.extend(scope),
      Effect.catchAllDefect((defect) => Effect.succeed(broken(defect))),
      Effect.map((sender) => {
        loan.sender = sender
        tasks.nextTurn(() => offerTurn(borrower, loan))
      })
    )
    tasks.fork(opening)
  }

  const serve = () => {
    for (const borrower of waiting) {
      const [oldest] = unused
      if (loans >= MAX_OPEN_SENDERS && oldest) evict(oldest)
      if (loans >= MAX_OPEN_SENDERS) return
      waiting.delete(borrower)
      lend(borrower)
      onRoom()
    }
  }

  const admit = (borrower: Borrower, retry: () => void): boolean => {
    borrower.retry = retry
    if (!borrower.loan && !waiting.has(borrower)) {
      waiting.add(borrower)
      serve()
    }
    const { loan } = borrower
    if (!loan?.sender || loan.isPacing) return false
    const usedMs = time.monotonic() - loan.firstUsedAt
    if (loan.isBroken ? usedMs >= 0 : waiting.size > 0 && usedMs > TURN_MS) {
      if (unused.has(borrower)) tasks.nextTurn(serve)
      return false
    }
    unused.delete(borrower)
    const resume = () => {
      loan.isPacing = false
      offerTurn(borrower, loan)
    }
    loan.isPacing = loan.sender.admit?.(resume) === false
    return !loan.isPacing
  }

  /** A retry may come under another loan, and is then prepared again. */
  const prepare = (borrower: Borrower, envelopes: Parameters<Sender["prepare"]>[0]): PreparedMessage => {
    let prepared: { readonly loan: Loan; readonly message: PreparedMessage } | undefined
    return {
      attempt: (number) => {
        const { loan } = borrower
        if (!loan?.sender) return Effect.dieMessage("An attempt began without being admitted")
        const { sender } = loan
        loan.inFlight++
        loan.firstUsedAt = Math.min(loan.firstUsedAt, time.monotonic())
        const attempt = Effect.suspend(() => {
          if (prepared?.loan !== loan) {
            prepared?.message.close("pending")
            prepared = { loan, message: sender.prepare(envelopes) }
          }
          return prepared.message.attempt(number)
        })
        const finish = () => void (--loan.inFlight === 0 && tasks.nextTurn(() => offerTurn(borrower, loan)))
        return Effect.ensuring(attempt, Effect.sync(finish))
      },
      close: (state) => prepared?.message.close(state)
    }
  }

  return {
    room: () => MAX_OPEN_SENDERS - waiting.size,
    open: (target) =>
      Effect.gen(function* () {
        const borrower: Borrower = { target, retry: constVoid }
        yield* Effect.addFinalizer(() => {
          if (waiting.delete(borrower)) onRoom()
          return Effect.map(takeBack(borrower), serve)
        })
        return { admit: (retry) => admit(borrower, retry), prepare: (envelopes) => prepare(borrower, envelopes) }
      })
  }
}
