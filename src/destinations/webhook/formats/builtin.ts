import { continuum } from "./continuum.ts"
import type { Format } from "../../Format.ts"
import { inferplane } from "./inferplane.ts"
import { lumen } from "./lumen.ts"
import { ollamaGateway } from "./ollamaGateway.ts"
import { slack } from "./slack.ts"
import { standard } from "./standard.ts"

export const builtinFormats: ReadonlyArray<Format> = [continuum, standard, lumen, ollamaGateway, inferplane, slack]
