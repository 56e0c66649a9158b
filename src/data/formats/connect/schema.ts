import { readNull } from "../../read/slot.ts";
import { isNull, membersOf, skipComma, skipSpace } from "../../read/syntax.ts";
import { MAX_NESTING } from "../../types.ts";
import { appendByte, appendClosing, appendText } from "../registry/append.ts";
import { type Items, listValue } from "../registry/collections.ts";
import { dateValue, timestampValue, timeValue } from "../registry/times.ts";
import { bind, type Member, type Value } from "../registry/value.ts";
import type { Read } from "../registry/wire.ts";
import {
  BYTES,
  decimal,
  duration,
  EMBEDDED_JSON,
  integer,
  isoString,
  ordinary,
  skip,
  VARIABLE_DECIMAL,
} from "./scalars.ts";

/** A type in a message's schema. It is a producer's JSON, so nothing about it is certain. */
export interface ConnectType {
  readonly type?: unknown;
  readonly name?: unknown;
  readonly field?: unknown;
  readonly fields?: unknown;
  readonly items?: ConnectType;
  readonly parameters?: { readonly scale?: unknown };
}

const CONNECT = "org.apache.kafka.connect.data.";
const TIME = "io.debezium.time.";
const AS_SENT = ordinary("json");

export const DAYS = dateValue(integer);

const NAMED = new Map<unknown, Value>([
  [`${CONNECT}Date`, DAYS],
  [`${CONNECT}Time`, timeValue(integer, "millis")],
  [`${CONNECT}Timestamp`, timestampValue("timestamp", integer, "millis")],
  [`${TIME}Date`, DAYS],
  [`${TIME}Time`, timeValue(integer, "millis")],
  [`${TIME}MicroTime`, timeValue(integer, "micros")],
  [`${TIME}NanoTime`, timeValue(integer, "nanos")],
  [`${TIME}Timestamp`, timestampValue("localTimestamp", integer, "millis")],
  [`${TIME}MicroTimestamp`, timestampValue("localTimestamp", integer, "micros")],
  [`${TIME}NanoTimestamp`, timestampValue("localTimestamp", integer, "nanos")],
  [`${TIME}ZonedTimestamp`, ordinary("timestamp")],
  [`${TIME}IsoDate`, isoString("date")],
  [`${TIME}IsoTime`, isoString("time")],
  [`${TIME}IsoTimestamp`, isoString("localTimestamp")],
  [`${TIME}MicroDuration`, duration(6)],
  [`${TIME}NanoDuration`, duration(9)],
  ["io.debezium.data.Json", EMBEDDED_JSON],
  ["io.debezium.data.VariableScaleDecimal", VARIABLE_DECIMAL],
]);

const PRIMITIVES = new Map<unknown, Value>([
  ["boolean", ordinary("bool")],
  ...["int8", "int16", "int32"].map((type) => [type, ordinary("int32")] as const),
  ["int64", ordinary("int64")],
  ["float", ordinary("float32")],
  ["double", ordinary("float64")],
  ["string", ordinary("string")],
  ["bytes", BYTES],
]);

const eachItem: Items = (item) => (wire, at, writer, row) => {
  if (wire.bytes[at] !== 0x5b) return wire.fail("is not an array");
  for (at = skipSpace(wire.bytes, at + 1); wire.bytes[at] !== 0x5d; at = skipComma(wire, at, 0x5d)) {
    at = item(wire, at, writer, row);
    if (at < 0) return wire.withinList();
  }
  return at + 1;
};

function orNull(value: Value): Value {
  const either =
    (read: Read, none: Read): Read =>
    (wire, at, writer, row) =>
      (isNull(wire, at) ? none : read)(wire, at, writer, row);
  return {
    ...value,
    json: either(value.json, AS_SENT.json),
    direct: (writer, options) => either(bind(value, writer, options), readNull),
  };
}

/** A nested struct, of which some fields are to be converted. */
function structValue(members: readonly Member[]): Value {
  const values = new Map(members.map(({ name, value }) => [name, orNull(value)]));
  const json: Read = (wire, start, writer, row) => {
    if (wire.bytes[start] !== 0x7b) return wire.fail("is not an object");
    appendByte(writer, row, 0x7b);
    for (const { name, at } of membersOf(wire, start) ?? []) {
      appendText(writer, row, `${JSON.stringify(name)}:`);
      if ((values.get(name) ?? AS_SENT).json(wire, at, writer, row) < 0) return wire.within(name);
      appendByte(writer, row, 0x2c);
    }
    appendClosing(writer, row, 0x7d);
    return skip(wire, start);
  };
  return { kind: "json", skip, json };
}

const isAsSent = (value: Value) => value.json === AS_SENT.json;

function typeValue(type: ConnectType | undefined, depth: number): Value {
  if (!type || depth > MAX_NESTING) return AS_SENT;
  if (type.name === `${CONNECT}Decimal`) {
    const scale = String(type.parameters?.scale);
    return decimal(/^-?\d{1,9}$/.test(scale) ? Number(scale) : undefined);
  }
  const known = NAMED.get(type.name) ?? PRIMITIVES.get(type.type);
  if (known) return known;
  if (type.type === "array") {
    const item = typeValue(type.items, depth + 1);
    return isAsSent(item) ? AS_SENT : listValue(eachItem, skip, orNull(item));
  }
  const members = structMembers(type, depth + 1) ?? [];
  return members.every(({ value }) => isAsSent(value)) ? AS_SENT : structValue(members);
}

/** The fields of a struct, or undefined if it is none. */
export function structFields(type: ConnectType | undefined): readonly ConnectType[] | undefined {
  const fields = type?.fields;
  return Array.isArray(fields) && fields.every((field) => typeof field?.field === "string") ? fields : undefined;
}

export function structMembers(type: ConnectType | undefined, depth = 0): Member[] | undefined {
  return structFields(type)?.map((field) => ({ name: field.field as string, value: typeValue(field, depth) }));
}
