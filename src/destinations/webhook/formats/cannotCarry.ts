import type { Event } from "../../../events/Event.ts"

/** Refuses an event that routing should have kept from a format. Sending it would misstate it, say tokens as dollars. */
export const cannotCarry = (format: string, event: Event): never => {
  throw new TypeError(`The ${format} format cannot carry this ${event.name} event`)
}
