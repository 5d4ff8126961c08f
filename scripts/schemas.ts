/** Writes the JSON Schemas of the configuration and of each payload to `schemas/`, or to the directory given. */
import { mkdirSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import * as JSONSchema from "effect/JSONSchema"
import { Document } from "../src/config/schema/schema.ts"
import { payloadJsonSchemas } from "./payloadSchemas.ts"

const directory = process.argv[2] ?? "schemas"

// Other top-level keys belong to the host.
const config = { ...JSONSchema.make(Document), title: "Tollbell configuration", additionalProperties: true }

mkdirSync(directory, { recursive: true })
for (const [name, schema] of Object.entries({ config, ...payloadJsonSchemas })) {
  writeFileSync(join(directory, `${name}.json`), `${JSON.stringify(schema, null, 2)}\n`)
}
