import * as Schema from "effect/Schema"

const LogRecord = Schema.Object.annotations({
  identifier: "LiteLlmRecord",
  description: "LiteLLM's `StandardLoggingPayload`. Its prompt and reply are not read."
})

export const LogRecords = Schema.Union(Schema.Array(LogRecord), LogRecord)

export const RecordsTaken = Schema.Struct({
  accepted: Schema.Int.annotations({ description: "The records that made signals." }),
  skipped: Schema.Int.annotations({ description: "The records that made none." })
}).annotations({ description: "Every signal is in the store." })
export type RecordsTaken = typeof RecordsTaken.Type
