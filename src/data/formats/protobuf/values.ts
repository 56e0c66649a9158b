import { appendByte, appendText } from "../registry/append.ts";
import { type Items, listValue, objectValue } from "../registry/collections.ts";
import { boolValue, bytesValue, DOUBLE, FLOAT, integerValue, namedValue, stringValue } from "../registry/scalars.ts";
import type { Value } from "../registry/value.ts";
import {
  CUT_SHORT,
  descend,
  PAST_32_BITS,
  type Read,
  run,
  type Scan,
  varint,
  zigzag,
  zigzag32,
} from "../registry/wire.ts";
import { DELIMITED, FIXED32, FIXED64, scanDelimited, VARINT } from "./layout.ts";
import { type Message, skipNothing } from "./message.ts";

/** A negative number takes ten bytes, though some writers give it five. */
const scanInt32: Scan = (wire, at) => {
  const end = varint(wire, at);
  if (end >= 0 && wire.high !== 0 && (wire.high !== -1 || wire.low >= 0)) return wire.fail(PAST_32_BITS);
  wire.high = wire.low >> 31;
  return end;
};

const scanUint32: Scan = (wire, at) => {
  const end = varint(wire, at);
  return end < 0 || wire.high === 0 ? end : wire.fail(PAST_32_BITS);
};

function scanFixed32(signed: boolean): Scan {
  return (wire, at) => {
    wire.low = wire.view.getInt32(at, true);
    wire.high = signed ? wire.low >> 31 : 0;
    return run(wire, at, 4);
  };
}

const scanFixed64: Scan = (wire, at) => {
  wire.low = wire.view.getInt32(at, true);
  wire.high = wire.view.getInt32(at + 4, true);
  return run(wire, at, 8);
};

export const SCALARS = new Map<string, readonly [value: Value, wireType: number]>([
  ["bool", [boolValue(varint), VARINT]],
  ["int32", [integerValue("int32", scanInt32), VARINT]],
  ["sint32", [integerValue("int32", zigzag32), VARINT]],
  ["sfixed32", [integerValue("int32", scanFixed32(true)), FIXED32]],
  ["uint32", [integerValue("int64", scanUint32), VARINT]],
  ["fixed32", [integerValue("int64", scanFixed32(false)), FIXED32]],
  ["int64", [integerValue("int64", varint), VARINT]],
  ["sint64", [integerValue("int64", zigzag), VARINT]],
  ["sfixed64", [integerValue("int64", scanFixed64), FIXED64]],
  ["uint64", [integerValue("decimal", varint), VARINT]],
  ["fixed64", [integerValue("decimal", scanFixed64), FIXED64]],
  ["float", [FLOAT, FIXED32]],
  ["double", [DOUBLE, FIXED64]],
  ["string", [stringValue(scanDelimited), DELIMITED]],
  ["bytes", [bytesValue(scanDelimited), DELIMITED]],
]);

const ENUM_NUMBER = integerValue("int32", scanInt32);

/** Its name, or its number if the schema has none for it. A column of numbers takes the number. */
export function enumValue(numbers: Readonly<Record<string, number>>): Value {
  // Reversed, so that of several names for a number the first is kept.
  const names = Object.entries(numbers).map(([name, number]) => [number, name] as const);
  const named = namedValue(scanInt32, names.reverse());
  return {
    ...named,
    direct: (writer, options) => named.direct?.(writer, options) ?? ENUM_NUMBER.direct?.(writer, options),
  };
}

/** Each link holds one message, or one or more scalars. */
function itemsOf(messages: boolean): Items {
  return (item) => (wire, link, writer, row) => {
    if (!descend(wire)) return -1;
    while (link !== 0) {
      const { notes } = wire;
      const next = notes[link + 2];
      const end = notes[link + 1];
      let at = notes[link];
      if (messages) {
        // Cut off, so that it is not merged with those after it.
        notes[link + 2] = 0;
        at = item(wire, link, writer, row) < 0 ? -1 : end;
      }
      while (at >= 0 && at < end) at = item(wire, at, writer, row);
      if (at > end) wire.fail(CUT_SHORT);
      if (at !== end) return wire.withinList();
      link = next;
    }
    wire.depth--;
    return 0;
  };
}

export function repeatedValue(item: Value, messages: boolean): Value {
  return listValue(itemsOf(messages), skipNothing, item);
}

/** `entry` has a key and a value. */
export function mapValue(entry: Message): Value {
  const json: Read = (wire, link, writer, row) => {
    // An entry is no level of its own in JSON.
    wire.depth--;
    const frame = entry.layout.open(wire, link);
    if (frame < 0) return -1;
    const [key, value] = entry.members;
    const quote = key.value.kind === "string" ? "" : '"';
    appendText(writer, row, quote);
    if (key.value.json(wire, wire.notes[frame], writer, row) < 0) return -1;
    appendText(writer, row, quote);
    appendByte(writer, row, 0x3a);
    if (value.value.json(wire, wire.notes[frame + 2], writer, row) < 0) return -1;
    wire.depth++;
    return entry.layout.close(wire, frame);
  };
  return objectValue(itemsOf(true), skipNothing, json);
}
