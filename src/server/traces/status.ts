/** OTLP's error reply to a request in protobuf. In JSON, a refusal's `message` already makes it a `Status`. */
import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire"

export const PROTOBUF = "application/x-protobuf"

export const isProtobuf = (contentType: unknown): boolean => /protobuf/i.test(String(contentType))

/** A `google.rpc.Status` with only its message, since OTLP does not use the code. */
export const statusSaying = (message: string): Uint8Array<ArrayBuffer> =>
  new BinaryWriter().tag(2, WireType.LengthDelimited).string(message).finish()
