/**
 * Usage on its way to the store. It gathers on a tab for each set of subjects, which is posted a few times a second, or
 * at once if it may bring a budget to a level. The store's sums decide, so a wrong guess here only costs that wait.
 */
import { hash } from "node:crypto"
import { identity } from "effect/Function"
import * as Record from "effect/Record"
import type { Notes } from "../detect/notes.ts"
import { wholeId } from "../events/bounds.ts"
import type { About, TraceContext } from "../events/Envelope.ts"
import type { Clean } from "../events/readSignal.ts"
import { scopes, subjectFields, type SubjectScope } from "../events/Signal.ts"
import type { DeferredUpdate, Posting, Transaction } from "../outbox/Offer.ts"
import { fittingHeap } from "../runtime/heap.ts"
import { Holder, type Parts, type Room, type Used } from "./Holder.ts"
import { ENDLESS, Meter } from "./Meter.ts"
import type { Totals } from "./Totals.ts"

type Usage = Clean<"usageRecorded">

const MAX_ENTRIES_PER_TAB = 1000
/** With the next usage's million dollars, a tab's sums are still exact. */
const MAX_PER_TAB = 2 ** 52
const MAX_WAITING = fittingHeap(600, 2_000_000)

const NO_ROOM: Room = { ...ENDLESS, usd: 0 }

const NONE: ReadonlyArray<never> = []

interface Entry extends Used {
  /** It is replaced by its digest when the tab is posted. */
  id: string | undefined
  readonly previous: Entry | undefined
}

class Tab implements DeferredUpdate, Posting {
  last: Entry | undefined = undefined
  size = 0
  /** No sum of its entries is above this. */
  turnover = 0
  trace: TraceContext | undefined = undefined
  readonly narrowest: Meter<Tab>
  readonly wider: ReadonlyArray<Meter<Tab>>
  readonly #keyId: string | undefined
  readonly #team: string | undefined
  readonly #user: string | undefined
  readonly #group: string | undefined
  readonly #organization: string | undefined
  readonly #tabs: Tabs
  #posted: { readonly entries: ReadonlyArray<Entry>; readonly holders: ReadonlyArray<Holder> } | undefined = undefined

  constructor(tabs: Tabs, narrowest: Meter<Tab>, wider: ReadonlyArray<Meter<Tab>>, first: Usage) {
    this.#tabs = tabs
    this.narrowest = narrowest
    this.wider = wider
    this.#keyId = first.keyId
    this.#team = first.team
    this.#user = first.user
    this.#group = first.group
    this.#organization = first.organization
  }

  get meters(): ReadonlyArray<Meter<Tab>> {
    return [this.narrowest, ...this.wider]
  }

  /** Takes a usage of its narrowest subject. */
  isFor(usage: Usage): boolean {
    return (
      usage.team === this.#team &&
      usage.user === this.#user &&
      usage.group === this.#group &&
      usage.organization === this.#organization &&
      (usage.endUser === undefined || usage.keyId === this.#keyId)
    )
  }

  take(): Posting {
    let [usd, tokens, requests] = [0, 0, 0]
    for (let entry = this.last; entry; entry = entry.previous) {
      usd += entry.usd
      tokens += entry.tokens
      requests += entry.requests
    }
    for (const meter of this.meters) {
      if (meter.tab === this) meter.tab = undefined
      else meter.others?.delete(this)
      meter.close(usd, tokens, requests)
    }
    return this
  }

  onDropped(): void {
    if (!this.#posted) this.#tabs.waiting -= this.size
  }

  /** Hashes its ids and makes its holders, once. This waits for the commit, to keep it off the request path. */
  #post() {
    if (this.#posted) return this.#posted
    this.#tabs.waiting -= this.size
    const entries: Array<Entry> = []
    for (let entry = this.last; entry; entry = entry.previous) {
      // 96 bits, of one length, and with no word of the subject to outlast an erase.
      entry.id &&= hash("sha256", entry.id, "base64url").slice(0, 16)
      entries.push(entry)
    }
    const holders = this.meters.map(({ id, scope }) => new Holder(this.#tabs.parts, scope, id, this.trace))
    return (this.#posted = { entries: entries.reverse(), holders })
  }

  keys(): ReadonlyArray<string> {
    return this.#post().holders.flatMap((holder) => holder.keys())
  }

  ids(): ReadonlyArray<string> {
    return this.#post().entries.flatMap(({ id }) => id ?? [])
  }

  furtherKeys(transaction: Transaction): ReadonlyArray<string> {
    return this.#post().holders.flatMap((holder) => holder.furtherKeys(transaction))
  }

  run(transaction: Transaction): void {
    const { entries, holders } = this.#post()
    const hasBudget = holders.map((holder) => holder.budgets(transaction).length > 0)
    const isKept = hasBudget.includes(true)
    // An id that no sum has room for stays unclaimed, so that its usage counts if it comes again when there is room.
    const isCounted = holders.some((holder) => holder.budgets(transaction).some((terms) => holder.hasRoomFor(terms)))
    const usage = isCounted ? entries.filter(({ id }) => id === undefined || transaction.claim(id)) : NONE
    this.meters.forEach((meter, index) => {
      const holder = holders[index] as Holder
      const room = hasBudget[index] ? holder.use(transaction, usage, this.#team) : ENDLESS
      const account = holder.account(transaction)
      transaction.onCommit(() => {
        if (!isKept) this.#tabs.notes.add(holder.about, "no_budget", "")
        if (account.own.length > 0) this.#tabs.totals.learn(holder.about, account)
        meter.setRoom(room)
        if (meter.isDue) this.#tabs.post(meter)
      })
    })
  }
}

export class Tabs {
  readonly parts: Parts
  readonly notes: Notes
  readonly totals: Totals
  /** The entries that no commit has taken yet. */
  waiting = 0
  readonly #meters = Record.fromIterableWith(scopes, (scope) => [scope, new Map()]) as Record<
    SubjectScope,
    Map<string, Meter<Tab>>
  >
  #meterCount = 0

  constructor(parts: Parts, notes: Notes, totals: Totals) {
    this.totals = totals
    this.parts = parts
    this.notes = notes
  }

  /** `usd` is in billionths. */
  add(usage: Usage, at: number, usd: number, tokens: number): void {
    const { environment } = this.parts
    const { committer } = environment.outbox
    if (this.waiting >= MAX_WAITING) return committer.lose()
    const known = this.#narrowest(usage)?.tab
    const tab = known?.isFor(usage) ? known : this.#open(usage)
    const { last, narrowest, wider } = tab
    const { id } = usage
    const requests = usd < 0 ? 0 : 1
    // Periods start on whole seconds.
    const second = Math.floor(at / 1000)
    if (id === undefined && last !== undefined && last.id === undefined && last.second === second) {
      last.usd += usd
      last.tokens += tokens
      last.requests += requests
    } else {
      // V8 keeps a `randomUUID` as twenty joined pieces. Reading a character flattens it, which spares the collector.
      id?.charCodeAt(0)
      tab.last = { id, second, usd, tokens, requests, previous: last }
      tab.size++
      this.waiting++
    }
    tab.turnover += Math.abs(usd) + tokens
    narrowest.add(usd, tokens, requests)
    let { isDue } = narrowest
    for (const meter of wider) {
      meter.add(usd, tokens, requests)
      isDue ||= meter.isDue
    }
    if (tab !== known && !committer.defer(tab, identity)) return committer.add(tab.take())
    if (isDue) {
      tab.trace = environment.trace()
      for (const meter of tab.meters) if (meter.isDue) this.post(meter)
    }
    if (tab.size >= MAX_ENTRIES_PER_TAB || tab.turnover >= MAX_PER_TAB) committer.release(tab)
  }

  /** Sends the store all the usage of a subject. */
  post(meter: Meter<Tab>): void {
    const { committer } = this.parts.environment.outbox
    if (!meter.tab && !meter.others?.size) return
    for (const tab of meter.others ?? []) committer.release(tab)
    if (meter.tab) committer.release(meter.tab)
    // Their commit will tell how it stands.
    meter.setRoom(ENDLESS)
  }

  /** Posts a subject's usage ahead of a change to its budgets. The result is to be called after that. */
  beforeChange(scope: SubjectScope, id: string): () => void {
    const meter = this.#meter(scope, id)
    this.post(meter)
    return () => {
      meter.setRoom(NO_ROOM)
      this.post(meter)
    }
  }

  /** Takes a whole id. */
  forget({ id, scope }: Pick<About, "scope" | "id">): void {
    if (this.#meters[scope].delete(id)) this.#meterCount--
  }

  #narrowest({ endUser, group, keyId, organization, team, user }: Usage): Meter<Tab> | undefined {
    const meters = this.#meters
    if (endUser !== undefined) return meters.end_user.get(wholeId(endUser))
    if (keyId !== undefined) return meters.key.get(wholeId(keyId))
    if (user !== undefined) return meters.user.get(wholeId(user))
    if (group !== undefined) return meters.group.get(wholeId(group))
    return team === undefined ? meters.organization.get(wholeId(organization ?? "")) : meters.team.get(wholeId(team))
  }

  #open(usage: Usage): Tab {
    const meters: Array<Meter<Tab>> = []
    for (const [scope, field] of subjectFields) {
      const id = usage[field]
      if (id !== undefined) meters.push(this.#meter(scope, id))
    }
    const narrowest = meters[0] as Meter<Tab>
    const tab = new Tab(this, narrowest, meters.length > 1 ? meters.slice(1) : NONE, usage)
    if (narrowest.tab) (narrowest.others ??= new Set()).add(narrowest.tab)
    narrowest.tab = tab
    for (const meter of tab.wider) (meter.others ??= new Set()).add(tab)
    return tab
  }

  #meter(scope: SubjectScope, id: string): Meter<Tab> {
    const known = this.#meters[scope].get(wholeId(id))
    if (known) return known
    if (this.#meterCount >= this.parts.environment.settings().maxSubjects) {
      this.parts.environment.outbox.committer.release()
      for (const meters of Object.values(this.#meters)) meters.clear()
      this.#meterCount = 0
    }
    const meter = new Meter<Tab>(scope, id)
    this.#meters[scope].set(wholeId(id), meter)
    this.#meterCount++
    return meter
  }
}
