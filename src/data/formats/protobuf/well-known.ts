import { DAY_SECONDS, dayOf, NO_DAY } from "../../calendar.ts";
import type { ColumnWriter } from "../../writer.ts";
import { appendText } from "../registry/append.ts";
import { appendDecimal, decimalValue } from "../registry/decimal.ts";
import { fixedValue, spelledValue } from "../registry/scalars.ts";
import { instantValue, OUTSIDE_DAY, putInstant } from "../registry/times.ts";
import { asJson, bind, type Value } from "../registry/value.ts";
import { type Read, type Scan, varint, type Wire } from "../registry/wire.ts";
import { WRAPPED } from "./built-in.ts";
import { scanDelimited } from "./layout.ts";
import { type Message, skipNothing } from "./message.ts";

/** Opens a message, and reads it with a function that takes its frame as `at`. */
function opened(message: Message, read: Read): Read {
  // A constant lets V8 inline its code. Only a type that contains itself has none yet.
  const known = message.members.length > 0 ? message.layout : undefined;
  return (wire, link, writer, row) => {
    const layout = known ?? message.layout;
    const frame = layout.open(wire, link);
    return frame < 0 || read(wire, frame, writer, row) < 0 ? -1 : layout.close(wire, frame);
  };
}

/** A signed integer field of an open message, which `Layout` has checked. */
function integer(wire: Wire, frame: number, index: number): number {
  varint(wire, wire.notes[frame + 2 * index]);
  return wire.number;
}

const within = (value: number, end: number) => value >= 0 && value < end;

/** Scans an integer field if its tag comes next. Otherwise it is zero. */
function expected(wire: Wire, at: number, end: number, tag: number): number {
  if (at >= 0 && at < end && wire.bytes[at] === tag) return varint(wire, at + 1);
  wire.low = 0;
  wire.high = 0;
  return at;
}

function putTimestamp(wire: Wire, seconds: number, nanos: number, writer: ColumnWriter, row: number): number {
  if (!within(nanos, 1e9)) return wire.fail("has nanoseconds that are not within one second");
  return putInstant(wire, seconds, (nanos / 1000) | 0, writer, row) ? 0 : -1;
}

/** Nearly every record has one of these or a decimal, so their usual spelling is read without a frame. */
function timestamp(message: Message): Value {
  const general = opened(message, (wire, frame, writer, row) =>
    putTimestamp(wire, integer(wire, frame, 0), integer(wire, frame, 1), writer, row),
  );
  return instantValue(skipNothing, (wire, link, writer, row) => {
    const { notes } = wire;
    const end = notes[link + 1];
    const at = expected(wire, notes[link], end, 0x08);
    const seconds = wire.number;
    const usual = link !== 0 && notes[link + 2] === 0 && expected(wire, at, end, 0x10) === end;
    return usual ? putTimestamp(wire, seconds, wire.number, writer, row) : general(wire, link, writer, row);
  });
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
  const general = opened(message, (wire, frame, writer, row) => {
    const scale = integer(wire, frame, 2);
    const end = scanDelimited(wire, wire.notes[frame]);
    return appendDecimal(wire, wire.start, end, scale, writer, row) ? 0 : -1;
  });
  return decimalValue(skipNothing, (wire, link, writer, row) => {
    const { notes, bytes } = wire;
    const at = notes[link];
    const end = notes[link + 1];
    const last = at + 2 + bytes[at + 1];
    const starts = link !== 0 && notes[link + 2] === 0 && bytes[at] === 0x0a && bytes[at + 1] < 0x80;
    const usual =
      starts && expected(wire, expected(wire, last, end, 0x10), end, 0x18) === end && wire.high === 0 && wire.low >= 0;
    if (!usual) return general(wire, link, writer, row);
    return appendDecimal(wire, at + 2, last, wire.low, writer, row) ? 0 : -1;
  });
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
