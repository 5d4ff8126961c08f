/** The options that several commands share. */
import * as Options from "@effect/cli/Options"
import * as Option from "effect/Option"
import { type EventName, eventNames } from "../events/Event.ts"
import { deliveryStates } from "../events/History.ts"

export const maybe = <A>(option: Options.Options<A>, description: string): Options.Options<A | undefined> =>
  option.pipe(Options.withDescription(description), Options.optional, Options.map(Option.getOrUndefined))

export const text = (name: string, value: string): Options.Options<string> =>
  Options.withPseudoName(Options.text(name), value)

export const json = (description: string): Options.Options<boolean> =>
  Options.withDescription(Options.boolean("json"), description)

export const configFile: Options.Options<string> = Options.withAlias(text("config", "FILE"), "c")

/** Unlike `Options.choice`, it keeps the choices out of the option's name in the help. */
const choice = <Choice extends string>(name: string, choices: ReadonlyArray<Choice>): Options.Options<Choice> =>
  Options.filterMap(
    text(name, name.toUpperCase()),
    (given) => Option.fromNullable(choices.find((each) => each === given)),
    `--${name} must be one of ${choices.join(", ")}.`
  )

export const event: Options.Options<EventName> = choice("event", eventNames)

export const port: Options.Options<number> = Options.integer("port").pipe(
  Options.withPseudoName("PORT"),
  Options.filterMap(
    Option.liftPredicate((number) => number >= 0 && number <= 65_535),
    "--port must be from 0 to 65535."
  )
)

/** Where the running server is. */
export const server = {
  config: maybe(configFile, "The server's configuration, for its address and master key."),
  url: maybe(text("url", "URL"), "The server's address, else TOLLBELL_URL, else as configured.")
}

/** Which deliveries. */
export const filter = {
  target: maybe(text("target", "NAME"), "Only those to this target."),
  state: maybe(choice("state", deliveryStates), `Only those in this state: ${deliveryStates.join(", ")}.`),
  event: maybe(event, "Only this event, such as budget.threshold."),
  eventId: maybe(text("event-id", "ID"), "Only the event with this id."),
  subject: maybe(text("subject", "ID"), "Only those about this key, group, team or alert key."),
  team: maybe(text("team", "ID"), "Only those about this team or its keys."),
  id: maybe(Options.withPseudoName(Options.integer("id"), "N"), "Only the delivery with this number."),
  since: maybe(text("since", "TIME"), "From this ISO time, or from this long ago, such as 2h."),
  until: maybe(text("until", "TIME"), "Before this ISO time, or before this long ago.")
}
