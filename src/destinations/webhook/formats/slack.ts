/** A message for a Slack incoming webhook. It has no markup of its own, so none of a user's can pass for ours. */
import type { Format } from "../../Format.ts"
import type { SlackPayload } from "./payloads.ts"
import { describe, forPeople } from "../../words.ts"

const escape = (text: string): string => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;")

// The channel shows the block, in which Slack parses nothing. Notifications show `text`, whose parsing is turned off.
const payloadOf = (text: string): SlackPayload => ({
  text,
  blocks: [{ type: "section", text: { type: "plain_text", text, emoji: false } }],
  mrkdwn: false,
  parse: "none",
  unfurl_links: false,
  unfurl_media: false
})

export const slack: Format = {
  ...forPeople,
  name: "slack",
  urlIsSecret: true,
  pausesWhenGone: true,
  goneCodes: [
    "action_prohibited",
    "channel_is_archived",
    "channel_not_found",
    "invalid_token",
    "no_active_hooks",
    "no_service",
    "no_service_id",
    "no_team",
    "posting_to_general_channel_denied",
    "team_disabled",
    "user_not_found"
  ],
  defaults: { ...forPeople.defaults, rateLimit: "1/s" },
  body: (event) => JSON.stringify(payloadOf(escape(describe(event).text)))
}
