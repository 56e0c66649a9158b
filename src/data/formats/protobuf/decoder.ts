import type protobuf from "protobufjs";
import type { Schema } from "../../types.ts";
import { type JsonOptions, unknownFault } from "../json/options.ts";
import { BinaryDecoder, type WriterSchema } from "../registry/decoder.ts";
import { framedDecoder } from "../registry/frames.ts";
import { type Registry, Schemas } from "../registry/schemas.ts";
import { zigzag32 } from "../registry/wire.ts";
import { addLink } from "./layout.ts";
import type { Message } from "./message.ts";
import { messagesIn, ProtoTypes } from "./schema.ts";

/** A message type, and those that are declared within it. */
interface Declared {
  readonly message?: Message;
  readonly nested: readonly Declared[];
}

/** A payload starts with the path to its type: a count, and that many indexes. A count of 0 means the first type. */
function compile(text: string, references: readonly string[], options: JsonOptions): WriterSchema {
  const strict = unknownFault(options, true) !== undefined || options.strays !== undefined;
  const types = new ProtoTypes(text, references, strict);
  const declare = (type: protobuf.Type): Declared => ({
    message: types.message(type),
    nested: messagesIn(type).map(declare),
  });
  const file: Declared = { nested: types.top.map(declare) };
  return {
    choose(wire, at) {
      at = zigzag32(wire, at);
      let declared: Declared | undefined = wire.low === 0 ? file.nested[0] : file;
      for (let count = wire.low; count > 0 && at >= 0 && declared; count--) {
        at = zigzag32(wire, at);
        declared = declared.nested[wire.low];
      }
      if (at < 0) return -1;
      if (!declared?.message) return wire.fail("names a message type that its schema does not have");
      wire.start = addLink(wire, at, wire.end);
      return declared.message;
    },
  };
}

export function decoder(schema: Schema, wanted: Set<string>, options: JsonOptions, registry: Registry) {
  const binary = new BinaryDecoder(schema, wanted, options);
  const schemas = new Schemas(registry, "PROTOBUF", (text, references) => compile(text, references, options));
  return framedDecoder(schemas, (records) => binary.decode(records));
}
