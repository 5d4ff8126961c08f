import embedded from "#embedded/version"

export const version: string = embedded
