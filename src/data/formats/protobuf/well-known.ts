import { DAY_SECONDS, dayOf, NO_DAY } from "../../calendar.ts";
import { appendText } from "../registry/append.ts";
import { appendDecimal, decimalValue } from "../registry/decimal.ts";
import { fixedValue, spelledValue } from "../registry/scalars.ts";
import { instantValue, OUTSIDE_DAY, putInstant } from "../registry/times.ts";
import { asJson, bind, type Value } from "../registry/value.ts";
import { type Read, type Scan, varint, type Wire } from "../registry/wire.ts";
import { scanDelimited } from "./layout.ts";
import { type Message, skipNothing } from "./message.ts";

const WRAPPED = {
  Double: "double",
  Float: "float",
  Int64: "int64",
  UInt64: "uint64",
  Int32: "int32",
  UInt32: "uint32",
  Bool: "bool",
  String: "string",
  Bytes: "bytes",
};

/** Schemas may import these types without a reference, since registries have them built in. */
export const BUILT_IN: readonly string[] = [
  `syntax = "proto3"; package google.protobuf;
  message Timestamp { int64 seconds = 1; int32 nanos = 2; }
  message Duration { int64 seconds = 1; int32 nanos = 2; }
  message Any { string type_url = 1; bytes value = 2; }
  message Empty {}
  message FieldMask { repeated string paths = 1; }
  message Struct { map<string, Value> fields = 1; }
  message ListValue { repeated Value values = 1; }
  enum NullValue { NULL_VALUE = 0; }
  message Value { oneof kind { NullValue null_value = 1; double number_value = 2; string string_value = 3;
    bool bool_value = 4; Struct struct_value = 5; ListValue list_value = 6; } }
  ${Object.entries(WRAPPED)
    .map(([name, type]) => `message ${name}Value { ${type} value = 1; }`)
    .join("\n")}`,
  `syntax = "proto3"; package google.type;
  message Date { int32 year = 1; int32 month = 2; int32 day = 3; }
  message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }
  message DateTime { int32 year = 1; int32 month = 2; int32 day = 3; int32 hours = 4; int32 minutes = 5; int32 seconds = 6;
    int32 nanos = 7; oneof time_offset { google.protobuf.Duration utc_offset = 8; TimeZone time_zone = 9; } }
  message TimeZone { string id = 1; string version = 2; }
  message Interval { google.protobuf.Timestamp start_time = 1; google.protobuf.Timestamp end_time = 2; }
  message Decimal { string value = 1; }
  message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }
  message LatLng { double latitude = 1; double longitude = 2; }
  enum DayOfWeek { DAY_OF_WEEK_UNSPECIFIED = 0; MONDAY = 1; TUESDAY = 2; WEDNESDAY = 3; THURSDAY = 4; FRIDAY = 5;
    SATURDAY = 6; SUNDAY = 7; }`,
  `syntax = "proto3"; package confluent.type;
  message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }`,
];

/** Opens a message, and reads it with a function that takes its frame as `at`. */
function opened(message: Message, read: Read): Read {
  return (wire, link, writer, row) => {
    const frame = message.layout.open(wire, link);
    return frame < 0 || read(wire, frame, writer, row) < 0 ? -1 : message.layout.close(wire, frame);
  };
}

/** A signed integer field of an open message, which `Layout` has checked. */
function integer(wire: Wire, frame: number, index: number): number {
  varint(wire, wire.notes[frame + 2 * index]);
  return wire.number;
}

const within = (value: number, end: number) => value >= 0 && value < end;

function timestamp(message: Message): Value {
  const read = opened(message, (wire, frame, writer, row) => {
    const nanos = integer(wire, frame, 1);
    if (!within(nanos, 1e9)) return wire.fail("has nanoseconds that are not within one second");
    return putInstant(wire, integer(wire, frame, 0), (nanos / 1000) | 0, writer, row) ? 0 : -1;
  });
  return instantValue(skipNothing, read);
}

function date(message: Message): Value {
  const read = opened(message, (wire, frame, writer, row) => {
    const day = dayOf(integer(wire, frame, 0), integer(wire, frame, 1), integer(wire, frame, 2));
    writer.view.setInt32(row * 4, day, true);
    return day === NO_DAY ? wire.fail("is not a whole date in the years 1 to 9999") : 0;
  });
  return fixedValue("date", skipNothing, read);
}

function timeOfDay(message: Message): Value {
  const read = opened(message, (wire, frame, writer, row) => {
    const hours = integer(wire, frame, 0);
    const minutes = integer(wire, frame, 1);
    const seconds = integer(wire, frame, 2);
    const nanos = integer(wire, frame, 3);
    const whole = 3600 * hours + 60 * minutes + seconds;
    const valid = hours >= 0 && within(minutes, 60) && within(seconds, 60) && within(nanos, 1e9);
    if (!valid || whole + Math.sign(nanos) > DAY_SECONDS) return wire.fail(OUTSIDE_DAY);
    writer.setScaled(row, whole, 1e6, (nanos / 1000) | 0);
    return 0;
  });
  return fixedValue("time", skipNothing, read);
}

const MAX_DURATION_SECONDS = 315_576_000_000;

/** Seconds, such as `3.5s`, which PostgreSQL also reads as an interval. */
function duration(message: Message): Value {
  const open: Scan = (wire, link) => message.layout.open(wire, link);
  const spelled = spelledValue(open, (wire, frame) => {
    const [seconds, nanos] = [integer(wire, frame, 0), integer(wire, frame, 1)];
    message.layout.close(wire, frame);
    const valid = Math.abs(seconds) <= MAX_DURATION_SECONDS && Math.abs(nanos) < 1e9 && seconds * nanos >= 0;
    if (!valid) return wire.fail("is not a valid duration");
    const fraction = `.${String(Math.abs(nanos)).padStart(9, "0")}`.replace(/\.?0*$/, "");
    return `${seconds < 0 || nanos < 0 ? "-" : ""}${Math.abs(seconds)}${fraction}s`;
  });
  return { ...spelled, skip: skipNothing };
}

function decimal(message: Message): Value {
  const json = opened(message, (wire, frame, writer, row) => {
    const scale = integer(wire, frame, 2);
    const end = scanDelimited(wire, wire.notes[frame]);
    return appendDecimal(wire, wire.start, end, scale, writer, row) ? 0 : -1;
  });
  return decimalValue(skipNothing, json);
}

/** A message that stands for its only field. That is looked up late, since it may still be in the making. */
function unwrapped(message: Message, kind = message.members[0].value.kind): Value {
  const inner = (read: Read) =>
    opened(message, (wire, frame, writer, row) => read(wire, wire.notes[frame], writer, row));
  return {
    kind,
    skip: skipNothing,
    json: inner((wire, at, writer, row) => message.members[0].value.json(wire, at, writer, row)),
    direct: (writer, options) => inner(bind(message.members[0].value, writer, options)),
  };
}

function anyValue(message: Message): Value {
  const json = opened(message, (wire, frame, writer, row) => {
    for (let i = 1; i < message.members.length; i++) {
      const place = wire.notes[frame + 2 * i];
      if (place !== 0) return message.members[i].value.json(wire, place, writer, row);
    }
    appendText(writer, row, "null");
    return 0;
  });
  return { kind: "json", skip: skipNothing, json, direct: (writer) => asJson(json, writer) };
}

/** The messages that stand for something other than a record of their fields. */
export const WELL_KNOWN = new Map<string, (message: Message) => Value>([
  [".google.protobuf.Timestamp", timestamp],
  [".google.protobuf.Duration", duration],
  [".google.protobuf.Struct", (message) => unwrapped(message, "json")],
  [".google.protobuf.ListValue", (message) => unwrapped(message, "json")],
  [".google.protobuf.Value", anyValue],
  ...Object.keys(WRAPPED).map((name) => [`.google.protobuf.${name}Value`, unwrapped] as const),
  [".google.type.Date", date],
  [".google.type.TimeOfDay", timeOfDay],
  [".google.type.Decimal", (message) => unwrapped(message, "decimal")],
  [".confluent.type.Decimal", decimal],
]);
