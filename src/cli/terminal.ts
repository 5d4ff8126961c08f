/** Everything that the commands print goes through here, so that users' text cannot steer the terminal. */
import * as Console from "effect/Console"
import * as Data from "effect/Data"
import type * as Effect from "effect/Effect"
import type * as Layer from "effect/Layer"
import * as Logger from "effect/Logger"

/** Why a command did not succeed, in one plain sentence. */
export class Failure extends Data.TaggedError("Failure")<{ readonly message: string }> {}

export const fail = (message: string): Effect.Effect<never, Failure> => new Failure({ message })

const CONTROLS = /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu

/** Spells control characters as JSON does, so it also leaves a line of JSON meaning the same. */
export const harmless = (text: string): string =>
  text.replace(CONTROLS, (control) => `\\u${control.charCodeAt(0).toString(16).padStart(4, "0")}`)

/** Later lines are indented, so that none can pass for a message of its own. */
const harmlessLines = (text: string): string =>
  text
    .split("\n")
    .map((line, index) => harmless(index === 0 || line.startsWith(" ") ? line : `  ${line}`))
    .join("\n")

export const print = (line: string): Effect.Effect<void> => Console.log(harmless(line))

export const printJson = (value: unknown): Effect.Effect<void> => print(JSON.stringify(value))

export const printBlock = (text: string): Effect.Effect<void> =>
  Console.log(text.trimEnd().split("\n").map(harmless).join("\n"))

/** For people, beside the output: it goes to standard error. */
export const remark = (text: string): Effect.Effect<void> => Console.error(harmlessLines(text))

export const counted = (count: number, one: string, many: string = `${one}s`): string =>
  `${count} ${count === 1 ? one : many}`

type LogLine = ReturnType<typeof Logger.structuredLogger.log>

const sentenceOf = ({ annotations, cause, message }: LogLine): string =>
  [
    ...[message].flat().map((part) => (typeof part === "string" ? part : JSON.stringify(part))),
    ...Object.entries(annotations).map(([name, value]) => `${name}=${JSON.stringify(value)}`),
    ...(cause === undefined ? [] : [`\n${cause}`])
  ].join(" ")

const logStyles = {
  brief: (entry: LogLine) => `${entry.logLevel.toLowerCase()}: ${sentenceOf(entry)}`,
  timed: (entry: LogLine) => `${entry.timestamp} ${entry.logLevel.padEnd(5)} ${sentenceOf(entry)}`,
  json: ({ annotations, cause, logLevel, message, timestamp }: LogLine) =>
    JSON.stringify({ ...annotations, time: timestamp, level: logLevel.toLowerCase(), message, cause })
}

/** Logs go to standard error. */
export const logAs = (style: keyof typeof logStyles): Layer.Layer<never> =>
  Logger.replace(
    Logger.defaultLogger,
    Logger.withConsoleError(Logger.map(Logger.structuredLogger, (entry) => harmlessLines(logStyles[style](entry))))
  )
