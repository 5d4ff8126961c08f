/** CloudEvents 1.0 in structured or batched mode. It holds the data of `standard`, and is signed in the same way. */
import type { Event } from "../../../events/Event.ts"
import type { Format } from "../../Format.ts"
import type { CloudEventsPayload } from "./payloads.ts"
import { CLOUDEVENTS_BATCH_CONTENT_TYPE, CLOUDEVENTS_CONTENT_TYPE } from "./signing.ts"
import { signedHeaders, standard, payloadOf as standardPayload } from "./standard.ts"

// A `source` is a URI reference, and no attribute may hold a control character.
const encode = (text: string): string => encodeURIComponent(text.toWellFormed())

const payloadOf = (event: Event): CloudEventsPayload => {
  const { data, timestamp, type } = standardPayload(event)
  return {
    specversion: "1.0",
    id: event.id,
    source: `/tollbell/${encode(event.routerId)}`,
    type,
    subject: event.subject && `${event.subject.scope}/${encode(event.subject.id)}`,
    time: timestamp,
    datacontenttype: "application/json",
    data
  } as CloudEventsPayload
}

export const cloudevents: Format = {
  ...standard,
  name: "cloudevents",
  body: (event) => JSON.stringify(payloadOf(event)),
  headers: (message) =>
    Object.assign(signedHeaders(message.event.id, message), { "content-type": CLOUDEVENTS_CONTENT_TYPE }),
  batch: {
    body: (events) => JSON.stringify(events.map(payloadOf)),
    headers: (message) => ({ ...signedHeaders(message.id, message), "content-type": CLOUDEVENTS_BATCH_CONTENT_TYPE })
  }
}
