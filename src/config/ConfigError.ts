import * as Data from "effect/Data"
import * as Effect from "effect/Effect"

/** One thing wrong with a configuration. It never quotes a secret or a URL. */
export interface Problem {
  /** Such as `notifications.targets[0].timeout`. */
  readonly path: string
  /** What is wrong, and how to mend it. */
  readonly message: string
}

/** Everything that is wrong with a configuration, at once. */
export class ConfigError extends Data.TaggedError("ConfigError")<{ readonly problems: ReadonlyArray<Problem> }> {
  override get message(): string {
    return [
      "The configuration is not valid:",
      ...this.problems.map(({ path, message }) => `  ${path}: ${message}`)
    ].join("\n")
  }
}

export const configError = (path: string, message: string): ConfigError =>
  new ConfigError({ problems: [{ path, message }] })

/** For a reload that no caller waits for. */
export const logRefusedReload = (error: ConfigError): Effect.Effect<void> =>
  Effect.logError(`The reload changed nothing. ${error.message}`)
