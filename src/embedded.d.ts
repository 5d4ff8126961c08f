/** Modules that `scripts/bundle.ts` writes. */

declare module "#embedded/sqliteWorker" {
  /** The worker with all that it imports, as one CommonJS script. */
  const source: string
  export default source
}

declare module "#embedded/version" {
  const version: string
  export default version
}

declare module "#embedded/pages" {
  /** The text of each file of the console and the portal, by its name. */
  const files: Readonly<Record<string, string>>
  export default files
}
